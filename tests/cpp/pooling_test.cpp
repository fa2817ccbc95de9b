// Tests of pooling over kernel maps and segments, and of the dense form, against slow references.
// The values are small integers, so that every sum is exact in every type.
#include "plait/pooling.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "backend.hpp"
#include "core/types.hpp"

namespace plait::test {
namespace {

using Reals = std::vector<double>;
/// The rows that each window or segment takes, in order.
using Groups = std::vector<Ints>;

constexpr DType floating_types[] = {DType::float16, DType::bfloat16, DType::float32,
                                    DType::float64};

Reals random_values(int64_t count, std::mt19937& random) {
  Reals values(count);
  for (double& value : values) value = static_cast<double>(random() % 9) - 4;
  return values;
}

struct Expected {
  Reals values;
  Reals grad;
};

Expected reference(const Reals& features, const Reals& output_grad, const Groups& groups,
                   int64_t channels, Reduce reduce) {
  Expected expected{Reals(output_grad.size()), Reals(features.size())};
  for (size_t i = 0; i < output_grad.size(); ++i) {
    Ints taken = groups[i / channels];
    if (taken.empty()) continue;
    const auto at = [&](int64_t row) { return row * channels + i % channels; };
    if (reduce == Reduce::first) taken.resize(1);
    if (reduce == Reduce::max) {
      taken = {*std::ranges::max_element(taken, {}, [&](auto row) { return features[at(row)]; })};
    }
    const double share = reduce == Reduce::mean ? 1.0 / static_cast<double>(taken.size()) : 1;
    for (const int64_t row : taken) {
      expected.values[i] += share * features[at(row)];
      expected.grad[at(row)] += share * output_grad[i];
    }
  }
  return expected;
}

class Pooling : public OnBackend {
 protected:
  Array features(const Reals& values, DType dtype, int64_t channels) const {
    return detail::visit_floating(dtype, [&]<class T>(T) {
      std::vector<T> typed(values.size());
      std::ranges::transform(values, typed.begin(), [](double x) { return T(float(x)); });
      const Dims shape{static_cast<int64_t>(values.size()) / channels, channels};
      return Array::copy_of(context(), View(static_cast<const void*>(typed.data()), dtype, shape,
                                            View::row_major_strides(shape), Device::cpu()));
    });
  }

  Reals reals(const View& array) const {
    const Array host = to_host(context(), array);
    return detail::visit_floating(array.dtype(), [&]<class T>(T) {
      return Reals(static_cast<const T*>(host.data()),
                   static_cast<const T*>(host.data()) + host.size());
    });
  }

  /// Whether each value is the expected one, rounded to the array's type.
  testing::AssertionResult matches(const View& array, const Reals& expected) const {
    const Reals found = reals(array);
    if (found.size() != expected.size()) return testing::AssertionFailure() << "the sizes differ";
    const double rounding = size_of(array.dtype()) == 2 ? 0x1p-8 : 1e-6;
    for (size_t i = 0; i < found.size(); ++i) {
      if (!(std::abs(found[i] - expected[i]) <= rounding * std::abs(expected[i]) + 2e-5)) {
        return testing::AssertionFailure() << i << " is " << found[i] << ", not " << expected[i];
      }
    }
    return testing::AssertionSuccess();
  }

  void check_windows(int64_t sources, int64_t taps, int64_t targets, int64_t channels, DType dtype,
                     DType index) {
    Ints entries(taps * targets);
    Groups groups(targets);
    for (int64_t i = 0; i < taps * targets; ++i) {
      entries[i] =
          sources > 0 && random_() % 3 == 0 ? static_cast<int64_t>(random_() % sources) : -1;
      if (entries[i] >= 0) groups[i % targets].push_back(entries[i]);
    }
    const Array map = upload(entries, index, {taps, targets});
    const Reals x = random_values(sources * channels, random_);
    const Reals dy = random_values(targets * channels, random_);
    for (const Reduce reduce : {Reduce::sum, Reduce::mean, Reduce::max}) {
      const Expected expected = reference(x, dy, groups, channels, reduce);
      const Array input = features(x, dtype, channels);
      const Pooled pooled = sparse_pool(context(), input, map, reduce, {.keep_argmax = true});
      ASSERT_TRUE(matches(pooled.values, expected.values));
      ASSERT_TRUE(matches(sparse_pool(context(), input, map, reduce).values, expected.values));
      ASSERT_TRUE(matches(sparse_pool_grad(context(), features(dy, dtype, channels), map, sources,
                                           reduce, pooled.argmax),
                          expected.grad));
    }
  }

