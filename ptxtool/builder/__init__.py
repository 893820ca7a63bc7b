"""Make PTX modules from a program. A mistake raises `PtxError` at the call that made it."""

from ptxtool.builder.function import Function
from ptxtool.builder.module import Module, Section
from ptxtool.builder.values import SINK, Value, byte_of, float32, float64, generic, sreg

__all__ = [
    "SINK",
    "Function",
    "Module",
    "Section",
    "Value",
    "byte_of",
    "float32",
    "float64",
    "generic",
    "sreg",
]
