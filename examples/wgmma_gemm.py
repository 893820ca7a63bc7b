"""`c = a @ b.T` for Hopper: a pipelined, warp-specialised GEMM with TMA, mbarriers and wgmma.

One warpgroup loads, and two multiply. They hand the stages of a ring of shared tiles to each other
through two mbarriers a stage: `full` counts the bytes that TMA has delivered, and `empty` the warps
that have finished with them. The matrices may have any number of rows; `c` needs an even number of
columns, and the rows of `a` and `b` must be a multiple of 16 bytes long.
"""

from ptxtool import (
    Array,
    Const,
    TensorMap,
    address_of,
    device,
    f16,
    kernel,
    ptx,
    s32,
    shared_array,
    sreg,
    u64,
    unroll,
    wgmma_descriptor,
)

ROWS, DEPTH = 128, 64  # A row of a tile is 128 bytes, the width of the swizzle.
CONSUMERS = ROWS // 64
BAND = 16  # Blocks go down a band of this many tiles first, so that they share `b` in the L2 cache.

load_tile = ptx("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes")


@device
def wait(barrier, parity):
    """Until the phase of that parity is over."""
    while not ptx("mbarrier.try_wait.parity.shared.b64")(barrier, parity):
        pass


@device
def tile_origin(c, columns):
    """This block's first row and column."""
    down, across = (s32(c.shape[0]) + ROWS - 1) // ROWS, (s32(c.shape[1]) + columns - 1) // columns
    band, within = divmod(sreg("%ctaid.x"), BAND * across)
    height = min(down - band * BAND, BAND)
    return (band * BAND + within % height) * ROWS, within // height * columns


@device
def descriptor(tile, row, k):
    """For 16 values of K in a swizzled tile. Eight rows take 1024 bytes."""
    return wgmma_descriptor(address_of(tile[row, k]), leading=16, stride=1024, swizzle=128)


@kernel(arch="sm_90a", block=128 * (1 + CONSUMERS), min_blocks=1)
def wgmma_gemm(
    c: Array[f16, 2],
    a: TensorMap,
    b: TensorMap,
    depth: s32,
    COLUMNS: Const = 256,
    STAGES: Const = 4,
):
    a_tiles = shared_array(f16, (STAGES, ROWS, DEPTH), align=1024)
    b_tiles = shared_array(f16, (STAGES, COLUMNS, DEPTH), align=1024)
    full, empty = shared_array(u64, STAGES), shared_array(u64, STAGES)
    group, thread = divmod(sreg("%tid.x"), 128)
    top, left = tile_origin(c, COLUMNS)
    steps = (depth + DEPTH - 1) // DEPTH

    if sreg("%tid.x") == 0:
        for stage in unroll(range(STAGES)):
            ptx("mbarrier.init.shared.b64")(address_of(full[stage]), 1)
            ptx("mbarrier.init.shared.b64")(address_of(empty[stage]), 4 * CONSUMERS)
        ptx("fence.proxy.async")()
    ptx("bar.sync")(0)

    if group == 0:
        ptx("setmaxnreg.dec.sync.aligned.u32")(40)
        if thread == 0:
            for step in range(steps):
                stage, lap = step % STAGES, step // STAGES
                wait(address_of(empty[stage]), lap + 1 & 1)
                barrier = address_of(full[stage])
                ptx("mbarrier.arrive.expect_tx.shared.b64")(barrier, (ROWS + COLUMNS) * DEPTH * 2)
                load_tile(a_tiles[stage], (a, (step * DEPTH, top)), barrier)
                load_tile(b_tiles[stage], (b, (step * DEPTH, left)), barrier)
        return

    ptx("setmaxnreg.inc.sync.aligned.u32")(232)
    multiply = ptx(f"wgmma.mma_async.sync.aligned.m64n{COLUMNS}k16.f32.f16.f16")
    first_row = (group - 1) * 64
    sums = (0.0,) * (COLUMNS // 2)
    for step in range(steps):
        stage, lap = step % STAGES, step // STAGES
        wait(address_of(full[stage]), lap & 1)
        ptx("wgmma.fence.sync.aligned")()
        for k in unroll(range(0, DEPTH, 16)):
            tiles = descriptor(a_tiles[stage], first_row, k), descriptor(b_tiles[stage], 0, k)
            sums = multiply(sums, *tiles, True, 1, 1, 0, 0)
        ptx("wgmma.commit_group.sync.aligned")()
        # This step's multiplies stay in flight. The last step's are done, so its stage is free.
        ptx("wgmma.wait_group.sync.aligned")(1)
        if step > 0 and thread % 32 == 0:
            ptx("mbarrier.arrive.shared.b64")(address_of(empty[(step - 1) % STAGES]))
    ptx("wgmma.wait_group.sync.aligned")(0)

    # A thread holds two adjacent values in every eighth column of two rows.
    row = top + first_row + thread // 32 * 16 + thread % 32 // 4
    column = left + thread % 4 * 2
    room = s32(c.shape[1]) - column
    for half in unroll(range(2)):
        if row + 8 * half < c.shape[0]:
            start = address_of(c[row + 8 * half, column])
            for j in unroll(range(COLUMNS // 8)):
                low, high = sums[4 * j + 2 * half : 4 * j + 2 * half + 2]
                pair = ptx("cvt.rn.f16x2.f32")(high, low)
                ptx("st.global.b32")(start + 8 * j, pair, predicate=8 * j < room)


def gemm(c, a, b, columns=256, **options):
    """Launch it on arrays of `float16`, on either side."""
    blocks = -(-c.shape[0] // ROWS) * -(-c.shape[1] // columns)
    maps = TensorMap(a, (ROWS, DEPTH), swizzle=128), TensorMap(b, (columns, DEPTH), swizzle=128)
    return wgmma_gemm.launch(c, *maps, a.shape[1], COLUMNS=columns, grid=blocks, **options)


if __name__ == "__main__":
    import numpy as np

    a, b = np.random.rand(200, 384).astype(np.float16), np.random.rand(256, 384).astype(np.float16)
    c = np.empty((200, 256), np.float16)
    where = gemm(c, a, b)
    np.testing.assert_allclose(c, a.astype(np.float32) @ b.astype(np.float32).T, rtol=2e-3)
    print(f"wgmma_gemm matches NumPy on {where}")
