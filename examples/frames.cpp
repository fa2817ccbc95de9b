// Voxelizes, maps and convolves frame after frame, and checks that a warm loop allocates nothing.
// It runs on the CPU, or with the argument "cuda" on the first GPU.
#include <cmath>
#include <cstdio>
#include <numbers>
#include <plait/convolution.hpp>
#include <plait/plait.hpp>
#include <string_view>
#include <vector>

namespace {

constexpr std::int64_t beams = 32;
constexpr std::int64_t steps = 1024;
constexpr std::int64_t channels = 16;

/// Counts what the arena asks of the system.
class Counter final : public plait::Allocator {
 public:
  plait::Block allocate(const plait::Request& request) override {
    ++allocations;
    return plait::default_allocator().allocate(request);
  }
  void release(const plait::Block& block) noexcept override {
    plait::default_allocator().release(block);
  }

  int allocations = 0;
};

/// One turn of a scanner that drives past a wavy wall.
void scan(int frame, std::vector<float>& points) {
  float* point = points.data();
  for (int beam = 0; beam < beams; ++beam) {
    for (int step = 0; step < steps; ++step) {
      const double angle = 2 * std::numbers::pi * step / steps;
      const double range = 12 + 2 * std::sin(5 * angle + 0.3 * frame);
      *point++ = static_cast<float>(range * std::cos(angle));
      *point++ = static_cast<float>(range * std::sin(angle));
      *point++ = static_cast<float>(range * 0.01 * (beam - 8));
    }
  }
}

int run(const plait::Context& device) {
  Counter counter;
  plait::Arena arena(counter);
  const plait::Context context = device.with_allocator(arena);

  // One feature of 1 a voxel and weights of 1: every output channel counts a voxel's neighbours.
  const plait::Array offsets = plait::kernel_offsets(3, {3});
  const std::vector<float> ones(beams * steps, 1.0F);
  const auto weights = plait::Array::copy_of(context, plait::View(ones.data(), {27, 1, channels}));
  const auto signal = plait::Array::copy_of(context, plait::View(ones.data(), {beams * steps, 1}));
  std::vector<float> host_points(3 * beams * steps);

  constexpr int warm_up = 4;
  int late_allocations = 0;
  for (int frame = 0; frame < 20; ++frame) {
    const int before = counter.allocations;
    scan(frame, host_points);
    const auto points =
        plait::Array::copy_of(context, plait::View(host_points.data(), {beams * steps, 3}));
    const plait::Voxels voxels = plait::voxelize(context, points, 0.2, {.features = signal});
    const std::int64_t count = voxels.coordinates.shape()[0];
    const plait::Array map = plait::query_sorted_index_with_offsets(
        context, voxels.coordinates, voxels.coordinates, offsets, {.validate = false});
    const plait::ConvPlan plan(context, map, count, {.validate = false});
    const plait::Array output = plait::sparse_conv(context, voxels.features.value(), weights, plan);

    const plait::Array values = plait::to_host(context, output);
    const plait::Array entries = plait::to_host(context, map);
    double total = 0;
    std::int64_t hits = 0;
    for (std::int64_t i = 0; i < values.size(); ++i) total += values.data<float>()[i];
    for (std::int64_t i = 0; i < entries.size(); ++i) hits += entries.data<int>()[i] >= 0 ? 1 : 0;
    std::printf("frame %2d: %lld voxels, %.2f neighbours each, %d allocations\n", frame,
                static_cast<long long>(count), total / static_cast<double>(count * channels),
                counter.allocations - before);
    if (total != static_cast<double>(hits * channels)) return 1;
    if (frame >= warm_up) late_allocations += counter.allocations - before;
  }
  return late_allocations == 0 ? 0 : 1;
}

}  // namespace

int main(int count, char** arguments) {
  const std::string_view device = count == 2 ? arguments[1] : "cpu";
  if (count > 2 || (device != "cpu" && device != "cuda")) {
    std::fputs("usage: frames [cpu|cuda]\n", stderr);
    return 2;
  }
  try {
    return run(device == "cuda" ? plait::Context::cuda() : plait::Context::cpu());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
