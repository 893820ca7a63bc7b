"""Loads, stores, moves, initialisers, calls and atomics."""

import operator

import numpy as np
import pytest

from tests.emulator.kernels import module, run

WORDS = np.array([0x8081F2F3, 0x04050607, 0x08090A0B, 0x0C0D0E0F], np.uint32)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("ld.s8 %r1, [%in]; ld.u8 %r2, [%in]; st.v2.u32 [%out], {%r1, %r2};", [0xFFFFFFF3, 0xF3]),
        ("ld.s16 %d1, [%in+2]; st.u64 [%out], %d1;", [0xFFFF8081, 0xFFFFFFFF]),
        ("ld.u64 %d1, [%in]; st.u8 [%out+1], %d1;", [0xF300]),
        ("ld.v4.u32 {_, %r1, _, %r2}, [%in]; st.v2.u32 [%out], {%r2, %r1};", WORDS[[3, 1]]),
        (
            """.reg .v4 .u32 v; ld.v4.u32 v, [%in]; mov.u32 v.y, v.w; st.v4.u32 [%out], v;""",
            WORDS[[0, 3, 2, 3]],
        ),
        (
            """.reg .b128 q; ld.b128 q, [%in]; mov.b128 {%d1, %d2}, q; mov.b128 q, {%d2, %d1};
            st.b128 [%out], q;""",
            WORDS[[2, 3, 0, 1]],
        ),
        (
            """ld.u64 %d1, [%in]; mov.b64 {%h1, %h2, _, %h3}, %d1; mov.b32 %r1, {%h3, %h1};
            st.u32 [%out], %r1;""",
            [0xF2F30405],
        ),
        (
            """mov.f32 %f1, 1.5; mov.b32 %r1, 0f40000000; st.f32 [%out], %f1;
            st.u32 [%out+4], %r1;""",
            [0x3FC00000, 0x40000000],
        ),
        (
            """cvta.shared.u64 %d1, s; st.u32 [%d1+8], 5; mov.u32 %r1, s[2];
            ld.shared.u32 %r1, [%r1+6]; st.u32 [%out], %r1;""",
            [5],
        ),
        (
            """cvta.shared.u64 %d1, s; isspacep.shared %p1, %d1; isspacep.global %p2, %d1;
            isspacep.global %p3, %in; @%p1 st.u32 [%out], 1; @%p2 st.u32 [%out+4], 1;
            @%p3 st.u32 [%out+8], 1;""",
            [1, 0, 1],
        ),
        ("cvta.param.u64 %d1, out; ld.u64 %d1, [%d1]; st.u32 [%d1], 9;", [9]),
        (
            """stacksave.u64 %d1; alloca.u64 %d2, 24, 16; st.local.u32 [%d2+20], 3;
            ld.local.u32 %r1, [%d2+20]; stackrestore.u64 %d1; st.u32 [%out], %r1;""",
            [3],
        ),
        (
            """T: .branchtargets A, B; ld.u8 %r1, [%in]; and.b32 %r1, %r1, 1; brx.idx %r1, T;
            A: st.u32 [%out], 1; B: st.u32 [%out+4], 1;""",
            [0, 1],
        ),
    ],
)
def test_one_thread(body, expected, device):
    assert run(body, WORDS, block=1, device=device)[: len(expected)].tolist() == list(expected)


def test_initialisers_start_afresh_in_each_launch(device):
    before = """.global .u32 table[2][3] = {{1, 2}, {3, 4}};
        .global .u64 pointer = generic(table) + 12;
        .const .f64 half = 0.5;"""
    body = """ld.global.u64 %d1, [pointer]; atom.add.u32 %r1, [%d1], 1;
        ld.global.u32 %r2, [table+16];
        st.v2.u32 [%out], {%r1, %r2}; ld.const.u64 %d1, [half]; st.u64 [%out+8], %d1;"""
    for _ in range(2):
        assert run(module(body, before), block=1, device=device)[:4].tolist() == [
            4,
            0,
            0,
            0x3FE00000,
        ]


