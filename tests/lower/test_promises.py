"""The IR promises LLVM no more than the PTX does, so the optimiser keeps each result."""

import multiprocessing
import re

import numpy as np
import pytest

import ptxtool
from ptxtool.toolchain import llvm


@pytest.fixture
def words(kernel):
    """The buffer after a body has run through LLVM, with `a` 0 and `b` 1."""

    def run(body, start, *, grid=1, cluster=None, **parts):
        data = np.uint32(start)
        shape = {"grid": grid, "cluster": cluster}
        ptxtool.run(kernel(body, **parts), data, 0, 1, device="cpu", via_llvm=True, **shape)
        return data.tolist()

    return run


def test_a_store_stays_before_a_call_that_exits(words):
    body = """st.global.b32 [at], 7; setp.eq.u32 q, a, 0; @q call leave; st.global.b32 [at], 8;"""
    assert words(body, [0], top=".func leave() { exit; }") == [7]


@pytest.mark.parametrize("stop", ["@p trap", "brkpt"])
def test_a_store_stays_before_a_stop(trip, stop):
    assert "1234" in trip(f"st.global.b32 [at], 1234; {stop}; st.global.b32 [at], 8;")


@pytest.mark.parametrize(
    ("space", "outside"),
    [("global", n) for n in range(3)] + [("shared", 0), ("shared", 2), ("local", 0)],
)
@pytest.mark.parametrize(
    "store",
    [
        "add.u64 x, x, apart; st.{}.b32 [x], 2;",
        "cvta.{}.u64 x, x; add.u64 x, x, apart; st.b32 [x], 2;",
        "shr.s64 apart, apart, 2; st.{}.b32 one[apart], 2;",
    ],
)
def test_an_offset_may_lead_from_one_variable_to_another(words, space, outside, store):
    declared = [f".{space} .b32 {name}[4];" for name in ("one", "two")]
    body = f"""{"".join(declared[outside:])} .reg .b64 apart;
        mov.u64 x, one; mov.u64 y, two; sub.u64 apart, y, x;
        st.{space}.b32 [two], 1; {store.format(space)}
        ld.{space}.b32 c, [two]; st.global.b32 [at], c;"""
    assert words(body, [0], top="".join(declared[:outside])) == [2]


@pytest.mark.parametrize("load", ["ld.global.nc.b32 c, [at]", "ld.global.nc.v2.b32 {c, e}, [at]"])
def test_memory_may_change_after_a_non_coherent_load(words, load):
    body = f"{load}; atom.global.add.u32 d, [at], 5; ld.global.b32 d, [at];"
    assert words(f"{body} st.global.b32 [at], c; st.global.b32 [at+4], d;", [1, 0]) == [1, 6]


@pytest.mark.parametrize(
    "product",
    [
        "mul.rn.f32 f, f, f; mul.f32 f, f, -1.0",
        "fma.rn.f32 f, f, f, 0f80000000; mul.f32 f, f, -1.0",
        "mul.rn.f32 f, f, f; sub.f32 f, 0f80000000, f",
    ],
)
def test_a_rounded_product_is_not_fused_through_a_change_of_sign(words, product):
    body = f"ld.global.v2.f32 {{f, g}}, [at]; {product}; add.f32 f, f, g; st.global.f32 [at], f;"
    assert words(body, [0x3F800001, 0x3F800002])[0] == 0


@pytest.mark.parametrize(
    ("line", "expected"),
    [("add.f32 f, g, 1.0", 10), ("sub.f32 f, g, 1.0", 8), ("sub.f32 f, 1.0, g", -8)],
)
def test_a_fused_pair_keeps_its_signs(words, line, expected):
    body = f"ld.global.f32 f, [at]; mul.f32 g, f, f; {line}; cvt.rzi.s32.f32 c, f;"
    assert words(f"{body} st.global.b32 [at], c;", [0x40400000]) == [expected % 2**32]


def test_a_product_is_rounded_to_half_before_it_is_added(trip):
    ptx = trip("""ld.global.v2.b16 {h, i}, [at]; cvt.f32.f16 f, h; cvt.f32.f16 g, i;
        mul.f32 f, f, g; cvt.rn.f16.f32 h, f; add.f16 h, h, i; st.global.b16 [at], h;""")
    assert "fma" not in ptx and not re.search(r"(mul|add)\.f16", ptx)


