"""How a number becomes one of another type. `promotion` says which type that is."""

from __future__ import annotations

import math
from dataclasses import replace

from ptxtool.dsl import rules
from ptxtool.dsl.code import Code
from ptxtool.dsl.promotion import (
    bounds_of,
    fits,
    half_bits,
    is_arithmetic,
    is_bits,
    is_float,
    is_nonnegative,
    is_whole,
    joined_type,
    may_outgrow,
)
from ptxtool.dsl.values import F32, F64, PRED, S32, S64, U64, Literal, TypedValue, describe
from ptxtool.ir import TYPES, Integer, Kind, Real, Type, Vector


def suffix(type: Type) -> str:
    """The type as an arithmetic instruction spells it: untyped bits count as unsigned."""
    return f"u{type.bits}" if type.kind is Kind.BITS else type.name


def constant(code: Code, literal: Literal, type: Type) -> TypedValue:
    """A literal as a type. An integer wraps; 16-bit floats are held as their bits."""
    if type == PRED:
        return TypedValue(type, Integer(int(bool(literal))))
    if is_float(type) or type.name == "tf32":
        too_large = isinstance(literal, int) and literal.bit_length() > 1023
        number = (math.inf if literal > 0 else -math.inf) if too_large else float(literal)
        if type.bits == 16:
            return TypedValue(type, Integer(half_bits(number, type)))
        real = Real.of(number, type.bits)
        return TypedValue(type, real if is_float(type) else Integer(real.bits))
    if type.kind is Kind.FLOAT or (type.kind is Kind.BITS and isinstance(literal, float)):
        return _encoded(code, literal, type)
    if isinstance(literal, float) and not (is_whole(type) and math.isfinite(literal)):
        raise code.refuse(rules.KERNEL_TYPE, f"{describe(literal)} cannot be a `{type.name}`")
    bits = int(literal) % (1 << type.bits)
    if type.bits == 128:
        halves = (code.copied(constant(code, x, TYPES["b64"])) for x in (bits, bits >> 64))
        return code.compute("mov.b128", type, _vector(*halves))
    negative = type.kind is Kind.SIGNED and bits >> (type.bits - 1)
    return TypedValue(type, Integer(bits - (1 << type.bits) if negative else bits))


def _encoded(code: Code, literal: Literal, type: Type) -> TypedValue:
    """A literal as a packed or tiny float, or a float as untyped bits, where that is clear."""
    if repr(literal) in ("0", "0.0"):
        return reinterpret(code, constant(code, 0, TYPES[f"b{max(type.bits, 8)}"]), type)
    pair = type.name in ("f16x2", "bf16x2")
    if isinstance(literal, float) and pair:
        return TypedValue(type, Integer(half_bits(literal, TYPES[type.name[:-2]]) * 0x10001))
    if isinstance(literal, float) and type.name in ("b32", "b64"):
        return TypedValue(type, Integer(Real.of(literal, type.bits).bits))
    advice = f"for a pattern of bits, write `b{max(type.bits, 8)}(...)` around an integer"
    if pair:
        advice += "; a float such as `2.0` fills both halves"
    elif type.name == "b16":
        advice += "; for a number, `f16(...)` or `bf16(...)`"
    raise code.refuse(rules.KERNEL_TYPE, f"{describe(literal)} cannot be a `{type.name}`", advice)


def _vector(*items: TypedValue) -> Vector:
    return Vector(tuple(each.operand for each in items))


def coerce(code: Code, value: object, type: Type) -> TypedValue:
    """A conversion that the user did not write. A literal must fit, and untyped bits are kept."""
    if isinstance(value, int) and not fits(value, type):
        message = f"{describe(value)} does not fit in `{type.name}`"
        raise code.refuse(rules.KERNEL_TYPE, message, f"to wrap it, write `{type.name}(...)`")
    integer = is_whole(type) and type.kind is not Kind.BITS
    if isinstance(value, float) and integer:
        if not value.is_integer() or not fits(int(value), type, exactly=True):
            message = f"{describe(value)} does not fit in `{type.name}`"
            raise code.refuse(rules.KERNEL_TYPE, message, f"to cut it, write `{type.name}(...)`")
    elif isinstance(value, TypedValue):
        if value.exact and value.weak and type.name == "b64":
            value = value.exact
        bits = value.type.bits
        if bits == type.bits and Kind.BITS in (value.type.kind, type.kind):
            return reinterpret(code, value, type)
        if is_bits(value) and integer and bits < type.bits:
            message = f"it is not known whether this `b{bits}` has a sign to extend"
            raise code.refuse(rules.KERNEL_TYPE, message, f"write `u{bits}(x)` or `s{bits}(x)`")
    return convert(code, value, type)


def typed(code: Code, value: object) -> TypedValue:
    """A number with a type: a literal on its own is `s32`, or wider if it must be, or `f32`."""
    return coerce(code, value, joined_type([value]) or S32)


def cast(code: Code, value: object, type: Type) -> TypedValue:
    """`type(value)`. A float literal saturates, as any float does."""
    if isinstance(value, float) and is_whole(type) and type.kind is not Kind.BITS:
        low = -(1 << (type.bits - 1)) * (type.kind is Kind.SIGNED)
        value = min(max(value, low), low + (1 << type.bits) - 1)
    result = convert(code, value, type)
    signed = type == S32 and isinstance(value, TypedValue) and not bounds_of(value)
    return replace(result, nonnegative=False) if signed else result


