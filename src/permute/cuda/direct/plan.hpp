// The plan of the GPU's direct copy.
#pragma once

#include "permute/cuda/indexing.hpp"

namespace plait::detail::permutation {

/// The plan of the direct copy. A thread finds each element's two addresses by division, and uses
/// no shared memory.
struct DirectPlan {
  static constexpr int threads = 256;
  static constexpr int per_thread = 2;

  struct Subaxis {
    FastDivmod divisor;
    int64_t extent;
    int64_t from;
    int64_t to;
  };

  /// An element of any type that is zero, for an input that is not read.
  alignas(chunk) char zeros[chunk] = {};
  int64_t count = 1;
  int rank = 0;
  Subaxis subaxes[max_axes] = {};
};

/// Plans a direct copy, which suits any layout.
DirectPlan direct_plan(const Layout& layout);

}  // namespace plait::detail::permutation
