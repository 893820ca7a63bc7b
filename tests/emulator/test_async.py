"""mbarriers, bulk and tensor copies, and clusters: their results, and their mistakes."""

import numpy as np
import pytest

import ptxtool
from ptxtool import TensorMap
from tests.emulator.kernels import fault, module, run

DATA = np.arange(1, 129, dtype=np.uint32)
TRACKED = "mbarrier::complete_tx::bytes"
SETUP = """.shared .align 8 .b64 full; setp.eq.u32 %p0, %t, 0;
    @%p0 mbarrier.init.shared.b64 [full], 1; fence.proxy.async; bar.sync 0;
"""
CLUSTER_SYNC = "barrier.cluster.arrive; barrier.cluster.wait;"
WAIT = (
    "{ mov.u64 %d6, %globaltimer; add.u64 %d6, %d6, 1000000000; W: mov.u64 %d7, %globaltimer;"
    "mbarrier.try_wait.parity.shared.b64 %p7, [full], 0;"
    "setp.lt.and.u64 %p7, %d7, %d6, !%p7; @%p7 bra W; }"
)
"""It gives up after a second, so that a wrong test cannot hang a GPU."""
SHOW = "ld.shared.u32 %r1, [%own]; st.u32 [%mine], %r1;"
LOAD = f"@%p0 cp.async.bulk.shared::cluster.global.{TRACKED} [s], [%in], 256, [full];"
STORE = "@%p0 cp.async.bulk.global.shared::cta.bulk_group [%out], [s], 256;"
FILL = "st.shared.u32 [%own], %t;"
FENCE = "fence.proxy.async.shared::cta; bar.sync 0;"
DRAIN = "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"


def expect(size):
    return f"@%p0 mbarrier.arrive.expect_tx.shared.b64 _, [full], {size};"


def test_bulk_load(device):
    out = run(f"{SETUP} {LOAD} {expect(256)} {WAIT} {SHOW}", DATA, device=device)
    np.testing.assert_array_equal(out[:64], DATA[:64])


def test_bulk_store_and_reduction(device):
    add = "@%p0 cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%out], [s], 128;"
    out = run(f"{SETUP} {FILL} {FENCE} {STORE} {DRAIN} {add} {DRAIN}", device=device)
    assert out[:64].tolist() == [t * (1 + (t < 32)) for t in range(64)]


def test_copy_of_part_of_a_source(device):
    body = """mov.u32 %r1, s; mad.lo.u32 %r1, %t, 16, %r1; mul.lo.u32 %r2, %t, 2;
        cp.async.cg.shared.global [%r1], [%in], 16, %r2; cp.async.wait_all;
        ld.shared.v2.u64 {%d1, %d2}, [%r1];
        mad.wide.u32 %d3, %t, 16, %out; st.v2.u64 [%d3], {%d1, %d2};"""
    out = run(body, np.full(16, 9, np.uint8), block=9, size=144, dtype=np.uint8, device=device)
    np.testing.assert_array_equal(out.reshape(9, 16), 9 * (np.arange(16) < 2 * np.c_[:9]))


@pytest.mark.parametrize(
    "arrival",
    [
        "cp.async.mbarrier.arrive.noinc.shared.b64 [full];",
        "cp.async.mbarrier.arrive.shared.b64 [full]; mbarrier.arrive.shared.b64 _, [full];",
    ],
)
def test_copies_tracked_by_an_mbarrier(arrival, device):
    body = f"""{SETUP.replace("[full], 1", "[full], 64")} mad.wide.u32 %d1, %t, 4, %in;
        cp.async.ca.shared.global [%own], [%d1], 4; {arrival} {WAIT}
        xor.b32 %own, %own, 252; {SHOW}"""
    np.testing.assert_array_equal(run(body, DATA, device=device)[:64], DATA[63::-1])


def test_phases_counts_and_drops(device):
    body = """.shared .align 8 .b64 b; mbarrier.init.shared.b64 [b], 5;
        mbarrier.arrive_drop.noComplete.shared.b64 %d1, [b], 2; mbarrier.pending_count.b64 %r1, %d1;
        mbarrier.test_wait.shared.b64 %p1, [b], %d1; mbarrier.arrive.shared.b64 _, [b], 3;
        mbarrier.test_wait.shared.b64 %p2, [b], %d1;
        mbarrier.arrive.noComplete.shared.b64 %d1, [b], 1; mbarrier.pending_count.b64 %r2, %d1;
        selp.u32 %r3, 1, 0, %p1; selp.u32 %r4, 1, 0, %p2; st.v4.u32 [%out], {%r1, %r2, %r3, %r4};"""
    assert run(body, block=1, device=device)[:4].tolist() == [5, 3, 0, 1]