@pytest.mark.parametrize("logic", ["xor.b32 c, f, 0x80000000", "and.b32 c, f, 0x7FFFFFFF"])
def test_logic_on_a_sign_bit_keeps_the_other_bits_of_a_nan(trip, logic):
    body = f"ld.param.f32 f, [real]; {logic}; st.global.f32 [at], c;"
    assert logic.split()[0] in trip(body, parameters=", .param .f32 real")


def test_a_branch_on_unwritten_local_memory_keeps_the_kernel(trip):
    ptx = trip(""".local .b32 unset; @p bra END; ld.local.b32 c, [unset]; and.b32 c, c, 1;
        T: .branchtargets A, B; brx.idx c, T;
        A: st.global.b32 [at], 1234; ret; B: st.global.b32 [at+4], 1234; END:""")
    assert "1234" in ptx


def test_a_store_does_not_cross_a_wait_whose_intrinsic_touches_no_memory(trip):
    body = "st.global.b32 [at], 1234; tcgen05.wait::st.sync.aligned; st.global.b32 [at], 8;"
    assert "1234" in trip(body, target="sm_100a", version="8.6")


@pytest.mark.parametrize("source", ["x", "pair"])
def test_a_kernels_parameters_lie_in_the_global_window(trip, source):
    body = f"""mov.u64 x, pair; cvta.param.u64 x, {source}; cvta.to.global.u64 y, x;
        ld.global.b32 c, [y]; st.global.b32 [at], c;"""
    ptx = trip(body, parameters=", .param .align 8 .b8 pair[8]")
    address = re.search(r"ld\.global\.b32 %r\d+, \[(%rd\d+)\]", ptx)[1]
    assert f"cvta.to.global.u64 {address}," in ptx


@pytest.mark.parametrize("space", ["shared", "shared::cluster", "local", "const"])
@pytest.mark.parametrize("other", ["0", "4096"])
def test_a_generic_address_is_compared_as_one(trip, space, other):
    """`cvta.to` of an address outside the window is undefined, so LLVM may not add one."""
    body = f"""ld.global.u64 y, [at]; cvta.{space}.u64 x, y; ld.b32 d, [x];
        setp.eq.u64 q, x, {other}; selp.b32 c, d, 2, q; st.global.b32 [at], c;"""
    assert "cvta.to" not in trip(body)


@pytest.mark.parametrize("formal", [".u64", ".u64 .ptr .align 4"])
def test_a_kernels_argument_is_not_taken_to_point_into_global_memory(trip, formal):
    body = "ld.param.u64 x, [any]; isspacep.const q, x; ld.b32 c, [x]; @q st.global.b32 [at], c;"
    ptx = trip(body, parameters=f", .param {formal} any")
    assert "isspacep.const" in ptx and "ld.b32" in ptx and f"{formal} k_param_3" in ptx


@pytest.mark.parametrize(
    ("read", "kept"),
    [
        ("ld.param::entry.b32 n, [x];", "ld.param::entry.b32"),
        ("cvta.param.u64 x, x; ld.b32 n, [x];", "ld.b32"),
        ("ld.param.b32 n, [x];", "ld.local.b32"),
    ],
)
def test_a_device_function_reads_the_parameters_that_ptxas_would(trip, read, kept):
    top = f""".visible .func (.reg .b32 n) get(.param .b64 from)
        {{ .reg .b64 x; ld.param.b64 x, [from]; {read} }}"""
    assert kept in trip("", top=top, flags=["-c"])


@pytest.mark.parametrize(
    ("kind", "index", "offset"), [("u8", 200, 0), ("s8", 200, 100), ("s32", 2**32 - 1, 301)]
)
def test_an_index_is_unsigned_and_wraps_in_32_bits(words, kind, index, offset):
    place = (index + offset) % 2**32
    body = f""".reg .{kind} n; ld.global.{kind} n, [at]; st.global.b32 table[{place}], 7;
        ld.global.b32 c, table[n+{offset}]; st.global.b32 [at], c;"""
    assert words(body, [index], top=".global .b32 table[400];") == [7]


