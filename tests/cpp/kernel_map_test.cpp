// Tests of the kernel map against a dictionary, and of the GPU's plans for it.
#include <algorithm>

#include "clouds.hpp"
#include "coords/cuda/map_plan.hpp"
#include "primitives/clouds.hpp"

namespace plait::test {
namespace {

PLAIT_TEST_ON_BACKENDS(KernelMap);

TEST_P(KernelMap, SignMissAndUnsortedOffsets) {
  const Array map = query_sorted_index_with_offsets(
      context(), upload({0, 0, 0, 1, 1, 0, 1, 1}, DType::int32, {4, 2}),
      upload({0, 0, 1, 1}, DType::int32, {2, 2}),
      upload({0, 1, 0, 0, -1, 0}, DType::int32, {3, 2}));
  EXPECT_EQ(map.shape(), (Dims{3, 2}));
  EXPECT_EQ(download<int32_t>(map), (std::vector{1, -1, 0, 3, -1, 1}));
}

TEST_P(KernelMap, BatchedWithADuplicate) {
  const Array source_boundaries = upload({0, 3, 5}, DType::int64);
  const Array target_boundaries = upload({0, 2, 4}, DType::int64);
  const Array map = query_sorted_index_with_offsets(
      context(), upload({0, 1, 1, 1, 2}, DType::int32, {5, 1}),
      upload({0, 1, 1, 3}, DType::int32, {4, 1}), upload({-1, 0, 1}, DType::int32, {3, 1}),
      {.source_batch_dims = source_boundaries, .target_batch_dims = target_boundaries});
  EXPECT_EQ(download<int64_t>(map), (Ints{-1, 0, -1, 4, 0, 2, 3, -1, 2, -1, 4, -1}));
}

TEST_P(KernelMap, ALonePointFindsItselfAnywhere) {
  for (const DType dtype : {DType::int32, DType::int64}) {
    const int64_t half = int64_t{1} << (8 * size_of(dtype) - 2);
    for (const int64_t value : {half - 1, half, -half - 1, half - 1 + half, -half - half}) {
      const Array point = upload({value}, dtype, {1, 1});
      EXPECT_EQ(integers(query_sorted_index_with_offsets(context(), point, point,
                                                         upload({0}, dtype, {1, 1}))),
                Ints{0});
    }
  }
}

TEST_P(KernelMap, ASumThatOverflowsMisses) {
  for (const DType dtype : {DType::int32, DType::int64}) {
    const int64_t top = dtype == DType::int32 ? INT32_MAX : INT64_MAX;
    const Array ends = upload({-top - 1, -1, top}, dtype, {3, 1});
    EXPECT_EQ(integers(query_sorted_index_with_offsets(context(), ends, ends,
                                                       upload({1, -1, top}, dtype, {3, 1}))),
              (Ints{-1, -1, -1, -1, -1, -1, 1, -1, -1}));
  }
}

TEST_P(KernelMap, EmptyInputs) {
  const Array none = upload({}, DType::int32, {0, 2});
  const Array two = upload({0, 0, 0, 1}, DType::int32, {2, 2});
  EXPECT_EQ(query_sorted_index_with_offsets(context(), two, none, two).shape(), (Dims{2, 0}));
  EXPECT_EQ(query_sorted_index_with_offsets(context(), two, two, none).shape(), (Dims{0, 2}));
  EXPECT_EQ(integers(query_sorted_index_with_offsets(context(), none, two, two)), Ints(4, -1));
}

TEST_P(KernelMap, ACloudWithoutSourcesMisses) {
  const auto map = [&](const Ints& boundaries) {
    const Array source_boundaries = upload(boundaries);
    const Array target_boundaries = upload({0, 1, 2});
    return integers(query_sorted_index_with_offsets(
        context(), upload({5}, DType::int32, {1, 1}), upload({5, 5}, DType::int32, {2, 1}),
        upload({0}, DType::int32, {1, 1}),
        {.source_batch_dims = source_boundaries, .target_batch_dims = target_boundaries}));
  };
  EXPECT_EQ(map({0, 1, 1}), (Ints{0, -1}));
  EXPECT_EQ(map({0, 0, 1}), (Ints{-1, 0}));
}

TEST_P(KernelMap, LastOfMoreDuplicatesThanAWindowHolds) {
  Ints values(size_t{2} * 40000, 7);
  values.insert(values.end(), {7, 8});
  const Array targets = upload({7, 7, 7, 8}, DType::int32, {2, 2});
  EXPECT_EQ(integers(query_sorted_index_with_offsets(
                context(), upload(values, DType::int32, {40001, 2}), targets,
                upload({0, -1, 0, 0}, DType::int32, {2, 2}))),
            (Ints{-1, 39999, 39999, 40000}));
}

TEST_P(KernelMap, EqualsADictionary) {
  int64_t hits = 0;
  for (int seed = 0; seed < scaled(200); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const MapCase drawn = MapCase::draw(random, 6000);
    const Batch& sources = drawn.sources;
    const Batch& targets = drawn.targets;
    const Array source_boundaries = upload(sources.boundaries);
    const Array target_boundaries = upload(targets.boundaries);
    const Ints expected = reference_map(sources, targets, drawn.offsets);
    const Array map = query_sorted_index_with_offsets(
        context(), upload(sources.values, sources.dtype, sources.shape()),
        upload(targets.values, targets.dtype, targets.shape()),
        View(drawn.offsets.data(), {drawn.num_offsets(), targets.dims}),
        {source_boundaries, target_boundaries, one_of(random, {DType::int32, DType::int64})});
    ASSERT_EQ(integers(map), expected);
    hits += std::ranges::count_if(expected, [](int64_t row) { return row >= 0; });
  }
  EXPECT_GT(hits, brief() ? 100 : 100000);
}

TEST_P(KernelMap, UnsortedRowsAreNamed) {
  const Array sorted = upload({0, 1, 0, 2, 1, 0}, DType::int32, {3, 2});
  const Array unsorted = upload({0, 1, 1, 0, 0, 2}, DType::int32, {3, 2});
  EXPECT_TRUE(refuses("sources must be sorted", [&] {
    query_sorted_index_with_offsets(context(), unsorted, sorted, sorted);
  }));
  EXPECT_TRUE(refuses("row 2, [0, 2], follows [1, 0]", [&] {
    query_sorted_index_with_offsets(context(), sorted, unsorted, sorted);
  }));
}

TEST_P(KernelMap, UncheckedDisorderNamesOnlyRealSources) {
  for (int seed = 0; seed < scaled(40); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Batch batch = Region::draw(random, 5000).fill(random, 5000, 1);
    const Array rows = upload(batch.values, batch.dtype, batch.shape());
    const Array offsets = kernel_offsets(batch.dims, {batch.dims > 4 ? 1 : 3});
    const Ints map = integers(
        query_sorted_index_with_offsets(context(), rows, rows, offsets, {.validate = false}));
    EXPECT_GE(std::ranges::min(map), -1);
    EXPECT_LT(std::ranges::max(map), 5000);
  }
}

TEST_P(KernelMap, AResultTooLargeForMemoryIsRefused) {
  const Array point = upload({0}, DType::int32, {1, 1});
  const View many(point.data(), DType::int32, {1 << 22, 1}, {0, 1}, context().device());
  EXPECT_TRUE(refuses<MemoryError>(
      "needs 70.4 TB", [&] { query_sorted_index_with_offsets(context(), point, many, many); }));
  EXPECT_EQ(integers(query_sorted_index_with_offsets(context(), point, point, point)), Ints{0});
}

TEST(MapTiles, CoverEachTargetOnceWithinItsCloud) {
  for (int seed = 0; seed < 50; ++seed) {
    Random random(seed);
    const int64_t rows = between(random, 1, 3000);
    const Batch batch =
        Region{DType::int32, {0}, {1}, 0}.fill(random, rows, between(random, 1, 40));
    detail::coords::MapProblem problem{};
    problem.targets.batches = {{batch.boundaries.data(), true}, batch.clouds(), rows};
    problem.sources = problem.targets;
    int64_t covered = 0;
    for (int64_t number = 0; number < detail::coords::count_tiles(problem.targets.batches, 64);
         ++number) {
      const detail::coords::MapTile tile = locate_tile(problem, 64, number);
      if (tile.targets.size() == 0) continue;
      ASSERT_EQ(tile.targets.begin, covered);
      ASSERT_GE(tile.targets.begin, tile.sources.begin);
      ASSERT_LE(tile.targets.end, std::min(tile.sources.end, covered + 64));
      covered = tile.targets.end;
    }
    ASSERT_EQ(covered, rows);
  }
}

TEST(MapPlan, FillsTheGpuWithinABlocksLimits) {
  for (const int64_t rows : Ints{1, 1000, 90000, 10000000}) {
    for (const int64_t offsets : Ints{1, 27, 125, 131, 343, 100003}) {
      detail::coords::MapProblem problem{};
      problem.sources.batches = problem.targets.batches = {{}, 1, rows};
      problem.num_offsets = offsets;
      const auto plan = detail::coords::cuda::plan_map(problem, 132);
      EXPECT_GE(plan.offsets, 1);
      EXPECT_LE(plan.offsets, plan.max_offsets);
      const int64_t blocks = (rows / plan.tile() + 1) * ((offsets - 1) / plan.offsets + 1);
      EXPECT_TRUE(blocks >= 120 || plan.items == 1) << rows << " rows, " << offsets << " offsets";
    }
  }
}

#if PLAIT_HAS_CUDA
PLAIT_TEST_ON_CUDA(MapKernel);

TEST_P(MapKernel, GivesOneAnswerUnderEveryPlan) {
  for (int seed = 0; seed < scaled(80); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed + 1000);
    const MapCase drawn = MapCase::draw(random, 6000);
    const detail::Operation op(context(), "map");
    std::vector<Array> arrays;
    const auto clouds_of = [&](const Batch& batch) {
      arrays.push_back(upload(batch.values, batch.dtype, batch.shape()));
      const void* rows = arrays.back().data();
      arrays.push_back(upload(batch.boundaries));
      return detail::Clouds{rows,
                            batch.dtype,
                            batch.dims,
                            {{arrays.back().data(), false}, batch.clouds(), batch.count()}};
    };
    const Array offsets = upload(drawn.offsets, DType::int64);
    detail::coords::MapProblem problem{clouds_of(drawn.sources),
                                       clouds_of(drawn.targets),
                                       {offsets.data(), true},
                                       drawn.num_offsets(),
                                       {}};
    const Ints expected = reference_map(drawn.sources, drawn.targets, drawn.offsets);
    for (const int items : {1, 2, 4, 6}) {
      if (items == 6 && !detail::coords::cuda::has_fixed_rows(problem)) continue;
      const Array map =
          upload(Ints(expected.size(), -7), one_of(random, {DType::int32, DType::int64}));
      problem.map = detail::sink_of(map);
      detail::coords::cuda::build_kernel_map(
          op, problem,
          {items, one_of(random, {1, 7, 128, 128}), one_of(random, {64, 4096, 32768, 32768})});
      ASSERT_EQ(integers(map), expected) << items << " items";
    }
  }
}
#endif

}  // namespace
}  // namespace plait::test
