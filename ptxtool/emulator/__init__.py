"""Runs the IR on NumPy: a thread is a lane of an array, and many blocks run at a time.

Importing this package does not import NumPy; `ptxtool.emulator.grid.emulate` runs a kernel.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ptxtool.isa import Match

MAX_STEPS = 10_000_000
"""How many instructions a thread may run, unless the launch says otherwise."""


def is_emulated(match: Match) -> bool:
    """Whether the emulator can run this instruction."""
    from ptxtool.emulator.families import builder_for

    return builder_for(match) is not None
