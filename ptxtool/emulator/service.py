"""State that a family of instructions keeps between one instruction and another."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ptxtool.emulator.threads import Threads

if TYPE_CHECKING:
    from ptxtool.emulator.batch import Batch


class Stall(NamedTuple):
    """A thread that waits, and a phrase that says for what."""

    pc: int
    lane: int
    message: str


class Service:
    """State that a family of instructions keeps for a batch, made when first asked for."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch

    def after_exit(self, threads: Threads) -> None:
        """Some threads have ended, so nothing waits for them any longer."""

    def advance(self) -> bool:
        """No thread can go on: finish asynchronous work, and say whether there was any."""
        return False

    def stalls(self) -> Iterator[Stall]:
        """The threads that wait here."""
        return iter(())

    def holds(self, threads: Threads) -> bool:
        """Whether threads that spin do so because they wait here."""
        return False
