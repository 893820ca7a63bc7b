"""Shared memory, of a thread's own block and of the others in its cluster.

An address's top byte is zero for the thread's own block, or one more than a block's rank.
"""

from __future__ import annotations

from bisect import bisect_right
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ptxtool.diagnostics import Related, plural
from ptxtool.emulator import rules
from ptxtool.emulator.arrays import (
    U8,
    U32,
    Array,
    at,
    chunk,
    first,
    round_up,
    select,
    spread,
    uniform,
)
from ptxtool.emulator.faults import Fault
from ptxtool.emulator.garbage import UNSET, Origin, unset_read
from ptxtool.emulator.memory.races import Agent, Races
from ptxtool.emulator.memory.regions import doing, may_overhang, misaligned
from ptxtool.emulator.service import Service
from ptxtool.emulator.threads import Threads

if TYPE_CHECKING:
    from ptxtool.emulator.batch import Batch

RANK_SHIFT = 24
OFFSET_MASK = (1 << RANK_SHIFT) - 1
_SURVEYS = 8


class UnsetRead(Exception):
    """A load met unwritten memory, so its instruction must run again with more care."""


class Extent(NamedTuple):
    """A shared variable's place in every block."""

    name: str
    start: int
    size: int
    dynamic: bool = False
    zeroed: bool = False


RESERVED = Extent("the system's shared memory", 64, 960, zeroed=True)
"""What cooperative groups use for tiles of several warps. A kernel's variables follow it."""


class SharedLayout:
    """The shared variables of a kernel, in the order of their addresses."""

    def __init__(self, extents: list[Extent]) -> None:
        self.extents = extents
        self.starts = [0, *(each.start for each in extents)]
        self.ends = [0, *(each.start + each.size for each in extents)]
        self.stride = round_up(self.ends[-1] + 1, 128)

    def nearest(self, offset: int) -> Extent | None:
        """The variable that an offset is in, or closest to."""
        return min(
            self.extents,
            key=lambda each: max(each.start - offset, offset + 1 - each.start - each.size),
            default=None,
        )


class _Survey(NamedTuple):
    """Facts about an array of addresses, which it keeps alive so that its `id` is not reused."""

    addresses: Array
    low: int
    high: int
    aligned: bool
    chunks: Array


