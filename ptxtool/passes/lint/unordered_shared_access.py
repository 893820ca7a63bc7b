"""S004: unordered shared access."""

from collections.abc import Hashable, Iterable, Iterator
from functools import partial
from typing import NamedTuple, TypeAlias

from ptxtool.ir import WARP_SIZE
from ptxtool.passes.analysis.budgets import OverBudget
from ptxtool.passes.analysis.memory_operands import is_strong
from ptxtool.passes.analysis.symbolic.async_groups import PLAIN, async_reads
from ptxtool.passes.analysis.symbolic.conflicts import ORDINARY, conflicts_in
from ptxtool.passes.analysis.symbolic.events import UNTRACKED, Event, Footprint, Trace
from ptxtool.passes.analysis.symbolic.history import History
from ptxtool.passes.analysis.symbolic.overlap import (
    by_address,
    concretise,
    existing_threads,
    may_overlap,
    overrun,
    unordered,
)
from ptxtool.passes.analysis.symbolic.values import DIVERGENT, WARP_UNIFORM, ThreadBlock
from ptxtool.passes.lint.rule import FunctionAnalyses, LintFinding, Severity, rule
from ptxtool.passes.program import BoundInstruction

_ACCESSES = (*PLAIN, "tcgen05.alloc", "tensormap.replace")
_COPIES = ("cp.async", "cp.async.bulk", "cp.async.bulk.tensor")

_Access: TypeAlias = tuple[Event, Footprint]


class _Race(NamedTuple):
    """Thread `one` of an earlier access overlaps thread `other` of a later one."""

    earlier: Event
    first: Footprint
    later: Event
    second: Footprint
    one: int
    other: int
    lanes_may_part: bool = False

    @property
    def across_warps(self) -> bool:
        return self.one // WARP_SIZE != self.other // WARP_SIZE

    @property
    def overwrites(self) -> bool:
        return self.earlier.name == self.later.name == "st"

    @property
    def may_harm(self) -> bool:
        """Whether it is harmful, or would be if the values that are stored differ."""
        values = self.earlier.values.get("b"), self.later.values.get("b")
        return (self.overwrites and values == (UNTRACKED, UNTRACKED)) or self.harmful

    @property
    def harmful(self) -> bool:
        events = self.earlier, self.later
        if self.lanes_may_part and not self.across_warps and not self.overwrites:
            return True
        if all(is_strong(each.inst.match) or each.name in ("atom", "red") for each in events):
            return False
        if any(is_strong(each.inst.match) for each in events) and not self.across_warps:
            return False
        # The address that `tcgen05.alloc` stores is visible to its own warp.
        if any(each.name == "tcgen05.alloc" for each in events) and not self.across_warps:
            return False
        # Warps whose role is a guess may all be taken to edit one tensor map.
        if any(each.name == "tensormap.replace" and each.guessed for each in events):
            return False
        # Test and test-and-set: the atomic checks again what the load saw.
        if self.earlier.name == "ld" and self.later.inst.match.first("cas", "min", "max", "or"):
            return False
        return not self.overwrites or self._stores_differ()

    def _stores_differ(self) -> bool:
        first, second = self.earlier.values.get("b"), self.later.values.get("b")
        if first is None or second is None or self.earlier.guessed or self.later.guessed:
            return False
        if first.terms != second.terms:
            return not any(symbol.possibly_divergent for symbol, _ in first.terms + second.terms)
        apart = WARP_UNIFORM if self.across_warps else DIVERGENT
        varies = any(s.uniformity >= apart and not s.possibly_divergent for s, _ in first.terms)
        whole_warps = self.later.threads.bit_count() >= WARP_SIZE and not self.second.address.table
        return first.at(self.one) != second.at(self.other) or (varies and whole_warps)


@rule("S004", Severity.WARNING)
def unordered_shared_access(function: FunctionAnalyses) -> Iterator[LintFinding]:
    """Two threads use the same shared memory, one of them to write, with no barrier between.

    Which comes first is left to chance. A fence is not enough, and lanes of one warp need
    `bar.warp.sync`. Atomic and volatile accesses may meet each other, and threads may all store the
    same value. From sm_70 on, though, `.volatile` does not keep the lanes of a warp in step.

    Example:
    ```ptx
    .reg .b32 %t, %a, %v;
    .shared .align 4 .b8 tile[512];
    mov.u32 %t, %tid.x;
    mov.u32 %a, tile;
    mad.lo.u32 %a, %t, 4, %a;
    st.shared.u32 [%a], %t;
    ld.shared.u32 %v, [tile];
    ```

    Use instead:
    ```ptx
    .reg .b32 %t, %a, %v;
    .shared .align 4 .b8 tile[512];
    mov.u32 %t, %tid.x;
    mov.u32 %a, tile;
    mad.lo.u32 %a, %t, 4, %a;
    st.shared.u32 [%a], %t;
    bar.sync 0;
    ld.shared.u32 %v, [tile];
    ```
    """
    lockstep = function.module.program.target.number < 70
    explained: set[BoundInstruction] = set()
    for trace in _suspect_traces(function, lockstep) if function.has_shared_memory else ():
        races: Iterable[_Race] = _judged(trace, lockstep, thorough=True)
        if not trace.block.exact:
            races = _in_any_block(races)
        reported: set[BoundInstruction] = set()
        for race in races:
            if race.harmful and race.earlier.inst not in reported:
                reported.add(race.earlier.inst)
                yield _finding(race, lockstep and trace.block.warps_known)
                explained.add(race.earlier.inst)
    for each in conflicts_in(function, ORDINARY):
        if not each.unfenced and each.earlier.event.inst not in explained:
            first, second = each.earlier, each.later
            race = _Race(
                first.event, first.footprint, second.event, second.footprint, each.one, each.other
            )
            yield _finding(race, False, each.cause)


