#include "plait/convolution.hpp"

#include <algorithm>
#include <random>

#include "backend.hpp"
#include "conv/cuda/kernels.hpp"
#include "conv/row_keys.hpp"
#include "conv/tables.hpp"

namespace plait::test {
namespace {

using detail::conv::Channels;
using Reals = std::vector<double>;
constexpr DType floating[] = {DType::float16, DType::bfloat16, DType::float32, DType::float64};

enum class MapKind : std::uint8_t { mirrored, nearly_mirrored, one_to_one, shared };

/// A map with operands of small integers, whose sums are exact in any order, and its results.
struct Case {
  int64_t taps;
  int64_t sources;
  int64_t targets;
  Channels channels;
  Ints map;
  Reals features, weights, bias, gradient;
  Reals output, input_grad, weight_grad;

  Case(MapKind kind, int64_t taps, int64_t rows, Channels channels)
      : taps(taps),
        sources(kind == MapKind::one_to_one ? rows + 37 : rows),
        targets(rows),
        channels(channels),
        map(taps * rows, -1) {
    std::mt19937 random(rows + taps);
    for (int64_t k = 0; k < taps; ++k) {
      for (int64_t j = 0; j < rows; ++j) {
        if (random() % 16 > static_cast<uint64_t>(k * 5 % 11)) continue;
        if (kind == MapKind::shared) {
          map[k * rows + j] = static_cast<int64_t>(random() % sources);
        } else if (kind == MapKind::one_to_one) {
          map[k * rows + j] = (j + 7 * k) % sources;
        } else if (const int64_t source = j + k - taps / 2; source >= 0 && source < rows) {
          map[k * rows + j] = source;
          map[(taps - 1 - k) * rows + source] = j;
        }
      }
    }
    if (kind == MapKind::nearly_mirrored) map[taps / 2 * rows + rows - 1] = 0;
    const auto draw = [&](int64_t count) {
      Reals values(count);
      for (double& value : values) value = static_cast<double>(random() % 5) - 2;
      return values;
    };
    features = draw(sources * channels.all_in());
    weights = draw(taps * channels.in * channels.all_out());
    bias = draw(channels.all_out());
    gradient = draw(targets * channels.all_out());
    solve();
  }