class SharedMemory:
    """Every block's bytes, end to end. `unset` is not zero where they were never written."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self.layout = batch.kernel.layout.shared
        self.data: Array = np.zeros(batch.numbering.blocks * self.layout.stride, U8)
        self.unset: Array = np.full(len(self.data), UNSET, U8)
        for _, start, size, _, zeroed in self.layout.extents:
            if zeroed:
                self.unset.reshape(-1, self.layout.stride)[:, start : start + size] = 0
        self.races = Races(batch, self.data)
        self._bases = batch.numbering.block * self.layout.stride
        self._surveys: dict[tuple[int, int], _Survey] = {}
        used = sum(each.size for each in self.layout.extents)
        self._unused = len(self.unset) - batch.numbering.blocks * used
        self._written: bool | None = None

    def view(self, size: int) -> Array:
        """The content in chunks."""
        return self.data.view(chunk(size))

    def describe(self, place: int) -> str:
        """A byte of the batch's shared memory, as a report names it."""
        block, offset = divmod(place, self.layout.stride)
        text = self._describe_offset(offset)
        clustered = self._batch.numbering.cluster_blocks > 1
        return f"{text} in {self._batch.block_name(block)}" if clustered else text

    def _describe_offset(self, offset: int) -> str:
        extent = self.layout.nearest(offset)
        return f"offset {offset - extent.start} of {extent.name}" if extent else f"{offset:#x}"

    def places(self, lanes: Array, addresses: Array, size: int, alignment: int, verb: str) -> Array:
        """Check accesses, and give the first byte of each. One lane or address stands for all."""
        return self._places(lanes, self._bases.take(lanes), addresses, size, alignment, verb)

    def locate(
        self, threads: Threads, addresses: Array, size: int, verb: str, offset: int = 0
    ) -> Array:
        """The index of the chunk that each thread's access touches, at `addresses + offset`."""
        addresses = addresses.astype(U32, copy=False)
        # A register's array that nobody owns never changes, so its survey serves each offset.
        if threads.full and not threads.frame.owned and not offset % size:
            survey = self._survey(addresses, size)
            extent = bisect_right(self.layout.starts, survey.low + offset) - 1
            inside = extent > 0 and survey.high + offset + size <= self.layout.ends[extent]
            if inside and survey.aligned:
                return survey.chunks + offset // size if offset else survey.chunks
        addresses = addresses + uniform(offset)
        places = self._places(threads.lanes, threads.pick(self._bases), addresses, size, size, verb)
        if self._batch.numbering.cluster_blocks > 1:
            self._batch.service(Visits).note(threads, places // self.layout.stride)
        places >>= size.bit_length() - 1
        return places

    def _survey(self, addresses: Array, size: int) -> _Survey:
        survey = self._surveys.get((id(addresses), size))
        if survey is None:
            if len(self._surveys) >= _SURVEYS:
                self._surveys.clear()
            chunks = self._bases + addresses
            chunks >>= size.bit_length() - 1
            aligned = not int(np.bitwise_or.reduce(addresses)) % size
            survey = _Survey(addresses, int(addresses.min()), int(addresses.max()), aligned, chunks)
            self._surveys[id(addresses), size] = survey
        return survey

    def _all_written(self, accesses: int) -> bool:
        """Whether no variable has an unwritten byte; looked into only when that is cheap."""
        if self._written is None and len(self.unset) <= 32 * accesses:
            self._written = bool(np.count_nonzero(self.unset) == self._unused)
        return bool(self._written)

    def _places(
        self, lanes: Array, bases: Array, addresses: Array, size: int, alignment: int, verb: str
    ) -> Array:
        layout, high = self.layout, int(addresses.max())
        if high > OFFSET_MASK:
            bases = self._remote_bases(lanes, bases, addresses, size, verb)
            addresses = addresses & OFFSET_MASK
            high = int(addresses.max())
        extent = bisect_right(layout.starts, high) - 1
        if high + size > layout.ends[extent] or addresses.min() < layout.starts[extent]:
            ends = np.take(layout.ends, np.searchsorted(layout.starts, addresses, "right") - 1)
            reach = 1 if may_overhang(size, alignment, verb) else size
            if (outside := addresses + reach > ends).any():
                position = first(outside)
                raise self._outside(at(lanes, position), at(addresses, position), size, verb)
        if int(np.bitwise_or.reduce(addresses)) % alignment:
            position = first(addresses % alignment != 0)
            place = self._describe_offset(at(addresses, position))
            raise misaligned(verb, size, alignment, place, at(lanes, position))
        places: Array = bases + addresses.astype(np.int64)
        return places

    def _remote_bases(
        self, lanes: Array, bases: Array, addresses: Array, size: int, verb: str
    ) -> Array:
        numbering, ranks = self._batch.numbering, (addresses >> RANK_SHIFT).astype(np.int64)
        if (wild := ranks > numbering.cluster_blocks).any():
            position = first(wild)
            address = int(addresses[position : position + 1].astype(np.int32)[0])
            raise self._outside(at(lanes, position), address, size, verb)
        blocks = lanes // numbering.cluster_size * numbering.cluster_blocks + ranks - 1
        return np.where(ranks == 0, bases, blocks * self.layout.stride)

    def _outside(self, lane: int, offset: int, size: int, verb: str) -> Fault:
        extent = self.layout.nearest(offset)
        if extent is None:
            message = f"{doing(verb, size)} shared address {offset:#x}, but has no shared memory"
            return Fault(rules.OUT_OF_BOUNDS, message, lane)
        place = f"offset {offset - extent.start} of {extent.name}"
        message = f"{doing(verb, size)} {place}, which has {plural(extent.size, 'byte')}"
        advice = "the launch sets the size of dynamic shared memory: see `--shared`"
        return Fault(rules.OUT_OF_BOUNDS, message, lane, advice if extent.dynamic else None)

    def read(self, threads: Threads, index: Array, size: int, strong: bool) -> Array:
        """The chunks that threads load from checked indices."""
        return self.fetch(Agent(threads.pc, threads.lanes, strong), index, size)

    def fetch(self, agent: Agent, index: Array, size: int) -> Array:
        """The chunks at checked indices, for an instruction that can be repeated."""
        probe, values = self._batch.probe, self.view(size).take(index)
        if not self._all_written(len(index)) and np.count_nonzero(
            unset := self.unset.view(chunk(size)).take(index).view(U8)
        ):
            if probe is None:
                raise UnsetRead
            if probe.rehearsing:
                probe.origin = self._origin(agent, index, unset.reshape(-1, size))
                return (values.view(U8) ^ unset).view(values.dtype)
        if probe is None or not probe.rehearsing:
            self.races.read(agent, index, size)
        return values

    def _origin(self, agent: Agent, index: Array, unset: Array) -> Origin:
        chosen = np.flatnonzero(unset.any(axis=1))
        lanes, rows = spread(select(agent.lanes, chosen), len(chosen)), unset[chosen] != 0
        places = index[chosen] * unset.shape[1] + rows.argmax(axis=1)
        return Origin(agent.pc, lanes, places, ~rows.all(axis=1))

    def require_written(self, threads: Threads, agent: Agent, index: Array, size: int) -> None:
        """Stop if any of these chunks is wholly unwritten."""
        unset = self.unset.view(chunk(size)).take(index).view(U8).reshape(-1, size)
        if np.count_nonzero(unset):
            origin = self._origin(agent, index, unset * unset.all(axis=1, keepdims=True))
            if len(origin.lanes):
                raise unset_read(threads, origin, int(origin.lanes[0]), "is used")

    def write(
        self, threads: Threads, index: Array, values: Array, strong: bool, doubt: Array | None
    ) -> None:
        """Store threads' chunks at checked indices."""
        self.deposit(Agent(threads.pc, threads.lanes, strong), index, values)
        if doubt is not None:
            self.mark(index, np.ascontiguousarray(doubt).view(values.dtype).reshape(-1))

    def mark(self, index: Array, bits: Array) -> None:
        """Set which bits of some chunks are as good as unwritten."""
        if not self._written or bits.view(U8).any():
            self.unset.view(bits.dtype)[index] = bits
            self._written = None

    def modify(self, threads: Threads, agent: Agent, index: Array, size: int, blind: bool) -> None:
        """Check an atomic update, which needs no earlier value if it is `blind`."""
        self.races.write(agent, index, size, None)
        if not blind:
            self.require_written(threads, agent, index, size)
        self.mark(index, np.zeros(1, chunk(size)))

    def deposit(self, agent: Agent, index: Array, values: Array) -> None:
        """Store chunks at checked indices."""
        values = spread(values, len(index))
        self.races.write(agent, index, values.itemsize, values)
        self.data.view(values.dtype)[index] = values
        self.mark(index, np.zeros(1, values.dtype))


class Visits(Service):
    """Accesses to another block's shared memory, which must be over before that block ends."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        shape = batch.numbering.blocks, batch.numbering.cluster_warps
        self._times: Array = np.zeros(shape, np.int32)
        self._lanes: Array = np.zeros(shape, np.int32)
        self._sites: Array = np.zeros(shape, np.int32)

    def note(self, threads: Threads, blocks: Array) -> None:
        """Remember the last visit of each warp to each block."""
        numbering = self.batch.numbering
        away = blocks != threads.pick(numbering.block)
        if away.any():
            lanes = threads.lanes[away]
            visit = blocks[away], numbering.warp[lanes] % numbering.cluster_warps
            self._times[visit] = self.batch.clocks.now
            self._lanes[visit], self._sites[visit] = lanes, threads.pc
            self._check(None)

    def after_exit(self, threads: Threads) -> None:
        self._check(threads)

    def _check(self, leaving: Threads | None) -> None:
        batch, (blocks, warps) = self.batch, self._times.shape
        ended = batch.block_live() == 0
        if not ended.any():
            return
        known = batch.clocks.known[:, :warps].reshape(blocks, -1, warps).max(axis=1)
        late = np.argwhere((self._times >= known) & (self._times > 0) & ended[:, None])
        if len(late):
            visit = tuple(late[0])
            ends = leaving and Related(batch.kernel.span_at(leaving.pc), "that block ends here")
            raise Fault(
                rules.RACE,
                f"uses the shared memory of {batch.block_name(visit[0])}, which may have ended",
                int(self._lanes[visit]),
                "end the kernel with `barrier.cluster.arrive` and `barrier.cluster.wait`",
                (ends,) if ends else (),
                batch.kernel.span_at(int(self._sites[visit])),
            )
