"""Connects the register-to-register operations to their operands."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ptxtool.emulator.arithmetic import compile_operation
from ptxtool.emulator.arrays import BOOL
from ptxtool.emulator.faults import not_emulated
from ptxtool.emulator.site import register_reader
from ptxtool.emulator.threads import CARRY, Action, Reader, Threads, Writer
from ptxtool.isa import Effect, Role

if TYPE_CHECKING:
    from ptxtool.emulator.site import Site


def arithmetic(site: Site) -> Action:
    """Any instruction of `emulator.arithmetic`."""
    operation = compile_operation(site.match, site.operands)
    if operation is None:
        raise not_emulated(f"`{site.match.spelling}` with these operands")
    readers: list[Reader] = []
    writers: list[Writer] = []
    for position, slot in enumerate(site.match.slots):
        if Role.IN in slot.role:
            readers += site.sources(position)
        if Role.OUT in slot.role:
            writers += site.destinations(position)
            writers += [site.second(position)] if slot.second else []
    if Effect.CARRY_IN in site.match.effects:
        site.reads.add(CARRY)
        readers.append(register_reader(CARRY, BOOL))
    if Effect.CARRY_OUT in site.match.effects:
        site.writes.add(CARRY)
        writers.append(lambda threads, carry: threads.put(CARRY, carry))

    def run(threads: Threads) -> None:
        results = operation(*[read(threads) for read in readers])
        for write, result in zip(writers, results, strict=True):
            write(threads, result)

    return run
