// Tests of window_outputs.
#include "plait/windows.hpp"

#include "backend.hpp"

namespace plait::test {
namespace {

PLAIT_TEST_ON_BACKENDS(Windows);

TEST_P(Windows, EachCloudGetsTheCellsThatTouchIt) {
  const Array points = upload({7, 1, 4, 9}, DType::int32, {4, 1});
  const Array boundaries = upload({0, 3, 3, 4});
  const WindowOutputs outputs = window_outputs(
      context(), points, {3}, {2}, {.padding = {1}, .shape = Dims{10}, .batch_dims = boundaries});
  EXPECT_EQ(integers(outputs.coordinates), (Ints{0, 1, 2, 3, 4, 4}));
  EXPECT_EQ(integers(outputs.batch_dims.value()), (Ints{0, 5, 5, 6}));
}

TEST_P(Windows, AxesTakenInTurnGiveEveryCellOnce) {
  const Array points = upload({0, 0, 0, 0, 0, 1}, DType::int64, {2, 3});
  Ints expected;
  for (int64_t i = 0; i < 150; ++i)
    expected.insert(expected.end(), {i / 30 - 4, i / 6 % 5 - 4, i % 6 - 4});
  const WindowOutputs outputs = window_outputs(context(), points, {5}, {1});
  EXPECT_EQ(integers(outputs.coordinates), expected);
  EXPECT_FALSE(outputs.batch_dims);
}

}  // namespace
}  // namespace plait::test
