"""The typing rules: the type in which numbers meet.

An expression gives Python's value, up to wrapping and rounding in a type that the reader can see.
So integers meet in the narrowest type that holds them all, and if there is none they do not meet.
What is made of literals alone is weakly typed, as in JAX: like a literal, it takes the type of what
it meets, so that a loop gives the same result whether or not it is unrolled. So is arithmetic on 8
or 16 bits, whose wider type would be written nowhere.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from dataclasses import replace
from enum import IntFlag

from ptxtool.dsl.values import F32, F64, PRED, S64, U64, Literal, TypedValue
from ptxtool.ir import TYPES, Integer, Kind, Real, Type

_FLOATS = ("f16", "bf16", "f32", "f64")
_INTEGERS = [TYPES[f"{letter}{bits}"] for bits in (8, 16, 32, 64) for letter in "su"]
_ROUNDS_TO_INFINITY = 2.0**128 - 2.0**103


def is_float(type: Type) -> bool:
    """Whether Python's operators treat it as a float."""
    return type.name in _FLOATS


def is_whole(type: Type) -> bool:
    """Whether it is an integer, or untyped bits that could be one."""
    return type.is_integer and type.lanes == 1 and 8 <= type.bits <= 64


def is_arithmetic(type: Type) -> bool:
    """Whether Python's operators take it. Packed and tiny formats are not numbers."""
    return is_float(type) or is_whole(type) or type == PRED


def is_bits(value: object) -> bool:
    """Whether it is untyped bits."""
    return isinstance(value, TypedValue) and value.type.kind is Kind.BITS


def is_from_bits(value: object) -> bool:
    """Whether it is untyped bits, or an integer that was made of some without a cast."""
    return is_bits(value) or (isinstance(value, TypedValue) and value.from_bits)


def is_flags(value: object) -> bool:
    """Whether it may be an `IntFlag`."""
    return isinstance(value, IntFlag) or (isinstance(value, TypedValue) and value.flags)


def is_real(value: object) -> bool:
    """Whether Python would have a `float` here."""
    return isinstance(value, float) or (isinstance(value, TypedValue) and is_float(value.type))


def is_weak(value: object) -> bool:
    """Whether no type has been given to it."""
    return not isinstance(value, TypedValue) or value.weak or value.type == PRED


def promoted(value: object) -> object:
    """An operand of integer arithmetic: one of 8 or 16 bits is weak, with its type's bounds."""
    if not (isinstance(value, TypedValue) and is_whole(value.type) and value.type.bits < 32):
        return value
    size = 1 << value.type.bits
    low = -size // 2 * (value.type.kind is Kind.SIGNED)
    return replace(value, weak=True, bounds=(0 if is_nonnegative(value) else low, low + size - 1))


def are_weak_operands(*values: object) -> bool:
    """Whether arithmetic on them has no type: each is weak, or an integer of 8 or 16 bits."""
    return all(is_weak(promoted(each)) for each in values)


def may_outgrow(value: object) -> bool:
    """Whether it is a weak integer that is kept in 64 bits too, in case 32 do not hold it."""
    return (
        isinstance(value, TypedValue) and value.weak and is_whole(value.type) and bool(value.exact)
    )


def may_reach_top_bit(value: object) -> bool:
    """Whether it is a weak integer whose 64 bits are to be read with no sign, such as `1 << n`."""
    if not (isinstance(value, TypedValue) and value.weak and is_nonnegative(value)):
        return False
    if value.bounds:
        return not fits(value.bounds[1], S64, exactly=True)
    return value.type.bits == 64 or may_outgrow(value)


def stays_weak(values: Sequence[object]) -> bool:
    """Whether integers meet with no type. One of 32 bits has none to give to all 64 bits."""
    typed = [each for each in values if isinstance(each, TypedValue) and not is_weak(each)]
    wide = any(may_reach_top_bit(each) and not may_outgrow(each) for each in values)
    return not typed or (wide and all(each.type.bits < 64 for each in typed))


def bounds_of(value: object) -> tuple[int, int] | None:
    """The least and the greatest that a weak integer can be, where they are known."""
    if isinstance(value, TypedValue):
        return (0, 1) if value.type == PRED else value.bounds
    return (value, value) if isinstance(value, int) else None


def is_nonnegative(value: object) -> bool:
    """Whether it is an integer that Python would never find negative."""
    if bounds := bounds_of(value):
        return bounds[0] >= 0
    if not (isinstance(value, TypedValue) and is_whole(value.type)):
        return False
    if isinstance(value.operand, Integer):
        return value.operand.value >= 0 or (value.weak and value.nonnegative)
    return value.nonnegative or value.type.kind is not Kind.SIGNED


def fits(literal: int, type: Type, exactly: bool = False) -> bool:
    """Whether a type holds a literal: `exactly`, or at least as a pattern of bits."""
    if type.kind is Kind.FLOAT or type == PRED:
        return True
    half = 1 << (type.bits - 1)
    signed = type.kind is Kind.SIGNED
    low, high = (0 if exactly and not signed else -half), (half if exactly and signed else 2 * half)
    return low <= literal < high


