"""How a family of instructions plugs in: a builder turns one site into what it does."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from ptxtool.emulator.arrays import Array, uniform
from ptxtool.emulator.threads import Action, Reader, Threads
from ptxtool.ir import TYPES

if TYPE_CHECKING:
    from ptxtool.emulator.site import Site
    from ptxtool.isa import Match


@dataclass(frozen=True)
class Behaviour:
    """An action, and what the scheduler must know about it. A bare action has the defaults."""

    action: Action
    repeatable: bool = True
    """It touches nothing but registers, and memory through `load` and `store`."""
    steers: bool = False
    """It hands the threads back to the scheduler itself."""
    members: Reader | None = None
    """The mask of the lanes that each thread waits for."""
    warps: int = 1
    """How many warps wait for each other."""
    meeting: str | None = None
    """Threads at different instructions meet if this is equal."""
    offer: Reader | None = None
    """What each thread shows to the others at a meeting."""


Builder: TypeAlias = Callable[["Site"], Action | Behaviour]

WHOLE_WARP = uniform(-1)


def whole_warp(threads: Threads) -> Array:
    """The member mask of an `.aligned` instruction."""
    return WHOLE_WARP


class Entry(NamedTuple):
    """A builder, the modifiers that it understands, and a last test of what it can run."""

    builder: Builder
    modifiers: frozenset[str] | None
    accepts: Callable[[Match], bool] | None

    def runs(self, match: Match, name: str) -> bool:
        """Whether it can run the instruction, whose spelling begins with `name`."""
        if self.modifiers is not None:
            unknown = match.flags - self.modifiers - _HARMLESS - set(name.split("."))
            if any(not word.startswith(("L1::", "L2::")) for word in unknown):
                return False
        return self.accepts is None or self.accepts(match)


_ORDERINGS = "weak volatile relaxed acquire release acq_rel cta cluster gpu sys sync aligned"
_SPACES = "const global local shared shared::cta shared::cluster param param::entry param::func"
_HARMLESS = frozenset(f"{_ORDERINGS} {_SPACES}".split()) | TYPES.keys()

BUILDERS: dict[str, Entry] = {}


def emulates(
    *names: str, knows: str | None = "", accepts: Callable[[Match], bool] | None = None
) -> Callable[[Builder], Builder]:
    """Register the builder of the instructions whose spelling begins with one of the names.

    `knows` lists its modifiers, besides types, spaces, orderings and cache hints. Any other makes
    the instruction not emulated, so that a new one is never ignored; `None` allows them all.
    """

    def register(builder: Builder) -> Builder:
        for name in names:
            modifiers = None if knows is None else frozenset(knows.split())
            BUILDERS[name] = Entry(builder, modifiers, accepts)
        return builder

    return register
