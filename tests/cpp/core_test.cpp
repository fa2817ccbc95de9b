// Tests of views, contexts, 16-bit floats, copies, prefix sums and allocators.
#include <array>
#include <cmath>
#include <numeric>

#include "clouds.hpp"
#include "core/half.hpp"
#include "primitives/scan.hpp"

namespace plait::test {
namespace {

PLAIT_TEST_ON_BACKENDS(Core);

/// Counts what passes through to the default allocator.
class Meter final : public Allocator {
 public:
  Block allocate(const Request& request) override {
    const Block block = default_allocator().allocate(request);
    ++calls;
    held += block.bytes;
    peak = std::max(peak, held);
    return block;
  }
  void release(const Block& block) noexcept override {
    held -= block.bytes;
    default_allocator().release(block);
  }

  int calls = 0;
  size_t held = 0;
  size_t peak = 0;
};

TEST(View, ChecksWhatItIsGiven) {
  const std::array<int32_t, 6> values{};
  const View view(values.data(), {2, 3});
  EXPECT_EQ(view.strides(), (Dims{3, 1}));
  EXPECT_TRUE(refuses("read-only", [&] { view.mutable_data(); }));
  EXPECT_TRUE(refuses<TypeError>("asked for float32", [&] { view.data<float>(); }));
  EXPECT_TRUE(refuses("negative", [&] { (void)View(values.data(), {2, -3}); }));
  EXPECT_TRUE(refuses("2^63", [&] { (void)View(values.data(), {INT64_MAX, 2}); }));
}

TEST(Context, SaysWhyAGpuCannotBeUsed) {
  EXPECT_TRUE(refuses("cannot use a GPU: ", [] { Context::cuda(cuda_device_count()); }));
}

TEST(Float16, RoundsToNearestEven) {
  using detail::Float16;
  const auto value_of = [](int bits) {
    return static_cast<float>(detail::same_bits<Float16>(static_cast<uint16_t>(bits)));
  };
  EXPECT_EQ(value_of(1), 0x1p-24F);
  EXPECT_EQ(value_of(0x7BFF), 65504.0F);
  for (int bits = 0; bits < 0x7BFF; ++bits) {
    const float middle = (value_of(bits) + value_of(bits + 1)) / 2;
    ASSERT_EQ(Float16(-value_of(bits)).bits, bits | 0x8000);
    ASSERT_EQ(Float16(middle).bits, bits + bits % 2);
    ASSERT_EQ(Float16(std::nextafter(middle, INFINITY)).bits, bits + 1);
  }
  EXPECT_EQ(static_cast<float>(Float16(65520.0F)), INFINITY);
  EXPECT_TRUE(std::isnan(static_cast<float>(Float16(NAN))));
}

TEST_P(Core, CopiesStridedViews) {
  Ints values(24);
  std::iota(values.begin(), values.end(), 0);
  const Array array = upload(values, DType::int64);
  const Ints expected{20, 20, 22, 22, 8, 8, 10, 10};
  const View on_device(array.data<int64_t>() + 20, DType::int64, {2, 1, 2, 2}, {-12, 5, 2, 0},
                       context().device());
  const View on_host(&values[20], DType::int64, on_device.shape(), on_device.strides(),
                     Device::cpu());
  EXPECT_EQ(integers(on_device), expected);
  EXPECT_EQ(integers(Array::copy_of(context(), on_host)), expected);
}

TEST_P(Core, ScanSumsWhatCameBefore) {
  Random random(0);
  for (const int64_t count : {0, 1, 513, 32768, 100001}) {
    Ints values(count);
    for (int64_t& value : values) value = between(random, 0, int64_t{1} << 40);
    const Array array = upload(values, DType::int64);
    const detail::Operation op(context(), "scan");
    using namespace detail;
    PLAIT_ON_DEVICE(exclusive_scan, op, array.mutable_data<int64_t>(), count);
    std::exclusive_scan(values.begin(), values.end(), values.begin(), int64_t{0});
    ASSERT_EQ(integers(array), values);
  }
}

TEST_P(Core, AWarmArenaAllocatesNothing) {
  Meter meter;
  {
    Arena arena(meter);
    const Context frame_context = context().with_allocator(arena);
    const Array offsets = kernel_offsets(3, {3});
    Random random(0);
    int warm_calls = 0;
    for (int frame = 0; frame < 8; ++frame) {
      if (frame == 2) warm_calls = meter.calls;
      const Batch points = Region{DType::int32, {0, 0, 0}, {40, 40, 40}, 0}.fill(
          random, between(random, 19500, 20500), 1);
      const Voxels voxels =
          voxelize(frame_context, upload(points.values, points.dtype, points.shape()), 2.0);
      query_sorted_index_with_offsets(frame_context, voxels.coordinates, voxels.coordinates,
                                      offsets);
    }
    EXPECT_GT(warm_calls, 0);
    EXPECT_EQ(meter.calls, warm_calls);
    EXPECT_EQ(arena.reserved_bytes(), meter.held);
  }
  EXPECT_EQ(meter.held, 0);
}

TEST_P(Core, ScratchIsAtMostFortyBytesAPoint) {
  constexpr int64_t count = 80000;
  Random random(0);
  const Batch batch = Region{DType::int32, {0, 0, 0}, {99, 99, 99}, 0}.fill(random, count, 1);
  const Batch sorted = batch.permuted(reference_order(batch));
  const Array rows = upload(sorted.values, sorted.dtype, sorted.shape());
  Meter meter;
  arg_sort_coordinates(context().with_allocator(meter), rows);
  EXPECT_LE(meter.peak, (4 + 40) * count);
  query_sorted_index_with_offsets(context().with_allocator(meter), rows, rows,
                                  kernel_offsets(3, {3}));
  EXPECT_LE(meter.peak, (27 * 4 + 40) * count);
}

}  // namespace
}  // namespace plait::test
