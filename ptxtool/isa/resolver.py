"""Resolves a spelling and its operands to one form of the table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ptxtool.diagnostics import listing
from ptxtool.ir import Address, Integer, Name, Operand, Pair, Real, Sink, Variable, Vector
from ptxtool.isa import rules
from ptxtool.isa.condition import Facts
from ptxtool.isa.form import Form, Pattern
from ptxtool.isa.judge import Judge, Lookup, is_register
from ptxtool.isa.match import Effect, Match, Role, Slot
from ptxtool.isa.mismatch import Mismatch
from ptxtool.isa.needs import Need
from ptxtool.isa.operands import judge_operand
from ptxtool.isa.slots import make_slot
from ptxtool.isa.spelling import Reading, readings

Layout = tuple[Pattern, ...]

_MATCHES: dict[object, Match] = {}
_SHAPE_RULES = (rules.OPERAND_KIND, rules.VECTOR_SIZE)


def _any_register(name: str) -> None:
    return None


def resolve(spelling: str, operands: Sequence[Operand], lookup: Lookup = _any_register) -> Match:
    """The form that an instruction has; raises `Mismatch` with the likeliest mistake.

    The answer depends on what sorts of thing the operands are and never on a constant's value, so
    it can be remembered; `check_values` judges the rest. Without `lookup`, any name is taken for
    a register of the right type.
    """
    found = readings(spelling)
    if not found:
        from ptxtool.isa.misspelling import misspelling

        raise misspelling(spelling)
    failures: list[tuple[tuple[int, ...], Mismatch]] = []
    for reading in found:
        for layout in reading.form.layouts:
            if _fits(layout, operands):
                facts, lengths = _operand_facts(reading.facts, layout, operands, lookup)
                match = make_match(spelling, reading.form, layout, facts, lengths)
                faults = list(_operand_faults(match, operands, lookup))
                broken = [
                    c for c in reading.form.constraints if c.about_operands and c.broken(facts)
                ]
                if not faults and not broken:
                    return match
                shapes = sum(fault.rule in _SHAPE_RULES for fault in faults)
                if broken:
                    from ptxtool.isa.constraints import broken_constraint

                    faults.insert(
                        0, broken_constraint(spelling, reading.form, facts, broken[0], layout)
                    )
                failures.append(((len(broken), shapes, len(faults)), faults[0]))
    if failures:
        raise min(failures, key=lambda failure: failure[0])[1]
    raise _wrong_count(spelling, found, operands)


def _fits(layout: Layout, operands: Sequence[Operand]) -> bool:
    """Whether the operands are as many as the layout's, with `|` in the same places."""
    return len(layout) == len(operands) and all(
        bool(pattern.second) == isinstance(operand, Pair)
        for pattern, operand in zip(layout, operands, strict=True)
    )


def _named(layout: Layout, operands: Sequence[Operand]) -> Iterator[tuple[str, Operand]]:
    for pattern, operand in zip(layout, operands, strict=True):
        if pattern.second and isinstance(operand, Pair):
            yield pattern.second, operand.second
            operand = operand.first
        if isinstance(operand, Address):
            yield from zip(pattern.rest, operand.rest, strict=False)
        yield pattern.name, operand


def _operand_facts(
    facts: Facts, layout: Layout, operands: Sequence[Operand], lookup: Lookup
) -> tuple[Facts, dict[str, int]]:
    """The facts with the operands' added, and the length of each vector."""
    present, lengths = set(), {}
    addresses = [pattern.name for pattern in layout if pattern.address]
    for name, operand in _named(layout, operands):
        if name in addresses and not isinstance(operand, Address):
            present.add(f"{name}:unbracketed")
        if isinstance(operand, Address):
            if operand.suffix:
                present.add(f"{name}:{operand.suffix}")
            operand = operand.base
        symbol = lookup(operand.name) if isinstance(operand, Name) else None
        kind = "reg" if is_register(symbol) else "symbol"
        if isinstance(operand, Vector):
            kind, lengths[name] = "vector", len(operand.items)
        elif isinstance(operand, Integer | Real | Sink):
            kind = "sink" if isinstance(operand, Sink) else "imm"
        elif isinstance(operand, Name) and isinstance(symbol, Variable):
            if kind == "symbol":
                present.add(f"{name}:{symbol.space}")
            elif symbol.vector and not operand.selector:
                kind, lengths[name] = "vector", symbol.vector
        present |= {name, f"{name}:{kind}"}
    present |= {f"{name}:several" for name, length in lengths.items() if length > 1}
    return facts._replace(operands=frozenset(present)), lengths


