"""Moves between registers, and conversions between address spaces."""

from __future__ import annotations

import numpy as np

from ptxtool.emulator import rules
from ptxtool.emulator.arrays import U32, U64, Array, at, first, storage, uniform
from ptxtool.emulator.faults import Fault
from ptxtool.emulator.memory.access import columns
from ptxtool.emulator.memory.regions import AREAS, WINDOW_SIZE, WINDOWS
from ptxtool.emulator.memory.shared import OFFSET_MASK, RANK_SHIFT
from ptxtool.emulator.registry import emulates
from ptxtool.emulator.site import Site
from ptxtool.emulator.threads import Action, Threads
from ptxtool.ir import Space
from ptxtool.isa import Match


@emulates("mov", knows="v2 v4")
def move(site: Site) -> Action:
    """Copy, pack or unpack."""
    readers, writers = site.sources(1), site.destinations(0)
    part = storage(site.match.slots[0].type or site.match.types[0])

    def copy(threads: Threads) -> None:
        writers[0](threads, readers[0](threads))

    def copy_each(threads: Threads) -> None:
        for write, values in zip(writers, [read(threads) for read in readers], strict=True):
            write(threads, values)

    def repack(threads: Threads) -> None:
        whole = np.ascontiguousarray(columns([read(threads) for read in readers]))
        for write, values in zip(writers, whole.view(part).T.copy(), strict=True):
            write(threads, values)

    if len(readers) != len(writers):
        return repack
    return copy if len(readers) == 1 else copy_each


def named_space(match: Match) -> Space:
    """The state space among an instruction's modifiers, else the generic one."""
    words = (word.partition("::")[0] for word in match.spelling.split(".")[1:])
    return next(
        (Space(word) for word in words if word in Space.__members__.values()), Space.GENERIC
    )


@emulates("cvta", knows="to", accepts=lambda match: "u64" in match.flags)
def convert_address(site: Site) -> Action:
    """Make an address generic, or take it back into its space."""
    read, write = site.source(1), site.destination(0)
    window = WINDOWS.get(named_space(site.match), 0)
    if not window:
        return lambda threads: write(threads, read(threads))
    start, low = uniform(window, U64), uniform(WINDOW_SIZE - 1, U64)
    if "to" in site.match.flags:
        return lambda threads: write(threads, read(threads) & low)
    return lambda threads: write(threads, read(threads) & low | start)


def _own_rank(threads: Threads) -> Array:
    numbering = threads.batch.numbering
    return (threads.pick(numbering.block) % numbering.cluster_blocks).astype(U32)


def _rank(threads: Threads, addresses: Array) -> Array:
    """The rank of the block that shared addresses point into."""
    field = addresses.astype(U32) >> RANK_SHIFT
    return np.where(field == 0, _own_rank(threads), field - 1)


@emulates("isspacep")
def is_in_space(site: Site) -> Action:
    """Test where a generic address points."""
    read, write, space = site.source(1), site.destination(0), named_space(site.match)
    start, end = (
        AREAS[space][:2] if space in AREAS else (WINDOWS[space], WINDOWS[space] + WINDOW_SIZE)
    )
    own_block = space is Space.SHARED and "shared::cluster" not in site.match.flags

    def run(threads: Threads) -> None:
        addresses = read(threads)
        inside = (addresses >= start) & (addresses < end)
        if own_block:
            inside = inside & (_rank(threads, addresses) == _own_rank(threads))
        write(threads, inside)

    return run


@emulates("mapa")
def map_address(site: Site) -> Action:
    """Point a shared address at another block of the cluster."""
    generic = "shared::cluster" not in site.match.flags
    read = site.read(site.operands[1], site.match.types[0], generic=generic)
    rank, write = site.source(2), site.destination(0)

    def run(threads: Threads) -> None:
        addresses, ranks = read(threads), rank(threads)
        blocks = threads.batch.numbering.cluster_blocks
        if (wild := ranks >= blocks).any():
            message = f"asks for block {at(ranks, first(wild))} of a cluster of {blocks}"
            raise Fault(rules.UNDEFINED, message, at(threads.lanes, first(wild)))
        field = addresses.dtype.type(WINDOW_SIZE - 1 - OFFSET_MASK)
        write(threads, addresses & ~field | ranks + 1 << RANK_SHIFT)

    return run


@emulates("getctarank")
def block_rank(site: Site) -> Action:
    """Find the block that a shared address points into."""
    read, write = site.source(1), site.destination(0)
    return lambda threads: write(threads, _rank(threads, read(threads)))
