"""The analyses against their definitions, on seeded random programs; and their limits."""

import itertools
import random

import numpy as np
import pytest

import ptxtool
from ptxtool.api.check import Options, check_input
from ptxtool.api.load import load_program
from ptxtool.passes.analysis.unit import Whole

HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"
START = """
.reg .pred %p<4>; .reg .b32 %r<4>, %t, %n; .reg .b64 %g; .shared .align 4 .b8 tile[512];
ld.param.u64 %g, [data]; ld.param.u32 %n, [count]; mov.u32 %t, %tid.x;
"""


def kernel(lines):
    body = "\n".join(lines)
    return f"{HEADER}.entry k(.param .u64 data, .param .u32 count) .reqntid 64 {{{START}{body}\n}}"


def analyses(lines):
    program = load_program(kernel(lines))
    return Whole(program).of(program.routines["k"])


def reachable(edges, start, without):
    seen = {start} - {without}
    for _ in edges:
        seen |= {target for block in seen for target in edges[block]} - {without}
    return seen


@pytest.mark.parametrize("seed", range(25))
def test_dominance_is_as_defined(seed):
    rng = random.Random(seed)
    guards = ["@%p0", "@%p0", "@%p0", ""]
    lines = [f"L{at}: {rng.choice(guards)} bra L{rng.randrange(9)};" for at in range(8)]
    flow = analyses([*lines, "L8: ret;"]).flow
    for first, second in itertools.product(range(flow.exit), repeat=2):
        assert flow.dominates(first, second) == (second not in reachable(flow.successors, 0, first))
    for block, after in flow.post_dominator.items():
        assert flow.exit not in reachable(flow.successors, block, after)


@pytest.mark.parametrize("seed", range(40))
def test_unwritten_registers_match_every_input(seed):
    """Guarded writes and a guarded read, all on one parameter, judged by trying its values."""
    rng = random.Random(seed)
    tests = {"lt": int.__lt__, "ge": int.__ge__, "eq": int.__eq__, "ne": int.__ne__}
    *writes, read = guards = [(rng.choice(list(tests)), rng.randrange(1, 5)) for _ in range(3)]
    lines = [f"setp.{how}.s32 %p{at}, %n, {limit};" for at, (how, limit) in enumerate(guards)]
    lines += ["@%p0 mov.u32 %r0, 1;", "@!%p1 bra J; mov.u32 %r0, 2;"]
    lines += ["J: @%p2 st.global.u32 [%g], %r0;"]
    holds = [[tests[how](n, limit) for how, limit in (read, *writes)] for n in range(8)]
    assert bool(ptxtool.check(kernel(lines))) == ([True, False, False] in holds)


@pytest.mark.parametrize("seed", range(40))
def test_races_match_the_emulator(seed):
    rng = random.Random(seed)
    lines = ["mov.u32 %r3, tile; mad.lo.u32 %r1, %t, 4, %r3; st.shared.u32 [%r1], %t; bar.sync 0;"]
    for access in rng.sample(["ld.shared.u32 %r2, [%r1];", "st.shared.u32 [%r1], %n;"], 2):
        operation = rng.choice(["xor.b32", "add.u32", "mul.lo.u32"])
        lines += [
            f"{operation} %r0, %t, {rng.choice([1, 3, 33, 63])}; and.b32 %r0, %r0, 63;",
            f"mad.lo.u32 %r1, %r0, 4, %r3; setp.lt.u32 %p0, %t, {rng.choice([1, 16, 32, 64])};",
            f"@%p0 {access}",
            rng.choice(["", "", "bar.warp.sync -1;", "bar.sync 0;"]),
        ]
    try:
        ptxtool.run(kernel(lines), np.zeros(4, np.uint32), 777, block=64, device="cpu")
        faults = []
    except ptxtool.PtxError as error:
        faults = [each.name for each in error.diagnostics]
    found = [each.name for each in ptxtool.check(kernel(lines))]
    assert found == ["unordered-shared-access"] * (faults == ["shared-memory-race"])


def test_what_is_too_complex_is_counted():
    depth = 600
    lines = [f"L{at}: add.u32 %t, %t, 1; bar.sync 0;" for at in range(depth)]
    lines += [f"setp.eq.u32 %p0, %n, {at}; @%p0 bra L{at};" for at in reversed(range(depth))]
    report = check_input(kernel(lines), Options())
    assert (report.diagnostics, report.skipped) == ([], ["kernel"])


def test_a_long_chain_needs_no_recursion():
    lines = ["mov.u32 %r0, tile;", *["add.u32 %r0, %r0, 4;"] * 3000, "ld.shared.u32 %r1, [%r0];"]
    assert [each.name for each in ptxtool.check(kernel(lines))] == ["offset-out-of-bounds"]
