"""`c = a @ b` on the tensor cores, with `ldmatrix` and `mma`. Every side is a multiple of 32.

A block of four warps makes a 32 x 32 tile of `c`, and each warp a quarter of it.
"""

from ptxtool import Array, address_of, device, f16, f32, kernel, ptx, shared_array, sreg, unroll

TILE = 32
PADDED = TILE + 8  # Rows of 80 bytes keep `ldmatrix` clear of bank conflicts.

load_fragments = ptx("ldmatrix.sync.aligned.m8n8.x4.shared.b16")
load_transposed = ptx("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16")
mma = ptx("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32")


@device
def copy_tile(tile, source, top, left):
    """Each thread moves 16 bytes."""
    row, column = sreg("%tid.x") // 4, sreg("%tid.x") % 4 * 8
    words = ptx("ld.global.v4.b32")(address_of(source[top + row, left + column]))
    ptx("st.shared.v4.b32")(address_of(tile[row, column]), words)


@kernel(block=128)
def mma_gemm(c: Array[f32, 2], a: Array[f16, 2], b: Array[f16, 2]):
    a_tile = shared_array(f16, (TILE, PADDED))
    b_tile = shared_array(f16, (TILE, PADDED))
    top, left = sreg("%ctaid.y") * TILE, sreg("%ctaid.x") * TILE
    warp, lane = divmod(sreg("%tid.x"), 32)
    warp_top, warp_left = warp // 2 * 16, warp % 2 * 16
    # Each lane gives `ldmatrix` one row of one of the four 8 x 8 matrices.
    row, column = lane % 16, lane // 16 * 8

    sums = ((0.0,) * 4,) * 2
    for start in range(0, a.shape[1], TILE):
        copy_tile(a_tile, a, top, start)
        copy_tile(b_tile, b, start, left)
        ptx("bar.sync")(0)
        for k in unroll(range(0, TILE, 16)):
            a_parts = load_fragments(address_of(a_tile[warp_top + row, k + column]))
            b_parts = load_transposed(address_of(b_tile[k + row, warp_left + column]))
            sums = mma(a_parts, b_parts[:2], sums[0]), mma(a_parts, b_parts[2:], sums[1])
        ptx("bar.sync")(0)

    row, column = top + warp_top + lane // 4, left + warp_left + lane % 4 * 2
    for half, fragment in enumerate(sums):
        ptx("st.global.v2.f32")(address_of(c[row, column]) + 8 * half, fragment[:2])
        ptx("st.global.v2.f32")(address_of(c[row + 8, column]) + 8 * half, fragment[2:])


if __name__ == "__main__":
    import numpy as np

    a, b = np.random.rand(64, 96).astype(np.float16), np.random.rand(96, 32).astype(np.float16)
    c = np.empty((64, 32), np.float32)
    where = mma_gemm.launch(c, a, b, grid=(1, 2))
    np.testing.assert_allclose(c, a.astype(np.float32) @ b.astype(np.float32), rtol=1e-4)
    print(f"mma_gemm matches NumPy on {where}")
