// The SIMD entry point of segment reductions.
#pragma once

#include "pooling/problems.hpp"

namespace plait::detail::pooling::cpu {

/// An entry of the pyramid (see segments.cpp) stands for this many of the level below.
inline constexpr int level_bits = 5;
inline constexpr int fan_in = 1 << level_bits;

/// Fills `count` of the first level's `entries`, where each place holds the row of its number.
/// `totals` are float64 beside float64 features, and otherwise float32. `labels` may be null.
template <class Isa>
void reduce_row_runs(Isa, const Operands& operands, const int64_t* entries, int count, void* totals,
                     int32_t* labels);

}  // namespace plait::detail::pooling::cpu
