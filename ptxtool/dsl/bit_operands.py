"""Where PTX sees only bits, and Python knows what they are: an integer, its sign, or a float."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ptxtool.dsl import rules
from ptxtool.dsl.code import Code
from ptxtool.dsl.conversions import convert
from ptxtool.dsl.promotion import is_bits, is_float, is_nonnegative, is_real, is_whole, may_outgrow
from ptxtool.dsl.values import S32, S64, U32, U64, TypedValue, View, describe
from ptxtool.ir import TYPES, Kind, Type
from ptxtool.isa import Match

_CHOICES = ("selp.", "slct.")


def result_like(
    code: Code, spelling: str, bits: Type, sources: Sequence[object], place: object
) -> Type:
    """The type of a result that the table gives as `bits`, from the sources that it gives so.

    `place` is the first operand, which for an atomic is where the result comes from.
    """
    first = next(iter(sources), None)
    if spelling.startswith(_CHOICES) and any(map(is_real, sources)):
        for each in filter(_is_integer, sources):
            message = f"`{spelling}` would take {describe(each)} for a float's bits"
            advice = f"write `f{bits.bits}(x)` for the number, or `{bits.name}(x)` for the bits"
            raise code.refuse(rules.KERNEL_TYPE, message, advice)
    shifts_literal = spelling.startswith(("shl.", "shr.")) and isinstance(first, int)
    if (shifts_literal or spelling.startswith("brev.")) and is_nonnegative(first):
        return bits if is_bits(first) else TYPES[f"u{bits.bits}"]
    if not (isinstance(first, TypedValue) and first.type.bits == bits.bits):
        return bits
    integers = TYPES.get(f"s{bits.bits}"), TYPES.get(f"u{bits.bits}")
    if first.type in integers and isinstance(place, View) and place.element in integers:
        return place.element if spelling.startswith("atom.") else first.type
    # As in arithmetic, what cannot be negative gives way. A shuffle's other sources are no data.
    yields = _is_integer(first) and is_nonnegative(first) and not spelling.startswith("shfl.")
    unsigned = (x.type for x in sources if isinstance(x, TypedValue) and x.type == integers[1])
    return next(unsigned, first.type) if yields else first.type


def shuffled(code: Code, source: object, result: object) -> object:
    """A loop's literal that cannot be negative stays so, even if it has reached the top bit."""
    if not (may_outgrow(source) and is_nonnegative(source)):
        return result
    if not (isinstance(result, TypedValue) and result.type == S32):
        return result
    exact = convert(code, convert(code, result, U32), S64)
    return replace(result, nonnegative=True, weak=True, exact=exact)


def check_conversion(code: Code, match: Match, source: object) -> None:
    """`cvt` may read part of a register, but the width of what has no type is written nowhere."""
    weak = isinstance(source, TypedValue) and source.weak and source.type in (S64, U64)
    if weak and (read := match.types[-1]).bits < 64:
        message = f"this may need 64 bits, and `cvt` would read {read.bits} of them"
        advice = f"convert from `.s64`, or write `{read.name}(x)` to cut it"
        raise code.refuse(rules.KERNEL_TYPE, message, advice)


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
