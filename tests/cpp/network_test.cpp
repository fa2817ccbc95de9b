// Network on files that are written here. tests/python/test_network.py compares it with models.
#include <cmath>
#include <fstream>
#include <random>
#include <thread>

#include "backend.hpp"
#include "network_files.hpp"

namespace plait::test {
namespace {

PLAIT_TEST_ON_BACKENDS(SavedNetwork);

using Floats = std::vector<float>;

/// Its results are twice the input, and the sums of pairs of cells with the weights 1 and 10.
NetworkParts pairs(std::map<std::string, std::string> more = {}, const std::string& input = "") {
  more.emplace("returns", "[0,1]");
  return NetworkParts("input axes=1" + input + R"(
features channels=1 dtype=float32
activation in=0 function=affine a=2
downsample from=0 stride=2
map sources=0 targets=1 offsets=0,1
operand shape=2,1,1
conv in=0 map=0 channels=1 weight=0
result node=1
result node=2)",
                      more, {{1, 10}});
}

Floats random_points(int64_t count, int seed) {
  std::mt19937 random(seed);
  Floats values(4 * count);
  for (float& value : values) value = static_cast<float>(random() % 1400) / 100;
  return values;
}

TEST_P(SavedNetwork, GivesEachResultWithItsRows) {
  const Network network = load(context(), pairs().bytes());
  const auto results =
      network.run(context(), upload(Floats{1, 2, 3, 4}, {4, 1}),
                  upload({5, 1, 0, 1}, DType::int64, {4, 1}), {.batch_dims = upload({0, 3, 3, 4})});
  ASSERT_EQ(results.size(), 2);
  EXPECT_EQ(download<float>(results[0].features), (Floats{2, 4, 6, 8}));
  EXPECT_EQ(integers(results[0].coordinates.value()), (Ints{5, 1, 0, 1}));
  EXPECT_EQ(integers(results[0].batch_dims.value()), (Ints{0, 3, 3, 4}));
  EXPECT_EQ(download<float>(results[1].features), (Floats{23, 10, 40}));
  EXPECT_EQ(integers(results[1].coordinates.value()), (Ints{0, 4, 0}));
  EXPECT_EQ(integers(results[1].batch_dims.value()), (Ints{0, 2, 2, 3}));
}

TEST_P(SavedNetwork, TakesHostArraysAndConvertsTypes) {
  const Network network =
      load(context(), pairs({{"returns", "[1,1]"}}).bytes(), {.dtype = DType::bfloat16});
  EXPECT_EQ(network.info().results[1].dtype, DType::bfloat16);
  const double features[] = {1, 2};
  const int32_t cells[] = {3, 2};
  for (const NetworkResult& result :
       network.run(context(), View(features, {2, 1}), View(cells, {2, 1}), {{}, DType::float32})) {
    EXPECT_EQ(download<float>(result.features), Floats{12});
    EXPECT_EQ(integers(result.coordinates.value()), Ints{2});
    EXPECT_FALSE(result.batch_dims);
  }
}

TEST_P(SavedNetwork, VoxelizesPointsAsTheFileSays) {
  const NetworkParts parts = pairs({{"voxel_size", "[0.5]"},
                                    {"origin", "[-1]"},
                                    {"axes", R"(["x"])"},
                                    {"fields", R"(["heat"])"},
                                    {"max_points", "[2]"}},
                                   " shape=4");
  const Network network = load(context(), parts.bytes());
  EXPECT_EQ(network.info().columns, (std::vector<std::string>{"x", "heat"}));
  const Floats points{0.9F, 1, -1, 2, 1, 3, -0.6F, 4, NAN, 5, -1.1F, 6, -0.7F, 7};
  const PointResults found = network.run_points(context(), upload(points, {7, 2}));
  EXPECT_EQ(integers(found.inverse), (Ints{1, 0, -1, 0, -1, -1, 0}));
  EXPECT_EQ(integers(found.results[0].coordinates.value()), (Ints{0, 3}));
  EXPECT_EQ(download<float>(found.results[0].features), (Floats{6, 2}));
}

TEST_P(SavedNetwork, KeepsVoxelsWithinTheGridWhateverTheRounding) {
  // The double before -75.2 + 752 * 0.1 lies in cell 752.
  const NetworkParts parts = pairs({{"voxel_size", "[0.1]"},
                                    {"origin", "[-75.2]"},
                                    {"axes", R"(["x"])"},
                                    {"fields", "[1]"},
                                    {"stride", "[2]"}},
                                   " shape=1503");
  const std::vector<double> points{-1e-15, -0.01};
  const PointResults found =
      load(context(), parts.bytes()).run_points(context(), upload(points, {2, 1}));
  EXPECT_EQ(integers(found.inverse), (Ints{-1, 0}));
  EXPECT_EQ(integers(found.results[0].coordinates.value()), Ints{1502});
}

TEST_P(SavedNetwork, RunsEveryLayerOnNoPoints) {
  const Network network = load(context(), every_layer().bytes());
  EXPECT_EQ(network.info().classes, (std::vector<std::string>{"a\u00e9", "\U0001F333"}));
  const PointResults found = network.run_points(context(), upload(Floats{}, {0, 4}));
  EXPECT_EQ(found.results[0].features.shape(), (Dims{0, 2}));
  EXPECT_EQ(found.results[2].features.shape(), Dims{4});
  EXPECT_EQ(download<float>(found.results[3].features), Floats(size_t{4} * 32 * 32));
}

TEST_P(SavedNetwork, RefusesBadInputAndGoesOn) {
  const Network network = load(context(), pairs({}, " shape=9 clouds=1").bytes());
  const Array one = upload(Floats{1, 1}, {2, 1});
  const auto run = [&](const View& features, const Ints& cells, const Dims& shape) {
    return network.run(context(), features, upload(cells, DType::int32, shape));
  };
  EXPECT_TRUE(
      refuses("1 channels, got 2", [&] { run(upload(Floats{1, 1}, {1, 2}), {0}, {1, 1}); }));
  EXPECT_TRUE(refuses("shape [N, 1]", [&] { run(one, {0, 1, 2, 3}, {2, 2}); }));
  EXPECT_TRUE(refuses("a row for each", [&] { run(one, {0}, {1, 1}); }));
  EXPECT_TRUE(refuses("duplicate coordinates", [&] { run(one, {3, 3}, {2, 1}); }));
  EXPECT_TRUE(refuses("within spatial_shape", [&] { run(one, {3, 9}, {2, 1}); }));
  EXPECT_TRUE(refuses("must have 1 clouds", [&] {
    network.run(context(), one, upload({0, 1}, DType::int32, {2, 1}), {upload({0, 1, 2})});
  }));
  EXPECT_TRUE(refuses("without a voxel_size", [&] { network.run_points(context(), one); }));
  EXPECT_TRUE(refuses<TypeError>(
      "dtype must be", [&] { load(context(), pairs().bytes(), {.dtype = DType::int8}); }));
  EXPECT_EQ(download<float>(run(one, {3, 2}, {2, 1})[1].features), Floats{11});
}

TEST_P(SavedNetwork, GoesOnAfterACloudThatDoesNotFit) {
  CountingAllocator allocator;
  allocator.limit = 3 << 20;
  const Context limited = context().with_allocator(allocator);
  const Network network = load(limited, every_layer().bytes());
  const Array small = upload(random_points(100, 1), {100, 4});
  const Floats before = download<float>(network.run_points(limited, small).results[0].features);
  const Array large = upload(random_points(200'000, 2), {200'000, 4});
  EXPECT_TRUE(refuses<MemoryError>("does not fit", [&] { network.run_points(limited, large); }));
  EXPECT_EQ(download<float>(network.run_points(limited, small).results[0].features), before);
}

TEST_P(SavedNetwork, KeepsOneCopyOfConvertedWeights) {
  const NetworkParts parts(R"(input axes=1
features channels=256 dtype=float32
operand shape=1,256,256
conv in=0 channels=256 weight=0
conv in=1 channels=256 weight=0
result node=2)");
  CountingAllocator allocator;
  {
    const Network network =
        load(context().with_allocator(allocator), parts.bytes(), {.dtype = DType::float16});
    EXPECT_GE(allocator.held, 2 * 256 * 256);
    EXPECT_LT(allocator.held, 3 * 256 * 256);
  }
  EXPECT_EQ(allocator.held, 0);
}

TEST_P(SavedNetwork, AllocatesOnlyItsResultsOnceWarm) {
  NetworkParts parts = every_layer();
  parts.metadata["returns"] = "[0,1]";
  std::string& graph = parts.metadata["graph"];
  graph.erase(graph.find("\nresult node=8"));
  parts.metadata.erase("vectors");
  CountingAllocator allocator;
  const Context counted = context().with_allocator(allocator);
  const Network network = load(counted, parts.bytes());
  // A GPU's two slabs go back to the allocator after each run.
  const int slabs = context().device().is_cuda() ? 2 : 0;
  for (int frame = 0; frame < 8; ++frame) {
    const int64_t count = frame < 2 ? 3000 : 3000 - 400 * (frame - 2);
    const Array points = upload(random_points(count, frame), {count, 4});
    allocator.allocations = 0;
    const PointResults found = network.run_points(counted, points);
    const int for_points = allocator.allocations.exchange(0);
    const Array& cells = found.results[0].coordinates.value();
    const Array features = upload(Floats(3 * cells.shape()[0]), {cells.shape()[0], 3});
    network.run(counted, features, cells);
    if (frame < 2) continue;
    EXPECT_EQ(for_points, 5 + slabs) << frame;
    EXPECT_EQ(allocator.allocations, 4 + slabs) << frame;
  }
}

TEST_P(SavedNetwork, ServesSeveralThreads) {
  const Network network = load(context(), every_layer().bytes());
  const auto run = [&](int seed) {
    const int64_t count = 200 + 300 * seed;
    const Floats points = random_points(count, seed);
    return download<float>(
        network.run_points(context(), View(points.data(), {count, 4})).results[0].features);
  };
  std::vector<std::vector<Floats>> found(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int seed = 0; seed < 4; ++seed) {
      threads.emplace_back([&, seed] {
        for (int i = 0; i < 5; ++i) found[seed].push_back(run(seed));
      });
    }
  }
  for (int seed = 0; seed < 4; ++seed) EXPECT_EQ(found[seed], std::vector(5, run(seed)));
}

TEST(SavedNetworkFile, IsReadFromAPath) {
  const std::string path = testing::TempDir() + "plait-network-test.plait";
  std::ofstream(path, std::ios::binary) << pairs().bytes();
  EXPECT_EQ(Network(Context::cpu(), path).info().results.size(), 2);
  std::ofstream(path) << "x,y,z\n1,2,3\n";
  EXPECT_TRUE(refuses("is not a network", [&] { Network(Context::cpu(), path); }));
  EXPECT_EQ(std::remove(path.c_str()), 0);
  EXPECT_TRUE(refuses("cannot read", [&] { Network(Context::cpu(), path); }));
}

}  // namespace
}  // namespace plait::test
