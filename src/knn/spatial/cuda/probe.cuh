// The measurements that a warp takes as it walks the spatial index for one query.
#pragma once

#include "knn/spatial/cuda/lists.cuh"
#include "knn/spatial/cuda/tree.cuh"

namespace plait::detail::neighbors::cuda {

/// Measures the tree's references and boxes from one query. Unless `Batched`, there is one cloud,
/// and the tree's padding alone keeps a search inside it.
template <class T, bool Batched>
struct Probe {
  const Tree& tree;
  const TreeQuery<T>& query;

  __device__ __forceinline__ bool in_cloud(int child, int shift) const {
    return !Batched || (child >= query.begin >> shift && child <= (query.end - 1) >> shift);
  }

  /// The reference at a place on the curve.
  __device__ __forceinline__ Candidate<T> measure(int place) const {
    const TreePoint<T> point = load_point(static_cast<const TreePoint<T>*>(tree.leaves) + place);
    return {point.index, bits_of(squared_distance(query.point, point.at, tree_axes))};
  }

  /// This lane's reference in a leaf, and whether it comes before `worst`.
  __device__ __forceinline__ bool reference(int leaf, Candidate<T> worst,
                                            Candidate<T>& found) const {
    const int place = leaf * fan_out + lane_id();
    found = measure(place);
    return before(found, worst) && static_cast<int32_t>(found.index) != query.self &&
           in_cloud(place, 0);
  }

  /// This lane's box in a node.
  __device__ __forceinline__ Candidate<T> box(int level, int number) const {
    const auto* const node =
        static_cast<const TreeNode<T>*>(tree.nodes) + (tree.shape.first_node[level] + number);
    const TreePoint<T> low = load_point(node->low + lane_id());
    const TreePoint<T> high = load_point(node->high + lane_id());
    T sum = 0;
#pragma unroll
    for (int axis = 0; axis < tree_axes; ++axis) {
      const T own = query.point[axis];
      sum = add_column(sum, own, fmin(fmax(own, low.at[axis]), high.at[axis]));
    }
    const bool inside = in_cloud(number * fan_out + lane_id(), fan_bits * (level + 1));
    return {low.index, bits_of(inside ? sum : infinity<T>)};
  }
};

}  // namespace plait::detail::neighbors::cuda
