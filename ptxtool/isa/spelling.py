"""Matches a spelling's modifiers to a form's places.

ptxas takes modifiers in any order after the instruction's name. Order counts only among those
that could be confused: types, state spaces, matrix layouts and L2 eviction priorities.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ptxtool.ir import TYPES
from ptxtool.isa.condition import Facts
from ptxtool.isa.form import Form
from ptxtool.isa.slots import space_of
from ptxtool.isa.table import forms_of, name_of

_MOST_WORDS = 40


class Reading(NamedTuple):
    """A form that a spelling fits, and what the spelling says in it."""

    form: Form
    facts: Facts


@lru_cache(maxsize=1024)
def order_class(word: str) -> str | None:
    """The class of modifiers among which this one's order counts."""
    if word in TYPES and word != "b1024":  # To ptxas, that is a mere modifier.
        return "type"
    if word in ("row", "col"):
        return "layout"
    if word in ("and", "xor", "popc"):
        return "operation"
    if word in ("b8x16", "b6x16_p32", "b4x16_p64"):
        return "format"
    if word.startswith("L2::evict"):
        return "eviction"
    return "space" if space_of(word) else None


def significant(form: Form, words: list[str]) -> list[str]:
    """The modifiers without those that ptxas passes over."""
    return [
        word
        for index, word in enumerate(words)
        if (word in form.vocabulary or word not in form.tolerated)
        and not (word in form.repeatable and word in words[:index])
    ]


def open_places(form: Form, word: str, filled: dict[int, str]) -> Iterator[int]:
    """The places that can still take a modifier."""
    kind = order_class(word)
    same = [index for index, other in filled.items() if order_class(other) == kind] if kind else []
    first = max(same) + 1 if same else 0
    for index, place in enumerate(form.places):
        if word in place.values and index >= first and index not in filled:
            yield index


def _assignments(form: Form, words: list[str], filled: dict[int, str]) -> Iterator[dict[int, str]]:
    if len(filled) < len(words):
        word = words[len(filled)]
        for index in open_places(form, word, filled):
            yield from _assignments(form, words, {**filled, index: word})
    elif all(place.optional or index in filled for index, place in enumerate(form.places)):
        yield filled


def facts_of(form: Form, filled: dict[int, str]) -> Facts:
    """What filling these places says."""
    words = [filled[index] for index in sorted(filled)]
    return Facts(
        form.name,
        frozenset(form.name.split(".")[1:] + words),
        tuple(TYPES[word] for word in words if word in TYPES),
        {form.places[index].name: filled[index] for index in sorted(filled)},
    )


def placings(name: str, words: list[str]) -> Iterator[Reading]:
    """Each way in which the modifiers fill the places of one of an instruction's forms."""
    distinct = frozenset(words)
    for form in forms_of(name) if len(words) <= _MOST_WORDS else ():
        foreign = distinct - form.vocabulary
        if not foreign or foreign <= form.tolerated:
            plain = not foreign and len(distinct) == len(words)
            for filled in _assignments(form, words if plain else significant(form, words), {}):
                yield Reading(form, facts_of(form, filled))


def is_allowed(reading: Reading) -> bool:
    """Whether it keeps the constraints that its spelling alone settles."""
    form, facts = reading
    return not any(not c.about_operands and c.broken(facts) for c in form.constraints)


@lru_cache(maxsize=1 << 14)
def readings(spelling: str) -> tuple[Reading, ...]:
    """The forms that a spelling fits, whatever its operands."""
    name = name_of(spelling)
    if name is None:
        return ()
    return tuple(filter(is_allowed, placings(name, spelling[len(name) :].split(".")[1:])))
