"""Special registers, from the table's `register` blocks."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from ptxtool.ir import TYPES, Type
from ptxtool.isa.needs import Need, parse_options
from ptxtool.isa.table import definitions, paragraphs, register_names


class SpecialRegister(NamedTuple):
    """A register such as `%tid`.

    A `vector` has the elements `.x`, `.y`, `.z` and `.w`. A `volatile` one can change between two
    reads. One that `narrows` may also be read by a `mov` of fewer bits.
    """

    name: str
    type: Type
    vector: bool
    volatile: bool
    narrows: bool
    needs: tuple[Need, ...]
    about: str


def special_register(name: str) -> SpecialRegister | None:
    """The special register with this name, `%` included."""
    return _read(name) if name in register_names() else None


def special_registers() -> list[SpecialRegister]:
    """Every special register."""
    return [_read(name) for name in register_names()]


@cache
def _read(name: str) -> SpecialRegister:
    block = register_names()[name][0]
    lines = paragraphs(block)[0][1]
    type_name, *words = dict(lines)["type"].split()
    needs = tuple(
        Need(parse_options(text, definitions(block.family)), key == "removed")
        for key, text in lines
        if key in ("needs", "removed")
    )
    vector, volatile, narrows = (word in words for word in ("vector", "volatile", "narrows"))
    about = " ".join(text for key, text in lines if key == "about")
    return SpecialRegister(name, TYPES[type_name[1:]], vector, volatile, narrows, needs, about)
