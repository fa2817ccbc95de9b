// The kernel map on the CPU: sorts the offsets, and gives each thread runs of tiles of targets.
#include <algorithm>

#include "coords/cpu/map_tile.hpp"
#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/parallel.hpp"

namespace plait::detail::coords::cpu {
namespace {

template <class T>
MapParams make_params(const MapProblem& problem, std::span<Offset> offsets) {
  const int dims = problem.targets.dims;
  Box box{};
  for (int64_t k = 0; k < problem.num_offsets; ++k) {
    offsets[k].row = k;
    for (int axis = 0; axis < dims; ++axis) {
      const int64_t delta = offset_for<T>(problem.offsets[k * dims + axis]);
      offsets[k].delta[axis] = delta;
      box.low[axis] = k == 0 ? delta : min(box.low[axis], delta);
      box.high[axis] = k == 0 ? delta : max(box.high[axis], delta);
    }
  }
  std::ranges::sort(offsets, [dims](const Offset& a, const Offset& b) {
    return compare_rows(a.delta, b.delta, dims) < 0;
  });
  return {problem, offsets.data(), box};
}

template <class T>
void map_tiles(const Operation& op, const MapProblem& problem) {
  const auto offsets = op.scratch<Offset>(problem.num_offsets);
  const MapParams params = make_params<T>(problem, std::span(offsets.data(), problem.num_offsets));
  const int64_t tiles = count_tiles(problem.targets.batches, tuning::cpu_tile_targets);
  const int threads = op.threads();
  const auto buffers = op.scratch<MapBuffers>(min<int64_t>(threads, tiles));
  const int64_t run = ceil_div(tiles, tuning::cpu_tasks_per_thread * threads);
  parallel_tasks(threads, ceil_div(tiles, run), [&](int64_t task, int worker) {
    for (int64_t number = task * run; number < min(tiles, (task + 1) * run); ++number) {
      const MapTile tile = locate_tile(problem, tuning::cpu_tile_targets, number);
      if (tile.targets.size() == 0) continue;
      visit_isa(
          [&]<class Isa>(Isa isa) { map_tile<Isa, T>(isa, params, tile, buffers.data()[worker]); });
    }
  });
}

}  // namespace

void build_kernel_map(const Operation& op, const MapProblem& problem) {
  visit_index(problem.targets.dtype, [&]<class T>(T) { map_tiles<T>(op, problem); });
}

}  // namespace plait::detail::coords::cpu
