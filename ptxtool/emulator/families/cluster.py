"""The barrier of a cluster, at which a thread arrives first and waits later."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ptxtool.emulator.arrays import Array
from ptxtool.emulator.registry import Behaviour, emulates
from ptxtool.emulator.service import Service, Stall
from ptxtool.emulator.site import Site
from ptxtool.emulator.threads import Threads

if TYPE_CHECKING:
    from ptxtool.emulator.batch import Batch

_FOR_GOOD = 1 << 60


class ClusterBarrier(Service):
    """A thread's nth wait ends once every thread of its cluster has arrived n times, or ended."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self._arrivals: Array = np.where(batch.alive, 0, _FOR_GOOD)
        self._waits: Array = np.zeros(batch.numbering.count, np.int64)
        self._clock = batch.clocks.blank(batch.numbering.clusters)
        self._waiters: list[Threads] = []
        self._publish(np.flatnonzero(batch.warp_live == 0))

    def arrive(self, threads: Threads) -> None:
        """Count the threads, which go on."""
        self._arrivals[threads.lanes] += 1
        self.batch.changes += 1
        self.batch.clocks.meet(threads)
        self._publish(self.batch.clocks.warps(threads))
        self._release()

    def wait(self, threads: Threads) -> None:
        """Hold the threads until the barrier is complete."""
        self._waits[threads.lanes] += 1
        self._waiters.append(threads)
        self._release()

    def after_exit(self, threads: Threads) -> None:
        self._arrivals[threads.lanes] = _FOR_GOOD
        self.arrive(threads)

    def _publish(self, warps: Array) -> None:
        clusters = warps // self.batch.numbering.cluster_warps
        np.maximum.at(self._clock, clusters, self.batch.clocks.release(warps))

    def _release(self) -> None:
        numbering, clocks = self.batch.numbering, self.batch.clocks
        phases = self._arrivals.reshape(numbering.clusters, -1).min(axis=1)
        waiters, self._waiters = self._waiters, []
        for threads in waiters:
            over = phases[threads.lanes // numbering.cluster_size] >= self._waits[threads.lanes]
            go, stay = threads.split(over)
            if stay:
                self._waiters.append(stay)
            if go:
                warps = clocks.warps(go)
                clocks.acquire(warps, self._clock[warps // numbering.cluster_warps])
                clocks.meet(go)
                self.batch.scheduler.jump(go, go.pc + 1)

    def stalls(self) -> Iterator[Stall]:
        size = self.batch.numbering.cluster_size
        for threads in self._waiters:
            lane = int(threads.lanes[0])
            missing = np.sum(self._arrivals.reshape(-1, size)[lane // size] < self._waits[lane])
            message = f"waits at the cluster's barrier, which lacks {missing} of {size} threads"
            yield Stall(threads.pc, lane, message)


@emulates("barrier.cluster.arrive")
def arrive(site: Site) -> Behaviour:
    """Arrive at the cluster's barrier."""
    return Behaviour(lambda t: t.batch.service(ClusterBarrier).arrive(t), repeatable=False)


@emulates("barrier.cluster.wait")
def wait(site: Site) -> Behaviour:
    """Wait for the rest of the cluster to arrive."""
    return Behaviour(lambda t: t.batch.service(ClusterBarrier).wait(t), False, steers=True)
