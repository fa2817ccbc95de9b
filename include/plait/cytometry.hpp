// The steps of cytometry that come before and after a self-organising map: the logicle transform,
// and metaclusters.
//
// Both are computed on the host. With a GPU context, the argument is copied to the host and the
// result to the GPU, which waits for the stream.
#pragma once

#include "plait/array.hpp"

namespace plait {

/// The parameters of the logicle scale of Parks, Roederer and Moore, under their usual letters.
struct LogicleOptions {
  /// T, the value at the top of the scale, which becomes 1. It is positive.
  double top = 262144;
  /// W, the decades that the nearly linear part takes on each side of 0. It is from 0 to M / 2.
  double width = 0.5;
  /// M, the decades that the scale spans. It is positive, and at most 100.
  double decades = 4.5;
  /// A, the decades that are added on the negative side. It is from -W to M - 2 W.
  double extra_decades = 0;
};

/// Applies the logicle transform, which is linear near 0 and logarithmic far from it.
/// @param context The device, stream and allocator.
/// @param values float32 or float64, of any shape. NaN and infinities stay as they are.
/// @param options The scale.
/// @return The places on the scale, of the values' type and shape. 0 becomes (A + W) / (M + A).
Array logicle(const Context& context, const View& values, const LogicleOptions& options = {});

/// Groups a map's landmarks by average linkage on their Euclidean distances, in float64. Of pairs
/// of clusters that are equally near, the one with the lowest landmarks merges first.
/// @param context The device, stream and allocator.
/// @param landmarks [G, D], float32 or float64, and finite. G is at most 16,384.
/// @param n The number of clusters, from 1 to G.
/// @return Each landmark's cluster, int64 [G]. Clusters are numbered from 0, in the order of their
///   lowest landmarks.
Array metacluster(const Context& context, const View& landmarks, std::int64_t n);

}  // namespace plait
