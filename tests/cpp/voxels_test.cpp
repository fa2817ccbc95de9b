// Tests of the functions in plait/voxels.hpp, against a dictionary from cells to their rows.
#include <algorithm>
#include <cmath>
#include <map>

#include "clouds.hpp"

namespace plait::test {
namespace {

PLAIT_TEST_ON_BACKENDS(Cells);

using Doubles = std::vector<double>;
using Cell = std::pair<int64_t, Ints>;  // cloud and coordinates

/// What a dictionary from cells to their rows says the results are.
struct Expected {
  Ints coordinates;
  Ints inverse;
  Ints counts;
  Ints boundaries;

  Expected(const std::map<Cell, Ints>& cells, const Batch& batch)
      : inverse(batch.count(), -1), boundaries(batch.boundaries.size(), 0) {
    for (const auto& [cell, rows] : cells) {
      for (const int64_t row : rows) inverse[row] = static_cast<int64_t>(counts.size());
      coordinates.insert(coordinates.end(), cell.second.begin(), cell.second.end());
      counts.push_back(static_cast<int64_t>(rows.size()));
      for (int64_t later = cell.first + 1; later <= batch.clouds(); ++later) ++boundaries[later];
    }
  }
};

std::map<Cell, Ints> cells_of(const Batch& batch, int64_t stride) {
  std::map<Cell, Ints> cells;
  for (int64_t cloud = 0; cloud < batch.clouds(); ++cloud) {
    for (int64_t i = batch.boundaries[cloud]; i < batch.boundaries[cloud + 1]; ++i) {
      Ints row = batch.row(i);
      for (int64_t& value : row) value -= (value % stride + stride) % stride;
      cells[{cloud, row}].push_back(i);
    }
  }
  return cells;
}

/// With a voxel size of 2.5, an origin of 1, and points that may be NaN.
std::map<Cell, Ints> voxels_of(const Doubles& points, const Batch& batch,
                               const VoxelizeOptions& options) {
  std::map<Cell, Ints> cells;
  const Crop crop = options.crop.value_or(Crop{-1e300, 1e300});
  for (int64_t cloud = 0; cloud < batch.clouds(); ++cloud) {
    int64_t opened = 0;
    for (int64_t i = batch.boundaries[cloud]; i < batch.boundaries[cloud + 1]; ++i) {
      Cell cell{cloud, {}};
      for (const double value : std::span(&points[i * batch.dims], batch.dims)) {
        if (value >= crop.low[0] && value < crop.high[0]) {
          cell.second.push_back(static_cast<int64_t>(std::floor((value - 1) / 2.5)));
        }
      }
      if (std::ssize(cell.second) < batch.dims) continue;
      if (!cells.contains(cell) && opened++ >= options.max_voxels.value_or(INT64_MAX)) continue;
      if (std::ssize(cells[cell]) < options.max_points.value_or(INT64_MAX))
        cells[cell].push_back(i);
    }
  }
  return cells;
}

Doubles reduced(const std::map<Cell, Ints>& cells, const Doubles& features,
                const VoxelizeOptions& options) {
  Doubles result;
  for (const auto& [cell, rows] : cells) {
    const int64_t slots = options.reduce == Reduce::none ? options.max_points.value_or(0) : 1;
    for (int64_t i = 0; i < 2 * slots; ++i) {
      double sum = 0;
      double maximum = -HUGE_VAL;
      for (const int64_t row : rows) {
        sum += features[2 * row + i % 2];
        maximum = std::max(maximum, features[2 * row + i % 2]);
      }
      switch (options.reduce) {
        case Reduce::sum: result.push_back(sum); break;
        case Reduce::mean: result.push_back(sum / static_cast<double>(rows.size())); break;
        case Reduce::max: result.push_back(maximum); break;
        default: result.push_back(i / 2 < std::ssize(rows) ? features[2 * rows[i / 2] + i % 2] : 0);
      }
    }
  }
  return result;
}

Batch draw_batch(Random& random) {
  const auto rows = one_of<int64_t>(random, {0, 1, 40, 700, 9000});
  return Region::draw(random, rows).fill(random, rows, one_of<int64_t>(random, {1, 4, 50}));
}

TEST_P(Cells, UniqueEqualsADictionary) {
  for (int seed = 0; seed < scaled(40); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Batch drawn = draw_batch(random);
    const Batch batch = drawn.permuted(reference_order(drawn));
    const Array boundaries = upload(batch.boundaries);
    const UniqueCoordinates unique = unique_coordinates(
        context(), upload(batch.values, batch.dtype, batch.shape()), {.batch_dims = boundaries});
    Expected expected(cells_of(batch, 1), batch);
    expected.inverse.push_back(expected.boundaries.back());
    ASSERT_EQ(integers(unique.coordinates), expected.coordinates);
    ASSERT_EQ(integers(unique.inverse), expected.inverse);
  }
}

TEST_P(Cells, DownsampleEqualsADictionary) {
  for (int seed = 0; seed < scaled(40); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    Batch batch = draw_batch(random);
    const auto stride = one_of<int64_t>(random, {1, 2, 3, 8});
    const int64_t lowest = (batch.dtype == DType::int32 ? INT32_MIN : INT64_MIN) + 3;
    for (int64_t& value : batch.values) value = std::max(value, lowest);
    const Array boundaries = upload(batch.boundaries);
    const Downsampled coarse =
        downsample(context(), upload(batch.values, batch.dtype, batch.shape()), {stride},
                   {.batch_dims = boundaries});
    const Expected expected(cells_of(batch, stride), batch);
    ASSERT_EQ(integers(coarse.coordinates), expected.coordinates);
    ASSERT_EQ(integers(coarse.inverse), expected.inverse);
    ASSERT_EQ(integers(coarse.batch_dims.value()), expected.boundaries);
  }
}

TEST_P(Cells, VoxelizeEqualsAPointByPointLoop) {
  for (int seed = 0; seed < scaled(80); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const auto dims = static_cast<size_t>(between(random, 1, 4));
    const Batch batch =
        Region{DType::int32, Ints(dims, 0), Ints(dims, between(random, 1, 60)), 0}.fill(
            random, one_of<int64_t>(random, {0, 1, 300, 9000}), one_of<int64_t>(random, {1, 5}));
    Doubles points;
    for (const int64_t value : batch.values) {
      const bool broken = seed % 2 == 0 && random() % 50 == 0;
      points.push_back(broken ? one_of<double>(random, {NAN, HUGE_VAL, -HUGE_VAL})
                              : static_cast<double>(value) / 2);
    }
    Doubles values(2 * batch.count());  // whole numbers, so that every order of summing is exact
    for (double& value : values) value = static_cast<double>(between(random, -1000, 1000));

    const Array features = upload(values, {batch.count(), 2});
    const Array boundaries = upload(batch.boundaries);
    VoxelizeOptions options{features, boundaries, 1.0, {}, static_cast<Reduce>(seed % 5)};
    if (random() % 3 == 0) options.crop = Crop{-9.0, 11.0};
    if (random() % 3 == 0 || options.reduce == Reduce::none)
      options.max_points = between(random, 1, 5);
    if (random() % 3 == 0) options.max_voxels = between(random, 1, 30);
    const Voxels voxels = voxelize(context(), upload(points, batch.shape()), 2.5, options);

    const std::map<Cell, Ints> cells = voxels_of(points, batch, options);
    const Expected expected(cells, batch);
    ASSERT_EQ(integers(voxels.coordinates), expected.coordinates);
    ASSERT_EQ(integers(voxels.inverse), expected.inverse);
    ASSERT_EQ(integers(voxels.counts), expected.counts);
    ASSERT_EQ(integers(voxels.batch_dims.value()), expected.boundaries);
    ASSERT_EQ(download<double>(voxels.features.value()), reduced(cells, values, options));
  }
}

TEST_P(Cells, SumsRoundAsOnOneThread) {
  constexpr int64_t count = 50000;
  Random random(0);
  Doubles values(count);
  for (double& value : values) value = std::normal_distribution()(random);
  const View host(values.data(), {count, 1});
  const Array device = Array::copy_of(context(), host);
  const Voxels expected = voxelize(Context::cpu(1), host, 0.7, {.features = host});
  const Voxels voxels = voxelize(context(), device, 0.7, {.features = device});
  const View& means = expected.features.value();
  EXPECT_EQ(download<double>(voxels.features.value()),
            Doubles(means.data<double>(), means.data<double>() + means.size()));
}

TEST_P(Cells, CellsOutsideTheTypeAreRefused) {
  const Array ends = upload(Doubles{-0x1p31, 0x1p31 - 0.5}, {2, 1});
  EXPECT_EQ(integers(voxelize(context(), ends, 1.0).coordinates), (Ints{INT32_MIN, INT32_MAX}));
  EXPECT_TRUE(
      refuses("cell of point 0", [&] { voxelize(context(), ends, 1.0, {.origin = 0.25}); }));
  EXPECT_TRUE(
      refuses("cell of point 1", [&] { voxelize(context(), ends, 1.0, {.origin = -0.5}); }));
  EXPECT_TRUE(refuses("does not fit int32", [&] {
    downsample(context(), upload({0, INT32_MIN}, DType::int32, {2, 1}), {3});
  }));
}

}  // namespace
}  // namespace plait::test
