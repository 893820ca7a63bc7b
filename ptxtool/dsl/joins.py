"""Where paths meet: values that differ get new registers, which each path writes as it leaves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import dropwhile
from typing import NamedTuple, TypeAlias

from ptxtool.dsl.code import Cells, Code, Gap
from ptxtool.dsl.constants import limited
from ptxtool.dsl.conversions import convert
from ptxtool.dsl.lists import current, held, new_list
from ptxtool.dsl.memory import start_of
from ptxtool.dsl.promotion import (
    bounds_of,
    float_type,
    is_flags,
    is_float,
    is_from_bits,
    is_nonnegative,
    is_weak,
    is_whole,
    joined_type,
    may_outgrow,
    promoted,
    stays_weak,
)
from ptxtool.dsl.values import (
    F64,
    S64,
    ListValue,
    Table,
    TypedValue,
    Undefined,
    View,
    describe,
    flatten,
    is_number,
    rebuilt,
)
from ptxtool.ir import Name, Not

Variables: TypeAlias = dict[str, object]

UNASSIGNED = Undefined("is not assigned on every path that leads here")
_REUSED = Undefined("may be an array that an earlier round made, whose memory each round reuses")


class Edge(NamedTuple):
    """A path on its way to a join, with what it has assigned, and room for its last moves."""

    variables: Variables
    gap: Gap
    cells: Cells

    @classmethod
    def here(cls, code: Code, variables: Variables) -> Edge:
        """End the present path."""
        return cls(variables, code.gap(), code.cells)

    def state(self, code: Code, key: str | int) -> object:
        """What a variable or a cell holds on this path."""
        if isinstance(key, int):
            return held(code, key, self.cells)
        return current(code, self.variables.get(key, UNASSIGNED), self.cells)


def same(one: object, other: object) -> bool:
    """Equality that tells `1` from `1.0`, and `0.0` from `-0.0`."""
    if one is other:
        return True
    if isinstance(one, ListValue) and isinstance(other, ListValue):
        return one.cell == other.cell
    if isinstance(one, tuple) and isinstance(other, tuple):
        return (
            describe(one) == describe(other)
            and len(one) == len(other)
            and all(map(same, one, other))
        )
    if isinstance(one, Table) and isinstance(other, Table):
        return same((*one.entries.items(),), (*other.entries.items(),))
    if isinstance(one, float):
        return repr(one) == repr(other)
    return type(one) is type(other) and one == other


def merged(code: Code, values: Sequence[object], changing: bool = False) -> object:
    """What can hold any of the values. If `changing`, even equal numbers get a register."""
    first = values[0]
    code.spend(len(values))
    if undefined := [each for each in values if isinstance(each, Undefined)]:
        return min(undefined, key=lambda each: each.reason is not None)
    if isinstance(first, tuple) and any(each is not first for each in values):
        limited(code, first)  # Comparing them is work too.
    varies = changing and (is_number(first) or isinstance(first, tuple | View))
    if not varies and all(same(first, each) for each in values[1:]):
        return first
    if number := _number(values, changing):
        unbounded = number.weak and number.type.bits == 32 and not number.bounds
        exact = code.register(F64 if is_float(number.type) else S64) if unbounded else None
        return replace(number, operand=code.register(number.type).operand, exact=exact)
    tuples = [each for each in values if isinstance(each, tuple)]
    if len(tuples) == len(values) and len({len(each) for each in tuples}) == 1:
        parts = [merged(code, each, changing) for each in zip(*tuples, strict=True)]
        if undefined := [each for each in parts if isinstance(each, Undefined)]:
            return undefined[0]
        if any(isinstance(each, ListValue) for each in tuples):
            return new_list(code, tuple(parts), tuples)
        return rebuilt(tuples[0] if all(_named_alike(first, x) for x in tuples) else (), parts)
    views = [each for each in values if isinstance(each, View)]
    if len(views) == len(values) and len(set(map(describe, views))) == 1:
        shape, strides = (
            tuple(_side(code, x, changing) for x in zip(*(x or () for x in rows), strict=True))
            for rows in zip(*((each.shape, each.strides) for each in views), strict=True)
        )
        element, space, part = views[0].element, views[0].space, any(x.part for x in views)
        base = code.register(views[0].base.type, space)
        newest = max(each.newest_array for each in views)
        return View(element, space, base, shape or None, 0, strides or None, part, (), newest)
    unlike = [each for each in values if describe(each) != describe(first)] or [values[-1]]
    other = next((each for each in unlike if is_number(each) != is_number(first)), unlike[0])
    advice = ", and no type holds both: convert one" * all(map(is_number, values))
    return Undefined(f"is {describe(first)} on one path and {describe(other)} on another{advice}")


def _named_alike(one: object, other: object) -> bool:
    return getattr(one, "record", None) == getattr(other, "record", None)


def _number(values: Sequence[object], changing: bool) -> TypedValue | None:
    """What is known of a number that may be any of these. It has no register yet."""
    type = joined_type(values)
    if type is None:
        return None
    number = TypedValue(type, Name(""))
    if is_float(type):
        return replace(number, weak=float_type(values) is None)
    if not is_whole(type):
        return number
    if type.bits >= 32:
        values = [promoted(each) for each in values]
    outgrows = type.bits == 32 and any(map(may_outgrow, values))
    outgrown = outgrows and _has_outgrown(values, changing)
    ends = [end for each in values for end in bounds_of(each) or ()]
    return replace(
        number,
        nonnegative=all(map(is_nonnegative, values)),
        weak=stays_weak(values) or (outgrown if changing else outgrows),
        outgrown=outgrown,
        bounds=(min(ends), max(ends)) if len(ends) == 2 * len(values) and not changing else None,
        from_bits=any(map(is_from_bits, values)),
        flags=any(map(is_flags, values)),
    )


def _has_outgrown(values: Sequence[object], changing: bool) -> bool:
    """A loop's variable takes the first type that it is given, and loses it once and for all."""
    if any(isinstance(each, TypedValue) and each.outgrown for each in values):
        return True
    return changing and any(map(may_outgrow, dropwhile(is_weak, values)))


