// The constants of the EmbedSOM method, and the checked projection of one chunk of points whose
// nearest landmarks are known.
#pragma once

#include "core/portable.hpp"
#include "plait/dtype.hpp"

namespace plait::detail::som {

/// The weight that ties a point to its neighbours' own positions.
inline constexpr double gravity = 1e-5;
/// Pairs whose squared distance in the layout is below this are skipped.
inline constexpr double min_layout_gap = 1e-10;
/// How fast a score falls to 0 as its landmark leaves the neighbourhood.
inline constexpr double fading = 10;

inline constexpr float log2_e = 1.44269504F;
inline constexpr float root_log2_e = 1.20112241F;

/// A table that has, for each pair of landmarks L_i and L_j, sqrt(log2 e) / (2 |L_i - L_j|^2), or 0
/// if the pair is skipped.
struct PairTable {
  /// Rows are padded to a multiple of this.
  static constexpr int alignment = 8;

  const float* data = nullptr;
  int stride = 0;
};

struct Projection {
  /// The type of the points, landmarks, layout, distances and positions.
  DType dtype;
  int dims;
  /// The layout's dimensions: 2 or 3.
  int axes;
  int num_landmarks;
  /// k neighbours get a score. m were found, which is k + 1, or all the landmarks if those are
  /// fewer.
  int k;
  int m;
  double boost;
  double adjust;
  /// The sum 1 + 1/2 + ... + 1/m.
  double harmonic;
  const void* landmarks;
  const void* layout;
  /// The table for the float32 fit. If it has no data, every point is fitted in float64.
  PairTable table = {};

  int64_t count = 0;
  const void* points = nullptr;
  /// [count, m]: the squared distances to the nearest landmarks. The float64 fit overwrites them.
  void* distances = nullptr;
  const int32_t* indices = nullptr;
  /// [count, axes].
  void* positions = nullptr;
};

}  // namespace plait::detail::som
