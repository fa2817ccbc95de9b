// The GPU's layout of the spatial index: a lane reads one point of a leaf, or one box of a node.
#pragma once

#include "knn/cuda/sorting_networks.cuh"
#include "knn/spatial/spatial.hpp"

namespace plait::detail::neighbors::cuda {

static_assert(fan_out == warp_size);

/// A reference, or a corner of a box. A box's index is the least index of the references in it.
template <class T>
struct alignas(16) TreePoint {
  T at[tree_axes];
  uint32_t index;
};

template <class T>
struct TreeNode {
  TreePoint<T> low[fan_out];
  TreePoint<T> high[fan_out];
};

static_assert(sizeof(TreeNode<double>) == 8 * Tree::node_values);

/// Loads a point in 16-byte loads, whichever of its members are used.
template <class T>
__device__ __forceinline__ TreePoint<T> load_point(const TreePoint<T>* from) {
  uint4 words[sizeof(T) / 4];
#pragma unroll
  for (int i = 0; i < sizeof(T) / 4; ++i)
    words[i] = __ldg(reinterpret_cast<const uint4*>(from) + i);
  TreePoint<T> point;
  memcpy(&point, words, sizeof point);
  return point;
}

}  // namespace plait::detail::neighbors::cuda
