"""The values of a tensor map's fields that only later GPUs know."""

from collections.abc import Sequence

from ptxtool.ir import Integer, Operand
from ptxtool.isa.judge import Lookup
from ptxtool.isa.match import Match
from ptxtool.isa.needs import Need, parse_options

_LATER = {
    "elemtype": (13, "ptx 8.7, sm_100f | sm_110f | sm_120f"),
    "swizzle_mode": (4, "ptx 8.8, sm_103a | sm_107a"),
}
"""A field's first such value, and what it needs."""


def value_needs(match: Match, operands: Sequence[Operand], lookup: Lookup) -> Need | None:
    """The version and targets that the new value needs, beyond the instruction's."""
    field, value = match.modifiers["field"], operands[-1]
    if field not in _LATER or not isinstance(value, Integer):
        return None
    first, needs = _LATER[field]
    if value.value < first:
        return None
    return Need(parse_options(needs, {}), advice=f"`.{field}` values below {first} need less")
