// The random rows from which train_som and k-means start.
#pragma once

#include <vector>

#include "embedsom/kernels.hpp"

namespace plait::detail::som {

/// A sample has `wanted` rows if there are that many. It needs one for each of `needed` things,
/// which an error calls `name`.
struct SampleSize {
  int64_t needed;
  int64_t wanted;
  const char* name;
};

/// Draws different ranks among `available` finite rows.
std::vector<int64_t> random_ranks(const Operation& op, int64_t available, const SampleSize& size,
                                  uint64_t seed);

/// Returns random finite rows, on the device where the points lie. They are drawn by their rank
/// among the finite rows, so the other rows change nothing.
Array random_rows(const Operation& op, const View& points, const SampleSize& size, uint64_t seed,
                  const ChunkLimits& limits = {});

}  // namespace plait::detail::som