  /// With `shuffled`, the places hold all rows but three, in a random order.
  void check_segments(const Ints& sizes, int64_t channels, DType dtype, bool shuffled) {
    Ints ends{0};
    for (const int64_t size : sizes) ends.push_back(ends.back() + size);
    const int64_t rows = ends.back() + (shuffled ? 3 : 0);
    Ints order(rows);
    std::iota(order.begin(), order.end(), 0);
    if (shuffled) std::ranges::shuffle(order, random_);
    order.resize(ends.back());
    Groups groups;
    for (size_t i = 0; i < sizes.size(); ++i) {
      groups.emplace_back(order.begin() + ends[i], order.begin() + ends[i + 1]);
    }
    const DType index = channels % 2 == 0 ? DType::int32 : DType::int64;
    const Array boundaries = upload(ends, index);
    const Array places = upload(order, index);
    SegmentOptions options{.keep_argmax = true};
    if (shuffled) options.order = places;
    const Reals x = random_values(rows * channels, random_);
    const Reals dy = random_values(std::ssize(sizes) * channels, random_);
    const Array input = features(x, dtype, channels);
    for (const Reduce reduce : {Reduce::sum, Reduce::mean, Reduce::max, Reduce::first}) {
      const Expected expected = reference(x, dy, groups, channels, reduce);
      const Pooled pooled = segment_reduce(context(), input, boundaries, reduce, options);
      ASSERT_TRUE(matches(pooled.values, expected.values));
      ASSERT_TRUE(
          matches(segment_reduce(context(), input, boundaries, reduce, {options.order}).values,
                  expected.values));
      ASSERT_TRUE(matches(segment_reduce_grad(context(), features(dy, dtype, channels), boundaries,
                                              rows, reduce, pooled.argmax, options),
                          expected.grad));
    }
  }

