"""The typing rules: the type that two operands meet in, and how a value gets there."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from functools import reduce

from ptxtool.frontend import rules
from ptxtool.frontend.code import Code
from ptxtool.frontend.values import F32, PRED, S32, Literal, Value, describe
from ptxtool.ir import TYPES, Integer, Kind, Real, Type, Vector

_FLOATS = ("f16", "bf16", "f32", "f64")


def is_float(type: Type) -> bool:
    """Whether Python's operators treat it as a float."""
    return type.name in _FLOATS


def is_whole(type: Type) -> bool:
    """Whether Python's operators treat it as an integer."""
    return type.is_integer and type.lanes == 1 and 8 <= type.bits <= 64


def is_arithmetic(type: Type) -> bool:
    """Whether Python's operators take it. Packed and tiny formats are for instructions alone."""
    return is_float(type) or is_whole(type) or type == PRED


def suffix(type: Type) -> str:
    """The type as an arithmetic instruction spells it: untyped bits count as unsigned."""
    return f"u{type.bits}" if type.kind is Kind.BITS else type.name


def _wider(one: Type, other: Type) -> Type:
    if one == other or other == PRED:
        return one
    if one == PRED:
        return other
    if is_float(one) != is_float(other):
        return one if is_float(one) else other
    if is_float(one):
        return F32 if one.bits == other.bits else max(one, other, key=lambda each: each.bits)
    letter = "s" if Kind.SIGNED in (one.kind, other.kind) else "u"
    return TYPES[f"{letter}{max(one.bits, other.bits)}"]


def common_type(values: Sequence[object]) -> Type | None:
    """The type in which numbers meet, if they do."""
    types = [each.type for each in values if isinstance(each, Value)]
    literals = [each for each in values if isinstance(each, int | float)]
    if len(types) + len(literals) < len(values):
        return None
    if not all(map(is_arithmetic, types)):
        typed = {each for each in types if each.kind is not Kind.BITS} or set(types)
        alike = len(typed) == 1 == len({each.bits for each in types})
        return typed.pop() if alike and not any(isinstance(x, float) for x in literals) else None
    found = reduce(_wider, types, PRED)
    if any(isinstance(each, float) for each in literals):
        return found if is_float(found) else F32
    return S32 if found == PRED and not all(isinstance(x, bool) for x in literals) else found


def fits(literal: Literal, type: Type, exactly: bool = False) -> bool:
    """Whether a type holds a literal: `exactly`, or at least as a pattern of bits."""
    if isinstance(literal, float) or is_float(type) or type == PRED:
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


def constant(code: Code, literal: Literal, type: Type) -> Value:
    """A literal as a type. An integer wraps; 16-bit floats are held as their bits."""
    if type == PRED:
        return Value(type, Integer(int(bool(literal))))
    if type.name == "tf32" and isinstance(literal, float):
        return Value(type, Integer(Real.of(literal, 32).bits))
    if is_float(type):
        too_large = isinstance(literal, int) and literal.bit_length() > 1023
        number = (math.inf if literal > 0 else -math.inf) if too_large else float(literal)
        if type.bits == 16:
            return Value(type, Integer(half_bits(number, type)))
        return Value(type, Real.of(number, type.bits))
    if isinstance(literal, float) and not (is_whole(type) and math.isfinite(literal)):
        raise code.refuse(rules.KERNEL_TYPE, f"{describe(literal)} cannot be a `{type.name}`")
    bits = int(literal) % (1 << type.bits)
    if type.bits == 128:
        halves = (code.copied(constant(code, x, TYPES["b64"])) for x in (bits, bits >> 64))
        return code.compute("mov.b128", type, _vector(*halves))
    negative = type.kind is Kind.SIGNED and bits >> (type.bits - 1)
    return Value(type, Integer(bits - (1 << type.bits) if negative else bits))


def _vector(*items: Value) -> Vector:
    return Vector(tuple(each.operand for each in items))


def coerce(code: Code, value: object, type: Type, exactly: bool = False) -> Value:
    """A conversion that the user did not write, which a literal must fit."""
    if isinstance(value, int) and not fits(value, type, exactly):
        message = f"{describe(value)} does not fit in `{type.name}`"
        raise code.refuse(rules.KERNEL_TYPE, message, "give it a type, such as `s64(...)`")
    return convert(code, value, type)


