// The fast EmbedSOM fit of one point, in float32, for a GPU thread or a lane of a CPU vector. It is
// a weighted least-squares fit over the pairs of the point's nearest landmarks.
//
// A point's place along a pair of landmarks is t = 1/2 + (D_i - D_j) / (2 |L_i - L_j|^2), where D
// is a squared distance. With a table of the divisors, no pair needs the data's columns. But the
// difference cancels for landmarks that nearly coincide, so those pairs are measured directly. The
// system can be nearly singular too, so a fit estimates its own error. A point whose fit is not
// trusted goes to fit_float64.hpp.
//
// `Math` supplies the type Real, and splat, fma, abs, max, root, reciprocal, exp2 and log2.
#pragma once

#include "embedsom/normal_equations.hpp"
#include "embedsom/problem.hpp"

namespace plait::detail::som {

struct Float32Parameters {
  /// The boost times log2 e, for use with exp2.
  float boost;
  float adjust;
  float inverse_harmonic;
  bool fades;

  PLAIT_INLINE static Float32Parameters of(const Projection& problem) {
    return {static_cast<float>(problem.boost * log2_e), static_cast<float>(problem.adjust),
            static_cast<float>(1 / problem.harmonic), problem.m > problem.k};
  }
};

/// Turns a neighbour's Euclidean distance into its score. Distances count from the nearest one's,
/// so that the deviation of equal ones is exactly 0.
template <class Math>
struct Scorer {
  using Real = typename Math::Real;

  Real nearest;
  Real mean;
  Real sharpness;
  Real farthest;
  Real fade;
  bool fades;

  PLAIT_INLINE Scorer(const Float32Parameters& parameters, Real nearest_root, Real farthest_root,
                      Real mean_excess, Real variance)
      : nearest(nearest_root),
        mean(mean_excess),
        sharpness(parameters.boost * Math::reciprocal(Math::root(variance))),
        farthest(farthest_root),
        fade(static_cast<float>(fading * log2_e) * Math::reciprocal(farthest_root)),
        fades(parameters.fades) {}

  PLAIT_INLINE Real operator()(Real root) const {
    const Real score = Math::exp2(sharpness * (mean - (root - nearest)));
    return fades ? score * (1.0F - Math::exp2(fade * (root - farthest))) : score;
  }
};

template <class Math, int Axes>
struct Neighbor {
  using Real = typename Math::Real;

  Real distance;
  Real score;
  /// The position in the layout, relative to the nearest landmark's.
  Real position[Axes];
};

/// Where a point lies along a pair of landmarks.
template <class Real>
struct Place {
  /// (t - 1/2) sqrt(log2 e).
  Real off_centre;
  /// The error of `off_centre`, as a multiple of one rounding error.
  Real steepness;
};

/// Returns a point's place from its squared distances. j is the farther neighbour, and `entry` is
/// the pair's entry in the table.
template <class Point, class Real>
PLAIT_INLINE Place<Real> place_by_table(const Point& i, const Point& j, Real entry) {
  return {(i.distance - j.distance) * entry, j.distance * entry};
}

/// Whether a place is inexact, and not so far from the pair that it has no weight anyway.
template <class Math, class Real>
PLAIT_INLINE auto needs_measuring(const Place<Real>& place) {
  const Real reach = Math::fma(place.steepness, Math::splat(1e-6F), Math::splat(5));
  return place.steepness > 128.0F && Math::abs(place.off_centre) < reach;
}

/// The place of a point along landmarks i and j, from the data's columns.
PLAIT_INLINE Place<float> measure_place(const Projection& problem, int64_t row, int i, int j,
                                        float entry, float steepness) {
  const float* point = static_cast<const float*>(problem.points) + row * problem.dims;
  const float* from = static_cast<const float*>(problem.landmarks) + int64_t{i} * problem.dims;
  const float* to = static_cast<const float*>(problem.landmarks) + int64_t{j} * problem.dims;
  float along = 0;
  const auto add = [&](float x, float a, float b) { along += (x - a) * (b - a); };
  int c = 0;
#ifdef __CUDA_ARCH__
  const auto address = [](const float* data) { return reinterpret_cast<uintptr_t>(data); };
  if ((address(point) | address(from) | address(to)) % sizeof(float4) == 0) {
#pragma unroll 2
    for (; c + 4 <= problem.dims; c += 4) {
      const auto load = [&](const float* data) {
        return __ldg(reinterpret_cast<const float4*>(data + c));
      };
      const float4 x = load(point);
      const float4 a = load(from);
      const float4 b = load(to);
      add(x.x, a.x, b.x);
      add(x.y, a.y, b.y);
      add(x.z, a.z, b.z);
      add(x.w, a.w, b.w);
    }
  }
#endif
  for (; c < problem.dims; ++c) add(point[c], from[c], to[c]);
  return {2 * along * entry - 0.5F * root_log2_e, __builtin_sqrtf(steepness)};
}

template <class Math, int Axes>
struct Float32Fit {
  using Real = typename Math::Real;
  using Point = Neighbor<Math, Axes>;

