"""Probes of what threads do together: warp collectives, barrier reductions and atomics."""

import collections
import itertools
import re

import numpy as np

from ptxtool.ir import TYPES
from tests.arithmetic.instances import matches
from tests.arithmetic.values import below, choose, noise, operand
from tests.gpu.probe import TARGET, VERSION, Case, batches

THREADS = 2048
_WARPS = THREADS // 32
_ORDERINGS = "relaxed acquire release acq_rel cta cluster gpu sys L2::cache_hint mmio"
"""Modifiers that change no result."""


def _by_warp(values):
    return np.repeat(values, 32)


def _warp_sources():
    """Data, keys that repeat, a predicate, a shuffle's `b` and `c`, and a mask for each lane."""
    keys = below("key", 4, THREADS) * _by_warp(below("spread", 2, _WARPS))
    odds = _by_warp(choose("odds", [0, 1, 16, 31, 32], _WARPS))
    control = _by_warp(choose("segment", [0, 0, 16, 24, 28, 30, 5], _WARPS)) << 8
    control |= _by_warp(choose("clamp", [0, 31, 31, 7, 18], _WARPS))
    group = _by_warp(choose("group", [0xFFFF, 0x5555_5555, 0x0F00_F01F, 1], _WARPS))
    mask = np.where(group >> np.arange(THREADS) % 32 & 1, group, ~group)
    return [
        noise("data", THREADS).astype(np.uint32),
        keys.astype(np.uint32),
        (keys << 40).astype(np.uint64),
        below("vote", 32, THREADS) < odds,
        below("lane", 40, THREADS).astype(np.uint32),
        control.astype(np.uint32),
        mask.astype(np.uint32),
    ]


def _warp_lines():
    for mode in ("up", "down", "bfly", "idx"):
        for tail in ("%s4, %s5", "3, 31", "1, 0", "5, 0x181F"):
            yield f"shfl.sync.{mode}.b32 %d0|%d1, %s0, {tail}, -1;", (32, 1)
        yield f"shfl.sync.{mode}.b32 %d0, %s0, %s4, %s5, -1;", (32,)
    for mask in ("-1", "%s6"):
        for sign in ("", "!"):
            for mode in ("all", "any", "uni"):
                yield f"vote.sync.{mode}.pred %d0, {sign}%s3, {mask};", (1,)
            yield f"vote.sync.ballot.b32 %d0, {sign}%s3, {mask};", (32,)
        for type, key in (("b32", "%s1"), ("b64", "%s2")):
            yield f"match.any.sync.{type} %d0, {key}, {mask};", (32,)
            yield f"match.all.sync.{type} %d0|%d1, {key}, {mask};", (32, 1)
        names = [*map(".".join, itertools.product(("add", "min", "max"), ("u32", "s32")))]
        for name in [*names, "and.b32", "or.b32", "xor.b32"]:
            yield f"redux.sync.{name} %d0, %s0, {mask};", (32,)
        yield f"elect.sync %d0|%d1, {mask};", (32, 1)
    yield "bar.warp.sync -1; activemask.b32 %d0;", (32,)
    for opcode, sign in itertools.product(("bar", "barrier"), ("", "!")):
        yield f"{opcode}.red.popc.u32 %d0, 1, {sign}%s3;", (32,)
        yield f"{opcode}.red.and.pred %d0, 1, {sign}%s3;", (1,)
        yield f"{opcode}.red.or.pred %d0, 1, {sign}%s3;", (1,)
    for name in ("laneid", "lanemask_eq", "lanemask_le", "lanemask_lt", "lanemask_ge"):
        yield f"mov.u32 %d0, %{name};", (32,)
    yield "mov.u32 %d0, %lanemask_gt;", (32,)


def _vector(prefix, start, count, braces):
    names = ", ".join(f"{prefix}{start + i}" for i in range(count))
    return f"{{{names}}}" if braces else names


def _any_nan(results, sources):
    """The adder in global memory hands on a NaN without making it quiet."""
    return np.where(np.isnan(results.view(np.float64)), ~np.uint64(0), results)


