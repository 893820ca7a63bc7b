"""`cp.async`: each thread copies a few bytes from global to shared memory."""

from __future__ import annotations

import numpy as np

from ptxtool.emulator import rules
from ptxtool.emulator.arrays import (
    U8,
    U32,
    Array,
    at,
    chunk,
    classes,
    first,
    select,
    spread,
    uniform,
)
from ptxtool.emulator.families.groups import Groups
from ptxtool.emulator.families.mbarrier import Completion, Mbarriers, mbarrier_address
from ptxtool.emulator.faults import Fault
from ptxtool.emulator.memory.access import load
from ptxtool.emulator.memory.clocks import Column
from ptxtool.emulator.memory.races import Agent
from ptxtool.emulator.memory.regions import misaligned
from ptxtool.emulator.registry import Behaviour, emulates
from ptxtool.emulator.site import Site, constant
from ptxtool.emulator.threads import Reader, Threads
from ptxtool.ir import Space


class CopyGroups(Groups):
    """The groups of `cp.async`."""

    kind = Column.COPY


def _source_size(site: Site, size: int) -> Reader:
    """The reader of how many bytes come from the source; the rest are zeros."""
    if (position := site.position("src_size")) is not None:
        return site.source(position)
    if (position := site.position("ignore_src")) is not None:
        ignored = site.source(position)
        return lambda threads: np.where(ignored(threads), 0, size).astype(U32)
    return constant(uniform(size))


def _fetch(threads: Threads, addresses: Array, lengths: Array, size: int) -> Array:
    """Rows of `size` bytes that begin with each thread's `length` bytes of global memory."""
    rows = np.zeros((threads.count, size), U8)
    for length, positions in classes(spread(lengths, threads.count)):
        some, starts = threads.subset(positions), select(addresses, positions)
        if length > size:
            message = f"takes {length} bytes from the source of a copy of {size}"
            raise Fault(rules.UNDEFINED, message, int(some.lanes[0]))
        if length == size:
            rows[positions] = load(some, Space.GLOBAL, starts, U8, size)
            continue
        if length and (odd := starts % size != 0).any():
            place = f"address {at(starts, first(odd)):#x}"
            raise misaligned("reads", length, size, place, at(some.lanes, first(odd)))
        for byte in range(length):
            rows[positions, byte] = load(some, Space.GLOBAL, starts + byte, U8)[:, 0]
    return rows


@emulates("cp.async", knows="ca cg")
def copy(site: Site) -> Behaviour:
    """Start a copy."""
    target, source, size = site.address(0), site.address(1), site.literal(2)
    length = _source_size(site, size)

    def run(threads: Threads) -> None:
        batch, rows = threads.batch, _fetch(threads, source(threads), length(threads), size)
        index = batch.shared.locate(threads, target(threads), size, "writes")
        columns = batch.service(CopyGroups).columns(threads.lanes)
        agent = Agent(threads.pc, threads.lanes, columns=columns)
        batch.shared.deposit(agent, index, rows.view(chunk(size)).ravel())
        batch.changes += 1

    return Behaviour(run, repeatable=False)


@emulates("cp.async.commit_group")
def commit(site: Site) -> Behaviour:
    """Close a group of copies."""
    return Behaviour(lambda t: t.batch.service(CopyGroups).commit(t), repeatable=False)


@emulates("cp.async.wait_group", "cp.async.wait_all")
def wait(site: Site) -> Behaviour:
    """Wait for all but the latest groups, or for every copy."""
    everything = "wait_all" in site.match.flags
    pending = 0 if everything else site.literal(0)

    def run(threads: Threads) -> None:
        groups = threads.batch.service(CopyGroups)
        if everything:
            groups.commit(threads)
        groups.wait(threads, pending)

    return Behaviour(run, repeatable=False)


@emulates("cp.async.mbarrier.arrive", knows="noinc")
def arrive_when_done(site: Site) -> Behaviour:
    """Arrive at an mbarrier once the thread's copies so far are done."""
    address, counted = mbarrier_address(site, 0), "noinc" in site.match.flags

    def run(threads: Threads) -> None:
        batch, barriers = threads.batch, threads.batch.service(Mbarriers)
        for barrier, some in barriers.find(threads, address(threads)):
            barrier.pending += 0 if counted else len(some)
            columns = np.unique(batch.service(CopyGroups).columns(threads.lanes[some]))
            barriers.in_flight.append(Completion(barrier, len(some), 0, columns, batch.clocks.now))

    return Behaviour(run, repeatable=False)