  void solve() {
    const int64_t width = channels.all_out();
    for (int64_t j = 0; j < targets; ++j) output.insert(output.end(), bias.begin(), bias.end());
    input_grad.resize(features.size());
    weight_grad.resize(weights.size());
    for (int64_t entry = 0; entry < taps * targets; ++entry) {
      for (int64_t in = 0; map[entry] >= 0 && in < channels.all_in(); ++in) {
        const int64_t x = map[entry] * channels.all_in() + in;
        const int64_t first = in / channels.in * channels.out;
        const int64_t y = entry % targets * width + first;
        const int64_t w = (entry / targets * channels.in + in % channels.in) * width + first;
        for (int out = 0; out < channels.out; ++out) {
          output[y + out] += features[x] * weights[w + out];
          input_grad[x] += gradient[y + out] * weights[w + out];
          weight_grad[w + out] += features[x] * gradient[y + out];
        }
      }
    }
  }
};

struct Operands {
  ConvPlan plan;
  Array features, weights, bias, gradient;
};

Array rounded(const Context& context, const Reals& values, DType dtype, const Dims& shape) {
  const Array host = Array::empty(Context::cpu(), dtype, shape);
  detail::visit_floating(dtype, [&]<class T>(T) {
    T* to = static_cast<T*>(host.mutable_data());
    for (const double value : values) *to++ = static_cast<T>(static_cast<float>(value));
  });
  return Array::copy_of(context, host);
}

Operands operands_of(const Context& context, const Case& c, DType dtype) {
  const Array map = Array::copy_of(context, View(c.map.data(), {c.taps, c.targets}));
  return {ConvPlan(context, map, c.sources),
          rounded(context, c.features, dtype, {c.sources, c.channels.all_in()}),
          rounded(context, c.weights, dtype, {c.taps, c.channels.in, c.channels.all_out()}),
          rounded(context, c.bias, dtype, {c.channels.all_out()}),
          rounded(context, c.gradient, dtype, {c.targets, c.channels.all_out()})};
}

testing::AssertionResult holds(const Context& context, const View& result, const Reals& expected) {
  if (static_cast<size_t>(result.size()) != expected.size()) return testing::AssertionFailure();
  const Array host = to_host(context, result);
  return detail::visit_floating(result.dtype(), [&]<class T>(T) {
    for (size_t i = 0; i < expected.size(); ++i) {
      const double got = static_cast<const T*>(host.data())[i];
      if (got != static_cast<T>(static_cast<float>(expected[i]))) {
        return testing::AssertionFailure() << name_of(result.dtype()) << " element " << i << " is "
                                           << got << ", not " << expected[i];
      }
    }
    return testing::AssertionSuccess();
  });
}

/// A brief run checks only one case in `period`.
void expect_exact(const Context& context, const Case& c, DType dtype, int period = 11) {
  if (left_out(period)) return;
  const auto [plan, features, weights, bias, gradient] = operands_of(context, c, dtype);
  const ConvGradOptions options{.groups = c.channels.groups};
  EXPECT_TRUE(holds(context, sparse_conv(context, features, weights, plan, {bias, options.groups}),
                    c.output));
  EXPECT_TRUE(holds(context, sparse_conv_input_grad(context, gradient, weights, plan, options),
                    c.input_grad));
  EXPECT_TRUE(holds(context, sparse_conv_weight_grad(context, features, gradient, plan, options),
                    c.weight_grad));
}

PLAIT_TEST_ON_BACKENDS(Convolution);

TEST_P(Convolution, ThreePointsFromTheirCoordinates) {
  using Floats = std::vector<float>;
  const Array points = upload({0, 1, 2}, DType::int32, {3, 1});
  const Array offsets = kernel_offsets(1, {3});
  const Array map = query_sorted_index_with_offsets(context(), points, points, offsets);
  const Array features = upload(Floats{1, 2, 3}, {3, 1});
  const Array weights = upload(Floats{1, 1, 1}, {3, 1, 1});
  EXPECT_EQ(download<float>(sparse_conv(context(), features, weights, {context(), map, 3})),
            (Floats{3, 6, 5}));
}

TEST_P(Convolution, AnyChannelsAndGroups) {
  for (const Channels channels : {Channels{1, 1, 1},
                                  {1, 3, 32},
                                  {1, 33, 7},
                                  {1, 72, 136},
                                  {3, 8, 12},
                                  {2, 5, 1},
                                  {19, 1, 1},
                                  {40, 1, 1},
                                  {4, 1, 2},
                                  {1, 0, 4}}) {
    SCOPED_TRACE(testing::Message()
                 << channels.groups << ' ' << channels.in << ' ' << channels.out);
    const Case c(MapKind::one_to_one, 9, 150, channels);
    for (const DType dtype : floating) expect_exact(context(), c, dtype);
  }
}

TEST_P(Convolution, AnyMap) {
  for (const MapKind kind :
       {MapKind::mirrored, MapKind::nearly_mirrored, MapKind::one_to_one, MapKind::shared}) {
    for (const auto& [taps, rows] :
         {std::pair{1, 129}, {27, 1}, {27, 128}, {31, 700}, {33, 127}, {125, 300}, {3, 70000}}) {
      SCOPED_TRACE(testing::Message() << static_cast<int>(kind) << ' ' << taps << ' ' << rows);
      expect_exact(context(), Case(kind, taps, rows, {1, 4, 2}), DType::float32);
    }
  }
}

TEST_P(Convolution, NoRows) {
  for (const MapKind kind : {MapKind::mirrored, MapKind::one_to_one}) {
    for (const DType dtype : floating) expect_exact(context(), Case(kind, 27, 0, {1, 8, 8}), dtype);
  }
}

TEST_P(Convolution, AMirroredMapIsItsOwnInverse) {
  const detail::Operation op(context(), "test");
  const Operands operands =
      operands_of(context(), Case(MapKind::mirrored, 27, 300, {1, 1, 1}), DType::float32);
  EXPECT_TRUE(detail::conv::ConvTables::of(operands.plan).inverse(op).mirrored);
}

TEST_P(Convolution, APlanMoves) {
  ConvPlan plan(context(), upload({0, -1}, DType::int32, {1, 2}), 1);
  plan = ConvPlan(context(), upload({2, 0, 1}, DType::int32, {3, 1}), 5);
  const ConvPlan taken = std::move(plan);
  EXPECT_EQ((Ints{taken.kernel_volume(), taken.num_sources(), taken.num_targets()}),
            (Ints{3, 5, 1}));
  EXPECT_EQ(taken.device(), context().device());
}

TEST(ConvolutionOnCpu, ThreadsChangeNoBit) {
  Case c(MapKind::shared, 27, 9000, {1, 8, 8});
  for (double& value : c.features) value *= 0.1;
  std::vector<std::vector<float>> results;
  for (const int threads : {1, 3}) {
    const Context context = Context::cpu(threads);
    const Operands given = operands_of(context, c, DType::float32);
    results.emplace_back();
    for (const Array& result :
         {sparse_conv(context, given.features, given.weights, given.plan),
          sparse_conv_input_grad(context, given.features, given.weights, given.plan),
          sparse_conv_weight_grad(context, given.features, given.gradient, given.plan)}) {
      results.back().insert(results.back().end(), result.data<float>(),
                            result.data<float>() + result.size());
    }
  }
  EXPECT_EQ(results[0], results[1]);
}

TEST(RowKeys, TellApartTheMasksThatLackAFace) {
  const detail::conv::RowKeys keys({{}, 27, int64_t{1} << 20, 1});
  std::vector<uint32_t> found(1 << 18);
  for (uint32_t mask = 0; mask < found.size(); ++mask) {
    found[mask] = keys.key_of(keys.code_of(mask << 9, 0));
  }
  std::ranges::sort(found);
  EXPECT_EQ(std::ranges::adjacent_find(found), found.end());
  // The empty face is the leading bit, and so those rows come first.
  EXPECT_LT(found.back(), keys.key_of(1));
  EXPECT_LT(keys.key_of(1), 1U << keys.bits());
}

TEST(RowKeys, CutALargerCubeIntoZones) {
  const auto zone = [](int taps, int tap) {
    const detail::conv::RowKeys keys({{}, taps, 1, 1});
    return detail::lowest_bit(keys.code_of(1U << tap % 32, tap / 32 * 32));
  };
  EXPECT_EQ(zone(125, 1 * 25 + 2 * 5 + 3), 0 * 9 + 1 * 3 + 2);
  EXPECT_EQ(zone(64, 1 * 16 + 2 * 4 + 3), 1 * 9 + 1 * 3 + 2);
  EXPECT_EQ(zone(81, 80), 26);
}

TEST(ConvolutionKernels, Float32IsCutToTf32OnlyOnRequest) {
  using namespace detail::conv::cuda;
  detail::conv::ImplicitGemm product{};
  product.dtype = DType::float32;
  product.channels = {1, 64, 128};
  EXPECT_EQ(choose_kernel(product, true).kind, MmaKind::bf16x3);
  EXPECT_EQ(choose_kernel(product, false).kind, MmaKind::fma);
  product.tf32 = true;
  EXPECT_EQ(choose_kernel(product, true).kind, MmaKind::wgmma);
  EXPECT_EQ(choose_kernel(product, false).kind, MmaKind::mma);
  product.dtype = DType::float64;
  EXPECT_EQ(choose_kernel(product, true).kind, MmaKind::fma);
}

#if PLAIT_HAS_CUDA
PLAIT_TEST_ON_CUDA(ConvolutionKernel);

TEST_P(ConvolutionKernel, EveryMmaKindAndWidth) {
  PLAIT_USING_SUBJECT(conv);
  using cuda::MmaKind;
  const Operation op(context(), "test");
  for (const Case& c : {Case(MapKind::mirrored, brief() ? 7 : 35, scaled(1100), {1, 40, 24}),
                        Case(MapKind::one_to_one, 5, 900, {2, 150, 270})}) {
    if (left_out(2)) continue;
    for (const DType dtype : floating) {
      const Operands given = operands_of(context(), c, dtype);
      const ConvTables& tables = ConvTables::of(given.plan);
      const int64_t all_out = c.channels.all_out();
      const Weights weights{given.weights.data(), c.channels.in * all_out, c.channels.out, all_out,
                            1};
      const auto expect_exact = [&](cuda::ConvKernel kernel, bool outer_too) {
        SCOPED_TRACE(testing::Message() << static_cast<int>(kernel.kind) << ' ' << kernel.width);
        const Array y =
            rounded(context(), Reals(c.output.size(), 0.5), dtype, given.gradient.shape());
        cuda::multiply(op,
                       {tables.forward(), nullptr, dtype, true, c.channels, given.features.data(),
                        c.sources, weights, given.bias.data(), y.mutable_data()},
                       kernel);
        EXPECT_TRUE(holds(context(), y, c.output));
        if (!outer_too) return;
        const Array dw =
            rounded(context(), Reals(c.weights.size(), 0.5), dtype, given.weights.shape());
        cuda::multiply(op,
                       Wgrad{tables.inverse(op).hits, dtype, c.channels, given.features.data(),
                             c.sources, given.gradient.data(), c.targets, dw.mutable_data()},
                       kernel);
        EXPECT_TRUE(holds(context(), dw, c.weight_grad));
      };
      const bool half = size_of(dtype) == 2;
      expect_exact({MmaKind::direct, 0}, true);
      for (const int width : {32, 64, 128, 256}) {
        if (!half) expect_exact({MmaKind::fma, width}, true);
        if (dtype == DType::float64) break;
        expect_exact({MmaKind::mma, width}, half);
        if (!cuda::has_wgmma(op)) continue;
        expect_exact({MmaKind::wgmma, width}, half);
        if (!half) expect_exact({MmaKind::bf16x3, width}, true);
      }
      if (half && cuda::has_wgmma(op)) expect_exact({MmaKind::wgmma, 96}, false);
    }
  }
}

TEST_P(ConvolutionKernel, ShortRowsShareAStep) {
  for (const Channels channels :
       {Channels{1, 3, 19}, {1, 16, 16}, {2, 12, 8}, {2, 9, 22}, {1, 24, 32}}) {
    for (const int taps : {1, 2, 7, 37}) {
      expect_exact(context(), Case(MapKind::one_to_one, taps, 300, channels), DType::float16, 3);
    }
  }
}

TEST_P(ConvolutionKernel, PersistentBlocksTakeTileAfterTile) {
  const int64_t rows = brief() ? 700 : 140000;
  for (const Case& c : {Case(MapKind::one_to_one, 3, rows / 2, {1, 40, 72}),
                        Case(MapKind::mirrored, 3, rows, {1, 8, 50}),
                        Case(MapKind::one_to_one, 3, rows / 2, {1, 65, 66}),
                        Case(MapKind::mirrored, 3, rows / 4, {1, 48, 48}),
                        Case(MapKind::mirrored, 3, rows / 4, {1, 96, 96}),
                        Case(MapKind::one_to_one, 3, rows / 8, {2, 104, 34}),
                        Case(MapKind::mirrored, 27, 300, {1, 64, 64})}) {
    expect_exact(context(), c, DType::float16);
  }
}

// An H100 divides the first cases by tap, and the last three by tile. Each has an odd number of
// tiles, and more of them than there are clusters.
TEST_P(ConvolutionKernel, ClustersTakeTileAfterTile) {
  const int64_t rows = brief() ? 600 : 9000;
  for (const Case& c : {Case(MapKind::mirrored, 9, 3 * rows, {1, 8, 50}),
                        Case(MapKind::one_to_one, 35, rows, {1, 8, 96}),
                        Case(MapKind::one_to_one, 9, rows, {1, 40, 96}),
                        Case(MapKind::one_to_one, 9, rows, {1, 72, 104}),
                        Case(MapKind::mirrored, 9, rows, {1, 8, 256}),
                        Case(MapKind::mirrored, 3, 3 * rows, {1, 40, 128}),
                        Case(MapKind::one_to_one, 1, 3 * rows, {1, 72, 250}),
                        Case(MapKind::one_to_one, 5, 3 * rows, {2, 8, 256})}) {
    expect_exact(context(), c, DType::bfloat16, 1);
  }
}
#endif

}  // namespace
}  // namespace plait::test
