"""Where PTX would take an integer for a float's bits, or the reverse, and Python has the types."""

from __future__ import annotations

from collections.abc import Sequence

from ptxtool.dsl import rules
from ptxtool.dsl.code import Code
from ptxtool.dsl.promotion import is_bits, is_float, is_nonnegative, is_real, is_whole
from ptxtool.dsl.values import TypedValue, View, describe
from ptxtool.ir import TYPES, Kind, Type
from ptxtool.isa import Match

_CHOICES = ("selp.", "slct.")


def result_like(code: Code, spelling: str, bits: Type, sources: Sequence[object]) -> Type:
    """The type of a result that the table gives as `bits`, from the sources that it gives so."""
    first = next(iter(sources), None)
    if spelling.startswith(_CHOICES) and any(map(is_real, sources)):
        for each in filter(_is_integer, sources):
            message = f"`{spelling}` would take {describe(each)} for a float's bits"
            advice = f"write `f{bits.bits}(x)` for the number, or `{bits.name}(x)` for the bits"
            raise code.refuse(rules.KERNEL_TYPE, message, advice)
    shifts_literal = spelling.startswith(("shl.", "shr.")) and isinstance(first, int)
    if (shifts_literal or spelling.startswith("brev.")) and is_nonnegative(first):
        return bits if is_bits(first) else TYPES[f"u{bits.bits}"]
    return first.type if isinstance(first, TypedValue) and first.type.bits == bits.bits else bits


def _is_integer(value: object) -> bool:
    """Zero does not count, since it has the same bits as a float."""
    if isinstance(value, TypedValue):
        return is_whole(value.type) and not (is_bits(value) or value.from_bits)
    return isinstance(value, int) and value != 0


def check_element(code: Code, match: Match, place: View) -> None:
    """Refuse an atomic sum that is not one of the element's kind, or leaves out its upper half."""
    held = place.element
    if match.opcode not in ("atom", "red") or not match.first("add") or not match.types:
        return
    added = match.types[-1]
    if is_float(held) or held.name.endswith("x2"):
        wrong = added.name.removesuffix("x2") != held.name.removesuffix("x2")
    else:  # Narrow integers may be packed or raw storage, and so may a word that holds a pair.
        own = held.bits >= 32 and held.kind is not Kind.BITS and not added.name.endswith("x2")
        wrong = own and (is_float(added) or added.bits < held.bits)
    if wrong:
        message = f"this adds a `{added.name}` to an element that is `{held.name}`"
        advice = f"add a `{held.name}`, or write `Pointer[{added.name}](p)` if the bits are meant"
        raise code.refuse(rules.KERNEL_TYPE, message, advice)
