"""Arithmetic on `f16x2` and `bf16x2`, half by half. The first half is in the low bits."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ptxtool.dsl import rules
from ptxtool.dsl.code import Code
from ptxtool.dsl.conversions import constant, convert, instruction
from ptxtool.dsl.promotion import half_bits, is_weak
from ptxtool.dsl.values import TypedValue, describe
from ptxtool.ir import TYPES, Sink, Type, Vector

_HALVES = {TYPES["f16x2"]: TYPES["f16"], TYPES["bf16x2"]: TYPES["bf16"]}
_OPCODES = {"+": "add", "-": "sub", "*": "mul"}


def is_pair(value: object) -> bool:
    """Whether it is a packed pair, or the type of one."""
    return getattr(value, "type", None) in _HALVES


def halves(code: Code, pair: TypedValue) -> tuple[TypedValue, TypedValue]:
    """Unpack."""
    low, high = (code.register(_HALVES[pair.type]) for _ in range(2))
    for parts in ((low.operand, Sink()), (Sink(), high.operand)):
        code.removable.add(code.emit("mov.b32", Vector(parts), code.in_register(pair)))
    return low, high


def packed(code: Code, type: Type, low: object, high: object) -> TypedValue:
    """Two numbers, each rounded to a half."""
    parts = (code.in_register(convert(code, each, _HALVES[type])) for each in (low, high))
    return code.compute("mov.b32", type, Vector(tuple(parts)))


def spread(code: Code, what: str, operands: Sequence[object]) -> list[TypedValue]:
    """The operands as pairs: a half of the same type, or what has no type, fills both halves."""
    type = next(each.type for each in operands if isinstance(each, TypedValue) and is_pair(each))
    found = []
    for each in operands:
        if isinstance(each, TypedValue) and each.type == type:
            found.append(each)
        elif isinstance(each, int | float):
            found.append(_literal(code, what, each, type))
        elif isinstance(each, TypedValue) and (is_weak(each) or each.type == _HALVES[type]):
            found.append(packed(code, type, each, each))
        else:
            message = f"`{what}` cannot take {' and '.join(map(describe, operands))}"
            raise code.refuse(rules.KERNEL_TYPE, message, f"pack it: `{type.name}(x, x)`")
    return found


def _literal(code: Code, what: str, literal: float, type: Type) -> TypedValue:
    number, half = float(max(min(literal, 1e39), -1e39)), _HALVES[type]
    lost = half_bits(abs(number), half) in (0, half_bits(math.inf, half))
    if lost and 0 < abs(literal) < math.inf:
        message = f"`{what}` would make {number:g} zero or infinite, as an `{half.name}`"
        advice = f"work on each half, as in `{type.name}(x[0] * n, x[1] * n)`"
        raise code.refuse(rules.KERNEL_TYPE, message, advice)
    return constant(code, number, type)


def each_half(
    code: Code, what: str, compute: Callable[..., object], *operands: object
) -> TypedValue:
    """A function of numbers, on the low halves and on the high ones."""
    pairs = spread(code, what, operands)
    results = [compute(*each) for each in zip(*(halves(code, x) for x in pairs), strict=True)]
    return packed(code, pairs[0].type, *results)


def operate(code: Code, symbol: str, left: object, right: object) -> TypedValue | None:
    """An operator that is one instruction. Before sm_90, `bf16x2` has only `fma`."""
    if symbol not in _OPCODES:
        return None
    a, b = spread(code, symbol, (left, right))
    if a.type.name == "f16x2":
        return instruction(code, _OPCODES[symbol], a, b)
    one, minus_one, zero = (constant(code, each, a.type) for each in (1.0, -1.0, -0.0))
    sources = {"+": (a, one, b), "-": (b, minus_one, a), "*": (a, b, zero)}[symbol]
    return instruction(code, "fma.rn", *sources)
