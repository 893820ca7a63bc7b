"""Which registers and constants ptxas takes for an operand of a given type."""

from itertools import pairwise

from ptxtool.ir import TYPES, Integer, Kind, Operand, Real, Type

_PLAIN_FLOATS = ("f16", "f16x2", "f32", "f64")


def width_fits(wanted: Type, actual: Type, wider: bool) -> bool:
    """Whether a register is wide enough, and no wider than is allowed."""
    bits = wanted.bits if wanted.kind is Kind.PREDICATE else max(wanted.bits, 8)
    may_widen = wider and (
        (wanted.is_integer and wanted.lanes == 1) or wanted.name in _PLAIN_FLOATS
    )
    return actual.bits == bits or (may_widen and actual.bits > bits)


def kind_fits(wanted: Type, actual: Type) -> bool:
    """Whether a register's kind suits, its width aside: untyped bits go with everything."""
    if Kind.PREDICATE in (wanted.kind, actual.kind) or wanted == actual:
        return wanted == actual
    if Kind.BITS in (wanted.kind, actual.kind):
        return True
    if wanted.is_integer:
        # ptxas holds an `.f16x2` register to be an integer too.
        return actual.name == "f16x2" or (actual.is_integer and wanted.lanes == 1)
    return False


def constant_fits(wanted: Type, constant: Integer | Real) -> bool:
    """Whether a constant can be read as this type."""
    if isinstance(constant, Integer):
        return wanted.kind is Kind.PREDICATE or (wanted.is_integer and wanted.lanes == 1)
    if wanted.kind is Kind.BITS:
        return wanted.bits == constant.width
    return wanted.name in ("f32", "f64")


def common_type(types: list[Type]) -> Type | None:
    """A vector's type: its registers' if they agree, or untyped bits if they may mix."""
    distinct = set(types)
    if len(distinct) == 1:
        return types[0]
    if {each.name for each in distinct} == {"pred", "b32"}:
        return TYPES["b32"]  # ptxas takes a predicate here for 32 bits.
    if len({each.bits for each in distinct}) > 1:
        return None
    return TYPES[f"b{types[0].bits}"]


def clashing_neighbours(items: list[tuple[Operand, Type | None]]) -> tuple[Operand, Operand] | None:
    """An integer beside a float among a vector's elements, given with their registers' types."""

    def is_float(item: Operand, declared: Type | None) -> bool | None:
        if declared is None:
            return isinstance(item, Real) if isinstance(item, Integer | Real) else None
        return None if declared.kind is Kind.BITS else declared.kind is Kind.FLOAT

    for (left, first), (right, second) in pairwise((each[0], is_float(*each)) for each in items):
        if {first, second} == {True, False}:
            return left, right
    return None


def register_type(wanted: Type) -> Type:
    """The type to declare a register with, to hold a value of this type."""
    plain = wanted.lanes == 1 and wanted.bits >= 8 and wanted.is_integer
    if plain or wanted.name in ("pred", "f16", "f32", "f64"):
        return wanted
    return TYPES[f"b{max(wanted.bits, 8)}"]


def conversion_advice(wanted: Type, actual: Type, part: Operand) -> str:
    """How to get a value of one type from a register of another."""
    if wanted.kind is Kind.PREDICATE:
        return f"make a predicate first: `setp.ne{actual} %p, {part}, 0;`"
    if actual.kind is Kind.PREDICATE:
        return f"turn it into a number first: `selp.u32 %t, 1, 0, {part};`"
    if 128 in (wanted.bits, actual.bits) or register_type(wanted) != wanted:
        return f"use a `{register_type(wanted)}` register"
    to, source = (t.name.replace("b", "u") for t in (wanted, actual))
    if actual.kind is Kind.BITS:
        source = f"{to[0]}{max(actual.bits, 16 if to[0] == 'f' else 8)}"
    rounding = ""
    if to[0] == "f" and (source[0] != "f" or wanted.bits < actual.bits):
        rounding = ".rn"
    elif source[0] == "f" and to[0] != "f":
        rounding = ".rzi"
    advice = f"convert it first: `cvt{rounding}.{to}.{source} %t, {part};`"
    if wanted.bits == actual.bits:
        advice += f", or keep its bits: `mov.b{wanted.bits} %t, {part};`"
    return advice
