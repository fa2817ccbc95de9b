// Draws the sample for k-means++, and gathers the centres that it picks.
#include "embedsom/kmeans_start.hpp"

#include "embedsom/sample.hpp"

namespace plait::detail::som {

Array kmeans_start(const Operation& op, const View& points, int k, uint64_t seed) {
  constexpr int64_t rows_per_center = 16;
  constexpr int64_t min_rows = 16384;
  const int64_t wanted = clamp<int64_t>(rows_per_center * k, min_rows, INT32_MAX);
  const Array drawn = random_rows(op, points, {k, wanted, "centres"}, seed);
  const Packed packed(op, drawn);
  const View sample(packed.data(), drawn.dtype(), drawn.shape(), drawn.strides(), op.device());
  const auto dims = static_cast<int>(sample.shape()[1]);
  const auto picks = op.scratch<int64_t>(k);
  PLAIT_ON_DEVICE(pick_centers, op,
                  one_cloud(sample.data(), sample.dtype(), sample.shape()[0], dims), k, seed,
                  picks.data());
  Array centers = op.result(sample.dtype(), {k, dims});
  PLAIT_ON_DEVICE(gather_rows, op, sample, picks.data(), centers);
  return centers;
}

}  // namespace plait::detail::som
