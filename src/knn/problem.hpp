// A checked neighbour search, and the distance and order that every algorithm must reproduce.
#pragma once

#include <cfloat>

#include "plait/knn.hpp"
#include "primitives/rows.hpp"

namespace plait::detail::neighbors {

/// The limit on the references, so that an index fits int32.
inline constexpr int64_t max_references = INT32_MAX;

/// Adds one column to a squared distance, which starts from 0 and takes the columns in order.
template <class T>
PLAIT_INLINE T add_column(T sum, T query, T reference) {
  const T difference = query - reference;
  return fused(difference, difference, sum);
}

template <class T>
PLAIT_INLINE T squared_distance(const T* query, const T* reference, int dims) {
  T sum = 0;
  for (int axis = 0; axis < dims; ++axis) sum = add_column(sum, query[axis], reference[axis]);
  return sum;
}

template <class T>
PLAIT_INLINE bool is_finite_row(const T* row, int dims) {
  bool finite = true;
  for (int axis = 0; axis < dims; ++axis) finite &= row[axis] * 0 == 0;
  return finite;
}

/// The order of a row: by distance, then by index. It is false if either distance is NaN.
template <class T, class Index>
PLAIT_INLINE bool comes_before(T distance, Index index, T other_distance, Index other_index) {
  return distance < other_distance || (distance == other_distance && index < other_index);
}

/// One search. Queries and references have the same type (float32 or float64), the same dimensions
/// (at least 1) and the same number of clouds. Only where StoredRows allows it, the references of
/// float32 queries may have 16 bits.
struct SearchProblem {
  Clouds queries;
  /// At most max_references rows, and perhaps none.
  Clouds references;
  /// The neighbours to find: at least 1, and perhaps more than there are references.
  int64_t k;
  /// [queries, k], of the points' type.
  void* distances;
  /// [queries, k], int32 or int64.
  IntegerSink indices;
  /// The largest squared distance that is kept. Read it through `limit`.
  double squared_radius = DBL_MAX;
  /// Whether query i skips reference i.
  bool exclude_self = false;
  /// Whether `write` takes the root.
  bool root = false;
  /// Whether negated inner products take the place of the squared distances (knn/products.hpp).
  bool products = false;
  /// The lengths of StoredRows, where the references need them.
  const double* lengths = nullptr;
  /// A flag for each reference. Those with 0 are missing. If it is null, none is.
  const uint8_t* allowed = nullptr;
  /// If not, a GPU may leave the distances unwritten.
  bool needs_distances = true;

  /// Returns the largest squared distance that is kept. It is finite, so that `distance <=
  /// limit<T>()` also rejects infinity and NaN.
  template <class T>
  PLAIT_INLINE T limit() const {
    return static_cast<T>(min<double>(squared_radius, largest_finite<T>));
  }

  /// Sets one entry of the result. A distance that is not within the limit gives (inf, -1).
  template <class T>
  PLAIT_INLINE void write(int64_t query, int64_t slot, T distance, int64_t index) const {
    const bool found = distance <= limit<T>();
    const T value = root ? square_root(distance) : distance;
    static_cast<T*>(distances)[query * k + slot] = found ? value : infinity<T>;
    indices.set(query * k + slot, found ? index : -1);
  }
};

/// Runs a search, and fills the whole result. Only a forced filter on several clouds waits for the
/// GPU. It throws ValueError if a forced algorithm cannot serve the shape.
void search(const Operation& op, const SearchProblem& problem,
            KnnAlgorithm algorithm = KnnAlgorithm::automatic);

}  // namespace plait::detail::neighbors
