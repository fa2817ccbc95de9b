// Tests of the row sort against a stable comparison sort, and of its keys and GPU plans.
#include <algorithm>
#include <numeric>

#include "clouds.hpp"
#include "primitives/clouds.hpp"
#include "primitives/sort/cuda/rows_plan.hpp"
#include "primitives/sort/keys.hpp"

namespace plait::test {
namespace {

PLAIT_TEST_ON_BACKENDS(Sort);

Bounds bounds_of(const Batch& batch) {
  Bounds bounds{Dims(batch.row(0)), Dims(batch.row(0))};
  for (int64_t i = 0; i < batch.count() * batch.dims; ++i) {
    const auto axis = static_cast<int>(i % batch.dims);
    bounds.low[axis] = std::min(bounds.low[axis], batch.values[i]);
    bounds.high[axis] = std::max(bounds.high[axis], batch.values[i]);
  }
  return bounds;
}

TEST_P(Sort, WorkedExample) {
  const Array rows = upload({1, 0, 0, 5, -1, 7, 0, 5, 0, -2}, DType::int32, {5, 2});
  const Array order = arg_sort_coordinates(context(), rows);
  EXPECT_EQ(download<int32_t>(order), (std::vector{2, 4, 1, 3, 0}));
  EXPECT_EQ(download<int64_t>(build_sorted_index(context(), rows)), (Ints{2, 4, 1, 3, 0}));
  const Array boundaries = upload({0, 2, 5}, DType::int64);
  EXPECT_EQ(download<int64_t>(arg_sort_coordinates(context(), rows, {.batch_dims = boundaries})),
            (Ints{1, 0, 2, 4, 3}));
}

TEST_P(Sort, NoRows) {
  const Array order = arg_sort_coordinates(context(), upload({}, DType::int32, {0, 3}));
  EXPECT_EQ(order.shape(), Dims{0});
}

TEST_P(Sort, EmptyCloudLeavesLaterOnesAlone) {
  const Array rows = upload({1, 1, 0, 0, 900, 5, -900, 7}, DType::int32, {4, 2});
  const Array boundaries = upload({0, 0, 2, 2, 4, 4});
  EXPECT_EQ(integers(arg_sort_coordinates(context(), rows, {.batch_dims = boundaries})),
            (Ints{1, 0, 3, 2}));
}

TEST_P(Sort, HundredsOfTinyCloudsStayApart) {
  Random random(1);
  const Batch batch = Region{DType::int32, {0, 0}, {1, 1}, 0}.fill(random, 3000, 700);
  const Array boundaries = upload(batch.boundaries);
  EXPECT_EQ(
      integers(arg_sort_coordinates(context(), upload(batch.values, batch.dtype, batch.shape()),
                                    {.batch_dims = boundaries})),
      reference_order(batch));
}

TEST_P(Sort, EqualsAStableSort) {
  for (int seed = 0; seed < scaled(150); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const int64_t rows = seed % 15 == 0
                             ? scaled(between(random, 70000, 150000))
                             : one_of<int64_t>(random, {1, 2, 25, 1024, 1025, 5000, 16385});
    const Batch batch =
        Region::draw(random, rows).fill(random, rows, one_of<int64_t>(random, {1, 1, 3, 300}));
    const Array boundaries = upload(batch.boundaries, one_of(random, {DType::int32, DType::int64}));
    SortOptions options{.enable_flattening = random() % 4 != 0};
    if (batch.clouds() > 1) options.batch_dims = boundaries;
    if (random() % 3 == 0) options.bounds = bounds_of(batch);
    const Array coordinates = upload(batch.values, batch.dtype, batch.shape());
    ASSERT_EQ(integers(arg_sort_coordinates(context(), coordinates, options)),
              reference_order(batch));
  }
}

TEST_P(Sort, KeysThatCrowdWithinTheirRange) {
  Random random(1);
  const int64_t rows = brief() ? 5000 : 50000;
  for (const int64_t crowds : {2, 20, 300, 5000}) {
    Batch batch = Region{DType::int32, {0, 0}, {1, 1}, 0}.fill(random, rows, 1);
    for (int64_t row = 0; row < rows; ++row) {
      batch.values[2 * row] = between(random, 1, crowds) * 100000;
      batch.values[2 * row + 1] = between(random, 0, 9);
    }
    EXPECT_EQ(
        integers(arg_sort_coordinates(context(), upload(batch.values, batch.dtype, batch.shape()))),
        reference_order(batch));
  }
}

TEST_P(Sort, LongKeysThatTieOnTheirLeadingBits) {
  Random random(1);
  const int64_t rows = brief() ? 3000 : 200000;
  for (const int64_t ties : {1, 3, 400, 50000}) {
    for (const int64_t step : Ints{1, 1 << 22, int64_t{1} << 45}) {
      Batch batch = Region{DType::int64, {0, 0}, {1, 1}, 0}.fill(random, rows, ties == 3 ? 2 : 1);
      for (int64_t row = 0; row < rows; ++row) {
        batch.values[2 * row] = between(random, 1, ties) * step + between(random, 0, 1);
        batch.values[2 * row + 1] = row == 7 && step == 1 ? INT64_MIN : between(random, 0, 999);
      }
      const Array boundaries = upload(batch.boundaries);
      const Array coordinates = upload(batch.values, batch.dtype, batch.shape());
      ASSERT_EQ(integers(arg_sort_coordinates(context(), coordinates, {.batch_dims = boundaries})),
                reference_order(batch))
          << ties << " ties, " << step << " apart";
    }
  }
}

TEST_P(Sort, AnyIntegerTypeThatHoldsTheRows) {
  Ints values(256);
  std::iota(values.rbegin(), values.rend(), 0);
  const Array rows = upload(values, DType::int32, {256, 1});
  for (const DType dtype : {DType::uint8, DType::int16, DType::uint32, DType::uint64}) {
    const Array order = arg_sort_coordinates(context(), rows, {.dtype = dtype});
    EXPECT_EQ(order.dtype(), dtype);
    EXPECT_EQ(integers(order), values);
  }
  EXPECT_TRUE(refuses("numbers of 256 rows, got int8",
                      [&] { arg_sort_coordinates(context(), rows, {.dtype = DType::int8}); }));
}

TEST_P(Sort, RowOutsideBoundsIsRefusedOrStillPermuted) {
  const Array rows = upload({0, 0, 3, 1, 9, -1, 2, 2}, DType::int32, {4, 2});
  SortOptions options{.bounds = Bounds{{0, 0}, {3, 3}}};
  EXPECT_TRUE(refuses("row 2 is [9, -1]", [&] { arg_sort_coordinates(context(), rows, options); }));
  options.validate = false;
  EXPECT_TRUE(std::ranges::is_permutation(integers(arg_sort_coordinates(context(), rows, options)),
                                          Ints{0, 1, 2, 3}));
}

TEST_P(Sort, BadBatchDimsAreNamed) {
  const Array rows = upload({3, 2, 1}, DType::int32, {3, 1});
  const auto refused = [&](const Ints& values, const std::string& words) {
    const Array boundaries = upload(values);
    return refuses(words,
                   [&] { arg_sort_coordinates(context(), rows, {.batch_dims = boundaries}); });
  };
  EXPECT_TRUE(refused({1, 3}, "must start at 0, got 1"));
  EXPECT_TRUE(refused({0, 2, 1, 3}, "must not decrease, got 1 after 2"));
  EXPECT_TRUE(refused({0, 1, 2}, "must end at the number of rows, 3, got 2"));
  EXPECT_TRUE(refused({0}, "at least 2"));
  EXPECT_EQ(integers(arg_sort_coordinates(context(), rows)), (Ints{2, 1, 0}));
}

TEST(KeyLayout, TakesTheFewestBits) {
  const detail::Clouds clouds{nullptr, DType::int64, 3, {{}, 5, 1000}};
  detail::KeyLayout layout{};
  layout.fit({{-1, 0, 10}, {1, 4, 12}}, clouds, true);
  EXPECT_EQ(layout.num_words, 1);
  EXPECT_EQ(layout.words[0].bits, 8);  // 5 * 3 * 5 * 3 keys, where whole bits per column need 10

  layout.fit({{0, INT64_MIN, 7}, {1, INT64_MAX, 7}}, clouds, true);
  EXPECT_EQ(layout.num_words, 2);
  EXPECT_EQ(layout.words[0].bits, 64);
  EXPECT_EQ(layout.words[1].bits, 4);
}

TEST(SortPlan, CoversItsRowsWithinTheDevice) {
  for (const int64_t rows :
       Ints{1, 1024, 1025, 135168, 135169, 1 << 20, 10000019, int64_t{5} << 30}) {
    for (const int shared_bytes : {99 * 1024, 227 * 1024}) {
      const auto plan = detail::cuda::plan_sort(rows, 132, shared_bytes);
      EXPECT_LE(plan.blocks, 132);
      EXPECT_GE(plan.blocks * plan.chunk, rows);
      EXPECT_LT((plan.blocks - 1) * plan.chunk, rows);
      EXPECT_LE(plan.shared_bytes(), shared_bytes);
      EXPECT_LE(plan.items, plan.max_items);
      EXPECT_LT(plan.chunk * plan.group, int64_t{1} << 32);
    }
  }
}

#if PLAIT_HAS_CUDA
PLAIT_TEST_ON_CUDA(SortKernel);

TEST_P(SortKernel, GivesOneAnswerOnGpusOfAnySize) {
  for (int seed = 0; seed < scaled(40); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const int64_t rows = between(random, 1, brief() ? 20000 : 60000);
    const Batch batch = Region::draw(random, rows).fill(random, rows, between(random, 1, 4));
    const Array coordinates = upload(batch.values, batch.dtype, batch.shape());
    const Array boundaries = upload(batch.boundaries);
    const detail::Operation op(context(), "sort");
    const detail::CloudsArgument argument(op, "rows", coordinates, "boundaries", boundaries);
    const Array order = op.result(DType::int32, {rows});
    auto plan = detail::cuda::plan_sort(rows, one_of(random, {1, 2, 7, 14}),
                                        one_of(random, {52, 64, 99}) * 1024);
    plan.group = one_of(random, {1, plan.group, plan.blocks});
    plan.buckets = one_of(random, {0, 8, 100, plan.max_buckets});
    detail::cuda::sort_rows(op, {argument.clouds(), detail::sink_of(order)}, plan);
    ASSERT_EQ(integers(order), reference_order(batch));
  }
}
#endif

}  // namespace
}  // namespace plait::test
