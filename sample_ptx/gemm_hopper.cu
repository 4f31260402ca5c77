// D (f32) = A B (f16), all 128x128 and row-major, the way Hopper kernels are written: one warp feeds two stages by TMA,
// two warpgroups multiply with wgmma and give each stage back, and TMA stores the result. It takes 33 KiB of shared memory.
// nvcc -ptx -arch=sm_90a
#include <cuda.h>
#include <stdint.h>

constexpr int SIZE = 128, DEPTH = 32, STAGES = 2, GROUPS = 2;
constexpr int A_BYTES = SIZE * DEPTH * 2;  // rows of 64 bytes, with the 64-byte swizzle
constexpr int B_HALF = DEPTH * 128;        // 64 columns of B, with the 128-byte swizzle
constexpr int STAGE_BYTES = A_BYTES + 2 * B_HALF;

extern __shared__ __align__(1024) unsigned char tiles[];

__device__ __forceinline__ bool elected() {
  uint32_t yes;
  asm volatile("{ .reg .pred p; elect.sync _|p, -1; selp.u32 %0, 1, 0, p; }" : "=r"(yes));
  return yes;
}

__device__ __forceinline__ void wait(uint32_t barrier, uint32_t parity) {
  asm volatile("{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra AGAIN; }"
               :: "r"(barrier), "r"(parity) : "memory");
}

__device__ __forceinline__ void load(uint32_t to, const CUtensorMap* map, int column, int row, uint32_t barrier) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
               :: "r"(to), "l"(map), "r"(column), "r"(row), "r"(barrier) : "memory");
}

__device__ __forceinline__ void meet(int number, int threads) {
  asm volatile("bar.sync %0, %1;" :: "r"(number), "r"(threads) : "memory");
}

__device__ __forceinline__ uint64_t descriptor(uint32_t address, uint64_t leading, uint64_t stride, uint64_t swizzle) {
  return (address & 0x3ffff) >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | swizzle << 62;
}

#define EIGHT(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), \
                 "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), "+f"(d[i + 7])
#define ACCUMULATOR EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24), EIGHT(32), EIGHT(40), EIGHT(48), EIGHT(56)

__device__ __forceinline__ void multiply(float (&d)[64], uint64_t a, uint64_t b) {
  asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {"
               "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
               "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
               "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "
               "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
               "}, %64, %65, 1, 1, 1, 0, 1;" : ACCUMULATOR : "l"(a), "l"(b) : "memory");
}

extern "C" __global__ void __launch_bounds__(128 * GROUPS + 128)
gemm_hopper(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
            const __grid_constant__ CUtensorMap out) {
  __shared__ uint64_t barriers[2 * STAGES];
  const uint32_t base = __cvta_generic_to_shared(tiles);
  const uint32_t full = __cvta_generic_to_shared(barriers), empty = full + 8 * STAGES;
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), group = warp / 4, lane = threadIdx.x % 32;

  if (threadIdx.x == 0) {
    for (int s = 0; s < STAGES; s++) {
      asm volatile("mbarrier.init.shared.b64 [%0], 1;" :: "r"(full + 8 * s) : "memory");
      asm volatile("mbarrier.init.shared.b64 [%0], %1;" :: "r"(empty + 8 * s), "n"(GROUPS) : "memory");
    }
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  __syncthreads();

  if (group == GROUPS) {
    if (warp % 4 == 0 && elected()) {
#pragma unroll 1
      for (int k = 0; k < SIZE / DEPTH; k++) {
        const uint32_t s = k % STAGES, stage = base + s * STAGE_BYTES;
        wait(empty + 8 * s, k / STAGES % 2 ^ 1);
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" :: "r"(full + 8 * s), "n"(STAGE_BYTES) : "memory");
        load(stage, &a, k * DEPTH, 0, full + 8 * s);
        for (int half = 0; half < 2; half++) load(stage + A_BYTES + half * B_HALF, &b, 64 * half, k * DEPTH, full + 8 * s);
      }
    }
    return;
  }

  float d[64] = {};
#pragma unroll 1
  for (int k = 0; k < SIZE / DEPTH; k++) {
    const uint32_t s = k % STAGES, stage = base + s * STAGE_BYTES;
    wait(full + 8 * s, k / STAGES % 2);
    asm volatile("wgmma.fence.sync.aligned;" : ACCUMULATOR :: "memory");
#pragma unroll
    for (int step = 0; step < DEPTH / 16; step++)
      multiply(d, descriptor(stage + group * A_BYTES / GROUPS + 32 * step, 16, 512, 2),
               descriptor(stage + A_BYTES + 2048 * step, B_HALF, 1024, 1));
    asm volatile("wgmma.commit_group.sync.aligned;\n\twgmma.wait_group.sync.aligned 0;" : ACCUMULATOR :: "memory");
    // The wait shows that the whole warpgroup is done with the stage, so one thread can give it back.
    if (threadIdx.x % 128 == 0) asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(empty + 8 * s) : "memory");
  }
  meet(1, 128 * GROUPS);

  // Each warpgroup sends its 64 rows through one stage, 64 columns at a time.
  float2 (*staged)[32] = reinterpret_cast<float2 (*)[32]>(tiles + group * STAGE_BYTES);
#pragma unroll
  for (int half = 0; half < 2; half++) {
#pragma unroll
    for (int i = 0; i < 32; i += 2)
      staged[16 * (warp % 4) + lane / 4 + 4 * (i & 2)][(i & ~3) + lane % 4] = {d[32 * half + i], d[32 * half + i + 1]};
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    meet(2 + group, 128);
    if (warp % 4 == 0 && elected())
      asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];\n\t"
                   "cp.async.bulk.commit_group;\n\tcp.async.bulk.wait_group 0;"
                   :: "l"(&out), "r"(64 * half), "r"(64 * group), "r"(base + group * STAGE_BYTES) : "memory");
    meet(2 + group, 128);
  }
}