  /// How many times a rounding error may grow in a trusted fit: 512 * 2^-24 is 3e-5.
  static constexpr float max_growth = 512;

  System<Real, Axes> system = {};
  /// The sum over the pairs of weight times steepness.
  Real leverage = {};

  PLAIT_INLINE void add_neighbor(const Point& i) {
    const Real pull = static_cast<float>(gravity) * i.score;
    for (int axis = 0; axis < Axes; ++axis) {
      system.a[axis][axis] += pull;
      system.v[axis] = Math::fma(pull, i.position[axis], system.v[axis]);
    }
  }

  /// Adds a pair to the system. A pair whose steepness is 0 has no weight: either the table skips
  /// it, or the point lies on both landmarks, which then coincide. UnitAdjust promises that
  /// `adjust` is 1, which needs no logarithm.
  template <bool UnitAdjust = false>
  PLAIT_INLINE void add_pair(const Point& i, const Point& j, const Place<Real>& place,
                             float adjust) {
    Real h[Axes];
    for (int axis = 0; axis < Axes; ++axis) h[axis] = j.position[axis] - i.position[axis];
    Real gap = h[0] * h[0];
    for (int axis = 1; axis < Axes; ++axis) gap = Math::fma(h[axis], h[axis], gap);
    gap = Math::max(gap, Math::splat(static_cast<float>(min_layout_gap)));

    const Real off_centre = place.off_centre;
    const Real power = UnitAdjust ? Real{} : -adjust * Math::log2(1.0F + gap);
    const Real bell = i.score * j.score * Math::exp2(Math::fma(-off_centre, off_centre, power));
    const Real divisor = UnitAdjust ? Math::fma(gap, gap, gap) : gap;
    const Real scale = place.steepness > 0.0F ? bell * Math::reciprocal(divisor) : Real{};
    leverage = Math::fma(scale, gap * place.steepness, leverage);

    Real target = gap * Math::fma(off_centre, Math::splat(1 / root_log2_e), Math::splat(0.5F));
    for (int axis = 0; axis < Axes; ++axis) target = Math::fma(h[axis], i.position[axis], target);
    for (int row = 0; row < Axes; ++row) {
      const Real scaled = scale * h[row];
      for (int column = 0; column <= row; ++column) {
        system.a[row][column] = Math::fma(scaled, h[column], system.a[row][column]);
      }
      system.v[row] = Math::fma(scaled, target, system.v[row]);
    }
  }

  /// Solves for the position y, and returns whether it can be trusted. Any NaN or overflow on the
  /// way makes that false.
  PLAIT_INLINE auto solve(Real farthest_distance, Real (&y)[Axes]) const {
    const Real growth = system.solve(y) * (leverage + system.trace());
    Real reach = Math::splat(0.5F);
    for (int axis = 0; axis < Axes; ++axis) reach += 0.5F * Math::abs(y[axis]);
    return growth * reach < max_growth && farthest_distance > 1e-30F && farthest_distance < 1e30F;
  }
};

}  // namespace plait::detail::som