def test_a_callee_writes_to_its_own_copy_of_an_unsized_array(words):
    top = """.func (.reg .b32 n) take(.param .align 4 .b8 rest[])
        { .reg .b64 x; mov.u64 x, rest; ld.local.b32 n, [x]; st.local.b32 [x], 0; }"""
    body = """.param .align 4 .b8 all[4]; st.param.b32 [all], 7;
        call (c), take, (all); call (d), take, (all); st.global.v2.b32 [at], {c, d};"""
    assert words(body, [0, 0], top=top) == [7, 7]


@pytest.mark.parametrize(
    "line",
    [
        "mul.rn.ftz.f32 f, 0f3F7FFFFF, 0f00800000",
        "fma.rp.ftz.f32 f, 0f3F7FFFFF, 0f00800000, 0f00000000",
        "div.rn.ftz.f32 f, 0f00FFFFFF, 0f40000000",
        "cvt.rn.ftz.f32.f64 f, 0d380FFFFFE0000000",
    ],
)
def test_a_result_just_below_the_least_normal_number_is_flushed(words, line):
    """Each is 2 ** -126 * (1 - 2 ** -24), which 24 bits hold exactly, so it is not rounded up."""
    assert words(f"{line}; st.global.f32 [at], f;", [7]) == [0]


def test_uniform_loads_in_two_arms_stay_apart(trip):
    ptx = trip("""mov.u32 c, %tid.x; setp.eq.u32 q, c, 0; @q bra A; ldu.global.b32 c, [at]; bra B;
        A: ldu.global.b32 c, [at+4]; B: st.global.b32 [at+8], c;""")
    assert ptx.count("ldu.global") == 2


def test_a_target_that_flushes_still_does(kernel, assemble):
    body = "add.f32 f, 0f00000001, 0f00000001; st.global.f32 [at], f;"
    ptx = ptxtool.lower(kernel(body, target="sm_13", version="3.2"), optimize=True, emit="ptx")
    assemble(ptx, "sm_90")
    assert "add.rn.ftz.f32" in ptx


def test_a_function_that_never_returns_is_not_declared_so(trip):
    top = ".visible .func leave() { exit; } .visible .func spin() { L: bra L; }"
    assert ".noreturn" not in trip("", top=top, flags=["-c"])


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_process_forked_while_llvm_is_busy_can_use_it():
    def work():
        llvm.run_llvm("", "sm_80", "+ptx70", optimise=False, emit="ptx")

    child = multiprocessing.get_context("fork").Process(target=work)
    with llvm._lock:
        child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize("size", ["16", "y"])
def test_each_alloca_in_a_loop_gives_a_new_block(words, size):
    body = f""".reg .b64 last; mov.u64 y, 16; mov.u64 x, 0; ld.global.b32 d, [at];
        L: mov.u64 last, x; alloca.u64 x, {size}, 8; st.local.b32 [x], a;
        add.u32 a, a, 1; setp.lt.u32 q, a, d; @q bra L;
        ld.local.b32 c, [last]; st.global.b32 [at], c;"""
    assert words(body, [5]) == [3]


def test_an_alloca_that_is_skipped_takes_no_stack(trip):
    ptx = trip("@p bra END; alloca.u64 x, 4096; st.global.b64 [at], x; END:")
    assert re.search(r"bra(?s:.*)alloca\.u64", ptx) and "__local_depot" not in ptx


@pytest.mark.parametrize("space", ["shared", "local"])
@pytest.mark.parametrize(
    ("before", "place"),
    [
        ("add.u64 y, x, 0x100000000;", "[y]"),
        ("add.u64 y, x, 0xFFFFFFFC;", "[y+4]"),
        ("mov.u32 e, 0x40000000;", "s[e]"),
    ],
)
def test_an_address_is_cut_to_the_width_of_its_space(words, space, before, place):
    body = f""".{space} .b32 s[4]; mov.u64 x, s; {before} st.{space}.b32 [s], 1;
        st.{space}.b32 {place}, 2; ld.{space}.b32 c, [x]; st.global.b32 [at], c;"""
    assert words(body, [0]) == [2]


