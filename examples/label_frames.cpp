// Labels frame after frame with the network that examples/minkunet.py saves, and counts what each
// frame allocates. It runs on the CPU, or with the second argument "cuda" on the first GPU.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <plait/network.hpp>
#include <random>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace {

/// Counts what is asked of the system.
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

/// Rows of x, y and z, and what each point really is.
struct Frame {
  std::vector<float> points;
  std::vector<std::string_view> truth;

  void add(std::string_view name, float x, float y, float z) {
    points.insert(points.end(), {x, y, z});
    truth.push_back(name);
  }
};

/// A ball that drifts past a pole.
Frame capture(int number) {
  std::mt19937 random(number);
  std::uniform_real_distribution<float> uniform;
  std::normal_distribution<float> normal;
  const auto up_to = [&](float limit) { return limit * uniform(random); };
  Frame frame;
  for (int i = 0; i < 2000; ++i) frame.add("ground", up_to(6), up_to(6), up_to(0.1F));
  for (int i = 0; i < 200; ++i) {
    frame.add("pole", 4.5F + up_to(0.15F), 4.5F + up_to(0.15F), 0.3F + up_to(4));
  }
  const float travelled = 0.15F * static_cast<float>(number);
  for (int i = 0; i < 1500; ++i) {
    const float x = normal(random);
    const float y = normal(random);
    const float z = normal(random);
    const float scale = 0.9F / std::hypot(x, y, z);
    frame.add("ball", 1.5F + travelled + x * scale, 1.5F + y * scale, 1.2F + z * scale);
  }
  return frame;
}

void run(const plait::Context& device, const char* path) {
  Counter counter;
  plait::Arena arena(counter);
  const plait::Context context = device.with_allocator(arena);
  const plait::Network network(context, path);
  const std::vector<std::string>& classes = network.info().classes;
  const auto channels = static_cast<std::int64_t>(classes.size());
  if (network.info().results[0].level != 0 || network.info().results[0].channels != channels) {
    throw std::runtime_error("the network must score each voxel's classes, and name them");
  }

  for (int number = 0; number < 20; ++number) {
    const Frame frame = capture(number);
    const auto count = static_cast<std::int64_t>(frame.truth.size());
    const int before = counter.allocations;
    const plait::PointResults found =
        network.run_points(context, plait::View(frame.points.data(), {count, 3}),
                           {.result_dtype = plait::DType::float32});
    const plait::Array scores = plait::to_host(context, found.results[0].features);
    const plait::Array voxel_of = plait::to_host(context, found.inverse);

    int right = 0;
    for (std::int64_t point = 0; point < count; ++point) {
      const std::int64_t voxel = voxel_of.data<std::int64_t>()[point];
      if (voxel < 0) continue;
      const float* row = scores.data<float>() + voxel * channels;
      right += classes[std::max_element(row, row + channels) - row] == frame.truth[point] ? 1 : 0;
    }
    std::printf("frame %2d: %lld voxels, %.1f%% of points right, %d allocations\n", number,
                static_cast<long long>(scores.shape()[0]),
                100.0 * right / static_cast<double>(count), counter.allocations - before);
  }
}

}  // namespace

int main(int count, char** arguments) {
  const std::string_view device = count == 3 ? arguments[2] : "cpu";
  if (count < 2 || count > 3 || (device != "cpu" && device != "cuda")) {
    std::fputs("usage: label_frames minkunet.plait [cpu|cuda]\n", stderr);
    return 2;
  }
  try {
    run(device == "cuda" ? plait::Context::cuda() : plait::Context::cpu(), arguments[1]);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