def half_bits(number: float, type: Type) -> int:
    """The nearest `f16` or `bf16`."""
    if type.name == "f16":
        try:
            return int.from_bytes(struct.pack("<e", number), "little")
        except OverflowError:
            return 0xFC00 if number < 0 else 0x7C00
    if math.isfinite(number) and 0 < abs(number) < 1e39:
        unit = 2.0 ** max(math.frexp(number)[1] - 8, -133)
        number = math.copysign(round(number / unit) * unit, number)
    return Real.of(number, 32).bits >> 16


def _is_half(literal: Literal, type: Type) -> bool:
    """Whether an `f16` or a `bf16` holds a literal with no rounding."""
    if isinstance(literal, int) and not fits(literal, U64):
        return False
    bits = half_bits(float(literal), type).to_bytes(2, "little")
    [held] = (
        struct.unpack("<e", bits) if type.name == "f16" else struct.unpack("<f", b"\0\0" + bits)
    )
    return bool(held == literal or math.isnan(literal))


def _holds(type: Type, value: object, symbol: str | None) -> bool:
    masked = symbol == "&" and type.kind is Kind.UNSIGNED  # The other operand clears the sign.
    if bounds := bounds_of(value):
        return all(fits(each, type, exactly=not masked) for each in bounds)
    assert isinstance(value, TypedValue)
    if value.type.kind is not Kind.SIGNED:
        return value.type.bits + (type.kind is Kind.SIGNED) <= type.bits
    # A difference is negative even if neither side is, so there a signed type keeps its sign.
    signless = masked or (is_nonnegative(value) and (symbol != "-" or value.weak))
    return value.type.bits <= type.bits and (type.kind is Kind.SIGNED or signless)


def integer_type(
    values: Sequence[object], symbol: str | None = None, least: int = 32
) -> Type | None:
    """The narrowest type that holds some integers. It is unsigned only if one of them is."""
    typed = [each.type for each in values if isinstance(each, TypedValue) and not is_weak(each)]
    unsigned = {each.bits for each in typed if each.kind is not Kind.SIGNED}
    for type in _INTEGERS:
        asked = type.kind is Kind.SIGNED or type.bits in unsigned or type == U64 or symbol == "&"
        if type.bits >= least and asked and all(_holds(type, each, symbol) for each in values):
            return type
    return None


def float_type(values: Sequence[object]) -> Type | None:
    """The type in which numbers meet as floats. There is none if no float among them has one."""
    types = {x.type for x in values if isinstance(x, TypedValue) and is_real(x) and not x.weak}
    if not types:
        return None
    if len(types) == 1 and all(is_real(each) and not is_weak(each) for each in values):
        return types.pop()
    return F64 if F64 in types else F32


def is_beyond_f32(value: object) -> bool:
    """Whether it is a literal that `f32` would turn into zero or infinity, or leave few bits of."""
    if not isinstance(value, int | float):
        return False
    return 0 < abs(value) < 2.0**-126 or _ROUNDS_TO_INFINITY <= abs(value) < math.inf


def joined_type(values: Sequence[object]) -> Type | None:
    """The type of a variable that has these numbers on different paths, if one holds them all."""
    held = [each for each in values if isinstance(each, TypedValue)]
    literals = [each for each in values if isinstance(each, int | float)]
    types = {each.type for each in held}
    if len(held) + len(literals) < len(values):
        return None
    if types <= {PRED} and all(isinstance(each, bool) for each in literals):
        return PRED
    if any(each.kind is Kind.BITS or not is_arithmetic(each) for each in types):
        return _joined_bits(held, literals)
    if not any(map(is_real, values)):
        return integer_type(values, least=32 if all(map(is_weak, values)) else 8)
    if any(map(is_from_bits, values)):
        return None
    own = float_type(held)
    if own and own.bits == 16 and all(_is_half(each, own) for each in literals):
        return own
    return float_type(values) or F32


def _joined_bits(held: Sequence[TypedValue], literals: Sequence[Literal]) -> Type | None:
    """Bits and packed formats meet only what is as wide. Zero is the same in every format."""
    typed = {each.type for each in held if not is_bits(each)}
    if len({each.type.bits for each in held}) > 1 or len(typed) > 1 or any(map(is_float, typed)):
        return None
    type = typed.pop() if typed else held[0].type
    if all(repr(each) in ("0", "0.0") for each in literals):
        return type
    if type.kind is Kind.FLOAT:
        return type if all(isinstance(each, float) or each == 0 for each in literals) else None
    if any(isinstance(each, float) for each in literals):
        return None
    if type.kind is Kind.BITS and is_whole(type):
        type = TYPES[f"{'s' if min(literals) < 0 else 'u'}{type.bits}"]
    return type if all(fits(int(each), type, exactly=True) for each in literals) else None
