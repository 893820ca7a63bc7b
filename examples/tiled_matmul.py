"""`c = a @ b` of any size, through square tiles in shared memory."""

from ptxtool import Array, Const, f32, kernel, ptx, shared_array, sreg, unroll


@kernel(max_threads=1024)
def tiled_matmul(c: Array[f32, 2], a: Array[f32, 2], b: Array[f32, 2], TILE: Const = 16):
    a_tile = shared_array(f32, (TILE, TILE))
    b_tile = shared_array(f32, (TILE, TILE))
    x, y = sreg("%tid.x"), sreg("%tid.y")
    row, column = sreg("%ctaid.y") * TILE + y, sreg("%ctaid.x") * TILE + x
    rows, depth = a.shape
    columns = b.shape[1]
    total = 0.0
    for start in range(0, depth, TILE):
        a_tile[y, x] = a[row, start + x] if row < rows and start + x < depth else 0.0
        b_tile[y, x] = b[start + y, column] if start + y < depth and column < columns else 0.0
        ptx("bar.sync")(0)
        for k in unroll(range(TILE)):
            total += a_tile[y, k] * b_tile[k, x]
        ptx("bar.sync")(0)
    if row < rows and column < columns:
        c[row, column] = total


if __name__ == "__main__":
    import numpy as np

    a, b = np.random.rand(40, 50).astype(np.float32), np.random.rand(50, 30).astype(np.float32)
    c = np.empty((40, 30), np.float32)
    device = tiled_matmul.launch(c, a, b, grid=(2, 3), block=(16, 16))
    np.testing.assert_allclose(c, a @ b, rtol=1e-5)
    print(f"tiled_matmul matches NumPy on {device}")