def _atomic(match, count, generic_space, contended):
    """Each thread updates a word of its own, or if `contended` all update the same one."""
    type, returns = match.types[0], match.spelling.startswith("atom")
    named = re.search(r"\.(global|shared)", match.spelling)
    space, braces = named[1] if named else generic_space, count > 1
    base = "cvt.u64.u32 %offset, %shared;" if space == "shared" else "mov.b64 %offset, %global;"
    text = [base, "mad.wide.u32 %address, %thread, 32, %offset;"]
    access, places = f"{space}.b{type.bits}", [f"[%address+{i * type.size}]" for i in range(count)]
    text += [f"st.{access} {place}, %s{i};" for i, place in enumerate(places)]
    text.append("bar.sync 0; mov.b64 %address, %offset;" if contended else "")
    text.append(f"{'mov.b64' if named else f'cvta.{space}.u64'} %offset, %address;")
    values = _vector("%s", count, count, braces) + (", %s2" if "cas" in match.flags else "")
    result = _vector("%d", count, count, braces) + ", " if returns else ""
    text.append(f"{match.spelling} {result}[%offset], {values}; bar.sync 0;")
    text += [f"ld.{access} %d{i}, {place};" for i, place in enumerate(places)]
    name = f"{match.spelling} in {space}{' contended' * contended}"
    case = Case(name, " ".join([*text, "bar.sync 0;"]), (type.bits,) * count * (1 + returns))
    return case._replace(defined=_any_nan) if type.name == "f64" else case


def _atomics():
    groups = collections.defaultdict(list)
    for match in matches(
        frozenset({"atom", "red"}), TARGET, VERSION, frozenset(_ORDERINGS.split())
    ):
        type, count = match.types[0], int((match.first("v2", "v4", "v8") or "v1")[1])
        if type.bits == 128 or "async" in match.flags:
            continue
        commutes = match.name == "red" and type.is_integer and not match.first("inc", "dec")
        for space in ("global", "shared") if count == 1 else ("global",):
            for contended in (False, True)[: 1 + commutes]:
                groups[type, count].append(_atomic(match, count, space, contended))
    for (type, count), cases in groups.items():
        old, new = (
            [operand(type, side + 2 * i, THREADS * 2) for i in range(count)] for side in (0, 1)
        )
        sources = [*old, *new, operand(type, 2, THREADS * 2)]
        yield from batches(
            sources, list({case.name: case for case in cases}.values()), scratch=4096
        )


def _wide_atomics():
    """`.b128`, whose values are pairs of registers here. Half of the comparisons hold."""
    sources = [operand(TYPES["b64"], i, THREADS) for i in range(6)]
    for i in (0, 1):
        sources[2 + i] = np.where(below(f"equal {i}", 4, THREADS) > 0, sources[i], sources[2 + i])
    cases = []
    for space, (name, values) in itertools.product(
        ("global", "shared"), (("exch", "%new"), ("cas", "%expected, %new"))
    ):
        base = "cvt.u64.u32 %offset, %shared;" if space == "shared" else "mov.b64 %offset, %global;"
        text = f"""
            .reg .b128 %old, %expected, %new;
            {base} mad.wide.u32 %address, %thread, 16, %offset;
            st.{space}.v2.b64 [%address], {{%s0, %s1}};
            mov.b128 %expected, {{%s2, %s3}}; mov.b128 %new, {{%s4, %s5}};
            atom.{space}.{name}.b128 %old, [%address], {values};
            mov.b128 {{%d2, %d3}}, %old; ld.{space}.v2.b64 {{%d0, %d1}}, [%address];"""
        cases.append(Case(f"atom.{space}.{name}.b128", text, (64,) * 4))
    return batches(sources, cases, scratch=2048)


def warp_probes():
    """Shuffles, votes, matches and reductions, over whole warps and over parts of them."""
    cases = [Case(line, line, widths) for line, widths in _warp_lines()]
    return batches(_warp_sources(), cases, block=64, scratch=16)


def atomic_probes():
    """Every operation and type of `atom` and `red`, in each space."""
    return [*_atomics(), *_wide_atomics()]
