// The logicle transform, which is the inverse of a biexponential function.
//
// Let s be a place's distance from that of 0, in powers of e. Up to a factor, the value there is
// H(s) = expm1(s) - expm1(-r s) / r^2, where r solves 2 ln r + W ln 10 (1 + r) = 0. H is convex for
// s > 0, and the scale is odd about 0. A table of cubics inverts H well enough for float32, and one
// step of Halley's method takes that to float64.
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include "embedsom/on_host.hpp"
#include "plait/cytometry.hpp"
#include "primitives/cpu/loops.hpp"

namespace plait {
namespace detail::som {
namespace {

using std::numbers::ln10;

/// The limit on M, which keeps every power in the transform finite.
constexpr double max_decades = 100;

/// The function H, divided by its slope at 0.
class Biexponential {
 public:
  explicit Biexponential(double width) {
    double log_ratio = 0;  // Newton's method descends to the root, since the equation is convex
    for (int step = 0; step < 30; ++step) {
      const double term = width * ln10 * std::exp(log_ratio);
      log_ratio -= (2 * log_ratio + width * ln10 + term) / (2 + term);
    }
    ratio_ = std::exp(log_ratio);
    rising_ = ratio_ / (1 + ratio_);
  }

  /// The value at some s, and its first two derivatives.
  struct Point {
    double value, slope, curvature;
  };

  Point at(double s) const {
    const double up = std::expm1(s);
    const double down = std::expm1(-ratio_ * s);
    return {rising_ * (up - down / (ratio_ * ratio_)), 1 + rising_ * (up + down / ratio_),
            rising_ * (up - down)};
  }

  /// Moves `s` toward the place of `value` by a step of Halley's method.
  double refined(double s, double value) const {
    const Point here = at(s);
    const double newton = (here.value - value) / here.slope;
    return s - newton / (1 - 0.5 * newton * (here.curvature / here.slope));
  }

  /// The place of a finite `value`, found without the table. The start is an upper bound.
  double solve(double value) const {
    double s = min(value, std::log1p(value / rising_));
    for (int step = 0; step < 50; ++step) {
      const double before = std::exchange(s, refined(s, value));
      if (std::abs(s - before) < 1e-6) break;  // the error is then about the cube of this
    }
    return s;
  }

  /// The place of a value so large that only the rising exponential counts, from its logarithm.
  double asymptote(double log_value) const { return log_value - std::log(rising_); }

 private:
  double ratio_;
  double rising_;
};

/// A logicle scale, with the table of its inverse.
class Logicle {
 public:
  explicit Logicle(const LogicleOptions& options)
      : function_(options.width),
        factor_(function_.at((options.decades - options.width) * ln10).value / options.top),
        zero_((options.extra_decades + options.width) / (options.decades + options.extra_decades)),
        unit_(1 / ((options.decades + options.extra_decades) * ln10)) {}

  bool is_finite() const { return std::isnormal(factor_) && std::isfinite(unit_); }

  /// Fits a cubic to the place and its slope at both ends of each segment.
  void tabulate() {
    cubics_.resize(segments);
    double left = 0;
    double left_slope = 1;
    for (uint64_t i = 0; i < segments; ++i) {
      const double length = start_of(i + 1) - start_of(i);
      const double right = function_.solve(start_of(i + 1));
      const double right_slope = 1 / function_.at(right).slope;
      const double chord = (right - left) / length;
      cubics_[i] = {left, left_slope, (3 * chord - 2 * left_slope - right_slope) / length,
                    (left_slope + right_slope - 2 * chord) / (length * length)};
      left = right;
      left_slope = right_slope;
    }
  }

  template <class T>
  T operator()(T x) const {
    const double magnitude = std::abs(static_cast<double>(x));
    const double value = magnitude * factor_;
    const uint64_t segment = (std::bit_cast<uint64_t>(1 + value) - one_bits) >> offset_bits;
    double s = 0;
    if (segment < segments) {
      const Cubic& cubic = cubics_[segment];
      const double t = value - start_of(segment);
      s = cubic.constant + t * (cubic.linear + t * (cubic.square + t * cubic.cube));
      if constexpr (std::is_same_v<T, double>) s = function_.refined(s, value);
    } else if (value < 1e200) {
      s = function_.solve(value);
    } else {  // NaN and infinity too
      s = function_.asymptote(std::log(magnitude) + std::log(factor_));
    }
    return static_cast<T>(zero_ + std::copysign(s * unit_, static_cast<double>(x)));
  }

 private:
  struct Cubic {
    double constant, linear, square, cube;
  };

  // The leading bits of 1 + value number its segment, so each of 24 octaves has 64 segments.
  static constexpr int offset_bits = 52 - 6;
  static constexpr uint64_t segments = uint64_t{24} * 64;
  static constexpr uint64_t one_bits = std::bit_cast<uint64_t>(1.0);

  static double start_of(uint64_t segment) {
    return std::bit_cast<double>(one_bits + (segment << offset_bits)) - 1;
  }

  Biexponential function_;
  double factor_;  ///< from the caller's values to those of function_
  double zero_;    ///< the place of 0
  double unit_;    ///< the length of a power of e on the scale
  std::vector<Cubic> cubics_;
};

void check_options(const Operation& op, const LogicleOptions& options) {
  const auto [top, width, decades, extra] = options;
  if (!(top > 0 && std::isfinite(top))) op.fail("T must be positive and finite, got ", top);
  if (!(decades > 0 && decades <= max_decades)) {
    op.fail("M must be positive and at most ", max_decades, ", got ", decades);
  }
  if (!(width >= 0 && width <= decades / 2)) {
    op.fail("W must be from 0 to M / 2 = ", decades / 2, ", got ", width);
  }
  // The slack lets decimal parameters reach the bound, which M - 2 W may round below.
  if (!(extra >= -width && extra <= decades * (1 + 1e-15) - 2 * width)) {
    op.fail("A must be from -W = ", 0 - width, " to M - 2 W = ", decades - 2 * width, ", got ",
            extra);
  }
}

template <class T>
void transform(const Operation& op, const Logicle& scale, const void* from, const Array& result) {
  const T* values = static_cast<const T*>(from);
  T* places = result.mutable_data<T>();
  cpu::for_each(op, result.size(),
                [&scale, values, places](int64_t i) { places[i] = scale(values[i]); });
}

}  // namespace
}  // namespace detail::som

Array logicle(const Context& context, const View& values, const LogicleOptions& options) {
  PLAIT_USING_SUBJECT(som);
  const Operation op(context, "logicle");
  op.expect_on_device_or_host("values", values);
  if (values.dtype() != DType::float32 && values.dtype() != DType::float64) {
    op.fail<TypeError>("values must be float32 or float64, got ", values.dtype());
  }
  check_options(op, options);
  Logicle scale(options);
  if (!scale.is_finite()) {
    op.fail("T and M must give a scale that float64 holds, got ", options.top, " and ",
            options.decades);
  }
  if (values.size() > 0) scale.tabulate();
  return on_host(op, values, [&](const Operation& host, const void* data) {
    Array result = host.result(values.dtype(), values.shape());
    if (values.dtype() == DType::float32) {
      transform<float>(host, scale, data, result);
    } else {
      transform<double>(host, scale, data, result);
    }
    return result;
  });
}

}  // namespace plait
