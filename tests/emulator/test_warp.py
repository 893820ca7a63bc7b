"""Warp-level instructions, against the ISA's definitions written out for one lane at a time."""

import functools
import operator

import numpy as np
import pytest

from tests.emulator.kernels import module, run

DATA = np.random.default_rng(5).integers(0, 2**32, 128, dtype=np.uint32)
FEW = DATA % 3
LOAD = "mad.wide.u32 %d1, %t, 4, %in; ld.u32 %r1, [%d1];"
HALVES = "and.b32 %r9, %t, 16; shl.b32 %r9, 0xffff, %r9;"
"""Each half of a warp has a mask of its own."""


def half_of(thread):
    return range(thread & ~15, (thread & ~15) + 16)


def mask_of(threads):
    return sum(1 << each % 32 for each in threads)


def shuffled(mode, lane, b, c):
    b, segment = b & 31, c >> 8 & 31
    highest = lane & segment | c & 31 & ~segment
    source = {"up": lane - b, "down": lane + b, "bfly": lane ^ b}.get(mode)
    source = lane & segment | b & ~segment if source is None else source
    valid = source >= highest if mode == "up" else source <= highest
    return source if valid else lane, valid


@pytest.mark.parametrize("mode", ["up", "down", "bfly", "idx"])
def test_shuffle(mode, device):
    body = f"""{LOAD} shr.u32 %r2, %r1, 16; shfl.sync.{mode}.b32 %r3|%p1, %t, %r1, %r2, -1;
        @%p1 add.u32 %r3, %r3, 1000; st.u32 [%mine], %r3;"""
    picks = [shuffled(mode, t % 32, word, word >> 16) for t, word in enumerate(DATA.tolist())]
    expected = [t & ~31 | lane for t, (lane, _) in enumerate(picks)]
    expected = [each + 1000 * valid for each, (_, valid) in zip(expected, picks, strict=True)]
    assert run(body, DATA, block=128, device=device).tolist() == expected


def test_votes_in_a_ragged_warp_that_threads_have_left(device):
    body = f"""{LOAD} setp.eq.u32 %p1, %r1, 2; @%p1 exit; setp.eq.u32 %p1, %r1, 0;
        vote.sync.ballot.b32 %r2, !%p1, -1; st.u32 [%mine], %r2;"""
    ballots = [mask_of(t for t in range(w, min(w + 32, 45)) if FEW[t] == 1) for w in (0, 32)]
    expected = [ballots[t // 32] * (FEW[t] != 2) for t in range(45)]
    assert run(body, FEW.astype(np.uint32), block=45, device=device)[:45].tolist() == expected


@pytest.mark.parametrize(
    ("mode", "decide"), [("all", all), ("any", any), ("uni", lambda each: len(set(each)) == 1)]
)
def test_vote(mode, decide, device):
    data = np.concatenate([np.zeros(16), np.ones(16), FEW[:32]]).astype(np.uint32)
    body = f"""{LOAD} {HALVES} setp.ne.u32 %p1, %r1, 0; vote.sync.{mode}.pred %p2, %p1, %r9;
        @%p2 st.u32 [%mine], 1;"""
    expected = [decide([data[u] != 0 for u in half_of(t)]) for t in range(64)]
    assert run(body, data, device=device)[:64].tolist() == expected


def test_match(device):
    data = np.concatenate([FEW[:48], np.ones(16, np.uint32)])
    body = f"""{LOAD} {HALVES} match.any.sync.b32 %r2, %r1, %r9; st.u32 [%mine], %r2;
        cvt.u64.u32 %d2, %r1; match.all.sync.b64 %r2|%p1, %d2, %r9; @%p1 st.u32 [%mine+256], %r2;"""
    same = [mask_of(u for u in half_of(t) if data[u] == data[t]) for t in range(64)]
    assert run(body, data, device=device).tolist() == same + [0] * 48 + [0xFFFF0000] * 16


@pytest.mark.parametrize(
    ("spelling", "combine"),
    [
        ("add.u32", operator.add),
        ("min.s32", min),
        ("max.u32", max),
        ("and.b32", operator.and_),
        ("or.b32", operator.or_),
        ("xor.b32", operator.xor),
    ],
)
def test_redux(spelling, combine, device):
    values = DATA.view("i4" if "s32" in spelling else "u4").tolist()
    body = f"{LOAD} {HALVES} redux.sync.{spelling} %r2, %r1, %r9; st.u32 [%mine], %r2;"
    expected = [functools.reduce(combine, (values[u] for u in half_of(t))) for t in range(64)]
    assert run(body, DATA, device=device)[:64].tolist() == [each % 2**32 for each in expected]


@pytest.mark.parametrize(
    ("spelling", "expected"), [("min", -20), ("max.abs", 20), ("max", 10), ("min.NaN", np.nan)]
)
def test_redux_of_floats(spelling, expected):
    data = np.append(np.arange(-20, 11), np.nan).astype(np.float32)
    body = f"{LOAD} redux.sync.{spelling}.f32 %r2, %r1, -1; st.u32 [%mine], %r2;"
    out = run(module(body, target="sm_100a"), data, block=32, dtype=np.float32)
    np.testing.assert_array_equal(out[:32], expected)


def test_elect(device):
    body = f"{HALVES} elect.sync %r1|%p1, %r9; @%p1 add.u32 %r1, %r1, 100; st.u32 [%mine], %r1;"
    expected = [(t & 16) + 100 * (t % 16 == 0) for t in range(64)]
    assert run(body, device=device)[:64].tolist() == expected


def test_threads_meet_again_after_code_that_is_laid_out_last():
    body = """setp.lt.u32 %p1, %t, 5; @%p1 bra COLD;
        JOIN: activemask.b32 %r1; st.u32 [%mine], %r1; ret;
        COLD: activemask.b32 %r1; st.u32 [%mine+256], %r1; bra JOIN;"""
    out = run(body, block=32)
    assert (out[:32] == 2**32 - 1).all() and (out[64:69] == 31).all()


@pytest.mark.parametrize(
    ("reduction", "expected"),
    [("popc.u32 %r1", 40), ("and.pred %p2", 0), ("or.pred %p2", 1)],
)
def test_barrier_reductions(reduction, expected, device):
    body = f"""setp.ge.u32 %p1, %t, 40; mov.pred %p2, 0; mov.u32 %r1, 0;
        bar.red.{reduction}, 3, !%p1; @%p2 mov.u32 %r1, 1; st.u32 [%mine], %r1;"""
    assert (run(body, grid=2, device=device)[:64] == expected).all()


def test_special_registers(device):
    names = ["%tid.z", "%ntid.y", "%ctaid.y", "%nctaid.x", "%laneid", "%lanemask_gt"]
    names += ["%clusterid.y", "%cluster_ctaid.y", "%cluster_ctarank", "%dynamic_smem_size"]
    last = {"%tid.x": 4, "%tid.y": 2, "%tid.z": 2, "%ctaid.x": 3, "%ctaid.y": 5}
    body = "".join(
        f"mov.u32 %r1, {name}; setp.ne.u32 %p1, %r1, {at}; @%p1 ret;" for name, at in last.items()
    )
    body += "".join(
        f"mov.u32 %r1, {name}; st.u32 [%out+{4 * i}], %r1;" for i, name in enumerate(names)
    )
    out = run(body, grid=(4, 6), block=(5, 3, 3), cluster=(2, 2), shared=24, device=device)
    assert out[:10].tolist() == [2, 3, 5, 4, 12, 0xFFFFE000, 2, 1, 3, 24]