def typed(code: Code, value: object) -> Value:
    """A number with a type: a literal on its own is `s32` or `f32`."""
    return coerce(code, value, common_type([value]) or S32, exactly=True)


def convert(code: Code, value: object, type: Type) -> Value:
    """A number as another type. A float becomes an integer towards zero, and saturates."""
    if isinstance(value, int | float):
        return constant(code, value, type)
    if not isinstance(value, Value):
        message = f"this needs a `{type.name}`, not {describe(value)}"
        raise code.refuse(rules.KERNEL_TYPE, message)
    source = value.type
    if source == type:
        return value
    if (
        source.bits == type.bits
        and Kind.BITS in (source.kind, type.kind)
        and not _mixes(value, type)
    ):
        return reinterpret(code, value, type)
    if not (is_arithmetic(source) and is_arithmetic(type)) or _mixes(value, type):
        message = f"there is no conversion from `{source.name}` to `{type.name}`"
        move = f'`ptx("mov.b{source.bits}")(x, returns={type.name})` keeps the bits'
        number = "go through a signed or unsigned type for the number"
        advice = f"{move}; {number}" if source.bits == type.bits else f"use `cvt`, or {number}"
        raise code.refuse(rules.KERNEL_TYPE, message, advice)
    if isinstance(value.operand, Integer) and not is_float(source):
        return constant(code, value.operand.value, type)
    if type == PRED:
        return truth(code, value)
    if source == PRED:
        return select(code, value, constant(code, 1, type), constant(code, 0, type))
    return _convert_number(code, value, type)


def _mixes(value: Value, type: Type) -> bool:
    """Whether it is unclear if the bits or the number are meant."""
    pair = (value.type, type)
    return any(map(is_float, pair)) and any(each.kind is Kind.BITS for each in pair)


def _convert_number(code: Code, value: Value, type: Type) -> Value:
    if value.type.name == "bf16" and type != F32:
        value = _convert_number(code, value, F32)
    source, rounding = value.type, ""
    if is_whole(source) and is_whole(type) and source.bits == type.bits:
        return Value(type, value.operand)
    if type.name == "bf16" and source.bits <= 16:
        return _convert_number(code, _convert_number(code, value, F32), type)
    if is_float(type) and not (is_float(source) and source.bits < type.bits):
        rounding = ".rn"
    elif is_float(source) and not is_float(type):
        rounding = ".rzi"
    spelling = f"cvt{rounding}.{suffix(type)}.{suffix(source)}"
    return code.compute(spelling, type, code.in_register(value))


def reinterpret(code: Code, value: Value, type: Type) -> Value:
    """The same bits as another type of that width."""
    if value.type == type:
        return value
    if isinstance(value.operand, Integer) and is_whole(type):
        return constant(code, value.operand.value, type)
    return code.copied(value, type)


def source_of(code: Code, value: Value) -> Value:
    """The value as an instruction of its type takes it: only some types have constants."""
    plain = is_whole(value.type) or isinstance(value.operand, Real)
    return value if plain else Value(value.type, code.in_register(value))


def truth(code: Code, value: Value) -> Value:
    """Whether a number is other than zero."""
    if value.type == PRED:
        return value
    if not is_arithmetic(value.type):
        raise code.refuse(rules.KERNEL_TYPE, f"{describe(value)} is neither true nor false")
    wide = convert(code, value, working_type(value.type))
    zero, test = source_of(code, constant(code, 0, wide.type)), "ne" + "u" * is_float(wide.type)
    return code.compute(f"setp.{test}.{suffix(wide.type)}", PRED, source_of(code, wide), zero)


def working_type(type: Type) -> Type:
    """The type in which arithmetic on this one is done, since PTX has none for some."""
    if type.bits == 8:
        return TYPES["s16" if type.kind is Kind.SIGNED else "u16"]
    return F32 if type.name == "bf16" else type


def select(code: Code, test: Value, yes: Value, no: Value) -> Value:
    """One of two numbers of one type."""
    type = yes.type
    if type.bits == 8:
        wide = (convert(code, each, working_type(type)) for each in (yes, no))
        return convert(code, select(code, test, *wide), type)
    return code.compute(f"selp.b{type.bits}", type, yes, no, code.in_register(test))
