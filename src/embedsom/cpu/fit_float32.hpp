// The CPU's float32 fit, which has one point in each SIMD lane.
#pragma once

#include "embedsom/problem.hpp"

namespace plait::detail::som::cpu {

/// The points in one call: one for each bit of its result.
inline constexpr int fit_float32_rows = 64;

/// Returns the scratch that one call needs: 9 vectors of 64 bytes for each of `m` neighbours, and
/// room to align them.
PLAIT_INLINE int64_t fit_float32_scratch_bytes(int m) { return 64 * (9 * int64_t{m} + 1); }

/// Places up to fit_float32_rows points from `first` on. Returns a bit for each point whose fit is
/// not trusted, and must be repeated in float64.
template <class Isa>
uint64_t fit_float32(Isa, const Projection& problem, int64_t first, void* scratch);

}  // namespace plait::detail::som::cpu
