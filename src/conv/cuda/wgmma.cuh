// The engine of wgmma, for sm_90a. Four warps multiply 64 rows together, straight from shared
// memory. A float is multiplied as TF32. For any other target it compiles to nothing.
#pragma once

#include "conv/cuda/engine.cuh"

namespace plait::detail::cuda {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define PLAIT_ON_SM90A(...) asm volatile(__VA_ARGS__)
#else
#define PLAIT_ON_SM90A(...)
#endif

// Operands 0 and 1 are the descriptors, so that each list of sums continues the one before.
#define PLAIT_NAMES_32 "%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17"
#define PLAIT_NAMES_64 \
  PLAIT_NAMES_32 ",%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,%32,%33"
#define PLAIT_NAMES_128                                              \
  PLAIT_NAMES_64                                                     \
  ",%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49" \
  ",%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63,%64,%65"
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
#define PLAIT_SUMS_128(i) PLAIT_SUMS_64(i), PLAIT_SUMS_64((i) + 32)
#define PLAIT_SUMS_256(i) PLAIT_SUMS_128(i), PLAIT_SUMS_128((i) + 64)
#define PLAIT_WGMMA(n, k, type, flags)                                          \
  PLAIT_ON_SM90A("wgmma.mma_async.sync.aligned.m64n" #n k ".f32." type "." type \
                 " {" PLAIT_NAMES_##n "}, %0, %1, " flags ";" : "+l"(a),        \
                 "+l"(b), PLAIT_SUMS_##n(0))
#define PLAIT_WGMMA_OF_WIDTH(k, type, flags) \
  if constexpr (Count == 16) {               \
    PLAIT_WGMMA(32, k, type, flags);         \
  } else if constexpr (Count == 32) {        \
    PLAIT_WGMMA(64, k, type, flags);         \
  } else if constexpr (Count == 64) {        \
    PLAIT_WGMMA(128, k, type, flags);        \
  } else {                                   \
    PLAIT_WGMMA(256, k, type, flags);        \
  }

/// Starts adding 64 rows by 2 * Count columns, over two pieces of depth. Without `Adds`, the
/// product replaces the sums. The flags are that choice, two signs, and two transpositions.
template <class T, bool Transposed, bool Adds = true, int Count>
__device__ __forceinline__ void wgmma([[maybe_unused]] float (&sums)[Count],
                                      [[maybe_unused]] uint64_t a, [[maybe_unused]] uint64_t b) {
  constexpr bool half = std::is_same_v<T, Float16>;
  static_assert(Adds || std::is_same_v<T, BFloat16>);
  if constexpr (!Adds && Transposed) {
    PLAIT_WGMMA_OF_WIDTH("k16", "bf16", "0, 1, 1, 1, 1")
  } else if constexpr (!Adds) {
    PLAIT_WGMMA_OF_WIDTH("k16", "bf16", "0, 1, 1, 0, 0")
  } else if constexpr (std::is_same_v<T, float>) {
    static_assert(!Transposed, "wgmma transposes only 16-bit values");
    PLAIT_WGMMA_OF_WIDTH("k8", "tf32", "1, 1, 1")
  } else if constexpr (half && Transposed) {
    PLAIT_WGMMA_OF_WIDTH("k16", "f16", "1, 1, 1, 1, 1")
  } else if constexpr (half) {
    PLAIT_WGMMA_OF_WIDTH("k16", "f16", "1, 1, 1, 0, 0")
  } else if constexpr (Transposed) {
    PLAIT_WGMMA_OF_WIDTH("k16", "bf16", "1, 1, 1, 1, 1")
  } else {
    PLAIT_WGMMA_OF_WIDTH("k16", "bf16", "1, 1, 1, 0, 0")
  }
}

template <class Shape, int Lag>
struct WgmmaEngine : Fragments<Shape, Shape::warps_m * slice_rows> {
  using Base = Fragments<Shape, Shape::warps_m * slice_rows>;
  static constexpr int lag = Lag;
  static constexpr bool asynchronous = true;
  static_assert(Shape::warps_m % 4 == 0);

  __device__ WgmmaEngine() { pin_sums(); }

  /// Describes a tile from the product's row (or column) `first` on.
  template <class Tile>
  __device__ __forceinline__ static uint64_t describe(uint32_t tile, int first) {
    constexpr uint64_t swizzle = Tile::panel_width == 128 ? 1 : 2;
    constexpr uint64_t between_panels = Shape::outer ? Tile::panel_bytes : piece_bytes;
    constexpr uint64_t between_eight_rows = 8 * Tile::panel_width;
    const uint32_t start = tile + (Shape::outer ? Tile::offset(0, first * Shape::size / piece_bytes)
                                                : first * Tile::panel_width);
    return swizzle << 62 | between_eight_rows >> 4 << 32 | between_panels >> 4 << 16 |
           (start & 0x3FFFFU) >> 4;
  }

  /// What one instruction's depth adds to a descriptor.
  template <class Tile>
  static constexpr int advance = Shape::outer ? Tile::panel_width : 2;

  __device__ __forceinline__ void multiply(const char* stage, uint32_t slices) {
    using A = typename Shape::A;
    using B = typename Shape::B;
    // The shuffle tells the compiler that a warp agrees on it.
    const int warp = __shfl_sync(all_lanes, warp_id(), 0);
    const uint32_t tile = shared_address(stage);
    const uint64_t b = describe<B>(tile + A::bytes, warp / Shape::warps_m * Base::width);
#pragma unroll
    for (int band = 0; band < Base::bands; ++band) {
      const int slice = warp % Shape::warps_m / 4 * 4 + band * Shape::warps_m;
      if (!Shape::outer && Lag == 0 && !__any_sync(all_lanes, (slices >> slice & 15U) != 0))
        continue;
      const uint64_t a = describe<A>(tile, slice * slice_rows);
      PLAIT_ON_SM90A("wgmma.fence.sync.aligned;" :: : "memory");
#pragma unroll
      for (int k = 0; k < Shape::depth * Shape::size / (2 * piece_bytes); ++k) {
        wgmma<typename Shape::T, Shape::outer>(this->sums[band], a + k * advance<A>,
                                               b + k * advance<B>);
      }
      if (Lag == 0 || band + 1 == Base::bands) {
        PLAIT_ON_SM90A("wgmma.commit_group.sync.aligned;" :: : "memory");
      }
    }
  }

  __device__ __forceinline__ void settle() {
    PLAIT_ON_SM90A("wgmma.wait_group.sync.aligned %0;" ::"n"(Lag) : "memory");
  }

  __device__ __forceinline__ void finish() {
    PLAIT_ON_SM90A("wgmma.wait_group.sync.aligned 0;" :: : "memory");
    pin_sums();
  }

  /// Keeps the compiler from moving other uses of the sums in among the multiplications.
  __device__ __forceinline__ void pin_sums() {
#pragma unroll
    for (auto& band : this->sums) {
#pragma unroll
      for (float& sum : band) asm volatile("" : "+f"(sum)::"memory");
    }
  }
};

}  // namespace plait::detail::cuda
