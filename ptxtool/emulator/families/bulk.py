"""Bulk copies and reductions, `st.async` and `red.async`.

One thread starts a copy of many bytes, so these loop over the few threads that do.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ptxtool.diagnostics import Related
from ptxtool.emulator import rules
from ptxtool.emulator.arrays import U64, Array, at, chunk, first, select, spread, storage
from ptxtool.emulator.families.atomic import OPERATIONS, Update, apply_to_chunks, update_for
from ptxtool.emulator.families.groups import Groups
from ptxtool.emulator.families.mbarrier import Completion, Mbarrier, Mbarriers, mbarrier_address
from ptxtool.emulator.faults import Fault
from ptxtool.emulator.memory.access import columns, shared_addresses
from ptxtool.emulator.memory.clocks import Column
from ptxtool.emulator.memory.races import Agent
from ptxtool.emulator.memory.regions import Region
from ptxtool.emulator.memory.shared import OFFSET_MASK, RANK_SHIFT
from ptxtool.emulator.registry import Behaviour, emulates
from ptxtool.emulator.site import Site
from ptxtool.emulator.threads import Action, Threads
from ptxtool.ir import Space

if TYPE_CHECKING:
    from ptxtool.emulator.batch import Batch

CHUNK = 16
"""Bulk copies move, and are aligned to, this many bytes."""
TRACKED = "mbarrier::complete_tx::bytes"
MULTICAST = "multicast::cluster multicast::cluster::16b multicast::cluster::32b"


class _Store(NamedTuple):
    """A copy to global memory that its thread has not waited for in full."""

    lane: int
    pc: int
    time: int
    region: Region
    offsets: Array
    """Where each of its pieces of `size` bytes begins, in ascending order."""
    size: int


class BulkGroups(Groups):
    """The groups of bulk copies to global memory."""

    kind = Column.BULK

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self._stores: list[_Store] = []

    def agent(self, thread: Threads) -> Agent:
        """Who reads the source of a thread's copy."""
        return Agent(thread.pc, thread.lanes, columns=self.columns(thread.lanes), proxy=True)

    def started(self, thread: Threads, region: Region, offsets: Array, size: int) -> None:
        """Note a copy whose source has just been read."""
        lane, time = int(thread.lanes[0]), self.batch.clocks.now - 1
        self._keep([*self._stores, _Store(lane, thread.pc, time, region, np.sort(offsets), size)])
        self.batch.changes += 1

    def finish(self, threads: Threads, times: Array) -> None:
        """The threads' copies from before these times have reached global memory."""
        done = np.zeros(self.batch.numbering.count, times.dtype)
        done[threads.lanes] = times
        self._keep([each for each in self._stores if each.time >= done[each.lane]])

    def after_exit(self, threads: Threads) -> None:
        batch, ended = self.batch, self.batch.block_live() == 0
        over = [each for each in self._stores if ended[batch.numbering.block[each.lane]]]
        for store in over:
            warp = batch.numbering.warp[store.lane]
            if batch.clocks.known[warp, batch.clocks.column(self.kind, warp)] <= store.time:
                raise Fault(
                    rules.MISSING_WAIT,
                    "starts a copy from shared memory that may still run when its block ends",
                    store.lane,
                    "commit it, and run `cp.async.bulk.wait_group.read 0` before the end",
                    (Related(batch.kernel.span_at(threads.pc), "the block ends here"),),
                    batch.kernel.span_at(store.pc),
                )
        self._keep([each for each in self._stores if not ended[batch.numbering.block[each.lane]]])

    def _keep(self, stores: list[_Store]) -> None:
        for store in self._stores:
            store.region.watchers.discard(self._watch)
        for store in stores:
            store.region.watchers.add(self._watch)
        self._stores = stores

    def _watch(self, region: Region, threads: Threads, offsets: Array) -> None:
        for store in self._stores:
            if store.region is region and len(store.offsets):
                piece = store.offsets[store.offsets.searchsorted(offsets, "right") - 1]
                if (early := (piece <= offsets) & (offsets < piece + store.size)).any():
                    span, owner = (
                        self.batch.kernel.span_at(store.pc),
                        self.batch.thread_name(store.lane),
                    )
                    raise Fault(
                        rules.MISSING_WAIT,
                        f"reads offset {at(offsets, first(early))} of {region.name}, which may "
                        f"still be being written by the operation on line {span.line}",
                        at(threads.lanes, first(early)),
                        "this access must come after `cp.async.bulk.wait_group`, without `.read`",
                        (Related(span, f"{owner} started it here"),),
                    )