def convert(code: Code, value: object, type: Type) -> TypedValue:
    """A number as another type. A float becomes an integer towards zero, and saturates."""
    if isinstance(value, int | float):
        return constant(code, value, type)
    if not isinstance(value, TypedValue):
        message = f"this needs a `{type.name}`, not {describe(value)}"
        raise code.refuse(rules.KERNEL_TYPE, message)
    if value.type == type == PRED:
        return value
    if value.from_bits and is_float(type):
        message = "this is made of untyped bits, so it may be a float's bits or a number"
        move = f'`ptx("mov.b{value.type.bits}")(x, returns=f{value.type.bits})`'
        advice = f"for the number, write `{value.type.name}(x)`; for the bits, {move}"
        raise code.refuse(rules.KERNEL_TYPE, message, advice)
    unsigned = value.weak and is_float(type) and is_nonnegative(value)
    if value.exact and _needs_exact(value, type):
        value = value.exact
    if unsigned and value.type == S64:  # A product of literals may have reached the top bit.
        value = _convert(code, value, U64)
    result = _convert(code, TypedValue(value.type, value.operand), type)
    kept = value.type == type or value.type.bits < type.bits
    return (
        replace(result, nonnegative=True)
        if kept and is_whole(type) and is_nonnegative(value)
        else result
    )


def _needs_exact(value: TypedValue, type: Type) -> bool:
    if may_outgrow(value):
        return type.bits == 64 or not is_whole(type)
    return type == F64 or is_float(type) != value.weak


def _convert(code: Code, value: TypedValue, type: Type) -> TypedValue:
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
        if type.name in ("f16x2", "bf16x2") and is_float(source):
            advice = f"pack two numbers: `{type.name}(x, y)`"
        raise code.refuse(rules.KERNEL_TYPE, message, advice)
    if isinstance(value.operand, Integer) and not is_float(source):
        return constant(code, value.operand.value, type)
    if type == PRED:
        return truth(code, value)
    if source == PRED:
        return select(code, value, constant(code, 1, type), constant(code, 0, type))
    return _convert_number(code, value, type)


def _mixes(value: TypedValue, type: Type) -> bool:
    """Whether it is unclear if the bits or the number are meant."""
    pair = (value.type, type)
    return any(map(is_float, pair)) and any(each.kind is Kind.BITS for each in pair)


def _convert_number(code: Code, value: TypedValue, type: Type) -> TypedValue:
    if value.type.name == "bf16" and type != F32:
        value = _convert_number(code, value, F32)
    source, rounding = value.type, ""
    if is_whole(source) and is_whole(type) and source.bits == type.bits:
        return TypedValue(type, value.operand)
    if type.name == "bf16" and source.bits <= 16:
        return _convert_number(code, _convert_number(code, value, F32), type)
    if is_float(type) and not (is_float(source) and source.bits < type.bits):
        rounding = ".rn"
    elif is_float(source) and not is_float(type):
        rounding = ".rzi"
    spelling = f"cvt{rounding}.{suffix(type)}.{suffix(source)}"
    return code.compute(spelling, type, code.in_register(value))


def reinterpret(code: Code, value: TypedValue, type: Type) -> TypedValue:
    """The same bits as another type of that width."""
    if value.type == type:
        return value
    if isinstance(value.operand, Integer) and is_whole(type):
        return constant(code, value.operand.value, type)
    return code.copied(value, type)


def source_of(code: Code, value: TypedValue) -> TypedValue:
    """The value as an instruction of its type takes it: only some types have constants."""
    plain = is_whole(value.type) or isinstance(value.operand, Real)
    return value if plain else TypedValue(value.type, code.in_register(value))


def instruction(
    code: Code, opcode: str, *values: TypedValue, result: Type | None = None
) -> TypedValue:
    """An instruction whose spelling ends with its first source's type."""
    type = values[0].type
    sources = [source_of(code, each) for each in values]
    return code.compute(f"{opcode}.{suffix(type)}", result or type, *sources)


def truth(code: Code, value: TypedValue) -> TypedValue:
    """Whether a number is other than zero."""
    if value.type == PRED:
        return value
    if not is_arithmetic(value.type):
        raise code.refuse(rules.KERNEL_TYPE, f"{describe(value)} is neither true nor false")
    wide = convert(code, value, working_type(value.type))
    test = "setp.ne" + "u" * is_float(wide.type)
    return instruction(code, test, wide, constant(code, 0, wide.type), result=PRED)


def working_type(type: Type) -> Type:
    """The type in which arithmetic on this one is done, since PTX has none for some."""
    if type.bits == 8:
        return TYPES["s16" if type.kind is Kind.SIGNED else "u16"]
    return F32 if type.name == "bf16" else type


def select(code: Code, test: TypedValue, yes: TypedValue, no: TypedValue) -> TypedValue:
    """One of two numbers of one type."""
    type = yes.type
    if type.bits == 8:
        wide = (convert(code, each, working_type(type)) for each in (yes, no))
        return convert(code, select(code, test, *wide), type)
    return code.compute(f"selp.b{type.bits}", type, yes, no, code.in_register(test))
