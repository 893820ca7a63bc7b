"""Fences. Memory is sequentially consistent here, so they matter only to the checks."""

from __future__ import annotations

from ptxtool.emulator.registry import emulates
from ptxtool.emulator.site import Site
from ptxtool.emulator.threads import Action


@emulates("fence", "membar", knows=None)
def fence(site: Site) -> Action:
    """Order a thread's earlier accesses before its later signals."""
    return lambda threads: threads.batch.clocks.fence(threads)


@emulates("fence.proxy", "membar.proxy", knows=None)
def proxy_fence(site: Site) -> Action:
    """Show ordinary stores to bulk copies and `wgmma`."""
    if site.match.first("async", "async::generic") and "global" not in site.match.flags:
        return lambda threads: threads.batch.clocks.fence_proxy(threads)
    return lambda threads: None
