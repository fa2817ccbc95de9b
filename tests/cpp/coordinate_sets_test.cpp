// Tests of prune_coordinates, union_coordinates and interpolation_map.
#include "plait/coordinate_sets.hpp"

#include <cmath>

#include "backend.hpp"

namespace plait::test {
namespace {

PLAIT_TEST_ON_BACKENDS(CoordinateSets);

TEST_P(CoordinateSets, PruningKeepsTheOrderAndTheClouds) {
  const Array cells = upload({7, 1, 4, 9, 2}, DType::int32, {5, 1});
  const bool flags[] = {true, true, false, false, true};
  const Array mask = Array::copy_of(context(), View(&flags[0], {5}));
  const PrunedCoordinates kept = prune_coordinates(context(), cells, mask, {upload({0, 3, 4, 5})});
  EXPECT_EQ(integers(kept.coordinates), (Ints{7, 1, 2}));
  EXPECT_EQ(integers(kept.kernel_map), (Ints{0, 1, 4}));
  EXPECT_EQ(integers(kept.batch_dims.value()), (Ints{0, 2, 2, 3}));
  const Array fewer = upload({7}, DType::int32, {1, 1});
  EXPECT_TRUE(refuses("each of the 1 rows", [&] { prune_coordinates(context(), fewer, mask); }));
}

TEST_P(CoordinateSets, AUnionJoinsEachCloudByItself) {
  const Array first = upload({4, 1, 1}, DType::int64, {3, 1});
  const Array second = upload({2, 4, 8, -1}, DType::int64, {4, 1});
  const UnitedCoordinates both =
      union_coordinates(context(), first, second, {upload({0, 2, 2, 3}), upload({0, 2, 3, 4})});
  EXPECT_EQ(integers(both.coordinates), (Ints{1, 2, 4, 8, -1, 1}));
  EXPECT_EQ(integers(both.batch_dims.value()), (Ints{0, 3, 4, 6}));
  EXPECT_EQ(integers(union_coordinates(context(), first, second).coordinates),
            (Ints{-1, 1, 2, 4, 8}));
  EXPECT_TRUE(refuses("equally many clouds", [&] {
    union_coordinates(context(), first, second, {upload({0, 3}), upload({0, 2, 4})});
  }));
}

TEST_P(CoordinateSets, APointFindsTheCellsAroundItInItsCloud) {
  const Array cells = upload({-2, 0, 0, 2, 0}, DType::int32, {5, 1});
  const Array points = upload(std::vector<float>{0.25F, -0.25F, 0.25F, NAN, 0}, {5, 1});
  const Array boundaries = upload({0, 4, 5});
  const Array clouds = upload({0, 0, 1, 0, 2});
  InterpolationOptions options{boundaries, {}, clouds, 0.5, {2}};
  const InterpolationMap map = interpolation_map(context(), cells, points, options);
  EXPECT_EQ(integers(map.kernel_map), (Ints{2, 0, 4, -1, -1, 3, 2, -1, -1, -1}));
  EXPECT_EQ(download<float>(map.weights.value()),
            (std::vector<float>{0.75F, 0.25F, 0.75F, 0, 0, 0.25F, 0.75F, 0.25F, 0, 0}));
  options.multilinear = false;
  EXPECT_EQ(integers(interpolation_map(context(), cells, points, options).kernel_map),
            (Ints{2, 0, 4, -1, -1}));
  options.point_clouds.reset();
  EXPECT_TRUE(
      refuses("in 2 clouds", [&] { interpolation_map(context(), cells, points, options); }));
}

}  // namespace
}  // namespace plait::test
