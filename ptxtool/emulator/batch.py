"""A batch: whole clusters of blocks that run together, with all their state."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, TypeVar, cast

import numpy as np

from ptxtool.emulator.arrays import Array
from ptxtool.emulator.garbage import Probe, perform_in_doubt
from ptxtool.emulator.geometry import Geometry, Numbering, coordinate
from ptxtool.emulator.memory.clocks import Clocks
from ptxtool.emulator.memory.local import LocalMemory
from ptxtool.emulator.memory.shared import SharedMemory, UnsetRead
from ptxtool.emulator.scheduler import Scheduler
from ptxtool.emulator.service import Service
from ptxtool.emulator.threads import Frame, Threads

if TYPE_CHECKING:
    from ptxtool.emulator.kernel import Kernel, Op


_S = TypeVar("_S", bound=Service)


class Batch:
    """`changes` counts what other threads could notice; a round without any made no progress."""

    def __init__(self, kernel: Kernel, numbering: Numbering, first_cluster: int) -> None:
        self.kernel: Kernel = kernel
        self.geometry: Geometry = kernel.geometry
        self.numbering: Numbering = numbering
        self.serials: Array = first_cluster * numbering.cluster_blocks + np.arange(numbering.blocks)
        """Each block's number in the grid, counting cluster by cluster."""
        self.live = numbering.count
        self.alive: Array = np.ones(numbering.count, bool)
        self.warp_live: Array = numbering.warp_size.copy()
        self.changes = 0
        self.polled = False
        """Whether a thread has looked for another's signal since the last jump back."""
        self.cache: dict[str, Array] = {}
        self.frames = [Frame(0)]
        self.probe: Probe | None = None
        self.services: dict[type[Service], Service] = {}
        self.scheduler = Scheduler(self)

    @cached_property
    def clocks(self) -> Clocks:
        """What each warp knows to have happened."""
        return Clocks(self.numbering, self.kernel.asynchronous)

    @cached_property
    def shared(self) -> SharedMemory:
        """The shared memory of every block."""
        return SharedMemory(self)

    @cached_property
    def local(self) -> LocalMemory:
        """The stack of every thread."""
        return LocalMemory(self.numbering.count, self.kernel.entry.frame_size)

    def service(self, kind: type[_S]) -> _S:
        """A family's state."""
        if kind not in self.services:
            self.services[kind] = kind(self)
        return cast(_S, self.services[kind])

    def frame(self, depth: int) -> Frame:
        """The registers at a depth of calls."""
        if depth == len(self.frames):
            self.frames.append(Frame(depth))
        return self.frames[depth]

    def perform(self, op: Op, threads: Threads) -> None:
        """Run an instruction, and follow whatever came from uninitialised memory through it."""
        doubts = threads.frame.doubts
        if doubts and not doubts.keys().isdisjoint(op.touches):
            perform_in_doubt(op, threads)
            return
        try:
            op.run(threads)
        except UnsetRead:
            perform_in_doubt(op, threads)

    def retire(self, threads: Threads) -> None:
        """End some threads."""
        self.live -= threads.count
        self.changes += 1
        if not self.live and not self.services:
            return
        self.alive[threads.lanes] = False
        self.warp_live -= self.per_warp(threads)
        self.clocks.meet(threads)
        for service in list(self.services.values()):
            service.after_exit(threads)

    def per_warp(self, threads: Threads) -> Array:
        """How many of the threads are in each warp."""
        if threads.full:
            return self.numbering.warp_size
        return np.bincount(self.numbering.warp[threads.lanes], minlength=self.numbering.warps)

    def block_live(self) -> Array:
        """How many threads each block has left."""
        counts: Array = self.warp_live.reshape(self.numbering.blocks, -1).sum(axis=1)
        return counts

    def block_index(self, axis: int) -> Array:
        """One coordinate of each block in the grid."""
        shape = self.geometry.cluster_shape
        cluster, rank = np.divmod(self.serials, self.numbering.cluster_blocks)
        corner = coordinate(cluster, self.geometry.clusters, axis) * shape[axis]
        index: Array = corner + coordinate(rank, shape, axis)
        return index

    def block_name(self, block: int) -> str:
        """A block as a report names it."""
        return "block ({}, {}, {})".format(*(self.block_index(axis)[block] for axis in range(3)))

    def thread_name(self, lane: int) -> str:
        """A thread and its block as a report names them."""
        thread = self.numbering.thread[lane]
        x, y, z = (coordinate(thread, self.geometry.block, axis) for axis in range(3))
        return f"thread ({x}, {y}, {z}) of {self.block_name(self.numbering.block[lane])}"
