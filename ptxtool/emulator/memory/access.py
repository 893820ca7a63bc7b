"""Loads and stores in any state space, with one address for each thread."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from ptxtool.emulator import rules
from ptxtool.emulator.arrays import (
    U32,
    U64,
    Array,
    DType,
    at,
    chunk,
    classes,
    first,
    select,
    spread,
    uniform,
)
from ptxtool.emulator.faults import Fault
from ptxtool.emulator.memory.local import LocalMemory
from ptxtool.emulator.memory.regions import PARAMETERS, WINDOW_SIZE, WINDOWS, Region
from ptxtool.emulator.memory.shared import SharedMemory
from ptxtool.ir import Space

if TYPE_CHECKING:
    from ptxtool.emulator.threads import Threads

Place: TypeAlias = Region | SharedMemory | LocalMemory


class Route(NamedTuple):
    """The accesses that go to one place: their threads, checked indices and positions among all."""

    place: Place
    threads: Threads
    indices: Array
    positions: Array | None = None

    def share(self, values: Array) -> Array:
        """These threads' rows, from one for each thread that made the access."""
        return values if self.positions is None else select(values, self.positions)


def _place(threads: Threads, space: Space, address: int, size: int, verb: str) -> tuple[Place, int]:
    """Where the first thread's address points, and the address at which that begins."""
    batch = threads.batch
    if space is Space.GENERIC:
        if 0 <= address - WINDOWS[Space.SHARED] < WINDOW_SIZE:
            return batch.shared, WINDOWS[Space.SHARED]
        if 0 <= address - WINDOWS[Space.LOCAL] < WINDOW_SIZE:
            return batch.local, WINDOWS[Space.LOCAL]
    if space is Space.PARAM and address < PARAMETERS // 2:
        return batch.local, 0
    region = batch.kernel.memory.region(address, size, verb, space, int(threads.lanes[0]))
    return region, region.start


def routes(
    threads: Threads, space: Space, addresses: Array, size: int, verb: str, offset: int = 0
) -> list[Route]:
    """Check accesses of `size` bytes at `addresses + offset`, and sort them by their places."""
    batch = threads.batch
    if space is Space.SHARED:
        index = batch.shared.locate(threads, addresses, size, verb, offset)
        return [Route(batch.shared, threads, index)]
    if space is Space.LOCAL:
        offsets = addresses.astype(U32, copy=False) + uniform(offset)
        return [Route(batch.local, threads, batch.local.locate(threads, offsets, size, verb))]
    place, start = _place(threads, space, (int(addresses[0]) + offset) % (1 << 64), size, verb)
    offsets = addresses - uniform(start - offset, U64)
    if isinstance(place, Region) and place.admits(offsets, size, verb):
        index = offsets.view(np.int64)
        index >>= size.bit_length() - 1
        return [Route(place, threads, index)]
    addresses = addresses + uniform(offset, U64)
    parts = classes(batch.kernel.memory.partition(addresses))
    if len(parts) == 1:
        return [Route(place, threads, place.locate(threads, offsets, size, verb))]
    return [
        route._replace(positions=some)
        for _, some in parts
        for route in routes(threads.subset(some), space, addresses[some], size, verb)
    ]


def load(
    threads: Threads,
    space: Space,
    addresses: Array,
    dtype: DType,
    count: int = 1,
    strong: bool = False,
    offset: int = 0,
) -> Array:
    """A row of `count` elements for each thread, or one row for all. `strong` ones never race."""
    size = dtype.itemsize * count
    if probe := threads.batch.probe:
        probe.access(threads, addresses, None)
    found = routes(threads, space, addresses, size, "reads", offset)
    if len(found) == 1:
        values = found[0].place.read(threads, found[0].indices, size, strong)
    else:
        values = np.empty(threads.count, chunk(size))
        for place, some, indices, positions in found:
            values[positions] = place.read(some, indices, size, strong)
    return values.view(dtype).reshape(-1, count)


def store(
    threads: Threads,
    space: Space,
    addresses: Array,
    values: Array,
    strong: bool = False,
    offset: int = 0,
) -> None:
    """Store a row of elements for each thread, or one row for all, as one access each."""
    batch, size = threads.batch, values.itemsize * values.shape[1]
    doubt = batch.probe.access(threads, addresses, values) if batch.probe else None
    if batch.probe and batch.probe.rehearsing:
        return
    chunks = np.ascontiguousarray(values).view(chunk(size)).reshape(-1)
    for route in routes(threads, space, addresses, size, "writes", offset):
        own = None if doubt is None else route.share(doubt)
        route.place.write(route.threads, route.indices, route.share(chunks), strong, own)
    batch.changes += 1


def columns(values: list[Array]) -> Array:
    """Elements side by side, as `store` takes them."""
    if len(values) == 1:
        return values[0][:, None]
    count = max(map(len, values))
    return np.stack([spread(each, count) for each in values], axis=1)


def shared_addresses(threads: Threads, space: Space, addresses: Array) -> Array:
    """Addresses that must be in shared memory, out of the generic space if they are in it."""
    if space is Space.GENERIC and (stray := addresses - WINDOWS[Space.SHARED] >= WINDOW_SIZE).any():
        message = f"uses the generic address {at(addresses, first(stray)):#x} as shared memory"
        advice = "convert a shared address with `cvta.shared`, or give the instruction `.shared`"
        raise Fault(rules.OUT_OF_BOUNDS, message, at(threads.lanes, first(stray)), advice)
    return addresses.astype(U32, copy=False)