def one_by_one(action: Action) -> Behaviour:
    """An instruction whose action takes one thread at a time."""

    def run(threads: Threads) -> None:
        for position in range(threads.count):
            try:
                action(threads.subset(np.array([position])))
            except Fault as fault:
                fault.blame(int(threads.lanes[position]))
                raise

    return Behaviour(run, repeatable=False)


def shared_chunks(thread: Threads, address: Array, size: int, alignment: int, verb: str) -> Array:
    """The indices of the chunks of a checked stretch of shared memory."""
    start = int(thread.batch.shared.places(thread.lanes, address, size, alignment, verb)[0])
    return np.arange(start // CHUNK, (start + size) // CHUNK)


def _global_chunks(thread: Threads, address: Array, size: int, verb: str) -> tuple[Region, Array]:
    memory, lane = thread.batch.kernel.memory, int(thread.lanes[0])
    region = memory.region(int(address[0]), size, verb, Space.GLOBAL, lane)
    offset = address - U64.type(region.start)
    region.check(thread.lanes, offset, size, CHUNK, verb)
    return region, int(offset[0]) // CHUNK + np.arange(size // CHUNK)


def read_shared(thread: Threads, agent: Agent, index: Array) -> Array:
    """The chunks that a copy takes from shared memory."""
    shared = thread.batch.shared
    shared.races.read(agent, index, CHUNK)
    return shared.view(CHUNK).take(index)


def _agent(threads: Threads, barrier: Mbarrier, strong: bool = False) -> Agent:
    return Agent(threads.pc, threads.lanes, strong, np.array([barrier.column]), proxy=True)


def deliver(
    threads: Threads, barrier: Mbarrier, index: Array, values: Array, update: Update | None = None
) -> None:
    """Write or reduce chunks into shared memory, and count their bytes on an mbarrier later."""
    batch, agent = threads.batch, _agent(threads, barrier, strong=update is not None)
    if update:
        batch.shared.modify(threads, agent, index, values.itemsize, blind=False)
        apply_to_chunks(update, batch.shared.view(update.size), index, [values])
    else:
        batch.shared.deposit(agent, index, values)
    done = Completion(barrier, 0, values.nbytes, np.array([barrier.column]), batch.clocks.now)
    batch.service(Mbarriers).in_flight.append(done)
    batch.changes += 1


def receivers(site: Site) -> Callable[[Threads], Iterator[tuple[Array, Mbarrier]]]:
    """For a copy into shared memory: its address and its mbarrier in each block that it goes to."""
    target, signal = (
        site.address(0, Space.SHARED),
        site.address(site.position("mbar") or 0, Space.SHARED),
    )
    position = site.position("ctaMask")
    mask = None if position is None else site.source(position)

    def find(thread: Threads) -> Iterator[tuple[Array, Mbarrier]]:
        pairs, blocks = [(target(thread), signal(thread))], thread.batch.numbering.cluster_blocks
        if mask:
            if (bits := int(mask(thread)[0])) >> blocks:
                message = f"multicasts with the mask {bits:#x} in a cluster of {blocks}"
                raise Fault(rules.UNDEFINED, message)
            data, flag = (each & OFFSET_MASK for each in pairs[0])
            fields = [rank + 1 << RANK_SHIFT for rank in range(blocks) if bits >> rank & 1]
            pairs = [(data | field, flag | field) for field in fields]
        for data, flag in pairs:
            yield data, thread.batch.service(Mbarriers).find(thread, flag)[0][0]

    return find


def _reduction(site: Site) -> Update | None:
    name = site.match.first(*OPERATIONS.split())
    return update_for(name, site.match.types[0]) if name else None


def write_global(
    thread: Threads, region: Region, index: Array, values: Array, update: Update | None
) -> None:
    """Write or reduce pieces into global memory, as part of the thread's open group."""
    size = values.itemsize
    if update is None:
        region.view(size)[index] = values
    elif len(index):
        apply_to_chunks(update, region.view(update.size), index, [values])
    thread.batch.service(BulkGroups).started(thread, region, index * size, size)


@emulates("cp.async.bulk", knows=f"{TRACKED} {MULTICAST} bulk_group")
@emulates("cp.reduce.async.bulk", knows=f"{TRACKED} {OPERATIONS} bulk_group noftz")
def copy(site: Site) -> Behaviour:
    """Start a copy or reduction of contiguous bytes."""
    length, update = site.source(2, "u32"), _reduction(site)
    source, from_shared = site.address(1), site.match.slots[1].space is Space.SHARED
    target = site.address(0)
    blocks = receivers(site) if TRACKED in site.match.flags else None

    def run(thread: Threads) -> None:
        batch, size = thread.batch, int(length(thread)[0])
        if size % CHUNK:
            raise Fault(
                rules.MISALIGNED, f"copies {size} bytes, which is not a multiple of {CHUNK}"
            )
        if not size:
            return
        if from_shared:
            index = shared_chunks(thread, source(thread), size, CHUNK, "reads")
        else:
            region, index = _global_chunks(thread, source(thread), size, "reads")
        if blocks is None:
            agent = batch.service(BulkGroups).agent(thread)
            values = read_shared(thread, agent, index)
            batch.shared.require_written(thread, agent, index, CHUNK)
            write_global(
                thread, *_global_chunks(thread, target(thread), size, "writes"), values, update
            )
            return
        for address, barrier in blocks(thread):
            if from_shared:
                values = read_shared(thread, _agent(thread, barrier), index)
            else:
                values = region.view(CHUNK).take(index)
            chunks = shared_chunks(thread, address, size, CHUNK, "writes")
            deliver(thread, barrier, chunks, values, update)
            if from_shared and not update:
                batch.shared.mark(chunks, batch.shared.unset.view(values.dtype)[index])

    return one_by_one(run)


@emulates("cp.async.bulk.commit_group")
def commit(site: Site) -> Behaviour:
    """Close a group of bulk copies."""
    return Behaviour(lambda t: t.batch.service(BulkGroups).commit(t), repeatable=False)


@emulates("cp.async.bulk.wait_group", knows="read")
def wait(site: Site) -> Behaviour:
    """Wait until all but the latest groups are done, or only have read their sources."""
    pending, in_full = site.literal(0), "read" not in site.match.flags

    def run(threads: Threads) -> None:
        groups = threads.batch.service(BulkGroups)
        times = groups.wait(threads, pending)
        if in_full:
            groups.finish(threads, times)

    return Behaviour(run, repeatable=False)


@emulates("st.async", knows=f"{TRACKED} v2 v4", accepts=lambda match: len(match.slots) == 3)
@emulates("red.async", knows=f"{TRACKED} {OPERATIONS}", accepts=lambda match: len(match.slots) == 3)
def store_async(site: Site) -> Behaviour:
    """Store or reduce a value into a block's shared memory, and count it on an mbarrier there."""
    address, readers, signal = site.address(0), site.sources(1), mbarrier_address(site, 2)
    space, update = site.match.slots[0].space, _reduction(site)
    size = len(readers) * storage(site.match.types[0]).itemsize

    def run(threads: Threads) -> None:
        batch, addresses = threads.batch, shared_addresses(threads, space, address(threads))
        rows = spread(columns([read(threads) for read in readers]), threads.count)
        values = np.ascontiguousarray(rows).view(chunk(size)).ravel()
        index = batch.shared.places(threads.lanes, addresses, size, size, "writes") // size
        for barrier, some in batch.service(Mbarriers).find(threads, signal(threads)):
            deliver(threads.subset(some), barrier, select(index, some), values[some], update)

    return Behaviour(run, repeatable=False)


@emulates("st.bulk")
def clear(site: Site) -> Behaviour:
    """Fill a stretch of shared memory with zeros."""
    address, length, space = site.address(0), site.source(1), site.match.slots[0].space

    def run(thread: Threads) -> None:
        shared, size = thread.batch.shared, int(length(thread)[0])
        if size % 8:
            raise Fault(rules.MISALIGNED, f"clears {size} bytes, which is not a multiple of 8")
        start = shared.places(
            thread.lanes, shared_addresses(thread, space, address(thread)), size, 8, "writes"
        )
        shared.deposit(
            Agent(thread.pc, thread.lanes),
            start // 8 + np.arange(size // 8),
            np.zeros(size // 8, U64),
        )

    return one_by_one(run)
