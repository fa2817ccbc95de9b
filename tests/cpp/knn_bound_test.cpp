// What the filter's proof takes for granted, and the two functions that it derives.
#include "knn/cuda/scores.hpp"
#include "knn/filter_bound.hpp"
#include "knn/product_bound.hpp"
#include "neighbors.hpp"

namespace plait::test {
namespace {

// Each pair is moved as far as the model allows, straight together or straight apart.
TEST(KnnBound, HoldsForTheWorstRounding) {
  constexpr detail::neighbors::Rounding rounding{.eta = 0x1p-11, .step = 0x1p-10, .gamma = 0x1p-16};
  std::mt19937 random(0);
  std::uniform_real_distribution<float> exponent(-12, 8);
  for (int trial = 0; trial < 20'000; ++trial) {
    const float x = std::exp2(exponent(random));
    const float y = x + std::exp2(exponent(random)) * (trial % 2 == 0 ? 1.0F : -1.0F);
    const double scale = std::exp2(trial % 5 - 2);
    const double direct = detail::neighbors::squared_distance(&x, &y, 1);
    for (const double sign : {-1.0, 1.0}) {
      const auto moved = [&](double value, double way) {
        return value + way * (rounding.eta * std::abs(value) + rounding.step);
      };
      const double a = moved(x * scale, sign);
      const double b = moved(y * scale, -sign);
      const double error = rounding.gamma * (a * a + b * b);
      const detail::neighbors::FilterBound<float> bound(rounding, 1, scale, a * a);
      ASSERT_LE(direct, bound.distance_for((a - b) * (a - b) - error)) << x << ' ' << y;
      ASSERT_LE((a - b) * (a - b) + error, bound.score_for(direct)) << x << ' ' << y;
    }
  }
}

// Cauchy-Schwarz is tight where the query, the centred reference and both moves are parallel. The
// centre may be far longer than the reference's offset, so that the chain's rounding counts.
TEST(KnnBound, HoldsForTheWorstRoundingOfProducts) {
  using namespace detail::neighbors;

  constexpr Rounding roundings[] = {{0x1p-11, 0x1p-24, 0x1p-16}, {0x1p-22, 0.51, 0}, {0, 0, 0}};
  constexpr double target = 1024;
  std::mt19937 random(0);
  std::uniform_real_distribution<float> exponent(-12, 12);
  const auto draw = [&] {
    return std::exp2(exponent(random)) * (random() % 2 == 0 ? 1.0F : -1.0F);
  };
  for (int trial = 0; trial < 30'000; ++trial) {
    const Rounding& rounding = roundings[trial % 3];
    const int dims = 1 + trial % 37;
    const float x = draw() * (trial % 7 == 0 ? 0x1p-130F : 1);
    const float centre = trial % 4 == 0 ? 0 : draw();
    const float y = centre + draw();
    const double scale = std::exp2(trial % 5 - 2);
    QuerySums sums;
    float product = 0;
    for (int axis = 0; axis < dims; ++axis) {
      sums.add(x, centre);
      product = std::fma(x, y, product);
    }
    const ProductBound<float> bound(sums, dims, scale, target);
    ASSERT_TRUE(bound.holds());

    // The tightest bounds of the score, over all ways in which the three errors can go.
    double lower = -detail::infinity<double>;
    double upper = detail::infinity<double>;
    for (const int way : {0, 1, 2, 3, 4, 5, 6, 7}) {
      const auto moved = [&](double value, int bit) {
        return value + (way >> bit & 1 ? 1 : -1) * (rounding.eta * std::abs(value) + rounding.step);
      };
      const double a = moved(x * bound.query_scale(), 0);
      const double b = moved((double{y} - centre) * scale, 1);
      const double score = -dims * a * b * (way >> 2 ? 1 + rounding.gamma : 1 - rounding.gamma);
      const double error =
          reference_error<float>(rounding, dims, target, std::abs(b) * std::sqrt(dims));
      lower = std::max(lower, score - error);
      upper = std::min(upper, score + error);
    }
    ASSERT_LT(lower, bound.threshold_for_distance(-product)) << trial;
    ASSERT_LT(lower, bound.threshold_for_score(upper)) << trial;

    // Another reference that ties with this one must not be rejected either.
    const float other = std::nextafter(y, -x * detail::infinity<float>);
    float other_product = 0;
    for (int axis = 0; axis < dims; ++axis) other_product = std::fma(x, other, other_product);
    if (other_product < product) continue;
    const double offset = (double{other} - centre) * scale;
    const double score = -dims * (x * bound.query_scale()) * offset;
    const double error =
        reference_error<float>(rounding, dims, target, std::abs(offset) * std::sqrt(dims));
    ASSERT_LT(score - error, bound.threshold_for_score(upper)) << trial;
  }
}

#if PLAIT_HAS_CUDA
PLAIT_TEST_ON_CUDA(KnnTensorCores);

// Products just under a power of two, added to a large accumulator, lose the most to truncation.
TEST_P(KnnTensorCores, ErrNoMoreThanTheBoundAssumes) {
  using namespace detail::neighbors::cuda;

  const detail::Operation op(context(), "test");
  constexpr uint16_t one = 0x3C00;
  constexpr int rows = bundle_tiles * score_tile;
  constexpr int max_dims = 9 * step_columns;
  const Array queries =
      upload(std::vector<uint16_t>(block_queries * max_dims, one), {block_queries, max_dims});
  const Array minima = Array::empty(context(), DType::float32, {block_queries, run_groups});
  // 2 - 2^-10, its negative, and the largest subnormal.
  const std::pair<uint16_t, double> operands[] = {
      {0x3FFF, 2 - 0x1p-10}, {0xBFFF, 0x1p-10 - 2}, {0x03FF, 0x1p-14 - 0x1p-24}};
  for (const auto& [bits, value] : operands) {
    const Array references = upload(std::vector<uint16_t>(rows * max_dims, bits), {rows, max_dims});
    for (int exponent = -20; exponent < 32; ++exponent) {
      const float start = std::ldexp(1.0F, exponent);
      const Array norms = upload(std::vector<float>(rows, start), {rows});
      for (const int steps : {1, 8, 9}) {
        if (left_out(71)) continue;
        const int dims = steps * step_columns;
        find_minima(
            op, {queries.data(), references.data(), norms.data<float>(), block_queries, 1, steps},
            {minima.mutable_data<float>(), 1, 0});
        EXPECT_NEAR(download<float>(minima)[0], start + dims * value,
                    dims * 0x1p-23 * (start + dims * std::abs(value)));
      }
    }
  }
}
#endif

}  // namespace
}  // namespace plait::test
