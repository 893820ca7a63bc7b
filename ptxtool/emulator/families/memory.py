"""Loads and stores, and the stack."""

from __future__ import annotations

import numpy as np

from ptxtool.emulator.arrays import U32, U64, storage
from ptxtool.emulator.memory.access import columns, load, routes, store
from ptxtool.emulator.registry import Behaviour, emulates
from ptxtool.emulator.site import Site, register_reader
from ptxtool.emulator.threads import STACK_POINTER, Action, Threads
from ptxtool.ir import Sink, Vector
from ptxtool.isa import Match

_STRONG = frozenset({"volatile", "relaxed", "acquire", "release"})
_WIDTHS = "v2 v4 v8"


def is_strong(match: Match) -> bool:
    """Whether an access may carry a signal from one thread to another."""
    return not _STRONG.isdisjoint(match.flags)


@emulates("ld", "ldu", knows=f"{_WIDTHS} ca cg cs lu cv nc mmio proxy::readonly")
def load_values(site: Site) -> Action:
    """Read memory into registers."""
    writers, address = site.destinations(0), site.address(1)
    space, dtype, strong = (
        site.match.slots[1].space,
        storage(site.match.types[0]),
        is_strong(site.match),
    )

    def run(threads: Threads) -> None:
        values = load(threads, space, address(threads), dtype, len(writers), strong)
        for write, column in zip(writers, np.ascontiguousarray(values.T), strict=True):
            write(threads, column)
        if strong:
            threads.batch.polled = True
            threads.batch.clocks.observe(threads)

    return run


@emulates("st", knows=f"{_WIDTHS} wb cg cs wt mmio")
def store_values(site: Site) -> Action:
    """Write registers to memory."""
    address, readers = site.address(0), site.sources(1)
    space, strong, data = site.match.slots[0].space, is_strong(site.match), site.operands[1]
    releases, size = "release" in site.match.flags, storage(site.match.types[0]).itemsize

    def run(threads: Threads) -> None:
        values = columns([read(threads) for read in readers])
        store(threads, space, address(threads), values, strong)
        if releases:
            threads.batch.clocks.fence(threads)
        if strong:
            threads.batch.clocks.signal(threads)

    def run_with_holes(threads: Threads) -> None:
        addresses = address(threads)
        routes(threads, space, addresses, size * len(readers), "writes")
        for index in kept:
            store(
                threads, space, addresses + index * size, readers[index](threads)[:, None], strong
            )

    items = data.items if isinstance(data, Vector) else ()
    kept = [index for index, item in enumerate(items) if not isinstance(item, Sink)]
    return run if len(kept) == len(items) else run_with_holes


_stack_pointer = register_reader(STACK_POINTER, U32)


@emulates("alloca")
def allocate(site: Site) -> Behaviour:
    """Grow the stack."""
    write, size, dtype = site.destination(0), site.source(1), storage(site.match.types[0])
    alignment = max(8, site.literal(2) if len(site.operands) > 2 else 0)

    def run(threads: Threads) -> None:
        start = (_stack_pointer(threads).astype(U64) + alignment - 1) // alignment * alignment
        top = start + np.minimum(size(threads), 1 << 31)
        threads.batch.local.reserve(threads, top)
        threads.put(STACK_POINTER, top.astype(U32))
        write(threads, start.astype(dtype))

    return Behaviour(run, repeatable=False)


@emulates("stacksave")
def save_stack(site: Site) -> Action:
    """Read the stack pointer."""
    write, dtype = site.destination(0), storage(site.match.types[0])
    return lambda threads: write(threads, _stack_pointer(threads).astype(dtype))


@emulates("stackrestore")
def restore_stack(site: Site) -> Behaviour:
    """Set the stack pointer."""
    read = site.source(0)

    def run(threads: Threads) -> None:
        threads.batch.local.reserve(threads, read(threads))
        threads.put(STACK_POINTER, read(threads).astype(U32))

    return Behaviour(run, repeatable=False)
