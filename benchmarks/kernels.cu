// The Python examples, line for line in CUDA C++. `kernels.py` compiles both and compares them.

typedef long long s64;
typedef unsigned short f16;

extern "C" __global__ void vector_add(float* c, s64 n, const float* a, s64, const float* b, s64) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) c[i] = a[i] + b[i];
}

extern "C" __global__ void warp_reduction(float* total, s64, const float* x, s64 n) {
    int first = blockIdx.x * blockDim.x + threadIdx.x;
    float value = first < n ? x[first] : 0.0f;
#pragma unroll
    for (int distance = 16; distance; distance /= 2)
        value += __shfl_down_sync(0xFFFFFFFF, value, distance);
    if (threadIdx.x % 32 == 0) atomicAdd(total, value);
}

extern "C" __global__ void __launch_bounds__(1024)
tiled_matmul(float* c, s64, s64 c_columns, const float* a, s64 rows, s64 depth, const float* b, s64,
             s64 columns) {
    const int TILE = 16;
    __shared__ __align__(16) float a_tile[TILE][TILE], b_tile[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y;
    int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float total = 0.0f;
    for (s64 start = 0; start < depth; start += TILE) {
        a_tile[y][x] = row < rows && start + x < depth ? a[row * depth + start + x] : 0.0f;
        b_tile[y][x] = start + y < depth && column < columns ? b[(start + y) * columns + column] : 0.0f;
        __syncthreads();
#pragma unroll
        for (int k = 0; k < TILE; k++) total += a_tile[y][k] * b_tile[k][x];
        __syncthreads();
    }
    if (row < rows && column < columns) c[row * c_columns + column] = total;
}

const int TILE = 32, PADDED = TILE + 8;

__device__ void copy_tile(f16 (*tile)[PADDED], const f16* source, s64 width, s64 top, s64 left) {
    int row = threadIdx.x / 4, column = threadIdx.x % 4 * 8;
    *(uint4*)&tile[row][column] = *(const uint4*)&source[(top + row) * width + left + column];
}

__device__ void mma(float* d, const unsigned* a, const unsigned* b) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

extern "C" __global__ void __launch_bounds__(128)
mma_gemm(float* c, s64, s64 c_columns, const f16* a, s64, s64 depth, const f16* b, s64, s64 columns) {
    __shared__ __align__(16) f16 a_tile[TILE][PADDED], b_tile[TILE][PADDED];
    int top = blockIdx.y * TILE, left = blockIdx.x * TILE;
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    int warp_top = warp / 2 * 16, warp_left = warp % 2 * 16;
    int row = lane % 16, column = lane / 16 * 8;

    float sums[2][4] = {};
    for (s64 start = 0; start < depth; start += TILE) {
        copy_tile(a_tile, a, depth, top, start);
        copy_tile(b_tile, b, columns, start, left);
        __syncthreads();
#pragma unroll
        for (int k = 0; k < TILE; k += 16) {
            unsigned p[4], q[4];
            unsigned from_a = __cvta_generic_to_shared(&a_tile[warp_top + row][k + column]);
            unsigned from_b = __cvta_generic_to_shared(&b_tile[k + row][warp_left + column]);
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                         : "=r"(p[0]), "=r"(p[1]), "=r"(p[2]), "=r"(p[3]) : "r"(from_a) : "memory");
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                         : "=r"(q[0]), "=r"(q[1]), "=r"(q[2]), "=r"(q[3]) : "r"(from_b) : "memory");
            mma(sums[0], p, q);
            mma(sums[1], p, q + 2);
        }
        __syncthreads();
    }

    row = top + warp_top + lane / 4, column = left + warp_left + lane % 4 * 2;
#pragma unroll
    for (int half = 0; half < 2; half++) {
        float* fragment = sums[half];
        *(float2*)(&c[row * c_columns + column] + 8 * half) = make_float2(fragment[0], fragment[1]);
        *(float2*)(&c[(row + 8) * c_columns + column] + 8 * half) = make_float2(fragment[2], fragment[3]);
    }
}
