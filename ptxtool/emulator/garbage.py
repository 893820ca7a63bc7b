"""Follows values read from uninitialised shared memory, and reports those that come to matter.

Such memory has a second, different content. An instruction that meets it runs twice, once on each
content, and the bits in which the results differ are in doubt. So a value that a `selp`, a mask or
a shuffle drops is never reported, and no instruction needs a rule of its own.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ptxtool.diagnostics import Related
from ptxtool.emulator import rules
from ptxtool.emulator.arrays import U8, Array, first, spread
from ptxtool.emulator.faults import Fault
from ptxtool.emulator.threads import HIDDEN, Frame, Threads

if TYPE_CHECKING:
    from ptxtool.emulator.kernel import Op

UNSET = 0x7B
"""The second content of an unwritten byte, whose first is zero: large in every number format."""


class Origin(NamedTuple):
    """Reads of unwritten memory: for each the lane, the byte, and whether it was part written."""

    pc: int
    lanes: Array
    places: Array
    partial: Array

    def nearest(self, lane: int) -> int:
        """The position of this lane's read or, after a shuffle, of its closest neighbour's."""
        return int(np.abs(self.lanes - lane).argmin())


class Doubt(NamedTuple):
    """For each lane of the batch, the bits of a register that depend on unwritten memory."""

    bits: Array
    origin: Origin


def unset_read(threads: Threads, origin: Origin, lane: int, use: str) -> Fault:
    """The report on a read whose value the running instruction has put to use."""
    batch, position = threads.batch, origin.nearest(lane)
    place = batch.shared.describe(int(origin.places[position]))
    here = Related(batch.kernel.span_at(threads.pc), f"the value {use} here")
    return Fault(
        rules.UNINITIALISED,
        f"reads uninitialised shared memory at {place}",
        int(origin.lanes[position]),
        "shared memory starts with whatever the last block left there: write it first",
        (here,) if origin.pc != threads.pc else (),
        batch.kernel.span_at(origin.pc),
    )


def refuse_doubts(threads: Threads, keys: Iterable[int], use: str) -> None:
    """Stop if any of these registers depends on unwritten memory."""
    for key in keys:
        if (doubt := threads.frame.doubts.get(key)) and (bits := threads.pick(doubt.bits)).any():
            raise unset_read(threads, doubt.origin, int(threads.lanes[first(bits != 0)]), use)


class Probe:
    """Compares the accesses of a rehearsal, run on the second content, with the real ones."""

    def __init__(self, threads: Threads, origin: Origin | None) -> None:
        self.rehearsing = True
        self.origin = origin
        self._threads = threads
        self._log: list[tuple[Array, Array, Array | None]] = []

    def access(self, threads: Threads, addresses: Array, values: Array | None) -> Array | None:
        """Note or check a load or a store. For a real store, give the bits that are in doubt."""
        addresses = spread(addresses, threads.count)
        if self.rehearsing:
            self._log.append((threads.lanes, addresses, values))
            return None
        lanes, rehearsed, stored = self._log.pop(0) if self._log else (threads.lanes[:0],) * 3
        if not np.array_equal(lanes, threads.lanes):
            self.report(int(np.setxor1d(lanes, threads.lanes)[0]), "guards an access")
        elif (moved := rehearsed != addresses).any():
            self.report(int(lanes[first(moved)]), "makes an address")
        return None if values is None or stored is None else values ^ stored

    def finish(self) -> None:
        """Check that the real run made every access that the rehearsal did."""
        if self._log:
            self.report(int(self._log[0][0][0]), "guards an access")

    def escapes(self, threads: Threads, doubt: Array) -> None:
        """Check a store to global memory, which may copy a structure's padding and nothing else."""
        rows = np.ascontiguousarray(spread(doubt, threads.count)).view(U8)
        verbatim = ((rows == 0) | (rows == UNSET)).all(axis=1)
        if self.origin:
            padded = np.isin(threads.lanes, self.origin.lanes[self.origin.partial])
            if (wrong := rows.any(axis=1) & ~(verbatim & padded)).any():
                self.report(int(threads.lanes[first(wrong)]), "is stored")

    def report(self, lane: int, use: str) -> None:
        """Stop, because the two contents give a lane different results."""
        if self.origin:
            raise unset_read(self._threads, self.origin, lane, use)


def perform_in_doubt(op: Op, threads: Threads) -> None:
    """Run an instruction that touches a register in doubt, or reads unwritten memory."""
    batch, frame = threads.batch, threads.frame
    doubts = {key: frame.doubts[key] for key in sorted(op.reads & frame.doubts.keys())}
    doubts = {key: doubt for key, doubt in doubts.items() if threads.pick(doubt.bits).any()}
    if not op.behaviour.repeatable:
        refuse_doubts(threads, op.deciders, "decides what runs")
        active = threads.where(op.guard(threads)) if op.guard and op.plain else threads
        if active:
            refuse_doubts(active, doubts.keys() - op.writes, "is used")
            for key in op.writes:
                _settle(active, key, None)
        op.run(threads)
        return
    other = Frame(frame.depth)
    other.values = {
        key: frame.values[key] for key in op.touches.union(HIDDEN) & frame.values.keys()
    }
    other.values.update({key: frame.values[key] ^ doubt.bits for key, doubt in doubts.items()})
    probe = batch.probe = Probe(threads, next((each.origin for each in doubts.values()), None))
    # A rehearsal's fault is either one of the real run too, or a difference that is found there.
    with suppress(Fault):
        op.run(Threads(batch, threads.lanes, other, threads.pc, threads.steps))
    rehearsed = {
        key: threads.pick(other.values[key]).copy() for key in op.writes & other.values.keys()
    }
    probe.rehearsing = False
    op.run(threads)
    probe.finish()
    batch.probe = None
    for key in rehearsed.keys() & frame.values.keys():
        bits = threads.pick(frame.values[key]) ^ rehearsed[key]
        _settle(threads, key, Doubt(bits, probe.origin) if probe.origin and bits.any() else None)


def _settle(threads: Threads, key: int, new: Doubt | None) -> None:
    """Replace what is in doubt about a register of these threads."""
    doubts = threads.frame.doubts
    old = doubts.pop(key, None)
    if latest := new or old:
        bits = old.bits if old else np.zeros(threads.batch.numbering.count, latest.bits.dtype)
        bits[threads.lanes] = new.bits if new else 0
        if bits.any():
            doubts[key] = Doubt(bits, latest.origin)
