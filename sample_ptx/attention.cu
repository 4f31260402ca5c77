// Flash attention: the softmax converts the accumulators in the loop.
// O = softmax(scale * Q K^T) V for one head of dimension 64, with an online softmax.
// A block takes 64 queries (16 for each warp) and walks over the keys 32 at a time.
#include <cuda_fp16.h>
#include <math_constants.h>

__device__ __forceinline__ unsigned smem_addr(const void* p) { return (unsigned)__cvta_generic_to_shared(p); }

__device__ __forceinline__ unsigned as_u32(half2 v) { return *reinterpret_cast<unsigned*>(&v); }

__device__ __forceinline__ void ldsm4(unsigned (&r)[4], const void* p) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(smem_addr(p)));
}

__device__ __forceinline__ void ldsm4_trans(unsigned (&r)[4], const void* p) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(smem_addr(p)));
}

__device__ __forceinline__ float fast_exp2(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

// D and C are separate operands.
__device__ __forceinline__ void mma_f32_dc(float (&d)[4], const unsigned (&a)[4], unsigned b0, unsigned b1,
                                           const float (&c)[4]) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%10,%11,%12,%13};"
               : "=f"(d[0]), "=f"(d[1]), "=f"(d[2]), "=f"(d[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1),
                 "f"(c[0]), "f"(c[1]), "f"(c[2]), "f"(c[3]));
}

constexpr int DIM = 64, BQ = 64, BKV = 32, LD = DIM + 8;

extern "C" __global__ void __launch_bounds__(128)
flash_attention(const half* __restrict__ Q, const half* __restrict__ K, const half* __restrict__ V,
                half* __restrict__ O, int keys, float scale) {
  __shared__ __align__(16) half Qs[BQ][LD], Ks[BKV][LD], Vs[BKV][LD];
  const int tid = threadIdx.x, lane = tid % 32, warp = tid / 32, q0 = blockIdx.x * BQ;
  const float scale_log2 = scale * 1.44269504f;

  for (int v = tid; v < BQ * 8; v += 128) *(uint4*)&Qs[v / 8][v % 8 * 8] = ((const uint4*)Q)[q0 * 8 + v];
  __syncthreads();
  unsigned q[DIM / 16][4];
#pragma unroll
  for (int k = 0; k < DIM / 16; ++k) ldsm4(q[k], &Qs[warp * 16 + lane % 16][k * 16 + lane / 16 * 8]);

  float o[DIM / 8][4] = {}, row_max[2] = {-CUDART_INF_F, -CUDART_INF_F}, row_sum[2] = {};
  for (int k0 = 0; k0 < keys; k0 += BKV) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int v = tid + i * 128;
      *(uint4*)&Ks[v / 8][v % 8 * 8] = ((const uint4*)K)[k0 * 8 + v];
      *(uint4*)&Vs[v / 8][v % 8 * 8] = ((const uint4*)V)[k0 * 8 + v];
    }
    __syncthreads();

    float s[BKV / 8][4] = {};
#pragma unroll
    for (int k = 0; k < DIM / 16; ++k)
#pragma unroll
      for (int j = 0; j < BKV / 16; ++j) {
        unsigned b[4];
        ldsm4(b, &Ks[j * 16 + lane / 16 * 8 + lane % 8][k * 16 + lane / 8 % 2 * 8]);
        mma_f32_dc(s[2 * j], q[k], b[0], b[1], s[2 * j]);
        mma_f32_dc(s[2 * j + 1], q[k], b[2], b[3], s[2 * j + 1]);
      }

    unsigned p[BKV / 16][4];
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      float m = row_max[r];
#pragma unroll
      for (int j = 0; j < BKV / 8; ++j) m = fmaxf(m, fmaxf(s[j][2 * r], s[j][2 * r + 1]));
      m = fmaxf(m, __shfl_xor_sync(0xffffffff, m, 1));
      m = fmaxf(m, __shfl_xor_sync(0xffffffff, m, 2));
      const float correction = fast_exp2((row_max[r] - m) * scale_log2);
      row_max[r] = m;
      row_sum[r] *= correction;
#pragma unroll
      for (int j = 0; j < DIM / 8; ++j) {
        o[j][2 * r] *= correction;
        o[j][2 * r + 1] *= correction;
      }
#pragma unroll
      for (int j = 0; j < BKV / 8; ++j) {
        const float e0 = fast_exp2((s[j][2 * r] - m) * scale_log2), e1 = fast_exp2((s[j][2 * r + 1] - m) * scale_log2);
        row_sum[r] += e0 + e1;
        p[j / 2][j % 2 * 2 + r] = as_u32(__floats2half2_rn(e0, e1));
      }
    }

#pragma unroll
    for (int k = 0; k < BKV / 16; ++k)
#pragma unroll
      for (int j = 0; j < DIM / 16; ++j) {
        unsigned b[4];
        ldsm4_trans(b, &Vs[k * 16 + lane % 16][j * 16 + lane / 16 * 8]);
        mma_f32_dc(o[2 * j], p[k], b[0], b[1], o[2 * j]);
        mma_f32_dc(o[2 * j + 1], p[k], b[2], b[3], o[2 * j + 1]);
      }
  }

#pragma unroll
  for (int r = 0; r < 2; ++r) {
    float sum = row_sum[r];
    sum += __shfl_xor_sync(0xffffffff, sum, 1);
    sum += __shfl_xor_sync(0xffffffff, sum, 2);
    const float inv = __fdividef(1.f, sum);
    half* row = O + (q0 + warp * 16 + lane / 4 + r * 8) * DIM + lane % 4 * 2;
#pragma unroll
    for (int j = 0; j < DIM / 8; ++j) *(half2*)(row + j * 8) = __floats2half2_rn(o[j][2 * r] * inv, o[j][2 * r + 1] * inv);
  }
}