def test_recursion_with_register_parameters(device):
    before = """.func (.reg .u32 total) triangle(.reg .u32 n) {
        .reg .pred p; .reg .u32 less;
        mov.u32 total, 0; setp.eq.u32 p, n, 0; @p ret;
        sub.u32 less, n, 1; call (total), triangle, (less); add.u32 total, total, n; ret;
    }"""
    body = """and.b32 %r1, %t, 7; call (%r2), triangle, (%r1); call (%r3), triangle, (3);
        add.u32 %r2, %r2, %r3; st.u32 [%mine], %r2;"""
    n = np.arange(64) % 8
    assert run(module(body, before), device=device)[:64].tolist() == list(n * (n + 1) // 2 + 6)


def _atomically(spelling, start, slots, *operands, device="cpu"):
    """Memory, and what each of 128 threads found, after each updates its slot."""
    size, type = start.itemsize, f"b{8 * start.itemsize}"
    body = f""".reg .{type} a, b, c; mad.wide.u32 %d1, %t, {size}, %in;
        ld.u8 %r1, [%d1]; mad.wide.u32 %d2, %r1, {size}, %in;
        ld.{type} b, [%d1+{128 * size}]; ld.{type} c, [%d1+{256 * size}];
        atom.global.{spelling} a, [%d2+{384 * size}], {", ".join("bc"[: len(operands)])};
        mad.wide.u32 %d3, %t, {size}, %out; st.{type} [%d3], a;"""
    first = slots.astype(f"u{size}").view(start.dtype)
    data = np.concatenate([first, operands[0], operands[-1], start])
    found = run(body, data, block=128, dtype=start.dtype, device=device)
    return data[384:], found


UPDATES = {
    "add.u32": ("u4", operator.add),
    "add.u64": ("u8", operator.add),
    "add.f32": ("f4", operator.add),
    "add.f64": ("f8", operator.add),
    "add.noftz.f16": ("f2", operator.add),
    "min.s32": ("i4", min),
    "max.u64": ("u8", max),
    "and.b32": ("u4", operator.and_),
    "or.b64": ("u8", operator.or_),
    "xor.b32": ("u4", operator.xor),
    "exch.b32": ("u4", lambda old, b: b),
    "inc.u32": ("u4", lambda old, b: 0 if old >= b else old + 1),
    "dec.u32": ("u4", lambda old, b: b if old == 0 or old > b else old - 1),
    "cas.b16": ("u2", lambda old, b, c: c if old == b else old),
    "cas.b64": ("u8", lambda old, b, c: c if old == b else old),
}


@pytest.mark.parametrize("same", [False, True])
@pytest.mark.parametrize("spelling", UPDATES)
def test_atomics_take_turns(spelling, same):
    """A crowd on slot 0 and a few threads on each other, against one turn after another."""
    (dtype, update), random = UPDATES[spelling], np.random.default_rng(6)
    slots = np.where(random.random(128) < 0.6, 0, random.integers(0, 16, 128))
    numbers = random.normal(size=(3, 128)) if "f" in dtype else random.integers(-2, 6, (3, 128))
    start, *operands = numbers.astype(dtype)[: 2 + spelling.startswith("cas")]
    operands[0] = np.full_like(start, 5) if same else operands[0]
    memory, found = _atomically(spelling, start, slots, *operands)
    with np.errstate(over="ignore"):
        for thread, slot in enumerate(slots):
            assert found[thread] == start[slot]
            start[slot] = update(start[slot], *(each[thread] for each in operands))
    np.testing.assert_array_equal(memory, start)


@pytest.mark.parametrize(
    ("spelling", "start", "operand", "expected"),
    [
        ("add.f32", 0x00000001, 0x00000002, 0),
        ("add.f32", 0x7F800000, 0xFF800000, 0x7FFFFFFF),
        ("add.noftz.f16x2", 0x3C000001, 0x10010001, 0x3C010002),
        ("add.noftz.bf16x2", 0x3F803F81, 0x3B803B80, 0x3F803F82),
    ],
)
def test_atomic_rounding(spelling, start, operand, expected, device):
    words = (np.full(128, each, np.uint32) for each in (start, operand))
    memory, _ = _atomically(spelling, next(words), np.arange(128), *words, device=device)
    assert (memory == expected).all()


def test_shared_atomics_keep_subnormals(device):
    body = """st.shared.u32 [s], 1; red.shared.add.f32 [s], 0f00000002;
        ld.volatile.shared.u32 %r1, [s]; st.u32 [%out], %r1;"""
    assert run(body, block=1, device=device)[0] == 3


def test_wide_atomics(device):
    body = """.reg .b128 q, old; ld.b128 q, [%in]; mov.u64 %d1, 0; mov.b128 old, {%d1, %d1};
        atom.global.cas.b128 old, [%out], old, q; mov.f32 %f1, 1.0; mov.f32 %f2, 2.0;
        red.global.add.v2.f32 [%out+16], {%f1, %f2};"""
    assert run(body, WORDS, device=device)[:6].tolist() == [*WORDS, 0x42800000, 0x43000000]
