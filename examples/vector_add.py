"""Add two vectors, one element to a thread."""

from ptxtool import Array, f32, kernel, sreg


@kernel
def vector_add(c: Array[f32], a: Array[f32], b: Array[f32]):
    i = sreg("%ctaid.x") * sreg("%ntid.x") + sreg("%tid.x")
    if i < len(c):
        c[i] = a[i] + b[i]


if __name__ == "__main__":
    import numpy as np

    a, b = np.random.rand(2, 1000).astype(np.float32)
    c = np.empty_like(a)
    device = vector_add.launch(c, a, b, grid=4, block=256)
    np.testing.assert_array_equal(c, a + b)
    print(f"vector_add matches NumPy on {device}")
