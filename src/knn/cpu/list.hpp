// The CPU's top-k list, and the vector helpers of its searches. Only *.simd.cpp files include it.
#pragma once

#include <utility>

#include "knn/cpu/scan.hpp"
#include "primitives/cpu/vector.hpp"

namespace plait::detail::neighbors::cpu {

/// Adds a product to each lane, and rounds once on every instruction set.
template <class T>
PLAIT_INLINE Vector<T> add_product(Vector<T> sum, Vector<T> a, Vector<T> b) {
  if constexpr (has_fma) return multiply_add<T>(a, b, sum);
  T result[lanes<T>];  // GCC 11 warns falsely of a vector that is set lane by lane
  for (int lane = 0; lane < lanes<T>; ++lane) result[lane] = fused(a[lane], b[lane], sum[lane]);
  return load(result);
}

/// Adds one column to each lane's distance, given the difference of the coordinates.
template <class T>
PLAIT_INLINE Vector<T> add_square(Vector<T> sum, Vector<T> value) {
  return add_product<T>(sum, value, value);
}

/// Bit i says whether lane i is below `bound`.
template <class T>
PLAIT_INLINE uint64_t lanes_below(Vector<T> values, Vector<T> bound) {
  static_assert(std::is_floating_point_v<T> || std::is_same_v<T, int32_t>);
#if defined(__AVX512F__)
  if constexpr (std::is_same_v<T, float>) {
    return _mm512_cmp_ps_mask(values, bound, _CMP_LT_OQ);
  } else if constexpr (std::is_same_v<T, double>) {
    return _mm512_cmp_pd_mask(values, bound, _CMP_LT_OQ);
  } else {
    return _mm512_cmplt_epi32_mask(reinterpret_cast<__m512i>(values),
                                   reinterpret_cast<__m512i>(bound));
  }
#elif defined(__AVX2__)
  const auto below = values < bound;
  return sizeof(T) == 4 ? _mm256_movemask_ps(reinterpret_cast<__m256>(below))
                        : _mm256_movemask_pd(reinterpret_cast<__m256d>(below));
#else
  const auto below = values < bound;
  uint64_t mask = 0;
  for (int lane = 0; lane < lanes<T>; ++lane) mask |= below[lane] & (1 << lane);
  return mask;
#endif
}

/// Bit i says whether value i of a panel's worth is below `bound`.
template <class T>
PLAIT_INLINE uint64_t panel_below(const T* values, T bound) {
  uint64_t mask = 0;
  for (int i = 0; i < panel_size<T>; i += lanes<T>) {
    mask |= lanes_below<T>(load(values + i), broadcast(bound)) << i;
  }
  return mask;
}

/// The lanes of `values` moved up by one, with the last of `lower` coming in.
template <class V, size_t... Lane>
PLAIT_INLINE V shift_in(V lower, V values, std::index_sequence<Lane...> /*lanes*/) {
  return shuffle<(Lane + sizeof...(Lane) - 1)...>(lower, values);
}

/// A query's best references so far: a sorted array or, if it is long, a LongList.
/// References must come in the order of their indices.
template <class T>
class List {
  using Index = IntegerLike<T>;

 public:
  List() = default;
  /// `lists` is laid out like those of a ScanTask.
  PLAIT_INLINE List(const SearchProblem& problem, void* lists, int number)
      : capacity_(list_capacity(problem)),
        length_(min(problem.k, problem.references.count())),
        distances_(static_cast<T*>(lists) + 2 * capacity_ * number),
        indices_(reinterpret_cast<Index*>(distances_ + capacity_)) {}

  PLAIT_INLINE void clear(T past_limit) const {
    if (is_long()) return long_list().clear({past_limit, -1});
    for (int64_t i = 0; i < capacity_; ++i) {
      distances_[i] = past_limit;
      indices_[i] = -1;
    }
  }

  /// Only a distance below this can enter.
  PLAIT_INLINE T bound() const {
    return is_long() ? long_list().worst().distance : distances_[length_ - 1];
  }

  /// Inserts a reference if it is near enough. A sorted list takes any distance but NaN, and does
  /// not branch on whether it enters.
  PLAIT_INLINE void insert(T distance, Index index) const {
    if (is_long()) {
      if (distance < bound()) long_list().append({distance, index});
      return;
    }
    const auto sequence = std::make_index_sequence<lanes<T>>();
    const Vector<T> own = broadcast(distance);
    Vector<T> lower = broadcast(-infinity<T>);
    Vector<Index> lower_indices{};
    for (int64_t i = 0; i < length_; i += lanes<T>) {
      const Vector<T> old = load(distances_ + i);
      const Vector<Index> old_indices = load(indices_ + i);
      const Vector<T> before = shift_in(lower, old, sequence);
      const Vector<Index> indices_before = shift_in(lower_indices, old_indices, sequence);
      const Vector<T> moved = own < before ? before : own;
      const Vector<Index> moved_indices = own < before ? indices_before : broadcast(index);
      store<T>(distances_ + i, moved < old ? moved : old);
      store<Index>(indices_ + i, own < old ? moved_indices : old_indices);
      if (i >= 4 * lanes<T> && old_indices[lanes<T> - 1] < 0) break;  // the rest is empty
      lower = old;
      lower_indices = old_indices;
    }
  }

  PLAIT_INLINE void finish(const SearchProblem& shared, int64_t query) const {
    const SearchProblem problem = shared;  // its fields can then stay in registers across stores
    if (is_long()) return long_list().finish(problem, query);
    for (int64_t i = 0; i < length_; ++i) problem.write(query, i, distances_[i], indices_[i]);
    for (int64_t i = length_; i < problem.k; ++i) problem.write(query, i, infinity<T>, -1);
  }

 private:
  PLAIT_INLINE bool is_long() const { return length_ > max_sorted_neighbors; }
  PLAIT_INLINE LongList<T> long_list() const { return {distances_, length_}; }

  int64_t capacity_;
  int64_t length_;
  T* distances_;
  Index* indices_;
};

/// The vectors of references in a register tile.
constexpr int tile_vectors = vector_bytes == 64 ? 4 : 2;
inline constexpr int max_block_size = 1024;

/// Returns how many references all of a task's queries see before it moves on. They stay in L2.
template <class T>
PLAIT_INLINE int64_t block_size_for(int64_t columns) {
  return clamp<int64_t>(1024 / columns * panel_size<T>, panel_size<T>, max_block_size);
}

/// Sets to `never` the values of a block's references that a query may not have: those outside its
/// cloud, and `self`.
template <class T>
PLAIT_INLINE void mask_excluded(T* values, int64_t first, int64_t size, RowRange range,
                                int64_t self, T never) {
  for (int64_t i = 0; i < range.begin - first; ++i) values[i] = never;
  for (int64_t i = range.end - first; i < size; ++i) values[i] = never;
  if (self >= first && self < first + size) values[self - first] = never;
}

/// Does the same for the references that the problem does not allow.
template <class T>
PLAIT_INLINE void mask_disallowed(T* values, int64_t first, int64_t size,
                                  const SearchProblem& problem, T never) {
  if (problem.allowed == nullptr) return;
  const uint8_t* const allowed = problem.allowed + first;
  const int64_t count = min(size, problem.references.count() - first);
  for (int64_t i = 0; i < count; ++i) values[i] = allowed[i] != 0 ? values[i] : never;
}

}  // namespace plait::detail::neighbors::cpu
