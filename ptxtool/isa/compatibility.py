"""Which registers and constants ptxas takes for an operand of a given type."""

from ptxtool.ir import TYPES, Integer, Kind, Real, Type

_PLAIN_FLOATS = ("f16", "f32", "f64")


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
    """The type of a vector of registers: theirs if they agree, else untyped bits, if they may mix."""
    distinct = set(types)
    if len(distinct) == 1:
        return types[0]
    typed = {each.is_integer for each in distinct if each.kind is not Kind.BITS}
    if len({each.bits for each in distinct}) > 1 or len(typed) > 1:
        return None
    return TYPES[f"b{types[0].bits}"]