def _in_any_block(races: Iterable[_Race]) -> Iterator[_Race]:
    """Warps that overwrite each other may only show that the guessed block is too large."""
    found: list[_Race] = []
    try:
        found += races
    except OverBudget:
        yield from (race for race in found if not race.across_warps)
        raise
    too_large = any(race.overwrites and race.across_warps for race in found)
    yield from (race for race in found if not (too_large and race.across_warps))


def _suspect_traces(kernel: FunctionAnalyses, lockstep: bool) -> list[Trace]:
    """The traces that may have a harmful race. Stored values are computed only for those."""

    def suspect(trace: Trace, thorough: bool = False) -> bool:
        return any(race.may_harm for race in _judged(trace, lockstep, thorough))

    found = list(filter(suspect, kernel.traces))
    if any(overrun(trace) for trace in found):
        kernel.give_up("has an array that was not checked for races, as a guessed size overran it")
    found = [trace for trace in found if suspect(trace, thorough=True)]
    if any(event.values.get("b") is UNTRACKED for trace in found for event in trace.events):
        return list(filter(suspect, kernel.traces_with_data()))
    return found


def _judged(trace: Trace, lockstep: bool, thorough: bool) -> Iterator[_Race]:
    """The races, with a mark on volatile data that a warp exchanges as if it ran in step."""
    in_step = lockstep or trace.polls or not trace.block.warps_known
    for race in _races(trace, thorough):
        volatile = all("volatile" in each.inst.match.flags for each in (race.earlier, race.later))
        yield race._replace(lanes_may_part=True) if volatile and not in_step else race


def _races(trace: Trace, thorough: bool) -> Iterator[_Race]:
    """Unless `thorough`, it includes the accesses that are due to a guess that is too large."""
    block = trace.block
    existing = existing_threads(trace) if thorough else block.all
    unsure = overrun(trace) if thorough else ()
    reads, writes, epochs = History[_Access](block), History[_Access](block), None
    for event in trace.events:
        if event.epochs is not epochs:
            epochs = event.epochs
            for kept in (reads, writes):
                kept.retain(partial(_shares_epoch, event))
        for footprint in async_reads(event):
            yield from _against(block, writes.near(footprint), event, footprint)
        if event.name not in _ACCESSES + _COPIES or not event.footprints:
            continue
        footprint = event.footprints[0].among(existing)
        if not (footprint.shared and footprint.threads) or footprint.address.base in unsure:
            continue
        if event.name in _COPIES:
            if footprint.operand.writes:
                yield from _against(block, reads.near(footprint), event, footprint)
        elif not footprint.operand.writes:
            yield from _against(block, writes.near(footprint), event, footprint)
            reads.add(footprint, event.inst.match, (event, footprint))
        else:
            # Two stores are harmful only if their values are known to differ.
            valueless = event.name == "st" and not thorough and "b" not in event.values
            others = [e for e in writes.near(footprint) if not (valueless and e[0].name == "st")]
            yield from _against(block, others + reads.near(footprint), event, footprint)
            if event.name == "st" and not valueless:
                yield from _collisions(block, event, footprint)
            writes.add(footprint, event.inst.match, (event, footprint))


def _shares_epoch(event: Event, access: _Access) -> bool:
    return not event.epochs.keys().isdisjoint(access[0].epochs)


def _against(
    block: ThreadBlock, candidates: Iterable[_Access], later: Event, second: Footprint
) -> Iterator[_Race]:
    """The races of an access with earlier ones."""
    for earlier, first in candidates:
        one, other = first, second
        if first.address.terms != second.address.terms:
            one, other = concretise(block, second, first), concretise(block, first, second)
        if may_overlap(block, one, other):
            for pair in unordered(block, earlier, one, later, other):
                yield _Race(earlier, first, later, second, *pair)


def _collisions(block: ThreadBlock, event: Event, footprint: Footprint) -> Iterator[_Race]:
    """Threads that store to one address in one instruction."""
    groups = [each for each in by_address(block, footprint).values() if each.bit_count() > 1]
    if groups and footprint.address.has_uniform_symbols:
        first, *others = block.members(groups[0])
        for other in {others[0], others[-1]}:
            if any(peers >> first & peers >> other & 1 for peers in event.peers()):
                yield _Race(event, footprint, event, footprint, first, other)


def _finding(race: _Race, lockstep: bool, cause: Hashable = None) -> LintFinding:
    """Code for a GPU whose lanes ran in `lockstep` has one cause for all its races in a warp."""
    variable = race.second.address.base
    assert variable
    did, does = ("writes" if each.operand.writes else "reads" for each in (race.first, race.second))
    if race.earlier is race.later:
        message = (
            f"threads {race.one} and {race.other} store "
            f"different values to one place in `{variable.name}`"
        )
        return LintFinding(race.later.inst, message, "let one thread store, or use `atom` or `red`")
    advice = "put a `bar.sync` between the two, where every thread reaches it"
    if race.lanes_may_part:
        advice = "put a `bar.warp.sync` between the two; `.volatile` does not keep lanes in step"
    if cause:
        advice = "have one of them wait, at a barrier or an mbarrier, until the other is done"
    if lockstep := lockstep and not race.across_warps:
        advice += "; code that counts on a warp's lanes running in step needs `.volatile` accesses"
    return LintFinding(
        race.later.inst,
        f"thread {race.other} {does} a part of `{variable.name}` "
        f"that thread {race.one} {did}, with no barrier between",
        advice,
        (race.earlier.inst, f"thread {race.one} {did} it here"),
        cause=variable if lockstep or race.lanes_may_part else cause,
    )
