"""Python's operators on typed scalars."""

from __future__ import annotations

from collections.abc import Iterable

from ptxtool.frontend import rules
from ptxtool.frontend.code import Code, Refusal
from ptxtool.frontend.constants import fold
from ptxtool.frontend.conversions import (
    coerce,
    common_type,
    constant,
    convert,
    is_arithmetic,
    is_float,
    is_whole,
    select,
    source_of,
    suffix,
    working_type,
)
from ptxtool.frontend.values import F32, PRED, S32, U32, U64, Value, describe
from ptxtool.ir import TYPES, Integer, Kind, Type

_TESTS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_BITWISE = {"&": "and", "|": "or", "^": "xor"}
_PLAIN = {"+": "add", "-": "sub", "*": "mul", "min": "min", "max": "max"}
_SIGN_MATTERS = ("//", "%", "min", "max", "<", "<=", ">", ">=")
_HIGHEST_POWER = 1024


def _mismatch(code: Code, symbol: str, *operands: object, help: str | None = None) -> Refusal:
    given = " and ".join(map(describe, operands))
    return code.refuse(rules.KERNEL_TYPE, f"`{symbol}` cannot take {given}", help)


def _apply(code: Code, opcode: str, *values: Value, result: Type | None = None) -> Value:
    type = values[0].type
    sources = [source_of(code, each) for each in values]
    return code.compute(f"{opcode}.{suffix(type)}", result or type, *sources)


def binary(code: Code, symbol: str, left: object, right: object) -> Value:
    """An operator, `min` or `max` on two numbers, of which at least one has a type."""
    type = common_type([left, right])
    if type is None or not is_arithmetic(type):
        raise _mismatch(code, symbol, left, right)
    if type == PRED and symbol in _BITWISE:
        return _apply(code, _BITWISE[symbol], convert(code, left, PRED), convert(code, right, PRED))
    type = S32 if type == PRED else type
    if is_float(type) and symbol in (*_BITWISE, "<<", ">>"):
        raise _mismatch(code, symbol, left, right)
    if symbol in ("<<", ">>"):
        return _shift(code, symbol, left, right, type)
    if symbol == "**":
        return _power(code, left, right, type)
    if symbol in ("//", "%") and right == 0 and is_whole(type):
        raise code.refuse(rules.CONSTANT_FAILURE, "this divides by zero")
    if symbol == "/" and not is_float(type):
        left, right, type = _number(code, left), _number(code, right), F32
    wide = working_type(type)
    if symbol in ("/", "//", "%", "min", "max") and type.name == "f16":
        wide = F32
    exactly = symbol in _SIGN_MATTERS
    a, b = (convert(code, coerce(code, each, type, exactly), wide) for each in (left, right))
    if symbol in _TESTS:
        unordered = "u" * (symbol == "!=" and is_float(wide))
        return _apply(code, f"setp.{_TESTS[symbol]}{unordered}", a, b, result=PRED)
    return convert(code, _operate(code, symbol, a, b), type)


def _number(code: Code, value: object) -> object:
    """Untyped bits as the unsigned integer that arithmetic takes them for."""
    if isinstance(value, Value) and value.type.kind is Kind.BITS:
        return convert(code, value, TYPES[suffix(value.type)])
    return value


def _operate(code: Code, symbol: str, a: Value, b: Value) -> Value:
    if symbol in _BITWISE:
        return code.compute(f"{_BITWISE[symbol]}.b{a.type.bits}", a.type, a, b)
    if symbol in _PLAIN:
        return _apply(code, _PLAIN[symbol] + ".lo" * (symbol == "*" and is_whole(a.type)), a, b)
    if symbol == "/":
        return _apply(code, "div.rn", a, b)
    divide = _divide_floats if is_float(a.type) else _divide_integers
    return divide(code, a, b)[symbol == "%"]


def _divide_integers(code: Code, a: Value, b: Value) -> tuple[Value, Value]:
    """The quotient rounded down, and its remainder. Whichever is not used is dropped later."""
    known = b.operand.value if isinstance(b.operand, Integer) else 0
    if known > 0 and known.bit_count() == 1:
        quotient = code.compute(f"shr.{suffix(a.type)}", a.type, a, known.bit_length() - 1)
        return quotient, binary(code, "&", a, known - 1)
    quotient, remainder = _apply(code, "div", a, b), _apply(code, "rem", a, b)
    if a.type.kind is not Kind.SIGNED:
        return quotient, remainder
    if known:
        overshot = binary(code, "<" if known > 0 else ">", remainder, 0)
    else:
        opposed = binary(code, "<", binary(code, "^", remainder, b), 0)
        overshot = binary(code, "&", opposed, binary(code, "!=", remainder, 0))
    return _stepped_down(code, overshot, quotient, remainder, b)


