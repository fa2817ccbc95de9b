// Wrappers of wgmma, the asynchronous warpgroup matrix multiplication of sm_90a. For any other
// target they compile to nothing.
#pragma once

#include "primitives/cuda/pack.cuh"
#include "primitives/cuda/ptx/async_copy.cuh"
#include "primitives/cuda/ptx/mma.cuh"

namespace plait::detail::cuda {

// Operands 0 and 1 are the descriptors, so that each list of sums continues the one before.
#define PLAIT_NAMES_32 "%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17"
#define PLAIT_NAMES_64 \
  PLAIT_NAMES_32 ",%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,%32,%33"
#define PLAIT_NAMES_96 \
  PLAIT_NAMES_64 ",%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49"
#define PLAIT_NAMES_128 \
  PLAIT_NAMES_96 ",%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63,%64,%65"
#define PLAIT_NAMES_256                                                            \
  PLAIT_NAMES_128                                                                  \
  ",%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81"               \
  ",%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95,%96,%97"               \
  ",%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111,%112,%113" \
  ",%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127,%128,%129"
#define PLAIT_SUMS_8(i) "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3])
#define PLAIT_SUMS_32(i) \
  PLAIT_SUMS_8(i), PLAIT_SUMS_8((i) + 4), PLAIT_SUMS_8((i) + 8), PLAIT_SUMS_8((i) + 12)
#define PLAIT_SUMS_64(i) PLAIT_SUMS_32(i), PLAIT_SUMS_32((i) + 16)
#define PLAIT_SUMS_96(i) PLAIT_SUMS_64(i), PLAIT_SUMS_32((i) + 32)
#define PLAIT_SUMS_128(i) PLAIT_SUMS_64(i), PLAIT_SUMS_64((i) + 32)
#define PLAIT_SUMS_256(i) PLAIT_SUMS_128(i), PLAIT_SUMS_128((i) + 64)
#define PLAIT_WGMMA(n, k, type, flags)                                          \
  PLAIT_ON_SM90A("wgmma.mma_async.sync.aligned.m64n" #n k ".f32." type "." type \
                 " {" PLAIT_NAMES_##n "}, %0, %1, " flags ";" : "+l"(a),        \
                 "+l"(b), PLAIT_SUMS_##n(0))
#define PLAIT_OF_WIDTH(k, type, flags) \
  if constexpr (Count == 16) {         \
    PLAIT_WGMMA(32, k, type, flags);   \
  } else if constexpr (Count == 32) {  \
    PLAIT_WGMMA(64, k, type, flags);   \
  } else if constexpr (Count == 48) {  \
    PLAIT_WGMMA(96, k, type, flags);   \
  } else if constexpr (Count == 64) {  \
    PLAIT_WGMMA(128, k, type, flags);  \
  } else {                             \
    PLAIT_WGMMA(256, k, type, flags);  \
  }

/// Starts adding a product of 64 rows by 2 * Count columns, over 32 bytes of the K dimension, to
/// `sums`. `a` and `b` are descriptors of tiles in shared memory. Without `Adds`, the product
/// replaces the sums. The instruction's flags are that choice, two signs, and two transpositions.
template <class T, bool Transposed, bool Adds = true, int Count>
__device__ __forceinline__ void wgmma([[maybe_unused]] float (&sums)[Count],
                                      [[maybe_unused]] uint64_t a, [[maybe_unused]] uint64_t b) {
  constexpr bool half = std::is_same_v<T, Float16>;
  static_assert(Adds || std::is_same_v<T, BFloat16>);
  if constexpr (!Adds && Transposed) {
    PLAIT_OF_WIDTH("k16", "bf16", "0, 1, 1, 1, 1")
  } else if constexpr (!Adds) {
    PLAIT_OF_WIDTH("k16", "bf16", "0, 1, 1, 0, 0")
  } else if constexpr (std::is_same_v<T, float>) {
    static_assert(!Transposed, "wgmma transposes only 16-bit values");
    PLAIT_OF_WIDTH("k8", "tf32", "1, 1, 1")
  } else if constexpr (half && Transposed) {
    PLAIT_OF_WIDTH("k16", "f16", "1, 1, 1, 1, 1")
  } else if constexpr (half) {
    PLAIT_OF_WIDTH("k16", "f16", "1, 1, 1, 0, 0")
  } else if constexpr (Transposed) {
    PLAIT_OF_WIDTH("k16", "bf16", "1, 1, 1, 1, 1")
  } else {
    PLAIT_OF_WIDTH("k16", "bf16", "1, 1, 1, 0, 0")
  }
}

/// Returns the matrix descriptor of a swizzled tile that begins at the shared address `start`.
template <class Tile, bool Transposed>
__device__ __forceinline__ uint64_t wgmma_descriptor(uint32_t start) {
  constexpr uint64_t swizzle = Tile::panel_width == 128 ? 1 : 2;
  constexpr uint64_t between_panels = Transposed ? Tile::panel_bytes : piece_bytes;
  constexpr uint64_t between_eight_rows = 8 * Tile::panel_width;
  return swizzle << 62 | between_eight_rows >> 4 << 32 | between_panels >> 4 << 16 |
         (start & 0x3FFFFU) >> 4;
}

/// Keeps the compiler from moving other uses of the sums in among the multiplications.
template <int Bands, int Count>
__device__ __forceinline__ void pin(float (&sums)[Bands][Count]) {
#pragma unroll
  for (auto& band : sums) {
#pragma unroll
    for (float& sum : band) settle(sum);
  }
}

}  // namespace plait::detail::cuda