  std::mt19937 random_{1};
};

INSTANTIATE_TEST_SUITE_P(On, Pooling,
                         testing::Values(Backend::baseline, Backend::avx2, Backend::avx512,
                                         Backend::cuda),
                         name_of_backend);

TEST_P(Pooling, WindowsAndTheirGradientsEqualTheReference) {
  for (const DType dtype : floating_types) {
    for (const int64_t channels : {1, 5, 6, 16, 264}) {
      check_windows(50, 27, 70, channels, dtype, channels == 5 ? DType::int64 : DType::int32);
    }
    check_windows(3, 10, 100, 8, dtype, DType::int32);  // each source is named often at each tap
  }
  for (const int64_t taps : {1, 32, 33, 125}) {
    check_windows(40, taps, 300, 4, DType::float32, DType::int32);
  }
  check_windows(2, 10, 100, 1100, DType::float32, DType::int32);
  check_windows(3, 8, scaled(6000), 70, DType::float64, DType::int32);  // several pieces each
  check_windows(3, 10, 100, 35, DType::float16, DType::int32);
  check_windows(700, 27, 1500, 117, DType::float32,
                DType::int32);  // the CPU's strips of each width
  check_windows(0, 8, 5, 4, DType::float32, DType::int32);
  check_windows(5, 8, 0, 4, DType::float32, DType::int64);
  check_windows(5, 0, 5, 4, DType::float32, DType::int32);
  check_windows(scaled(20000), 8, scaled(30000), 4, DType::float32, DType::int32);
}

TEST_P(Pooling, SegmentsAndTheirGradientsEqualTheReference) {
  for (const bool shuffled : {false, true}) {
    for (const DType dtype : floating_types) {
      for (const int64_t channels : {3, 6, 8}) {
        check_segments({0, 1, 31, 32, 0, 0, 64, 2, 2100, 1, 1, 97, 0}, channels, dtype, shuffled);
      }
    }
    check_segments({5, 70, 300}, 264, DType::float32, shuffled);
    check_segments({128, 129, 127, 129, 129, 1, 256, 0, 257}, 24, DType::float16, shuffled);
    check_segments({5, 100, 27, 200}, 117, DType::float32, shuffled);
    check_segments({128}, 35, DType::float32, shuffled);
    Ints skewed(500, 2);
    skewed[77] = 3000;
    check_segments(skewed, 8, DType::float32, shuffled);
    // Beside so many short segments, those of hundreds of rows get a block each.
    Ints mixed(scaled(100000), 1);
    for (const int64_t size : {256, 257, 258, 511, 512, 513, 700, 30000, 300}) {
      mixed[random_() % mixed.size()] = size;
      mixed.push_back(size);
    }
    mixed.push_back(scaled(120000));
    check_segments(mixed, 1, DType::float32, shuffled);
    check_segments({7, scaled(100000), 40}, 2, DType::float64, shuffled);
    check_segments(Ints(scaled(20000), 1), 4, DType::float32, shuffled);
    check_segments({0, 0}, 4, DType::float32, shuffled);
    check_segments({}, 4, DType::float32, shuffled);
  }
}

TEST_P(Pooling, AGradientDoesNotDependOnWhichThreadArrivesFirst) {
  constexpr int64_t taps = 20;
  const Ints lengths{2, 128, 129, 1000, 4096, 4097, 8192, 9000, scaled(64000)};
  Ints sources;
  for (int64_t source = 0; source < std::ssize(lengths); ++source) {
    sources.insert(sources.end(), lengths[source], source);
  }
  std::ranges::shuffle(sources, random_);
  const int64_t targets = std::ssize(sources);
  std::vector<float> terms(targets);
  Reals sums(lengths.size());
  for (int64_t i = 0; i < targets; ++i) {
    sums[sources[i]] += terms[i] = std::normal_distribution<float>()(random_);
  }
  // A hit at a later tap is counted later.
  const auto grad_at_random_taps = [&] {
    Ints entries(taps * targets, -1);
    for (int64_t i = 0; i < targets; ++i) entries[random_() % taps * targets + i] = sources[i];
    const Array map = upload(entries, DType::int32, {taps, targets});
    return reals(sparse_pool_grad(context(), upload(terms, {targets, 1}), map, std::ssize(lengths),
                                  Reduce::sum, {}));
  };
  const Reals found = grad_at_random_taps();
  for (size_t source = 0; source < sums.size(); ++source) {
    EXPECT_NEAR(found[source], sums[source], 0.02);
  }
  EXPECT_EQ(grad_at_random_taps(), found);
  EXPECT_EQ(grad_at_random_taps(), found);
}

TEST_P(Pooling, NanWinsAndMinusInfinityIsAValue) {
  const Array x = features({-HUGE_VAL, 1, NAN, 2}, DType::float16, 1);
  const Array map = upload({-1, 1, 0, 2, 9, 3}, DType::int32, {3, 2});
  const Pooled windows = sparse_pool(context(), x, map, Reduce::max, {true});
  const Pooled segments = segment_reduce(context(), x, upload({0, 1, 4}), Reduce::max, {{}, true});
  for (const Pooled* pooled : {&windows, &segments}) {
    EXPECT_EQ(reals(pooled->values)[0], -HUGE_VAL);
    EXPECT_TRUE(std::isnan(reals(pooled->values)[1]));
  }
  EXPECT_EQ(integers(windows.argmax.value()), (Ints{1, 1}));
  EXPECT_EQ(integers(segments.argmax.value()), (Ints{0, 2}));
}

TEST_P(Pooling, WeightsScaleEachEntry) {
  const Array x = features({1, 2}, DType::bfloat16, 1);
  const Array map = upload({0, 1, 1, -1}, DType::int32, {2, 2});
  const Array weights = features({3, 5, 7, NAN}, DType::float32, 2);
  const PoolOptions options{.weights = weights};
  EXPECT_EQ(reals(sparse_pool(context(), x, map, Reduce::sum, options).values), (Reals{17, 10}));
  EXPECT_EQ(reals(sparse_pool_grad(context(), x, map, 2, Reduce::sum, {}, options)),
            (Reals{3, 17}));
}

TEST_P(Pooling, EveryFloat16IsWidenedAndRoundedAsElsewhere) {
  std::vector<std::uint16_t> all(65536);
  std::iota(all.begin(), all.end(), 0);
  const Array bits = upload(all, {1, 65536});
  const View x(bits.data(), DType::float16, bits.shape(), bits.strides(), bits.device());
  const Array map = upload({0}, DType::int32, {1, 1});
  for (const float factor : {1.0F, 1.5F, 0.3F}) {
    const Array weights = upload(std::vector{factor}, {1, 1});
    const Reals found = reals(sparse_pool(context(), x, map, Reduce::sum, {false, weights}).values);
    for (const std::uint16_t word : all) {
      const double expected = detail::Float16(detail::same_bits<detail::Float16>(word) * factor);
      ASSERT_TRUE(std::isnan(expected) ? std::isnan(found[word]) : found[word] == expected) << word;
    }
  }
}

TEST_P(Pooling, FeaturesNeedNotBeAlignedForPacks) {
  const Array memory = features({9, 1, 2, 3, 4, 5, 6, 7, 8}, DType::float32, 1);
  const View x(memory.data<float>() + 1, {2, 4}, memory.device());
  const Array map = upload({0, 1}, DType::int32, {2, 1});
  const Reals sums{6, 8, 10, 12};
  EXPECT_EQ(reals(sparse_pool(context(), x, map, Reduce::sum).values), sums);
  EXPECT_EQ(reals(segment_reduce(context(), x, upload({0, 2}), Reduce::sum).values), sums);
  const Array cells = upload({0, 1}, DType::int32, {2, 1});
  EXPECT_EQ(reals(to_dense(context(), x, cells, {2}, {.channels_first = false})), reals(x));
  const View grid(x.data<float>(), {1, 2, 4}, x.device());
  EXPECT_EQ(reals(to_dense_grad(context(), grid, cells, {.channels_first = false})), reals(x));
}

TEST_P(Pooling, TheDenseFormKeepsTheLastOfEqualRows) {
  const Array cells = upload({-2, 0, 0, 1, 0, 1, 0, 1}, DType::int64, {4, 2});
  const Array boundaries = upload({0, 3, 3, 4});
  const Array order = upload({3, 0, 2, 1});
  const Ints cell_of_row{-1, 2 * 6 + 4, 4, 0};  // in a grid of 3 x 2 x 3
  for (const DType dtype : floating_types) {
    for (const auto& [channels, first] :
         {std::pair{3, true}, {3, false}, {16, true}, {16, false}}) {
      const Reals x = random_values(int64_t{4} * channels, random_);
      const Reals dy = random_values(int64_t{18} * channels, random_);
      Expected expected{Reals(dy.size()), Reals(x.size())};
      for (size_t i = channels; i < x.size(); ++i) {
        const int64_t cell = cell_of_row[i / channels];
        const size_t at = first ? (cell / 6 * channels + i % channels) * 6 + cell % 6
                                : cell * channels + i % channels;
        expected.values[at] = x[i];
        expected.grad[i] = dy[at];
      }
      const DenseOptions options{boundaries, {-2, 0}, {2, 1}, first, true, order};
      const Array grid = to_dense(context(), features(x, dtype, channels), cells, {2, 3}, options);
      EXPECT_EQ(grid.shape(), (first ? Dims{3, channels, 2, 3} : Dims{3, 2, 3, channels}));
      EXPECT_EQ(reals(grid), expected.values);
      const Array flat = features(dy, dtype, 1);
      const View grad(flat.data(), dtype, grid.shape(), grid.strides(), grid.device());
      EXPECT_EQ(reals(to_dense_grad(context(), grad, cells, options)), expected.grad);
    }
  }
}

TEST_P(Pooling, BadArgumentsAreNamed) {
  const Context& on = context();
  const Array x = features({1, 2, 3}, DType::float32, 1);
  const Array map = upload({0, 1, 2}, DType::int32, {1, 3});
  const Array cells = upload({0, 2, 5}, DType::int32, {3, 1});
  const Array all = upload({0, 3});
  const auto ordered = [&](const Ints& order) {
    segment_reduce(on, x, all, Reduce::sum, {upload(order, DType::int64)});
  };
  EXPECT_TRUE(refuses<TypeError>("float16", [&] { sparse_pool(on, cells, map, Reduce::sum); }));
  EXPECT_TRUE(refuses("sum, mean or max", [&] { sparse_pool(on, x, map, Reduce::first); }));
  EXPECT_TRUE(
      refuses("shape of kernel_map", [&] { sparse_pool(on, x, map, Reduce::sum, {false, x}); }));
  EXPECT_TRUE(refuses("argmax must", [&] { sparse_pool_grad(on, x, map, 3, Reduce::max, {}); }));
  EXPECT_TRUE(
      refuses("the 1 targets", [&] { sparse_pool_grad(on, x, cells, 3, Reduce::sum, {}); }));
  EXPECT_TRUE(refuses("must end at", [&] { segment_reduce(on, x, upload({0, 2}), Reduce::sum); }));
  EXPECT_TRUE(refuses("row 1 twice", [&] { ordered({1, 0, 1}); }));
  EXPECT_TRUE(refuses("entry 2 is 4294967298", [&] { ordered({1, 0, (int64_t{1} << 32) + 2}); }));
  EXPECT_TRUE(refuses("row 2, ", [&] { to_dense(on, x, cells, {5}); }));
  EXPECT_TRUE(refuses("row 2, ", [&] { to_dense(on, x, cells, {9}, {.stride = {2}}); }));
  EXPECT_TRUE(refuses("row 0, ", [&] { to_dense(on, x, cells, {9}, {.origin = {1}}); }));
  EXPECT_EQ(reals(to_dense(on, x, cells, {3}, {.validate = false})), (Reals{1, 0, 2}));
}

}  // namespace
}  // namespace plait::test
