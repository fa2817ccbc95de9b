#include "conv/bf16x3.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>

namespace plait::detail::conv {
namespace {

/// The six products that the GPU takes.
double product(float a, float b) {
  const Bf16x3 x(a);
  const Bf16x3 y(b);
  double sum = 0;
  for (int i = 0; i < bf16x3_parts; ++i) {
    for (int j = 0; i + j < bf16x3_parts; ++j) sum += static_cast<double>(x.parts[i]) * y.parts[j];
  }
  return sum;
}

TEST(Bf16x3, AddUpToTheValueAndMultiplyToWithinItsRounding) {
  std::mt19937 random(0);
  float before = 1;
  for (int i = 0; i < 200000; ++i) {
    const auto value = same_bits<float>(static_cast<uint32_t>(random()));
    if (!std::isfinite(value) || std::abs(value) < 0x1p-110F) continue;
    ASSERT_EQ(product(value, 1), value);
    const double exact = static_cast<double>(value) * before;
    ASSERT_NEAR(product(value, before), exact, std::abs(exact) * 0x1p-23);
    before = value;
  }
}

TEST(Bf16x3, MultiplyAsFloatsDoAtTheEndsOfTheRange) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  constexpr float largest = std::numeric_limits<float>::max();
  EXPECT_EQ(product(largest, -1), -largest);
  for (const float a : {infinity, -infinity}) {
    for (const float b : {infinity, -infinity, largest, 1.0F, -0.3F, 1e-30F}) {
      EXPECT_EQ(product(a, b), a * b);
      EXPECT_EQ(product(b, a), a * b);
    }
    EXPECT_TRUE(std::isnan(product(a, 0)));
  }
  EXPECT_TRUE(std::isnan(product(std::nanf(""), 1)));
}

}  // namespace
}  // namespace plait::detail::conv
