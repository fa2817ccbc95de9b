// The EmbedSOM fit of one point by its definition, in float64, with every degenerate case. It
// serves float64 data, and the points that fit_float32.hpp does not trust.
//
// A `Team` is the threads that place one point together. It has `size`, `rank()`, `sum(x)` and
// `sync()`.
#pragma once

#include <cmath>

#include "embedsom/normal_equations.hpp"
#include "embedsom/problem.hpp"
#include "knn/problem.hpp"

namespace plait::detail::som {

template <class T, int Axes, class Team>
class Float64Fit {
 public:
  PLAIT_INLINE Float64Fit(const Projection& problem, int64_t row)
      : problem_(problem),
        point_(static_cast<const T*>(problem.points) + row * problem.dims),
        indices_(problem.indices + row * problem.m),
        values_(static_cast<T*>(problem.distances) + row * problem.m),
        out_(static_cast<T*>(problem.positions) + row * Axes),
        // A landmark whose distance overflowed is no neighbour, so the list may be short.
        m_(static_cast<int>(
            partition_point(0, problem.m, [this](int64_t i) { return indices_[i] >= 0; }))),
        k_(min(problem.k, m_)) {}

  PLAIT_INLINE void run() {
    double y[Axes];
    if (m_ == 0) {
      place_unreachable(y);
    } else if (!score()) {
      average(y, [](int) { return 1.0; });
    } else {
      fit(y);
    }
    if (Team::rank() != 0) return;
    for (int axis = 0; axis < Axes; ++axis) out_[axis] = static_cast<T>(y[axis]);
  }

 private:
  /// The least share of the trace that gravity has, which keeps the system regular at any boost.
  static constexpr double min_gravity = 1e-13;

  PLAIT_INLINE double position(int landmark, int axis) const {
    return static_cast<const T*>(problem_.layout)[int64_t{landmark} * Axes + axis];
  }

  PLAIT_INLINE const T* landmark(int i) const {
    return static_cast<const T*>(problem_.landmarks) + int64_t{indices_[i]} * problem_.dims;
  }

  /// Places a point that has no neighbours. If it is not finite, it gets NaN. Otherwise all its
  /// distances overflowed, so the first k landmarks tie and it gets their mean.
  PLAIT_INLINE void place_unreachable(double (&y)[Axes]) const {
    bool finite = true;
    for (int c = 0; c < problem_.dims; ++c) finite = finite && std::isfinite(point_[c]);
    for (int axis = 0; axis < Axes; ++axis) {
      y[axis] = finite ? 0.0 : NAN;
      for (int i = 0; finite && i < problem_.k; ++i) y[axis] += position(i, axis) / problem_.k;
    }
  }

  /// The weighted mean of the neighbours' positions. Returns the total weight.
  template <class Weight>
  PLAIT_INLINE double average(double (&y)[Axes], const Weight& weight_of) const {
    double total = 0;
    for (double& sum : y) sum = 0;
    for (int i = Team::rank(); i < k_; i += Team::size) {
      const double weight = weight_of(i);
      total += weight;
      for (int axis = 0; axis < Axes; ++axis) y[axis] += weight * position(indices_[i], axis);
    }
    total = Team::sum(total);
    for (double& sum : y) sum = Team::sum(sum) / total;
    return total;
  }

  /// Replaces each distance by the logarithm of its score divided by the first score, which is the
  /// largest. Returns false if the distances are all equal, and so give no scores.
  PLAIT_INLINE bool score() {
    const double nearest = square_root(values_[0]);
    const double farthest = square_root(values_[m_ - 1]);
    if (nearest == farthest) return false;
    // In units of the whole range, so that no square leaves the range of float64.
    const auto excess = [&](int i) {
      return (square_root(values_[i]) - nearest) / (farthest - nearest);
    };
    const auto weighted_sum = [&](const auto& term) {
      double sum = 0;
      for (int i = Team::rank(); i < m_; i += Team::size) sum += term(i) / (i + 1);
      return Team::sum(sum);
    };
    const double harmonic = weighted_sum([](int) { return 1.0; });
    const double mean = weighted_sum(excess) / harmonic;
    const double variance =
        weighted_sum([&](int i) { return (excess(i) - mean) * (excess(i) - mean); }) / harmonic;
    const double sharpness = min(problem_.boost / std::sqrt(variance), 1e30);
    const auto log_fade = [&](double root) {
      return m_ > k_ ? std::log(-std::expm1(fading * (root - farthest) / farthest)) : 0.0;
    };
    const double first_fade = log_fade(nearest);
    log_first_ = sharpness * mean + first_fade;
    Team::sync();
    for (int i = Team::rank(); i < k_; i += Team::size) {
      const double fade = log_fade(square_root(values_[i])) - first_fade;
      values_[i] = static_cast<T>(fade - sharpness * excess(i));
    }
    Team::sync();
    return true;
  }

