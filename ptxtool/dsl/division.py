"""Python's `//` and `%`, which round the quotient down, on two values of one width."""

from __future__ import annotations

import math
import sys
from functools import partial

from ptxtool.dsl.code import Code
from ptxtool.dsl.conversions import constant, convert, instruction, select
from ptxtool.dsl.values import PRED, S64, U64, TypedValue
from ptxtool.ir import Integer, Kind, Name, Not

_LARGEST = {32: (2 - 2.0**-23) * 2.0**127, 64: sys.float_info.max}


def _test(code: Code, comparison: str, a: TypedValue, b: TypedValue | None = None) -> TypedValue:
    """A comparison; with one value, to zero."""
    return instruction(code, f"setp.{comparison}", a, b or constant(code, 0, a.type), result=PRED)


def divide_integers(code: Code, symbol: str, a: TypedValue, b: TypedValue) -> TypedValue:
    """PTX rounds towards zero, which is a step too high where the signs differ."""
    type, known = a.type, b.operand.value if isinstance(b.operand, Integer) else 0
    if known > 0 and known.bit_count() == 1:
        if symbol == "%":
            return code.compute(f"and.b{type.bits}", type, a, known - 1)
        return code.compute(f"shr{type}", type, a, known.bit_length() - 1)
    quotient, remainder = instruction(code, "div", a, b), instruction(code, "rem", a, b)
    if type.kind is not Kind.SIGNED:
        return remainder if symbol == "%" else quotient
    if known:
        overshot = _test(code, "lt" if known > 0 else "gt", remainder)
    else:
        opposed = _test(code, "lt", code.compute(f"xor.b{type.bits}", type, remainder, b))
        overshot = instruction(code, "and", opposed, _test(code, "ne", remainder))
    if symbol == "%":
        return select(code, overshot, instruction(code, "add", remainder, b), remainder)
    lower = instruction(code, "sub", quotient, constant(code, 1, type))
    return select(code, overshot, lower, quotient)


def divide_across_signs(code: Code, symbol: str, a: TypedValue, b: TypedValue) -> TypedValue:
    """An `s64` and a `u64`, in either order. No type holds both, but `u64` holds their sizes."""
    apply = partial(instruction, code)
    opposed = _test(code, "lt", a if a.type == S64 else b)
    sizes = [convert(code, apply("abs", x), U64) if x.type == S64 else x for x in (a, b)]
    size = convert(code, apply("div", *sizes), S64)
    inexact = _test(code, "ne", apply("rem", *sizes))
    negative = select(code, inexact, code.compute("not.b64", S64, size), apply("neg", size))
    quotient = select(code, opposed, negative, size)
    if symbol == "//":
        return quotient
    return apply("sub", convert(code, a, S64), apply("mul.lo", quotient, convert(code, b, S64)))


def divide_floats(code: Code, symbol: str, a: TypedValue, b: TypedValue) -> TypedValue:
    """The exact result, rounded to the type."""
    apply = partial(instruction, code)
    if symbol == "//":
        quotient = apply(f"cvt.rmi{a.type}", apply("div.rm", a, b))
        # Divided by an infinity of the other sign, a number gives -0, and in Python -1.
        below = apply("and", _test(code, "eq", quotient), _test(code, "lt", apply("mul.rn", a, b)))
        quotient = select(code, below, constant(code, -1, a.type), quotient)
        # Rounding down stops at the largest number, where Python overflows.
        largest = constant(code, _LARGEST[a.type.bits], a.type)
        small = _test(code, "lt", apply("abs", b), constant(code, 1, a.type))
        over = apply("and", small, _test(code, "eq", quotient, largest))
        quotient = select(code, over, constant(code, math.inf, a.type), quotient)
        endless = apply("testp.infinite", a, result=PRED)
        return select(code, endless, constant(code, math.nan, a.type), quotient)
    size = apply("abs", b)
    rest = select(code, _test(code, "num", b), _reduced(code, apply("abs", a), size), b)
    opposed = apply("xor", _test(code, "lt", a), _test(code, "lt", b))
    overshot = apply("and", opposed, _test(code, "gt", rest))
    return apply("copysign", b, select(code, overshot, apply("sub.rn", size, rest), rest))


def _reduced(code: Code, a: TypedValue, b: TypedValue) -> TypedValue:
    """C's `fmod` of two magnitudes. Each round takes off a mantissa's worth of the quotient."""
    apply, rest = partial(instruction, code), code.copied(a)
    again, done = code.fresh("$reduce"), code.fresh("$reduced")
    code.place(again)
    code.emit("bra", Name(done), guard=Not(code.in_register(_test(code, "ge", rest, b))))
    scale = constant(code, 2.0 ** (100 if a.type.bits == 32 else 1000), a.type)
    for _ in range(2):  # A multiple of the divisor keeps the quotient finite.
        larger = apply("mul.rn", b, scale)
        b = select(code, _test(code, "lt", larger, rest), larger, b)
    quotient = apply(f"cvt.rzi{a.type}", apply("div.rz", rest, b))
    code.copy(rest, apply("fma.rn", apply("neg", quotient), b, rest))
    code.emit("bra", Name(again))
    code.place(done)
    return rest
