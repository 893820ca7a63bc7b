"""Each block of a cluster reads its neighbour's shared memory: the rows of `x` move up by one."""

from ptxtool import Array, address_of, device, f32, kernel, ptx, shared_array, sreg

THREADS, BLOCKS = 128, 4


@device
def cluster_sync():
    """Wait for every thread of the cluster, and see what it wrote."""
    ptx("barrier.cluster.arrive.release.aligned")()
    ptx("barrier.cluster.wait.acquire.aligned")()


@kernel(arch="sm_90", block=THREADS, cluster=BLOCKS)
def cluster_exchange(y: Array[f32, 2], x: Array[f32, 2]):
    mine = shared_array(f32, THREADS)
    row, thread = sreg("%ctaid.x"), sreg("%tid.x")
    mine[thread] = x[row, thread]
    cluster_sync()
    neighbour = (sreg("%cluster_ctarank") + 1) % BLOCKS
    theirs = ptx("mapa.shared::cluster.u32")(address_of(mine[thread]), neighbour)
    y[row, thread] = ptx("ld.shared::cluster.f32")(theirs)
    cluster_sync()  # A block's shared memory goes when it ends, so none may end early.


if __name__ == "__main__":
    import numpy as np

    x = np.random.rand(2 * BLOCKS, THREADS).astype(np.float32)
    y = np.empty_like(x)
    where = cluster_exchange.launch(y, x, grid=len(x))
    expected = np.roll(x.reshape(-1, BLOCKS, THREADS), -1, axis=1).reshape(x.shape)
    np.testing.assert_array_equal(y, expected)
    print(f"cluster_exchange matches NumPy on {where}")
