"""Commit groups, by which a thread waits for its own asynchronous work.

The work's effect is applied when it is issued, but under a clock column of its own that advances
only at the wait. To the checks it is therefore as late as the ISA allows.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ptxtool.emulator.arrays import Array
from ptxtool.emulator.memory.clocks import Column
from ptxtool.emulator.service import Service
from ptxtool.emulator.threads import Threads

if TYPE_CHECKING:
    from ptxtool.emulator.batch import Batch

_REMEMBERED = 64


class Groups(Service):
    """The times of each thread's last commits, for one `kind` of work."""

    kind: Column

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self._commits: Array = np.zeros(batch.numbering.count, np.int64)
        self._times: Array = np.zeros((_REMEMBERED, batch.numbering.count), np.int32)

    def columns(self, lanes: Array) -> Array:
        """The clock column of each lane's work."""
        return self.batch.clocks.column(self.kind, self.batch.numbering.warp[lanes])

    def commit(self, threads: Threads) -> None:
        """Close a group."""
        lanes = threads.lanes
        self._times[self._commits[lanes] % _REMEMBERED, lanes] = self.batch.clocks.now
        self._commits[lanes] += 1

    def wait(self, threads: Threads, pending: int) -> Array:
        """Finish all but the latest groups. Gives the time up to which each thread's are."""
        lanes = threads.lanes
        last = self._commits[lanes] - 1 - min(pending, _REMEMBERED - 1)
        times = np.where(last >= 0, self._times[last % _REMEMBERED, lanes], 0)
        known = self.batch.clocks.known
        cells = self.batch.numbering.warp[lanes] * known.shape[1] + self.columns(lanes)
        np.maximum.at(known.reshape(-1), cells, times)
        return times
