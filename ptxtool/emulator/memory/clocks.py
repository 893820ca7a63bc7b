"""Happens-before, as a vector clock for each warp.

Time counts accesses to shared memory. `known[warp, column]` is the time before which the warp is
ordered after everything that the column's agent did. The agents of a cluster are its warps, their
asynchronous queues, and its mbarriers. Threads have only `synced`, the time of their last
synchronisation of any kind: an access is ordered before another thread's if the warps' clocks say
so and both threads have synchronised since. That errs towards silence, never towards a report.
"""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np

from ptxtool.emulator.arrays import Array, runs
from ptxtool.emulator.geometry import Numbering

if TYPE_CHECKING:
    from ptxtool.emulator.threads import Threads

_MBARRIERS_PER_BLOCK = 64
"""Further mbarriers share columns, which can only hide a fault."""


class Column(IntEnum):
    """The kinds of agent. Each but the last has one column for each warp of the cluster."""

    WARP = 0
    FENCED = 1
    """The warp's stores, as the asynchronous proxy sees them."""
    COPY = 2
    BULK = 3
    WGMMA = 4
    MBARRIER = 5


class Clocks:
    """The clocks of one batch."""

    def __init__(self, numbering: Numbering, asynchronous: bool) -> None:
        self._numbering = numbering
        self._warps = numbering.cluster_warps
        self.asynchronous = asynchronous
        self.width = self._warps
        if asynchronous:
            self.width *= Column.MBARRIER
            self.width += _MBARRIERS_PER_BLOCK * numbering.cluster_blocks
        self.sites = [0]
        """The instruction of the access made at each time."""
        self.settled = 1
        """Every thread is ordered after all accesses before this time."""
        self.known = self.blank(numbering.warps)
        self.synced: Array = np.zeros(numbering.count, np.int32)
        self._fenced = self.blank(numbering.warps)
        self._flags = self.blank(numbering.clusters)
        self._flags_used = False
        self._mbarrier_columns: dict[int, int] = {}

    @property
    def now(self) -> int:
        """Later than every access so far, and no later than the next."""
        return len(self.sites)

    def blank(self, count: int) -> Array:
        """Clocks that know nothing."""
        return np.zeros((count, self.width), np.int32)

    def tick(self, pc: int) -> int:
        """The time of a new access."""
        self.sites.append(pc)
        return len(self.sites) - 1

    def column(self, kind: Column, warps: Array) -> Array:
        """The columns of these warps' agents."""
        columns: Array = kind * self._warps + warps % self._warps
        return columns

    def kind(self, column: int) -> Column:
        """What sort of agent a column stands for."""
        return Column(min(column // self._warps, Column.MBARRIER))

    def mbarrier_column(self, place: int) -> int:
        """The column of the mbarrier at a place in a cluster's shared memory."""
        number = self._mbarrier_columns.setdefault(place, len(self._mbarrier_columns))
        start = Column.MBARRIER * self._warps
        return start + number % (self.width - start)

    def warps(self, threads: Threads) -> Array:
        """The warps that these threads are in, each once."""
        if threads.full:
            return np.arange(self._numbering.warps)
        warps = self._numbering.warp[threads.lanes]
        return warps[:1] if warps[0] == warps[-1] else warps[runs(warps)]

    def meet(self, threads: Threads) -> None:
        """Note that these threads synchronise."""
        if len(self.sites) > self.settled:
            self.synced[slice(None) if threads.full else threads.lanes] = len(self.sites)

    def release(self, warps: Array) -> Array:
        """What each warp can vouch for."""
        clocks = self.known[warps]
        clocks[np.arange(len(warps)), warps % self._warps] = self.now
        return clocks

    def acquire(self, warps: Array, clocks: Array) -> None:
        """Let distinct warps learn what a clock, or one clock each, knows."""
        self.known[warps] = np.maximum(self.known[warps], clocks)

    def join(self, warps: Array, size: int) -> None:
        """Let every `size` warps in a row learn all that each can vouch for."""
        joined = self.release(warps).reshape(-1, size, self.width).max(axis=1)
        self.known[warps] = joined.repeat(size, axis=0)

    def join_blocks(self, threads: Threads) -> None:
        """A barrier of every block at once, at which all threads that are left have arrived."""
        if not self.asynchronous and self._numbering.cluster_blocks == 1:
            self.settled = self.now
        else:
            self.meet(threads)
            self.join(np.arange(self._numbering.warps), self._numbering.block_warps)

    def fence(self, threads: Threads) -> None:
        """Let the threads' later signals vouch for all that they have done so far."""
        if self.now > self.settled:
            self.meet(threads)
            warps = self.warps(threads)
            self._fenced[warps] = self.release(warps)
            self._flags_used = True

    def signal(self, threads: Threads) -> None:
        """A strong write, which another thread may be waiting for."""
        if self._flags_used:
            warps = self.warps(threads)
            np.maximum.at(self._flags, warps // self._warps, self._fenced[warps])

    def observe(self, threads: Threads) -> None:
        """A strong read, which may have seen any signal given in the cluster so far."""
        if self._flags_used:
            self.meet(threads)
            warps = self.warps(threads)
            self.acquire(warps, self._flags[warps // self._warps])

    def fence_proxy(self, threads: Threads) -> None:
        """Show the asynchronous proxy every store that these threads know of."""
        if self.asynchronous:
            warps, count = self.warps(threads), self._warps
            self.known[warps, count : 2 * count] = self.release(warps)[:, :count]