def _side(code: Code, sides: Sequence[int | TypedValue], changing: bool) -> int | TypedValue:
    """A side that is a literal on every path stays one."""
    side = merged(code, sides, changing and _any_typed(sides))
    assert isinstance(side, int | TypedValue)
    return side


def _any_typed(values: Sequence[object]) -> bool:
    return any(isinstance(each, TypedValue) for each in values)


def outliving(value: object, arrays: int) -> object:
    """A value as the next round of a loop has it, if there were so many arrays before the loop."""
    if any(isinstance(each, View) and each.newest_array > arrays for each in flatten(value)):
        return _REUSED
    return value


def holds(target: object, value: object) -> bool:
    """Whether a merged value can take another as it is."""
    match target, value:
        case Undefined(), _:
            return True
        case TypedValue(), _:
            return _number([target, value], True) == _number([target], True)
        case tuple(), tuple():
            loose = type(target) is tuple and not isinstance(value, ListValue)
            alike = loose or isinstance(target, ListValue) or describe(target) == describe(value)
            return alike and len(target) == len(value) and all(map(holds, target, value))
        case View(), View():
            layouts = ((each.shape, each.strides) for each in (target, value))
            return describe(target) == describe(value) and holds(*layouts)
    return same(target, value)


def _moves(
    code: Code, target: object, value: object, made: int
) -> Iterator[tuple[TypedValue, TypedValue]]:
    if isinstance(target, TypedValue) and target != value:
        yield target, convert(code, value, target.type)
        if target.exact and target.weak:
            yield target.exact, convert(code, value, target.exact.type)
    elif isinstance(target, ListValue) and target.cell < made:
        return
    elif isinstance(target, tuple) and isinstance(value, tuple) and target is not value:
        for part, item in zip(target, value, strict=True):
            yield from _moves(code, part, item, made)
    elif isinstance(target, View) and isinstance(value, View) and target != value:
        layout = start_of(code, value), value.shape, value.strides
        yield from _moves(code, (target.base, target.shape, target.strides), layout, made)


def transfer(code: Code, targets: Mapping[str | int, object], edge: Edge, made: int) -> None:
    """Give merged values those of one path, all at once: a loop may swap two.

    The lists that the merging made are those with cells from `made` on.
    """
    moves = [
        move
        for key, target in targets.items()
        for move in _moves(code, target, edge.state(code, key), made)
    ]
    written = {target.operand for target, _ in moves}
    saved = [(to, code.copied(x) if x.operand in written else x) for to, x in moves]
    for target, source in saved:
        code.copy(target, source)


def join(code: Code, edges: Sequence[Edge]) -> Variables | None:
    """Bring paths together here, and give their variables; with no path, nothing follows."""
    if not edges:
        return None
    first, made = edges[0], len(code.originals)
    keys: list[str | int] = [
        name
        for name in dict.fromkeys(name for edge in edges for name in edge.variables)
        if any(
            x.variables.get(name, UNASSIGNED) is not first.variables.get(name, UNASSIGNED)
            for x in edges
        )
    ]
    keys += [
        cell
        for cell in dict.fromkeys(cell for edge in edges for cell in edge.cells)
        if any(x.cells.get(cell, ...) is not first.cells.get(cell, ...) for x in edges)
    ]
    differing = {key: merged(code, [edge.state(code, key) for edge in edges]) for key in keys}
    for key, value in differing.items():
        code.entitle(value.base if isinstance(value, View) else value, str(key))
    label = code.fresh("$join")
    leaping = [edge for edge in edges if not code.ends_with(edge.gap)]
    for edge in edges:
        with code.filling(edge.gap):
            transfer(code, differing, edge, made)
            if leaping:
                code.emit("bra", Name(label))
    if leaping:
        code.place(label)
    code.cells = {**first.cells, **{k: x for k, x in differing.items() if isinstance(k, int)}}
    return first.variables | {k: x for k, x in differing.items() if isinstance(k, str)}


def choose(
    code: Code, ways: Iterable[tuple[TypedValue, Callable[[], object]]], last: Callable[[], object]
) -> object:
    """Evaluate only the first whose test holds, or else the last: another might read too far."""
    edges, before = [], code.cells
    for test, way in ways:
        label = code.fresh("$else")
        code.emit("bra", Name(label), guard=Not(code.in_register(test)))
        edges.append(Edge.here(code, {"": way()}))
        code.place(label)
        code.cells = before
    return (join(code, [*edges, Edge.here(code, {"": last()})]) or {})[""]
