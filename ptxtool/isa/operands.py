"""Judges one operand against its slot. Each function raises `Mismatch` or returns nothing."""

from __future__ import annotations

from ptxtool.ir import (
    Address,
    Label,
    Name,
    Operand,
    Pair,
    Sink,
    TargetList,
    Vector,
)
from ptxtool.isa.addresses import judge_address
from ptxtool.isa.judge import Judge
from ptxtool.isa.values import (
    judge_scalar,
)
from ptxtool.isa.vectors import judge_vector


def judge_operand(judge: Judge, operand: Operand) -> None:
    """Any operand."""
    slot = judge.slot
    if slot.second and isinstance(operand, Pair):
        if isinstance(operand.first, Sink | Vector) and isinstance(operand.second, Sink):
            raise judge.wrong_kind("a pair with a register after the `|`", operand)
        judge_operand(judge._replace(slot=slot.second), operand.second)
        operand = operand.first
    if slot.shape == "address":
        judge_address(judge, operand)
        if isinstance(operand, Address):
            for inner, item in zip(slot.rest, operand.rest, strict=True):
                judge_operand(judge._replace(slot=inner), item)
    elif slot.shape == "label":
        _label(judge, operand)
    elif slot.shape == "free":
        return
    elif slot.count and not ("bare" in slot.allows and not isinstance(operand, Vector)):
        judge_vector(judge, operand, slot.count)
    elif "braces" in slot.allows and isinstance(operand, Vector):
        judge_vector(judge, operand, 1)
    else:
        judge_scalar(judge, operand)


def _label(judge: Judge, operand: Operand) -> None:
    symbol, listed = judge.symbol(operand), judge.spelling.startswith("brx")
    right = isinstance(symbol, TargetList) and not symbol.calls if listed else type(symbol) is Label
    if not isinstance(operand, Name) or operand.selector or not (right or symbol is None):
        raise judge.wrong_kind("a `.branchtargets` list" if listed else "a label", operand)
