// Three MMAs a step under warp-wide branches: one is left single.
// For each warp: acc = acc * decay + A_t * B_t over the steps t, 16x24 outputs, so three MMAs a step. A step that the
// warp's mask leaves out only decays. On steps marked in `extra`, a fourth MMA adds A_t * E to the middle tile.
// A is [warp][step][16][16]; B is [step][24][16] and E is [8][16], both with K innermost.
#include <cuda_fp16.h>

__device__ __forceinline__ void mma_f32(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

extern "C" __global__ void decayed_blocks(const half* __restrict__ A, const half* __restrict__ B,
                                          const half* __restrict__ E, const unsigned* __restrict__ masks,
                                          float* __restrict__ out, int steps, unsigned extra, float decay) {
  const int lane = threadIdx.x % 32, warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  const int g = lane / 4, t = lane % 4;
  const unsigned mask = masks[warp];
  const unsigned e0 = ((const unsigned*)E)[g * 8 + t], e1 = ((const unsigned*)E)[g * 8 + t + 4];
  float acc[3][4] = {};

#pragma unroll 1
  for (int s = 0; s < steps; ++s) {
#pragma unroll
    for (int j = 0; j < 3; ++j)
#pragma unroll
      for (int e = 0; e < 4; ++e) acc[j][e] *= decay;
    if (!(mask >> s & 1)) continue;

    const unsigned* pa = (const unsigned*)A + (warp * steps + s) * 128 + g * 8 + t;
    const unsigned a[4] = {pa[0], pa[64], pa[4], pa[68]};
#pragma unroll
    for (int j = 0; j < 3; ++j) {
      const unsigned* pb = (const unsigned*)B + (s * 24 + j * 8 + g) * 8 + t;
      mma_f32(acc[j], a, pb[0], pb[4]);
    }
    if (extra >> s & 1) mma_f32(acc[1], a, e0, e1);
  }

  // One more after the loop, in the odd warps only: tile 2 gains A_0 * E.
  if (warp & 1) {
    const unsigned* pa = (const unsigned*)A + warp * steps * 128 + g * 8 + t;
    const unsigned a[4] = {pa[0], pa[64], pa[4], pa[68]};
    mma_f32(acc[2], a, e0, e1);
  }

#pragma unroll
  for (int j = 0; j < 3; ++j)
#pragma unroll
    for (int e = 0; e < 4; ++e) out[(warp * 16 + g + e / 2 * 8) * 24 + j * 8 + t * 2 + e % 2] = acc[j][e];
}
