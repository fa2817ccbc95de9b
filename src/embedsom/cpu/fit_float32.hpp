// The float32 projection on the CPU, with one point in each lane.
#pragma once

#include "embedsom/problem.hpp"

namespace plait::detail::som::cpu {

inline constexpr int quick_rows = 64;

/// The scratch that one call needs: 9 vectors of 64 bytes for each neighbour, and room to align.
PLAIT_INLINE int64_t fit_float32_scratch_bytes(int m) { return 64 * (9 * int64_t{m} + 1); }

/// Places up to quick_rows points from `first` on. Returns a bit for each that is not trusted.
template <class Isa>
uint64_t fit_float32(Isa, const Projection& problem, int64_t first, void* scratch);

}  // namespace plait::detail::som::cpu
