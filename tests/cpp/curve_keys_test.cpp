// Tests of Morton and Hilbert keys, against a reference that takes one bit at a time.
#include <random>

#include "backend.hpp"
#include "curve/hilbert_table.hpp"
#include "plait/curves.hpp"

namespace plait::test {
namespace {

PLAIT_TEST_ON_BACKENDS(CurveKeys);

/// Skilling's rule, one bit at a time.
int64_t reference_key(Ints cell, int depth, Curve curve) {
  for (int bit = depth - 1; curve == Curve::hilbert && bit >= 0; --bit) {
    const int64_t below = (int64_t{1} << bit) - 1;
    for (int64_t& value : cell) {
      if ((value >> bit & 1) != 0) {
        cell[0] ^= below;
      } else {
        const int64_t difference = (cell[0] ^ value) & below;
        cell[0] ^= difference;
        value ^= difference;
      }
    }
  }
  int64_t key = 0;
  for (int bit = depth - 1; bit >= 0; --bit) {
    for (const int64_t value : cell) {
      key = key << 1 | ((value >> bit & 1) ^ (curve == Curve::hilbert ? key & 1 : 0));
    }
  }
  return key;
}

Ints random_cells(int64_t values, int depth) {
  std::mt19937_64 random(depth);
  Ints cells(values);
  for (int64_t& value : cells) value = static_cast<int64_t>(random() >> (64 - depth));
  return cells;
}

Ints reference_keys(const Ints& cells, int dims, int depth, Curve curve) {
  Ints keys;
  for (auto row = cells.begin(); row != cells.end(); row += dims) {
    keys.push_back(reference_key({row, row + dims}, depth, curve));
  }
  return keys;
}

TEST_P(CurveKeys, EqualPointTransformers) {
  const auto key = [&](const Ints& cell, int depth, Curve curve) {
    return integers(curve_keys(context(), upload(cell, DType::int32, {1, 3}), depth, curve))[0];
  };
  const struct {
    Ints cell;
    int depth;
    int64_t morton, hilbert;
  } recorded[] = {{{1, 0, 0}, 1, 4, 7},     {{1, 0, 0}, 2, 4, 3},
                  {{1, 0, 0}, 3, 4, 1},     {{1, 2, 3}, 2, 29, 22},
                  {{5, 0, 6}, 3, 332, 431}, {{1000, 2000, 3000}, 16, 11810814464, 63505582080}};
  for (const auto& [cell, depth, morton, hilbert] : recorded) {
    EXPECT_EQ(key(cell, depth, Curve::morton), morton);
    EXPECT_EQ(key(cell, depth, Curve::hilbert), hilbert);
  }
}

TEST_P(CurveKeys, MatchTheReferenceAndInvertAtEveryDepth) {
  const int64_t counts[] = {0, 1, 63, 257, 1025, 9000, 300};
  for (const int dims : {2, 3}) {
    for (int depth = 1; depth <= 63 / dims; ++depth) {
      if (left_out(9)) continue;
      const int64_t count = depth > 14 ? 300 : counts[depth % 7];
      const Ints cells = random_cells(count * dims, depth);
      for (const Curve curve : {Curve::morton, Curve::hilbert}) {
        const Ints expected = reference_keys(cells, dims, depth, curve);
        for (const DType dtype : {DType::int32, DType::int64}) {
          SCOPED_TRACE(testing::Message() << dims << "-D, depth " << depth);
          const Array keys =
              curve_keys(context(), upload(cells, dtype, {count, dims}), depth, curve);
          ASSERT_EQ(integers(keys), expected);
          const Array stored = upload(expected, dims * depth < 32 ? dtype : DType::int64);
          ASSERT_EQ(integers(curve_coordinates(context(), stored, dims, depth, curve)), cells);
        }
      }
    }
  }
}

TEST_P(CurveKeys, PutTheCloudAboveTheKey) {
  const Ints boundaries = {0, 0, 1, 700, 700, 703, 8500, 9000, 9000};
  const Ints cells = random_cells(27000, 20);
  Ints expected = reference_keys(cells, 3, 20, Curve::hilbert);
  for (int64_t cloud = 0; cloud < 8; ++cloud) {
    for (int64_t row = boundaries[cloud]; row < boundaries[cloud + 1]; ++row) {
      expected[row] |= cloud << 60;
    }
  }
  const Array rows = upload(cells, DType::int32, {9000, 3});
  const Array batch_dims = upload(boundaries);
  const Array keys = curve_keys(context(), rows, 20, Curve::hilbert, {batch_dims});
  EXPECT_EQ(integers(keys), expected);
  EXPECT_EQ(integers(curve_coordinates(context(), keys, 3, 20)), cells);
  EXPECT_TRUE(refuses("depth 21 takes 63 and 8 clouds take 3",
                      [&] { curve_keys(context(), rows, 21, Curve::morton, {batch_dims}); }));
}

TEST_P(CurveKeys, RefuseValuesOutOfRange) {
  for (const int64_t bad : {int64_t{-1}, int64_t{16}, int64_t{1} << 32, INT64_MIN}) {
    Ints cells(20000, 15);
    cells[17001] = cells[19999] = bad;
    const DType dtype = bad == static_cast<int32_t>(bad) ? DType::int32 : DType::int64;
    const Array rows = upload(cells, dtype, {10000, 2});
    EXPECT_TRUE(refuses("from 0 to 15 at depth 4", [&] { curve_keys(context(), rows, 4); }));
    EXPECT_TRUE(refuses("in row 8500", [&] { curve_keys(context(), rows, 4, Curve::morton); }));
    EXPECT_EQ(curve_keys(context(), rows, 4, Curve::hilbert, {.validate = false}).size(), 10000);
  }
  EXPECT_TRUE(
      refuses("got -5 in row 1", [&] { curve_coordinates(context(), upload({0, -5}), 2, 4); }));
}

template <int Axes>
void expect_table_matches_reference() {
  constexpr auto forward = detail::curves::make_hilbert_table<Axes>(false);
  constexpr auto inverse = detail::curves::make_hilbert_table<Axes>(true);
  for (int depth = 1; depth <= 63 / Axes; ++depth) {
    const Ints cells = random_cells(200 * Axes, depth);
    const Ints morton = reference_keys(cells, Axes, depth, Curve::morton);
    const Ints hilbert = reference_keys(cells, Axes, depth, Curve::hilbert);
    for (size_t row = 0; row < morton.size(); ++row) {
      std::uint64_t key[] = {static_cast<std::uint64_t>(morton[row])};
      forward.rewrite(key, depth);
      ASSERT_EQ(key[0], hilbert[row]) << "depth " << depth;
      inverse.rewrite(key, depth);
      ASSERT_EQ(key[0], morton[row]) << "depth " << depth;
    }
  }
}

TEST(HilbertTable, MatchesTheReferenceOnTheHost) {
  expect_table_matches_reference<2>();
  expect_table_matches_reference<3>();
}

}  // namespace
}  // namespace plait::test
