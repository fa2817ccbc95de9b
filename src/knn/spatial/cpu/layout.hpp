// The CPU's layout of the spatial index, and the vector helpers that read it. Only *.simd.cpp files
// include it.
#pragma once

#include "knn/cpu/list.hpp"
#include "knn/spatial/tree.hpp"

namespace plait::detail::neighbors::cpu {

template <class T>
struct Leaf {
  T points[tree_axes][fan_out];
  IntegerLike<T> indices[fan_out];
};

template <class T>
struct Node {
  T low[tree_axes][fan_out];
  T high[tree_axes][fan_out];
  IntegerLike<T> min_indices[fan_out];
  /// Only farthest-point sampling uses it.
  T largest[fan_out];
};

static_assert(sizeof(Leaf<float>) == 4 * Tree::leaf_values &&
              sizeof(Node<double>) == 8 * Tree::node_values);

/// Returns `value` in every lane. Unlike `broadcast`, it compiles to no arithmetic.
template <class T>
PLAIT_INLINE Vector<T> splat(T value) {
  return value - Vector<T>{};
}

/// Folds a vector with `pick`, by halves.
template <class T, int Bytes = vector_bytes, class Pick>
PLAIT_INLINE T fold(Vector<T, Bytes> values, const Pick& pick) {
  if constexpr (Bytes == 2 * sizeof(T)) {
    return pick(values[0], values[1]);
  } else {
    Vector<T, Bytes / 2> halves[2];
    memcpy(halves, &values, Bytes);
    return fold<T, Bytes / 2>(pick(halves[0], halves[1]), pick);
  }
}

/// Folds fan_out values. A NaN is passed over.
template <class T, class Pick>
PLAIT_INLINE T fold_row(const T* values, T start, const Pick& pick) {
  Vector<T> result = splat(start);
  for (int i = 0; i < fan_out; i += lanes<T>) result = pick(load(values + i), result);
  return fold<T>(result, pick);
}

constexpr auto lane_min = [](auto a, auto b)
                              __attribute__((always_inline)) { return a < b ? a : b; };
constexpr auto lane_max = [](auto a, auto b)
                              __attribute__((always_inline)) { return a > b ? a : b; };

/// Bit i says whether child i of a parent, each of 2^shift places, meets the places [begin, end).
PLAIT_INLINE uint32_t children_within(int32_t begin, int32_t end, int parent, int shift) {
  const int first = max((begin >> shift) - parent * fan_out, 0);
  const int last = min(((end - 1) >> shift) - parent * fan_out, fan_out - 1);
  return static_cast<uint32_t>(low_bits(last + 1) - low_bits(first));
}

/// Returns the distances from a point to one vector of a leaf's references, from place `first` on.
template <class T>
PLAIT_INLINE Vector<T> distances_to(const Leaf<T>& leaf, int first, const T* point) {
  Vector<T> sum{};
  for (int axis = 0; axis < tree_axes; ++axis) {
    sum = add_square<T>(sum, point[axis] - load(leaf.points[axis] + first));
  }
  return sum;
}

/// Returns the distances from a point to one vector of a node's boxes, from box `first` on.
template <class T>
PLAIT_INLINE Vector<T> distances_to(const Node<T>& node, int first, const T* point) {
  Vector<T> sum{};
  for (int axis = 0; axis < tree_axes; ++axis) {
    const Vector<T> own = splat(point[axis]);
    const Vector<T> nearest =
        lane_min(lane_max(own, load(node.low[axis] + first)), load(node.high[axis] + first));
    sum = add_square<T>(sum, own - nearest);
  }
  return sum;
}

/// Writes the distances from a point to the fan_out rows of a block (see knn/cpu/blocks.hpp).
template <class T>
PLAIT_INLINE void distances_to_block(const T* block, int dims, const T* point, T* distances) {
  constexpr int vectors = fan_out / lanes<T>;
  Vector<T> sums[vectors] = {};
  for (int axis = 0; axis < dims; ++axis, block += fan_out) {
#pragma GCC unroll 8
    for (int v = 0; v < vectors; ++v) {
      sums[v] = add_square<T>(sums[v], point[axis] - load(block + v * lanes<T>));
    }
  }
  for (int v = 0; v < vectors; ++v) store<T>(distances + v * lanes<T>, sums[v]);
}

}  // namespace plait::detail::neighbors::cpu