RANK = "mov.u32 %r8, %cluster_ctarank; mad.wide.u32 %mine, %r8, 256, %mine; xor.b32 %r9, %r8, 1;"
PEER = """mapa.shared::cluster.u32 %r10, %own, %r9;
    mov.u32 %r11, full; mapa.shared::cluster.u32 %r11, %r11, %r9;"""
MINE = "mad.lo.u32 %r1, %r8, 64, %t;"
SWAPPED = np.roll(np.arange(128), 64)
EXCHANGES = {
    "multicast": (
        f"""setp.eq.and.u32 %p1, %r8, 0, %p0; mov.b16 %h1, 3; @%p1
        cp.async.bulk.shared::cluster.global.{TRACKED}.multicast::cluster
        [s], [%in], 256, [full], %h1;""",
        np.tile(DATA[:64], 2),
    ),
    "block to block": (
        f"""{MINE} st.shared.u32 [%own+256], %r1; {FENCE}
        @%p0 cp.async.bulk.shared::cluster.shared::cta.{TRACKED} [%r10], [s+256], 256, [%r11];""",
        SWAPPED,
    ),
    "store": (f"{MINE} st.async.shared::cluster.{TRACKED}.u32 [%r10], %r1, [%r11];", SWAPPED),
    "reduction": (
        f"""{MINE} {FILL} {CLUSTER_SYNC}
        red.async.relaxed.cluster.shared::cluster.{TRACKED}.add.u32 [%r10], %r1, [%r11];""",
        SWAPPED + np.arange(128) % 64,
    ),
}


@pytest.mark.parametrize("name", EXCHANGES)
def test_cluster_exchange(name, device):
    send, expected = EXCHANGES[name]
    body = f"{SETUP} {RANK} {PEER} {expect(256)} {CLUSTER_SYNC} {send} {WAIT} {SHOW} {CLUSTER_SYNC}"
    np.testing.assert_array_equal(run(body, DATA, grid=2, cluster=2, device=device), expected)


