// The search by inner product. Its algorithms take the negated product for a distance, so that the
// least still comes first and a missing one is still infinite. They read references of any floating
// type.
#pragma once

#include "core/half.hpp"
#include "knn/algorithms.hpp"

namespace plait::detail::neighbors {

/// Returns the distance that stands for an inner product. Either zero gives +0.
template <class T>
PLAIT_INLINE T distance_of_product(T product) {
  return product * 0 == 0 ? 0 - product : infinity<T>;
}

/// The unsigned integer that is as wide as T.
template <class T>
using KeyOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

template <class Key>
inline constexpr Key top_bit = Key{1} << (8 * sizeof(Key) - 1);

/// Returns an integer that orders as the value does, which is not NaN. Both zeros have one key.
template <class T>
PLAIT_INLINE KeyOf<T> key_of(T value) {
  const auto bits = same_bits<KeyOf<T>>(value);
  return value < 0 ? ~bits : bits | top_bit<KeyOf<T>>;
}

template <class T>
PLAIT_INLINE T value_of_key(KeyOf<T> key) {
  return same_bits<T>(key < top_bit<KeyOf<T>> ? ~key : key ^ top_bit<KeyOf<T>>);
}

/// Returns the least value above one that is below infinity.
template <class T>
PLAIT_INLINE T next_above(T value) {
  return value_of_key<T>(key_of(value) + 1);
}

/// Rounds the references for filter_products, as build_filter_index does for search_filter.
PLAIT_PER_DEVICE(FilterIndex build_product_index(const Operation& op, const Clouds& references,
                                                 bool keep))
PLAIT_PER_DEVICE(void filter_products(const Operation& op, const FilterIndex& index,
                                      const SearchProblem& problem))

namespace cuda {

/// Searches by brute force, for any k. It then turns every row of the result from keys into
/// distances, so the rows outside the subset must hold keys already.
void scan_products(const Operation& op, const SearchProblem& problem, QuerySubset subset = {});

}  // namespace cuda
}  // namespace plait::detail::neighbors
