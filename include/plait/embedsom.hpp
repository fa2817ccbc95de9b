// Self-organising maps, and the EmbedSOM projection of points onto a map's layout.
//
// Points are [N, D] and landmarks [G, D], both float32 or both float64. With a GPU context any
// argument may lie in host memory. Points then go through in chunks, so they need not fit the GPU.
#pragma once

#include <optional>
#include <vector>

#include "plait/array.hpp"

namespace plait {

/// A self-organising map: G landmarks in the data's space, and their positions on a grid.
struct Som {
  Array landmarks;  ///< [G, D], of the points' type
  Array layout;     ///< [G, 2 or 3], of the points' type: grid positions from 0, shape[0] fastest
};

/// The options of train_som.
struct SomOptions {
  /// The number of passes over the points. Over them, the neighbourhood's radius falls linearly
  /// from the 0.67 quantile of the grid's distances to 0.
  std::int64_t epochs = 10;
  /// One radius for each epoch, in place of `epochs` and that schedule.
  std::optional<std::vector<double>> radii = {};
  /// The starting landmarks, [G, D].
  std::optional<View> init = {};
  /// The seed that picks G finite rows to start from if there is no `init`. It picks the same rows
  /// on every device.
  std::uint64_t seed = 0;
  /// Whether `init` is checked to be finite, which waits for a GPU.
  bool validate = true;
};

/// Trains a self-organising map by the batch rule.
/// @param context The device, stream and allocator.
/// @param points [N, D], float32 or float64. Rows that are not finite are skipped.
/// @param shape The grid's 2 or 3 extents, whose product is G.
/// @param options The schedule and the starting landmarks.
/// @return The landmarks and their layout.
Som train_som(const Context& context, const View& points, const Dims& shape = {10, 10},
              const SomOptions& options = {});

/// The options of embedsom and embedsom_into.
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

/// Projects points onto the layout of some landmarks, by EmbedSOM.
/// @param context The device, stream and allocator.
/// @param points [N, D], float32 or float64.
/// @param landmarks [G, D], of the points' type.
/// @param layout The landmarks' positions, [G, 2 or 3], of any real type.
/// @param options The number of neighbours and their weighting.
/// @return Each point's position, [N, 2 or 3] of the points' type. A point that is not finite gets
///   NaN, and any other a finite position.
Array embedsom(const Context& context, const View& points, const View& landmarks,
               const View& layout, const EmbedSomOptions& options = {});

/// Projects points as embedsom does, into an array of the caller's.
/// @param context The device, stream and allocator.
/// @param points [N, D], float32 or float64.
/// @param landmarks [G, D], of the points' type.
/// @param layout The landmarks' positions, [G, 2 or 3], of any real type.
/// @param positions Receives the result. It is contiguous, [N, 2 or 3] and of the points' type, on
///   the context's device or in host memory.
/// @param options The number of neighbours and their weighting.
void embedsom_into(const Context& context, const View& points, const View& landmarks,
                   const View& layout, const View& positions, const EmbedSomOptions& options = {});

}  // namespace plait
