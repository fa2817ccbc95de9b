// Self-organising maps, and the EmbedSOM projection of points onto a map's layout.
//
// Points are [N, D] and landmarks [G, D], both float32 or both float64. With a GPU context any
// argument may lie in host memory. Points then go through in chunks, so they need not fit the GPU.
#pragma once

#include <optional>
#include <vector>

#include "plait/array.hpp"

namespace plait {

struct Som {
  Array landmarks;  ///< [G, D], of the points' type
  Array layout;     ///< [G, 2 or 3], of the points' type: grid positions from 0, shape[0] fastest
};

struct SomOptions {
  /// The radius falls linearly from the 0.67 quantile of the grid's distances to 0.
  std::int64_t epochs = 10;
  /// One radius for each epoch, in place of that schedule.
  std::optional<std::vector<double>> radii = {};
  /// The starting landmarks. Without them, `seed` picks G finite rows, the same on every device.
  std::optional<View> init = {};
  std::uint64_t seed = 0;
  /// Whether `init` is checked to be finite, which waits for a GPU.
  bool validate = true;
};

/// Trains a map of 2 or 3 axes by the batch rule. Rows that are not finite are skipped.
Som train_som(const Context& context, const View& points, const Dims& shape = {10, 10},
              const SomOptions& options = {});

struct EmbedSomOptions {
  /// How many landmarks place a point: by default 1 + sqrt(G), rounded down. It is lowered to G,
  /// and must be at least the layout's dimensions plus 2.
  std::optional<std::int64_t> k = {};
  /// How strongly the nearest landmarks prevail. The default is exp(-1), and the least is 1e-5.
  double boost = 0.36787944117144233;
  /// How strongly pairs that lie far apart in the layout are discounted.
  double adjust = 1.0;
  /// Whether landmarks and layout are checked to be finite, which waits for a GPU.
  bool validate = true;
};

/// Each point's position, [N, 2 or 3] of the points' type, for a layout [G, 2 or 3] of any real
/// type. A point that is not finite gets NaN, and any other a finite position.
Array embedsom(const Context& context, const View& points, const View& landmarks,
               const View& layout, const EmbedSomOptions& options = {});

/// The same, into a packed array on the context's device or in host memory.
void embedsom_into(const Context& context, const View& points, const View& landmarks,
                   const View& layout, const View& positions, const EmbedSomOptions& options = {});

}  // namespace plait
