// A GEMM of bytes: each pair of k32 MMAs takes two WMMAs.
// D = A * W^T + bias. A is M x K and W is N x K, both s8; D is s32, and Q is D shifted right and clamped to s8.
// Block tile 64x64x64, four warps, warp tile 32x32.

__device__ __forceinline__ unsigned smem_addr(const void* p) { return (unsigned)__cvta_generic_to_shared(p); }

__device__ __forceinline__ void ldsm4(unsigned (&r)[4], const void* p) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(smem_addr(p)));
}

__device__ __forceinline__ void ldsm2(unsigned (&r)[2], const void* p) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0,%1}, [%2];" : "=r"(r[0]), "=r"(r[1]) : "r"(smem_addr(p)));
}

__device__ __forceinline__ void mma_s8(int (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
               : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

constexpr int BK = 64, LD = BK + 16;

extern "C" __global__ void __launch_bounds__(128)
gemm_int8(const signed char* __restrict__ A, const signed char* __restrict__ W, const int* __restrict__ bias,
          int* __restrict__ D, signed char* __restrict__ Q, int N, int K, int shift) {
  __shared__ __align__(16) signed char As[64][LD], Ws[64][LD];
  const int tid = threadIdx.x, lane = tid % 32, warp = tid / 32;
  const int wm = warp / 2 * 32, wn = warp % 2 * 32, m0 = blockIdx.y * 64, n0 = blockIdx.x * 64;
  int acc[2][4][4] = {};

  for (int k0 = 0; k0 < K; k0 += BK) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int row = tid / 4 + i * 32, col = tid % 4 * 16;
      *(int4*)&As[row][col] = *(const int4*)&A[(m0 + row) * K + k0 + col];
      *(int4*)&Ws[row][col] = *(const int4*)&W[(n0 + row) * K + k0 + col];
    }
    __syncthreads();
#pragma unroll
    for (int kk = 0; kk < BK; kk += 32) {
      unsigned a[2][4], b[4][2];
#pragma unroll
      for (int i = 0; i < 2; ++i) ldsm4(a[i], &As[wm + i * 16 + lane % 16][kk + lane / 16 * 16]);
#pragma unroll
      for (int j = 0; j < 4; ++j) ldsm2(b[j], &Ws[wn + j * 8 + lane % 8][kk + lane / 8 % 2 * 16]);
#pragma unroll
      for (int i = 0; i < 2; ++i)
#pragma unroll
        for (int j = 0; j < 4; ++j) mma_s8(acc[i][j], a[i], b[j][0], b[j][1]);
    }
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < 2; ++i)
#pragma unroll
    for (int j = 0; j < 4; ++j)
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        const int row = m0 + wm + i * 16 + r * 8 + lane / 4, col = n0 + wn + j * 8 + lane % 4 * 2;
        const int x = acc[i][j][2 * r] + bias[col], y = acc[i][j][2 * r + 1] + bias[col + 1];
        *(int2*)&D[row * N + col] = make_int2(x, y);
        *(char2*)&Q[row * N + col] = make_char2(max(-128, min(127, x >> shift)), max(-128, min(127, y >> shift)));
      }
}
