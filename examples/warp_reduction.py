"""Sum a vector: each warp adds its lanes with shuffles, and one lane adds that to the total."""

from ptxtool import Array, device, f32, kernel, ptx, sreg, unroll

ALL_LANES = 0xFFFFFFFF


@device
def warp_sum(value):
    """The sum over the warp, in lane 0."""
    for distance in unroll((16, 8, 4, 2, 1)):
        value += ptx("shfl.sync.down.b32")(value, distance, 31, ALL_LANES)
    return value


@kernel
def warp_reduction(total: Array[f32], x: Array[f32]):
    first = sreg("%ctaid.x") * sreg("%ntid.x") + sreg("%tid.x")
    partial = warp_sum(x[first] if first < len(x) else 0.0)
    if sreg("%tid.x") % 32 == 0:
        ptx("red.global.add.f32")(total, partial)


if __name__ == "__main__":
    import numpy as np

    x = np.random.rand(1000).astype(np.float32)
    total = np.zeros(1, np.float32)
    where = warp_reduction.launch(total, x, grid=4, block=256)
    np.testing.assert_allclose(total[0], x.sum(), rtol=1e-5)
    print(f"warp_reduction matches NumPy on {where}")
