// Turns a radius into the limit on squared distances that a search compares with.
#pragma once

#include <cmath>

#include "knn/working.hpp"

namespace plait::detail::neighbors {

/// Whether a number can be a radius or, for inner products, a least product.
PLAIT_INLINE bool is_radius(double radius, Metric metric) {
  return radius >= (metric == Metric::inner_product ? -infinity<double> : 0);
}

/// Several squares share one root, so `radius * radius` could leave out a neighbour whose reported
/// distance is `radius`.
template <class T>
PLAIT_INLINE T largest_square(double radius, bool inclusive, Metric metric) {
  constexpr T largest = largest_finite<T>;
  T length = static_cast<T>(min<double>(radius, largest));
  if (!inclusive) length = std::nextafter(length, T{-1});
  if (length < 0) return -1;
  if (metric != Metric::cosine) metric = Metric::euclidean;
  T square = min(std::abs(length) * (metric == Metric::cosine ? 2 : std::abs(length)), largest);
  while (reported(square, metric) > length) square = std::nextafter(square, T{0});
  while (square < largest && reported(std::nextafter(square, largest), metric) <= length) {
    square = std::nextafter(square, largest);
  }
  return square;
}

template <class T>
PLAIT_INLINE T largest_negated_product(double least, bool inclusive) {
  const auto limit = static_cast<T>(-least);
  return min(inclusive ? limit : std::nextafter(limit, -infinity<T>), largest_finite<T>);
}

/// Returns the largest squared distance that is within `radius`, or -1 if none is. It compares the
/// radius, rounded to `dtype`, with the Euclidean or cosine distance as a search would report it.
/// For inner products it returns the largest negated one.
PLAIT_INLINE double largest_square_within(double radius, bool inclusive, Metric metric,
                                          DType dtype) {
  if (metric == Metric::inner_product) {
    return dtype == DType::float32 ? largest_negated_product<float>(radius, inclusive)
                                   : largest_negated_product<double>(radius, inclusive);
  }
  return dtype == DType::float32 ? largest_square<float>(radius, inclusive, metric)
                                 : largest_square<double>(radius, inclusive, metric);
}

}  // namespace plait::detail::neighbors
