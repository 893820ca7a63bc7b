"""Registers every warning and note. `check` itself loads only those that a file calls for."""

from ptxtool.passes.lint import NOTES, WARNINGS, load

RULES = [load(name).rule for name in (*WARNINGS, *NOTES)]
