// The batch norm's passes on each instruction set, beside a plain loop in float64.
#include "network/norm_layers.hpp"

#include <cmath>
#include <numeric>
#include <random>

#include "backend.hpp"
#include "core/half.hpp"
#include "network/chain.hpp"

namespace plait::test {
namespace {

using namespace detail::network;
using detail::Operation;
using Reals = std::vector<double>;

PLAIT_TEST_ON_BACKENDS(BatchNormKernels);

/// Multiples of 1/16, which every floating type holds.
Reals random_values(int64_t count, unsigned seed) {
  std::mt19937 random(seed);
  Reals values(count);
  for (double& value : values) value = static_cast<double>(random() % 96) / 16 - 2;
  return values;
}

struct Passes {
  Reals y;
  Reals x_grad;
};

/// Both passes of a norm with no weight or bias and an epsilon of 1.
Passes reference(Shape shape, const Reals& x, const Reals& grad) {
  Passes result{x, x};
  const auto rows = static_cast<double>(shape.rows);
  for (int64_t c = 0; c < shape.channels; ++c) {
    const auto mean_of = [&](const auto& term) {
      double sum = 0;
      for (int64_t i = c; i < std::ssize(x); i += shape.channels) sum += term(i);
      return sum / rows;
    };
    const double mean = mean_of([&](int64_t i) { return x[i]; });
    const double deviation =
        std::sqrt(1 + mean_of([&](int64_t i) { return (x[i] - mean) * (x[i] - mean); }));
    const double plain = mean_of([&](int64_t i) { return grad[i]; });
    const double weighted = mean_of([&](int64_t i) { return grad[i] * (x[i] - mean) / deviation; });
    for (int64_t i = c; i < std::ssize(x); i += shape.channels) {
      result.y[i] = (x[i] - mean) / deviation;
      result.x_grad[i] = (grad[i] - plain - result.y[i] * weighted) / deviation;
    }
  }
  return result;
}

TEST_P(BatchNormKernels, BothPassesAreRightInEveryType) {
  const Operation op(context(), "test");
  const std::pair<DType, double> types[] = {{DType::float16, 2e-3},
                                            {DType::bfloat16, 2e-2},
                                            {DType::float32, 1e-5},
                                            {DType::float64, 1e-12}};
  for (const Shape shape : {Shape{2, 1}, Shape{17, 16}, Shape{1030, 35}}) {
    const Reals x = random_values(shape.rows * shape.channels, 1);
    const Reals grad = random_values(shape.rows * shape.channels, 2);
    const Passes expected = reference(shape, x, grad);
    const Array wide_x = upload(x, {shape.rows, shape.channels});
    const Array wide_grad = upload(grad, wide_x.shape());
    for (const auto& type : types) {
      const auto error = [&](const View& found, const Reals& wanted) {
        const Reals values = download<double>(converted(op, found, DType::float64).view);
        int64_t wrong = 0;
        for (size_t i = 0; i < values.size(); ++i) {
          wrong += std::abs(values[i] - wanted[i]) <= type.second ? 0 : 1;
        }
        return wrong;
      };
      const Converted rows = converted(op, wide_x, type.first);
      const Normalized y = normalize_batch(op, rows.view, {}, {true, 1, 0, true});
      const NormGradients found =
          normalize_batch_grad(op, converted(op, wide_grad, type.first).view, rows.view,
                               *y.coefficients, true, {true, false, false});
      EXPECT_EQ(error(y.values, expected.y), 0) << name_of(type.first);
      EXPECT_EQ(error(*found.features, expected.x_grad), 0) << name_of(type.first);
    }
  }
}

/// Scales every 16-bit value by two factors, which meets ties, subnormal numbers and infinities.
template <class T>
void expect_every_value_rounded(const Context& context, DType dtype) {
  constexpr int64_t channels = 32;
  std::vector<std::uint16_t> bits(1 << 16);
  std::iota(bits.begin(), bits.end(), 0);
  const Array x = Array::copy_of(
      context, View(bits.data(), dtype, {2048, channels}, {channels, 1}, Device::cpu()));
  const Reals ones(channels, 1);
  const Reals zeros(channels, 0);
  const auto vector = [&](const Reals& values) {
    return Array::copy_of(context, View(values.data(), {channels}));
  };
  const Array mean = vector(zeros);
  const Array variance = vector(ones);
  for (const float factor : {0.75F, 1.5F}) {
    const Array weight = vector(Reals(channels, factor));
    const Normalized y = normalize_batch({context, "test"}, x, {weight, {}, mean, variance, {}},
                                         {false, 0, 0, false});
    const Array host = to_host(context, y.values);
    const auto* found = static_cast<const T*>(host.data());
    int64_t wrong = 0;
    for (size_t i = 0; i < bits.size(); ++i) {
      const float wanted = T(detail::same_bits<T>(bits[i]) * factor);
      wrong += wanted == found[i] || (std::isnan(wanted) && std::isnan(float{found[i]})) ? 0 : 1;
    }
    EXPECT_EQ(wrong, 0) << name_of(dtype) << " times " << factor;
  }
}

TEST_P(BatchNormKernels, SixteenBitValuesAreRoundedToNearest) {
  expect_every_value_rounded<detail::Float16>(context(), DType::float16);
  expect_every_value_rounded<detail::BFloat16>(context(), DType::bfloat16);
}

}  // namespace
}  // namespace plait::test