@pytest.mark.parametrize("space", ["shared", "local"])
def test_an_address_is_cut_before_it_is_made_generic(words, space):
    body = f""".{space} .b32 s[4]; mov.u64 x, s; add.u64 y, x, 0x100000000;
        cvta.{space}.u64 x, x; cvta.{space}.u64 y, y;
        st.b32 [x], 1; st.b32 [y], 2; ld.b32 c, [x]; st.global.b32 [at], c;"""
    assert words(body, [0]) == [2]


@pytest.mark.parametrize(
    ("top", "body"),
    [
        (".extern .shared .align 4 .b8 used[];", "st.volatile.shared.b8 [used], 1;"),
        ("", ""),
    ],
)
def test_an_unused_dynamic_array_keeps_its_place_in_the_layout(kernel, run_ptxas, top, body):
    top += ".shared .b8 s[4]; .extern .shared .align 1024 .b8 unused[];"
    source = kernel(body + "st.volatile.shared.b8 [s], 1;", top=top)
    sizes = [
        re.search(r"(\d+) bytes smem", run_ptxas(ptx, "sm_90a", "-v").stderr)[1]
        for ptx in (source, ptxtool.lower(source, optimize=True, emit="ptx"))
    ]
    assert sizes == ["1024", "1024"]


@pytest.mark.parametrize(
    ("top", "body"),
    [
        ("", "BIG"),
        ("", "BIG ld.shared.b32 c, [big];"),
        ("BIG", "mov.u32 c, 0; setp.eq.u32 q, c, 1; @q st.shared.b32 [big], 1;"),
        (".func f0() { BIG }", "call f0;"),
        ("BIG .func f0() { .reg .b32 r; mov.u32 r, big; }", "call f0;"),
        ("BIG", ""),
    ],
)
def test_shared_memory_that_is_never_accessed_takes_the_same_room(kernel, run_ptxas, top, body):
    """It shows in `%total_smem_size`, and limits the blocks that an SM holds."""
    source = kernel(body, top=top).replace("BIG", ".shared .b32 big[1000];")
    before, after = (
        re.findall(r"(\d+) bytes smem", run_ptxas(ptx, "sm_90a", "-v").stderr)
        for ptx in (source, ptxtool.lower(source, optimize=True, emit="ptx"))
    )
    assert before == after == ["4000"] * bool(body)


@pytest.mark.parametrize("callee", ["wait", "idle"])
def test_a_callee_may_fence_and_wait_for_its_callers_accumulators(kernel, callee):
    top = """.shared .align 1024 .b8 ones[2048]; .func idle() {}
        .func fence() { wgmma.fence.sync.aligned; }
        .func wait() { wgmma.wait_group.sync.aligned 0; }"""
    body = f""".reg .f32 s<4>; mov.u32 c, %tid.x; mov.u32 d, ones; mad.lo.u32 c, c, 16, d;
        mov.b32 e, 0x3C003C00; st.shared.v4.b32 [c], {{e, e, e, e}}; fence.proxy.async; bar.sync 0;
        shr.u32 d, d, 4; cvt.u64.u32 x, d;
        mov.f32 s0, 1.0; mov.f32 s1, 1.0; mov.f32 s2, f; mov.f32 s3, f; call fence;
        wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {{s0, s1, s2, s3}}, x, x, 1, 1, 1, 0, 0;
        wgmma.commit_group.sync.aligned; call {callee};
        L: call wait; add.rn.f32 g, s0, s1; st.volatile.global.f32 [at], g;
        sub.u32 b, b, 1; setp.ne.u32 q, b, 0; @q bra L;"""
    data = np.float32([0])
    ptxtool.run(kernel(body, top=top), data, 0, 2, block=128, device="cpu", via_llvm=True)
    assert data[0] == 2 * (16 + 1)


def test_a_callee_may_wait_for_its_callers_tensor_memory_load(kernel):
    body = """tcgen05.ld.sync.aligned.32x32b.x1.b32 {c}, [a]; call wait;
        add.u32 c, c, 1; st.global.b32 [at], c;"""
    top = ".func wait() { tcgen05.wait::ld.sync.aligned; }"
    ir = ptxtool.lower(kernel(body, top=top, target="sm_100a", version="8.6"), optimize=True)
    pinned = re.search(r'call .*@wait\(.*\n\s*(\S+) = .*asm sideeffect "", "=r,0"', ir)[1]
    assert f"add i32 {pinned}, 1" in ir