ONE_TRY = "mbarrier.try_wait.parity.shared.b64 %p7, [full], 0;"
MISTAKES = {
    "no wait": (f"{expect(256)}\n{LOAD} // there\nbar.sync 0;\n{SHOW} // here", "R006", "written"),
    "no loop": (f"{expect(256)} {LOAD} {ONE_TRY}\n{SHOW} // here", "R006", ""),
    "wrong parity": (f"{expect(256)} {LOAD} {WAIT.replace('], 0', '], 1')} {SHOW}", "R006", ""),
    "too many bytes": (f"{expect(272)} {LOAD}\n{WAIT} // here", "R008", "lacks 16 bytes"),
    "too few bytes": (f"{expect(128)} {LOAD} {WAIT}", "R008", "128 bytes more than it expects"),
    "no arrival": (f"{WAIT} // here", "R008", "`full`, whose phase 0 lacks 1 of 1 arrival"),
    "no proxy fence": (f"{FILL} // there\nbar.sync 0;\n{STORE} // here\n{DRAIN}", "R007", "proxy"),
    "no barrier": (f"{FILL} fence.proxy.async;\n{STORE} // here\n{DRAIN}", "R005", ""),
    "source reused": (f"{FILL} {FENCE}\n{STORE} // there\n{FILL} // here", "R006", "being read"),
    "early end": (f"{FILL} {FENCE}\n{STORE} // here", "R006", "when its block ends"),
    "early result": (
        f"""{FILL} {FENCE} {STORE} cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;
        ld.u32 %r1, [%mine]; // here""",
        "R006",
        "offset 0 of `out`",
    ),
    "early refill": (
        f"{expect(256)} {LOAD} {WAIT}\n{SHOW} // there\n{expect(256)} {LOAD} // here",
        "R005",
        "",
    ),
    "unwritten source": (f"{STORE} {DRAIN}", "R004", ""),
    "odd size": (LOAD.replace("256", "%r1").replace("@", "mov.u32 %r1, 24; @"), "R003", "24 bytes"),
    "past the end": (LOAD.replace("[%in]", "[%in+272]"), "R002", "offset 272 of `in`"),
    "no mbarrier": ("mbarrier.arrive.shared.b64 _, [s];", "R011", "not initialised"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_mistake(name):
    body, code, words = MISTAKES[name]
    found = fault(SETUP + body)
    assert found.code == code and words in found.message, found


def test_a_proxy_fence_may_follow_the_barrier():
    out = run(f"{SETUP} {FILL} bar.sync 0; @%p0 fence.proxy.async; {STORE} {DRAIN}")
    assert out[:64].tolist() == list(range(64))


TILE = 4096


def tile_kernel(corner, middle):
    """Fills 4 KB of shared memory from `in`, runs `middle`, and shows the 4 KB in `out`."""

    def each_word(move):
        return f"""{{ mul.lo.u32 %r2, %t, 4; L: add.u32 %r3, %r2, %r5; cvt.u64.u32 %d2, %r2; {move}
            add.u32 %r2, %r2, 256; setp.lt.u32 %p1, %r2, {TILE}; @%p1 bra L; }}"""

    fill = each_word("add.u64 %d2, %d2, %in; ld.u32 %r1, [%d2]; st.shared.u32 [%r3], %r1;")
    show = each_word("add.u64 %d2, %d2, %out; ld.shared.u32 %r1, [%r3]; st.u32 [%d2], %r1;")
    middle = middle.replace("RANK", f"{len(corner)}d")
    middle = middle.replace("MAP", f"[%d5, {{{', '.join(map(str, corner[::-1]))}}}]")
    body = f""".shared .align 1024 .b8 tile[{TILE}]; mov.u32 %r5, tile; cvta.param.u64 %d5, map;
        {SETUP} {fill} {FENCE} {middle} {show}"""
    return module(body, parameters=", .param .align 64 .b8 map[128]")


def load_tile(map, corner, size, start=0, device="cpu"):
    copy = (
        f"cp.async.bulk.tensor.RANK.shared::cluster.global.{TRACKED} [tile+{start}], MAP, [full];"
    )
    text = tile_kernel(corner, f"{expect(size)} @%p0 {copy} {WAIT}")
    return run(text, np.full(TILE, 0xEE, np.uint8), map, size=TILE, dtype=np.uint8, device=device)


def cut(array, corner, box, steps=None):
    """A tile by NumPy's slicing, with zeros outside the array."""
    margin = [
        (max(0, -start), max(0, start + side)) for start, side in zip(corner, box, strict=True)
    ]
    sides = zip(corner, box, steps or [1] * len(box), strict=True)
    return np.pad(array, margin)[tuple(slice(max(c, 0), max(c, 0) + b, s) for c, b, s in sides)]


def numbered(shape, dtype):
    return (np.arange(np.prod(shape)) % 251 + 1).reshape(shape).astype(dtype)


@pytest.mark.parametrize(
    ("shape", "dtype", "box", "corner", "steps"),
    [
        ((100,), "u1", (64,), (48,), None),
        ((9, 24), "f2", (4, 16), (-1, -8), None),
        ((5, 6, 12), "f4", (2, 5, 8), (4, 1, 8), (1, 2, 1)),
        ((3, 4, 3, 4), "f8", (3, 2, 2, 2), (1, 0, 2, 2), (2, 1, 1, 1)),
        ((2, 3, 2, 3, 8), "i4", (2, 2, 2, 2, 4), (0, 1, -1, 2, 4), None),
    ],
)
def test_tile_of_each_rank(shape, dtype, box, corner, steps, device):
    array = numbered(shape, dtype)
    tile = cut(array, corner, box, steps).tobytes()
    out = load_tile(TensorMap(array, box, steps=steps), corner, len(tile), device=device)
    assert out.tobytes() == tile.ljust(TILE, b"\xee")


@pytest.mark.parametrize(
    ("span", "row", "start"),
    [(32, 32, 0), (64, 64, 0), (128, 128, 0), (128, 128, 384), (128, 32, 0), (64, 16, 0)],
)
def test_swizzle(span, row, start, device):
    """Bits 4 and up of an address take the bits from 7 up, and a short row is padded."""
    array, expected = numbered((16, 128), "u1"), np.full(TILE, 0xEE, np.uint8)
    plain = start + span * np.c_[:16] + np.arange(row)
    expected[plain ^ plain // 128 % (span // 16) * 16] = array[:, :row]
    out = load_tile(TensorMap(array, (16, row), swizzle=span), (0, 0), 16 * row, start, device)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_nan_fill_of_a_view(dtype, device):
    array = numbered((4, 32), dtype)[1:, 8:13]
    out = load_tile(TensorMap(array, (4, 8), fill="nan"), (0, 0), 32 * array.itemsize, 0, device)
    expected = np.full(16 * array.itemsize, 0x7FF7, np.uint16).view(dtype).reshape(4, 8)
    expected[:3, :5] = array
    assert out[: expected.nbytes].tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("operation", "dtype", "combine"),
    [
        ("", "u2", lambda old, new: new),
        ("add", "f4", np.add),
        ("max", "f2", np.maximum),
        ("min", "i4", np.minimum),
    ],
)
def test_tile_store_is_clipped(operation, dtype, combine, device):
    array, source = numbered((6, 24), dtype), numbered(TILE, dtype)[::-1].copy()
    expected = array.copy()
    expected[4:, 16:] = combine(array[4:, 16:], source[:64].reshape(4, 16)[:2, :8])
    name = "cp.reduce.async.bulk" if operation else "cp.async.bulk"
    name += f".tensor.RANK.global.shared::cta{operation and '.'}{operation}"
    copy = f"{name}.bulk_group MAP, [tile];"
    text = tile_kernel((4, 16), f"@%p0 {copy} {DRAIN}")
    run(text, source, TensorMap(array, (4, 16)), size=TILE, device=device)
    np.testing.assert_array_equal(array, expected)


@pytest.mark.parametrize(
    ("corner", "start", "words"),
    [((0,), 0, "rank 2"), ((0, 1), 0, "byte 4 of a row"), ((0, 0), 64, "aligned to 128")],
)
def test_wrong_tile(corner, start, words):
    with pytest.raises(ptxtool.PtxError, match=words):
        load_tile(TensorMap(numbered((8, 8), "f4"), (4, 4)), corner, 64, start)


@pytest.mark.parametrize("operation", ["cp.async.bulk", "cp.reduce.async.bulk"])
def test_a_stored_row_is_clipped_at_a_whole_chunk(operation, device):
    array, add = np.zeros((2, 16), np.uint32), ".add" * ("reduce" in operation)
    copy = f"@%p0 {operation}.tensor.RANK.global.shared::cta{add}.bulk_group MAP, [tile];"
    map, source = TensorMap(array[:, :5], (2, 12)), np.ones(TILE, np.uint32)
    run(tile_kernel((0, 0), copy + DRAIN), source, map, size=TILE, device=device)
    assert array.tolist() == [[1] * 8 + [0] * 8] * 2


def test_a_tf32_tensor_is_rounded_as_it_is_loaded(device):
    bits = np.array([0x3F801000, 0x3F803000, 0xFFC01234, 0x7F7FFFFF], np.uint32)
    out = load_tile(TensorMap(bits.view("f4"), (4,), element="tf32"), (0,), 16, 0, device)
    assert out.view("u4")[:4].tolist() == [0x3F800000, 0x3F804000, 0x7FFFE000, 0x7F800000]


@pytest.mark.parametrize("type", ["f32", "noftz.f16"])
def test_bulk_reductions_keep_subnormals(type, device):
    add = f"@%p0 cp.reduce.async.bulk.global.shared::cta.bulk_group.add.{type} [%in], [s], 16;"
    data = np.ones(4, np.uint32)
    run(f"{SETUP} st.shared.u32 [%own], 2; {FENCE} {add} {DRAIN}", data, device=device)
    assert (data == 3).all()


def test_registers_must_fit_in_the_register_file():
    body = """setp.lt.u32 %p1, %t, 128; @%p1 setmaxnreg.dec.sync.aligned.u32 FEW;
        @!%p1 setmaxnreg.inc.sync.aligned.u32 240; bar.sync 0; st.u32 [%out], 1;"""
    assert run(body.replace("FEW", "32"), block=384)[0] == 1
    with pytest.raises(ptxtool.PtxError) as caught:
        run(body.replace("FEW", "40"), block=384)
    (found,) = caught.value.diagnostics
    assert "66560 of 65536" in f"{found.message} {found.related}"
