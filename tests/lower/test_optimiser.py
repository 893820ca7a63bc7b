"""LLVM's optimiser at work on what is pure, and held back by what is not."""

import re

import pytest

PURE = ["ex2.approx.ftz.f32 {}, f", "tanh.approx.f32 {}, f", "lop3.b32 {}, a, b, 1, 0x96"]
IMPURE = [
    "st.volatile.global.b32 [at], a",
    "st.global.cs.b32 [at], a",
    "red.global.add.u32 [at], a",
    "bar.sync 0",
    "shfl.sync.bfly.b32 c, a, 1, 31, -1",
    "movmatrix.sync.aligned.m8n8.trans.b16 c, a",
]


def opcodes(ptx):
    return re.findall(r"(?m)^\s*(?:@\S+ )?((?!ld\.param|mov\.|ret)[a-z][\w.]*)", ptx)


@pytest.mark.parametrize("line", PURE)
def test_a_repeated_pure_instruction_is_merged(trip, line):
    body = (
        f"{line.format('c')}; st.global.b32 [at], c; {line.format('d')}; st.global.b32 [at+4], d;"
    )
    assert opcodes(trip(body)).count(line.split()[0]) == 1


@pytest.mark.parametrize("line", [*PURE, "ld.global.cs.b32 {}, [at]"])
def test_an_unused_instruction_without_effects_is_dropped(trip, line):
    assert opcodes(trip(f"{line.format('c')};")) == []


@pytest.mark.parametrize("line", IMPURE)
def test_an_effect_is_neither_merged_nor_dropped(trip, line):
    assert opcodes(trip(f"{line}; {line};")) == [line.split()[0]] * 2


@pytest.mark.parametrize("line", IMPURE)
def test_an_effect_stays_in_its_loop(trip, line):
    found = opcodes(trip(f"L: {line}; sub.u32 b, b, 1; setp.ne.u32 q, b, 0; @q bra L;"))
    loop = re.search(r"(?s)\$L\w+:(.*)bra", trip(f"L: {line}; @p bra L;"))[1]
    assert found.count(line.split()[0]) == 1 and "bra" in found and line.split()[0] in loop


@pytest.mark.parametrize("line", IMPURE[3:])
def test_a_collective_in_both_arms_stays_in_both(trip, line):
    body = f"@p bra L; {line}; st.global.b32 [at], c; ret; L: {line}; st.global.b32 [at+4], c;"
    assert opcodes(trip(body)).count(line.split()[0]) == 2


def test_a_shuffle_does_not_sink_to_its_only_use(trip):
    found = opcodes(trip("shfl.sync.up.b32 c, a, 1, 0, -1; @p st.global.b32 [at], c;"))
    assert found.index("shfl.sync.up.b32") < found.index("bra")


@pytest.mark.parametrize("between", ["bar.sync 0", "fence.acq_rel.cta", "cp.async.wait_all"])
def test_memory_does_not_move_across_synchronisation(trip, between):
    ptx = trip(
        f"st.shared.b32 [s], a; {between}; ld.shared.b32 c, [s]; st.shared.b32 [s], b;"
        "st.global.b32 [at], c;",
        top=".shared .b32 s;",
    )
    assert opcodes(ptx)[:4] == [
        "st.shared.b32",
        between.split()[0],
        "ld.shared.b32",
        "st.shared.b32",
    ]


def test_a_load_in_asm_sees_the_store_before_it(trip):
    body = "ld.global.cs.b32 c, [at]; st.global.b32 [at], a; ld.global.cs.b32 d, [at];"
    found = opcodes(trip(f"{body} st.global.v2.b32 [at+8], {{c, d}};"))
    assert found[:3] == ["ld.global.cs.b32", "st.global.b32", "ld.global.cs.b32"]


def test_a_predicated_vector_load_stays_whole(trip):
    ptx = trip("@p ld.global.v4.b32 {a, b, c, d}, [at]; st.global.v4.b32 [at+16], {d, c, b, a};")
    assert opcodes(ptx).count("ld.global.v4.b32") == 1