def make_match(
    spelling: str, form: Form, layout: Layout, facts: Facts, lengths: dict[str, int]
) -> Match:
    """The shared match for one use of a form."""
    key = (spelling, form, layout, facts.operands, *facts.modifiers, *lengths.items())
    if key not in _MATCHES:
        slots = tuple(make_slot(form, pattern, facts, lengths) for pattern in layout)
        effects = form.effects(facts)
        for slot in slots:
            if slot.access is not Role.NONE:
                effects |= Effect.READS if Role.IN in slot.access else Effect.NONE
                effects |= Effect.WRITES if Role.OUT in slot.access else Effect.NONE
        _MATCHES[key] = Match(
            form,
            spelling,
            form.name,
            facts.flags,
            facts.types,
            dict(facts.modifiers),
            slots,
            effects,
            form.needs(facts),
            quirk=form.is_quirk(facts),
            judges_values=bool(form.checks) or any(map(_has_values, slots)),
        )
    return _MATCHES[key]


def _has_values(slot: Slot) -> bool:
    return slot.values is not None or any(map(_has_values, slot.rest))


def _operand_faults(
    match: Match, operands: Sequence[Operand], lookup: Lookup
) -> Iterator[Mismatch]:
    for index, (slot, operand) in enumerate(zip(match.slots, operands, strict=True)):
        try:
            judge_operand(Judge(match.spelling, slot, lookup), operand)
        except Mismatch as fault:
            fault.operand = index
            yield fault


def _wrong_count(spelling: str, found: Sequence[Reading], operands: Sequence[Operand]) -> Mismatch:
    layouts = [(form, layout) for form, facts in found for layout in _possible(form, facts)]
    form, layout = min(layouts, key=lambda each: abs(len(each[1]) - len(operands)))
    help = f"the form is `{form}`" if form.operands else "remove what follows the instruction"
    if len(layout) == len(operands):
        index = next(i for i, p in enumerate(layout) if not _fits((p,), operands[i : i + 1]))
        wanted = "a pair, as in `d|p`" if layout[index].second else "a single operand"
        message = f"`{spelling}` takes {wanted} here"
        return Mismatch(rules.OPERAND_KIND, message, help, operand=index)
    counts = sorted({len(layout) for _, layout in layouts})
    takes = f"{listing(counts).replace('`', '')} operand{'' if counts == [1] else 's'}"
    takes = "no operands" if counts == [0] else takes
    surplus = counts[-1] if len(operands) > counts[-1] else None
    message = f"`{spelling}` takes {takes}, but has {len(operands)}"
    return Mismatch(rules.OPERAND_COUNT, message, help, operand=surplus)


def _possible(form: Form, facts: Facts) -> Sequence[Layout]:
    """The layouts that these modifiers leave open."""
    possible = []
    for layout in form.layouts:
        given = facts._replace(operands=operand_names(layout))
        if not any(constraint.broken(given) for constraint in form.constraints):
            possible.append(layout)
    return possible or form.layouts


def operand_names(layout: Layout) -> frozenset[str]:
    """Every name in a layout."""
    return frozenset(name for p in layout for name in (p.name, p.second, *p.rest) if name)


def check_values(
    match: Match, operands: Sequence[Operand], lookup: Lookup = _any_register
) -> tuple[Need, ...]:
    """Raise `Mismatch` for a constant out of range, or for what a family's check finds.

    Gives what the values need beyond the match's own needs.
    """
    for index, (slot, operand) in enumerate(zip(match.slots, operands, strict=True)):
        _check_range(match, index, slot, operand)
    return tuple(filter(None, (check(match, operands, lookup) for check in match.form.checks)))


def _check_range(match: Match, index: int, slot: Slot, operand: Operand) -> None:
    values = slot.values
    if isinstance(operand, Address):
        for inner, item in zip(slot.rest, operand.rest, strict=True):
            _check_range(match, index, inner, item)
    elif values is not None and isinstance(operand, Vector):
        for item in operand.items:
            _check_range(match, index, slot, item)
    elif values is not None and isinstance(operand, Integer):
        if (operand.value & 0xFFFFFFFF if "wraps" in slot.allows else operand.value) in values:
            return
        message = f"operand `{slot.name}` of `{match.spelling}` must be {describe_values(values)}"
        raise Mismatch(
            rules.CONSTANT_RANGE, f"{message}, not {operand.value}", operand=index, part=operand
        )


def describe_values(values: range | tuple[int, ...]) -> str:
    """The constants that a slot takes, as prose."""
    if isinstance(values, tuple):
        return listing(values).replace("`", "")
    multiple = f"a multiple of {values.step} " if values.step > 1 else ""
    return f"{multiple}from {values[0]} to {values[-1]}"