  /// Adds a pair to a system whose solution counts from `origin`. The pair's weight is relative to
  /// that of the two nearest landmarks.
  PLAIT_INLINE void add_pair(System<double, Axes>& system, int i, int j,
                             const double (&origin)[Axes], double log_second) const {
    double h[Axes];
    double gap = 0;
    double start = 0;
    for (int axis = 0; axis < Axes; ++axis) {
      const double from = position(indices_[i], axis);
      h[axis] = position(indices_[j], axis) - from;
      gap += h[axis] * h[axis];
      start += h[axis] * (from - origin[axis]);
    }
    const T* from = landmark(i);
    const T* to = landmark(j);
    double length = 0;
    double along = 0;
    for (int c = 0; c < problem_.dims; ++c) {
      const double base = from[c];
      length += (to[c] - base) * (to[c] - base);
      along += (point_[c] - base) * (to[c] - base);
    }
    if (length == 0 || gap < min_layout_gap) return;
    const double t = along / length;
    const double exponent = values_[i] + (values_[j] - log_second) - (t - 0.5) * (t - 0.5);
    if (!(exponent > -700)) return;
    const double scale = std::exp(exponent - problem_.adjust * std::log(1 + gap)) / gap;
    if (!(scale > 0)) return;
    for (int row = 0; row < Axes; ++row) {
      const double scaled = scale * h[row];
      for (int column = 0; column <= row; ++column) system.a[row][column] += scaled * h[column];
      system.v[row] += scaled * (t * gap + start);
    }
  }

  /// Solves for the position. Gravity pulls towards the mean of the neighbours' positions, weighted
  /// by score, so the solution counts from there.
  PLAIT_INLINE void fit(double (&y)[Axes]) const {
    const double scores = average(y, [&](int i) { return std::exp(double{values_[i]}); });
    if (k_ < 2) return;
    const double log_second = values_[1];
    System<double, Axes> system{};
    for (int i = 0, j = 1 + Team::rank();; j += Team::size) {
      while (j >= k_ && i < k_) j += ++i + 1 - k_;
      if (i >= k_) break;
      add_pair(system, i, j, y, log_second);
    }
    system.update([](double part) { return Team::sum(part); });

    const double trace = system.trace();
    const double pull = gravity * scores * std::exp(-log_first_ - log_second) / trace;
    if (!(trace > 1e-290 && pull < 1e290)) return;
    system.update([&](double entry) { return entry / trace; });
    for (int axis = 0; axis < Axes; ++axis) system.a[axis][axis] += max(pull, min_gravity);
    double step[Axes];
    system.solve(step);
    for (int axis = 0; axis < Axes; ++axis) {
      y[axis] = clamp<double>(y[axis] + step[axis], -largest_finite<T>, largest_finite<T>);
    }
  }

  const Projection& problem_;
  const T* point_;
  const int32_t* indices_;
  /// Squared distances, until `score` replaces them.
  T* values_;
  T* out_;
  int m_;
  int k_;
  double log_first_ = 0;
};

/// Calls visit(T{}, axes), with the number of axes as a std::integral_constant.
template <class Visit>
void visit_projection(const Projection& problem, const Visit& visit) {
  const auto with_type = [&](auto value) {
    if (problem.axes == 2) return visit(value, std::integral_constant<int, 2>{});
    return visit(value, std::integral_constant<int, 3>{});
  };
  return problem.dtype == DType::float32 ? with_type(float{}) : with_type(double{});
}

}  // namespace plait::detail::som
