// Tests of how Plait adapts to other GPUs' limits, and to the streams that users run on.
#include <thread>

#include "backend.hpp"
#include "core/cuda/limits.hpp"
#include "knn/cost.hpp"

namespace plait::test {
namespace {

using detail::cuda::DeviceLimits;
using detail::cuda::lower_limits;

constexpr DeviceLimits h100{132, 232448, 90, 1, 2};

TEST(DeviceLimits, SettingsOnlyLower) {
  const DeviceLimits small = lower_limits(h100, "shared=101376,multiprocessors=46");
  EXPECT_EQ(small.shared_bytes, 101376);
  EXPECT_EQ(small.multiprocessors, 46);
  EXPECT_EQ(small.capability, 90);
  EXPECT_EQ(lower_limits(small, "shared=166912").shared_bytes, 101376);
  EXPECT_EQ(lower_limits(h100, "memory_pools=0").memory_pools, 0);
  EXPECT_EQ(lower_limits(h100, "").multiprocessors, 132);
}

TEST(DeviceLimits, BadSettingsAreRefusedByName) {
  for (const char* text : {"shared", "shared=", "shared=99kB", "shared=49152", "cores=4",
                           "multiprocessors=0", ",", "shared=99999999999"}) {
    EXPECT_TRUE(refuses("PLAIT_DEVICE_LIMITS", [&] { lower_limits(h100, text); })) << text;
  }
}

TEST(DeviceLimits, SharedMemoryBoundsTheResidentBlocks) {
  EXPECT_EQ(h100.resident_blocks(2, 59136), 264);
  EXPECT_EQ(lower_limits(h100, "shared=101376,multiprocessors=46").resident_blocks(2, 59136), 46);
}

TEST(KnnCost, SlowFloat64FavoursTheFilter) {
  detail::neighbors::SearchShape shape{100'000, 256, 1, 8, 4, DType::float64, true};
  EXPECT_NE(choose_algorithm(shape), KnnAlgorithm::filter);
  shape.float64_ratio = 64;
  EXPECT_EQ(choose_algorithm(shape), KnnAlgorithm::filter);
}

TEST(Arena, KeepsEachThreadsDefaultStreamApart) {
  Arena arena;
  const auto use_once = [&](std::uintptr_t handle) {
    const Dims shape{100};
    auto* stream = reinterpret_cast<Stream>(handle);  // NOLINT(performance-no-int-to-ptr)
    const Block block = arena.allocate({Device::cpu(), stream, DType::uint8, shape, 100, true});
    arena.release(block);
    return block.data;
  };
  constexpr std::uintptr_t legacy = 1;
  constexpr std::uintptr_t per_thread = 2;
  const void* own = use_once(per_thread);
  const void* common = use_once(legacy);
  std::thread([&] {
    EXPECT_NE(use_once(per_thread), own);
    EXPECT_EQ(use_once(legacy), common);
  }).join();
  EXPECT_EQ(use_once(per_thread), own);
}

}  // namespace
}  // namespace plait::test
