// The filter's error bound for inner products. docs/neighbors.md has the proof, with the same
// names.
//
// Each query is scaled to one length, and the references are centred and scaled. A "score" is the
// negated product of their 16-bit roundings. Its error has a part that belongs to the reference,
// and a part that belongs to the query.
#pragma once

#include "knn/filter_bound.hpp"
#include "knn/products.hpp"

namespace plait::detail::neighbors {

/// A reference that is longer than this, once it is centred and scaled, must be wild: it is never
/// rejected, and says nothing about the k-th product.
inline constexpr double max_scaled_length = 0x1p40;

/// Returns twice the most by which the chain errs, relative to the product of the two lengths.
template <class T>
PLAIT_INLINE double chain_error(int dims) {
  return (dims + 3.0) * (sizeof(T) == 4 ? 0x1p-23 : 0x1p-52);
}

/// Returns a reference's part of the error. The lengths are the most that a scaled query has, and
/// that of the rounded reference. Here gamma is relative to the product of the rounded lengths.
template <class T>
PLAIT_INLINE double reference_error(const Rounding& rounding, int dims, double query_length,
                                    double rounded_length) {
  constexpr double margin = 1.01;  // for the terms of second order, and for rounding this result
  const double step = rounding.step * square_root(static_cast<double>(dims));
  const double query_move = rounding.eta * query_length + step;
  const double length = (rounded_length + step) / (1 - rounding.eta);
  const double move = rounding.eta * length + step;
  return margin * ((query_move + chain_error<T>(dims) * query_length) * length +
                   (query_length + query_move) * (move + rounding.gamma * rounded_length));
}

/// Sums over the columns of a query and the frame's centre, in any order.
struct QuerySums {
  double squares = 0;
  double centre_squares = 0;
  double centre_product = 0;

  PLAIT_INLINE void add(double value, double centre) {
    squares += value * value;
    centre_squares += centre * centre;
    centre_product += value * centre;
  }
};

/// One query's part of the bound. Its thresholds are for scores less their references' errors.
template <class T>
class ProductBound {
 public:
  ProductBound() = default;
  /// Makes the bound for a query that is to be scaled to `target`. `scale` is the frame's.
  PLAIT_INLINE ProductBound(const QuerySums& sums, int dims, double scale, double target)
      : offset_(sums.centre_product) {
    const double length = square_root(sums.squares);
    const double centre = square_root(sums.centre_squares);
    const bool fits = length >= 0x1p-400 && length <= 0x1p400 &&
                      length * (max_scaled_length / scale + centre) <= largest_finite<T> / 4;
    const double tiny = dims * (sizeof(T) == 4 ? 0x1p-149 : 0x1p-1022);
    query_scale_ = fits ? target / length : 0;
    sigma_ = query_scale_ * scale;
    error_ = sigma_ * (chain_error<T>(dims) * length * centre + tiny);
  }

  /// Whether the bound holds. It does not for a query that is zero or not finite, or whose products
  /// may overflow.
  PLAIT_INLINE bool holds() const { return query_scale_ > 0; }
  PLAIT_INLINE double query_scale() const { return query_scale_; }

  /// Returns a threshold that each of the k best is below, if k references' scores plus their
  /// errors are at most `score`.
  PLAIT_INLINE float threshold_for_score(double score) const { return above(score + 2 * error_); }

  /// Returns a threshold that every reference with at most this negated product is below. The
  /// second error is that of the product with the centre.
  PLAIT_INLINE float threshold_for_distance(double distance) const {
    return above(sigma_ * (distance + offset_) + 2 * error_);
  }

 private:
  static PLAIT_INLINE float above(double value) {
    return next_above(static_cast<float>(clamp<double>(value, -FLT_MAX, FLT_MAX)));
  }

  double offset_, query_scale_, sigma_, error_;
};

}  // namespace plait::detail::neighbors
