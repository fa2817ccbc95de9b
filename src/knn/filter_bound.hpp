// The filter's error bound. docs/neighbors.md has the proof, with the same names.
//
// Points are centred, scaled and rounded to 16 bits. A "rounded distance" is the plain distance of
// two such points, and a "score" is its square as the matrix product computes it.
#pragma once

#include "knn/problem.hpp"

namespace plait::detail::neighbors {

/// The frame, which is the centre and the scale, comes from this many evenly spaced references. It
/// affects speed only.
inline constexpr int frame_samples = 32;

PLAIT_INLINE int64_t frame_sample(int sample, int64_t count) {
  return (2 * sample + 1) * count / (2 * frame_samples);
}

/// A power of two, far from overflow and underflow, that brings `size` to between half of `target`
/// and `target`, which is a power of two as well.
template <class T>
PLAIT_INLINE T scale_for(double size, double target) {
  if (!(size > 0)) return 1;
  const double max_scale = sizeof(T) == 4 ? 0x1p100 : 0x1p400;
  const double ratio = clamp(target / size, 1 / max_scale, max_scale);
  uint64_t bits = 0;
  __builtin_memcpy(&bits, &ratio, sizeof bits);
  bits &= ~low_bits(52);
  double power = 0;
  __builtin_memcpy(&power, &bits, sizeof bits);
  return static_cast<T>(power);
}

/// The error model of a device's rounding and matrix product.
struct Rounding {
  /// A point X moves by at most eta |X| + step sqrt(dims).
  double eta;
  double step;
  /// A score errs by at most gamma times the sum of the two squared norms.
  double gamma;
};

/// The error bound for one query, which converts between scores and exact distances.
template <class T>
class FilterBound {
 public:
  FilterBound() = default;
  /// Makes the bound. `squared_norm` is that of the rounded query, as computed.
  PLAIT_INLINE FilterBound(const Rounding& rounding, int dims, double scale, double squared_norm)
      : eta_(rounding.eta),
        gamma_(rounding.gamma),
        theta_((dims + 3.0) * (sizeof(T) == 4 ? 0x1p-23 : 0x1p-52)),
        tiny_(dims * (sizeof(T) == 4 ? 0x1p-149 : 0x1p-1022)),
        scale_(scale),
        squared_norm_(squared_norm * (1 + rounding.gamma)) {
    const double step = rounding.step * square_root(static_cast<double>(dims));
    slack_ = 2 * eta_ * (square_root(squared_norm_) + step) / (1 - eta_) + 2 * step;
  }

  /// Returns an exact squared distance that no reference with at most this score exceeds.
  PLAIT_INLINE double distance_for(double score) const {
    const double rounded =
        square_root(max(0.0, score + 2.25 * gamma_ * squared_norm_) / (1 - 5 * gamma_));
    const double exact = (rounded + slack_) / (1 - eta_) / scale_;
    return (exact * exact * (1 + theta_) + tiny_) * margin;
  }

  /// Returns a score that no reference with at most this exact squared distance exceeds.
  PLAIT_INLINE double score_for(double distance) const {
    const double exact = square_root((distance + tiny_) / (1 - theta_)) * scale_;
    const double rounded = exact * (1 + eta_) + slack_;
    return (rounded * rounded * (1 + 5 * gamma_) + 2.25 * gamma_ * squared_norm_) * margin;
  }

 private:
  /// Covers the rounding of these formulas themselves.
  static constexpr double margin = 1 + 0x1p-30;

  double eta_, gamma_, theta_, tiny_, scale_, squared_norm_, slack_;
};

}  // namespace plait::detail::neighbors
