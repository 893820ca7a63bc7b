"""What the table cannot say about a texture's coordinates."""

from collections.abc import Sequence

from ptxtool.ir import TYPES, Address, Operand, Vector
from ptxtool.isa.judge import Judge, Lookup
from ptxtool.isa.match import Match, Slot
from ptxtool.isa.mismatch import Mismatch
from ptxtool.isa.operands import judge_operand

_LAYERED = frozenset({"a1d", "a2d", "acube"})
_LAYER = Slot("layer", type=TYPES["u32"])


def layer_comes_first(match: Match, operands: Sequence[Operand], lookup: Lookup) -> None:
    """An array's coordinates are an integer layer, and then a position in it."""
    address = operands[1]
    if _LAYERED.isdisjoint(match.flags) or not isinstance(address, Address):
        return
    coordinates = address.rest[-1]
    if not isinstance(coordinates, Vector):
        return
    layer, *position = coordinates.items
    try:
        judge_operand(Judge(match.spelling, _LAYER, lookup), layer)
        if len(position) > 1:
            slot = Slot("c", type=match.types[-1], count=len(position))
            judge_operand(Judge(match.spelling, slot, lookup), Vector(tuple(position)))
    except Mismatch as fault:
        fault.operand = 1
        raise
