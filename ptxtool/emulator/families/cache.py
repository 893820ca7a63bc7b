"""Hints, which change no result."""

from __future__ import annotations

from ptxtool.emulator.arrays import U64, uniform
from ptxtool.emulator.registry import emulates
from ptxtool.emulator.site import Site
from ptxtool.emulator.threads import Action


@emulates("prefetch", "prefetchu", "applypriority", "discard", "cp.async.bulk.prefetch", knows=None)
@emulates("pmevent", "trace.mark", "griddepcontrol", knows=None)
def hint(site: Site) -> Action:
    """Do nothing: there is no cache, no profiler and no other grid."""
    return lambda threads: None


@emulates("createpolicy", knows=None)
def create_policy(site: Site) -> Action:
    """Give an opaque value that no access looks at."""
    write, policy = site.destination(0, "b64"), uniform(0, U64)
    return lambda threads: write(threads, policy)
