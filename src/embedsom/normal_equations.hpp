// The normal equations of the least-squares fit: a 2 x 2 or 3 x 3 symmetric system whose solution
// is a point's position.
#pragma once

#include "core/portable.hpp"

namespace plait::detail::som {

/// The system A y = v. Real is a number, or a vector of them with one system in each lane.
template <class Real, int Axes>
struct System {
  /// Only the lower triangle is used.
  Real a[Axes][Axes];
  Real v[Axes];

  /// Replaces each entry by change(entry).
  template <class Change>
  PLAIT_INLINE void update(const Change& change) {
    for (int row = 0; row < Axes; ++row) {
      for (int column = 0; column <= row; ++column) a[row][column] = change(a[row][column]);
      v[row] = change(v[row]);
    }
  }

  PLAIT_INLINE Real trace() const {
    Real sum = a[0][0];
    for (int row = 1; row < Axes; ++row) sum += a[row][row];
    return sum;
  }

  /// Solves by A = L D L', which stays accurate where Cramer's rule cancels. Returns the trace of
  /// A's inverse, with each pivot's sign dropped, so that a negative one cannot hide.
  PLAIT_INLINE Real solve(Real (&y)[Axes]) const {
    const Real inverse0 = 1 / a[0][0];
    const Real l10 = a[1][0] * inverse0;
    const Real inverse1 = 1 / (a[1][1] - l10 * a[1][0]);
    const Real z1 = v[1] - l10 * v[0];
    y[0] = v[0] * inverse0;
    y[1] = z1 * inverse1;
    Real inverse_trace = inverse0 + (1 + l10 * l10) * (inverse1 < 0 ? -inverse1 : inverse1);
    if constexpr (Axes == 3) {
      const Real l20 = a[2][0] * inverse0;
      const Real rest = a[2][1] - l20 * a[1][0];
      const Real l21 = rest * inverse1;
      const Real inverse2 = 1 / (a[2][2] - l20 * a[2][0] - l21 * rest);
      y[2] = (v[2] - l20 * v[0] - l21 * z1) * inverse2;
      y[1] -= l21 * y[2];
      y[0] -= l20 * y[2];
      const Real corner = l10 * l21 - l20;
      inverse_trace += (1 + l21 * l21 + corner * corner) * (inverse2 < 0 ? -inverse2 : inverse2);
    }
    y[0] -= l10 * y[1];
    return inverse_trace;
  }
};

}  // namespace plait::detail::som