def _divide_floats(code: Code, a: Value, b: Value) -> tuple[Value, Value]:
    """Exact while the quotient is an integer that the type can hold."""
    type = a.type
    quotient = _apply(code, f"cvt.rzi.{type.name}", _apply(code, "div.rn", a, b))
    rest = _apply(code, "fma.rn", _apply(code, "neg", quotient), b, a)
    remainder = select(code, binary(code, "==", quotient, 0), a, rest)
    # The division may have rounded up to a whole number, which leaves the wrong sign too.
    opposed = binary(code, "^", binary(code, "<", remainder, 0), binary(code, "<", b, 0))
    overshot = binary(code, "&", opposed, binary(code, "!=", remainder, 0))
    quotient, remainder = _stepped_down(code, overshot, quotient, remainder, b)
    return quotient, _apply(code, "copysign", b, remainder)


def _stepped_down(
    code: Code, test: Value, quotient: Value, remainder: Value, divisor: Value
) -> tuple[Value, Value]:
    return (
        select(code, test, binary(code, "-", quotient, 1), quotient),
        select(code, test, binary(code, "+", remainder, divisor), remainder),
    )


def _shift(code: Code, symbol: str, left: object, right: object, common: Type) -> Value:
    """The result has the left operand's type, if that has one."""
    type = left.type if isinstance(left, Value) and left.type != PRED else common
    if isinstance(right, int):
        if right < 0:
            raise code.refuse(rules.CONSTANT_FAILURE, "a shift cannot be by a negative amount")
        right = min(right, type.bits)
    elif isinstance(right, Value) and right.type.bits == 64:
        right = binary(code, "min", convert(code, right, U64), type.bits)
    wide = convert(code, coerce(code, left, type), working_type(type))
    spelling = f"shl.b{wide.type.bits}" if symbol == "<<" else f"shr.{suffix(wide.type)}"
    return convert(code, code.compute(spelling, wide.type, wide, convert(code, right, U32)), type)


def _power(code: Code, base: object, exponent: object, type: Type) -> Value:
    if isinstance(base, int) and base == 2 and is_whole(type):
        return binary(code, "<<", 1, exponent)
    if isinstance(exponent, float) and exponent.is_integer():
        exponent = int(exponent)
    if not isinstance(exponent, int) or abs(exponent) > _HIGHEST_POWER:
        advice = "the exponent must be a small whole constant; PTX has `ex2`, `lg2` and `sqrt`"
        raise _mismatch(code, "**", base, exponent, help=advice)
    factor = convert(code, base, F32 if exponent < 0 and not is_float(type) else type)
    result = factor if exponent else constant(code, 1, type)
    for bit in f"{abs(exponent):b}"[1:]:
        result = binary(code, "*", result, result)
        result = binary(code, "*", result, factor) if bit == "1" else result
    return binary(code, "/", 1, result) if exponent < 0 else result


def unary(code: Code, symbol: str, value: Value) -> Value:
    """`-`, `+`, `~` or `abs`. As in NumPy, `~` of a predicate is its negation."""
    if value.type == PRED and symbol == "~":
        return _apply(code, "not", value)
    type = S32 if value.type == PRED else value.type
    if not is_arithmetic(type) or (symbol == "~" and is_float(type)):
        raise _mismatch(code, symbol, value)
    if symbol == "+" or (symbol == "abs" and type.kind in (Kind.UNSIGNED, Kind.BITS)):
        return convert(code, value, type)
    if symbol == "~":
        return binary(code, "^", value, -1)
    if symbol == "-" and is_whole(type):
        return binary(code, "-", 0, value)
    wide = convert(code, value, working_type(type))
    return convert(code, _apply(code, "neg" if symbol == "-" else "abs", wide), type)


def combine_all(code: Code, symbol: str, first: object, rest: Iterable[object]) -> object:
    """An operator between all of some values, from the left."""
    for each in rest:
        first = combine(code, symbol, first, each)
    return first


def combine(code: Code, symbol: str, left: object, right: object) -> object:
    """An operator on any two numbers; on literals it gives a literal."""
    if isinstance(left, Value) or isinstance(right, Value):
        return binary(code, symbol, left, right)
    return fold(code, symbol, left, right)
