// The kernel map on the GPU, as a table with an entry for each offset and target.
#include "coords/cuda/map_search.cuh"
#include "core/cuda/launch.cuh"

namespace plait::detail::coords::cuda {
namespace mapping {
namespace {

/// Stores a block's entries. A tag is the address of the tile's part of an offset's row.
template <int Items, class Entry>
struct TableSink {
  using Index = Entry;

  const MapProblem& problem;
  int64_t first_offset;
  int64_t tile_begin;

  __device__ uintptr_t tag_of(int k) const {
    return reinterpret_cast<uintptr_t>(static_cast<Index*>(problem.map.data) +
                                       (first_offset + k) * problem.targets.count() + tile_begin);
  }

  __device__ __forceinline__ void take(uintptr_t tag, const Index (&entries)[Items], int left,
                                       bool only_hits) const {
    Index* to = reinterpret_cast<Index*>(tag) + first_target<Items>();
    asm("" : "+l"(to));  // keeps one address for all the stores, not one each
#pragma unroll
    for (int i = 0; i < Items; ++i) {
      if (i * warp_size < left && (entries[i] >= 0 || !only_hits))
        __stcs(to + i * warp_size, entries[i]);
    }
  }
};

template <class T, int Dims, int Items, class Index>
__global__ void __launch_bounds__(threads, MapPlan::resident_blocks)
    map_kernel(const __grid_constant__ MapProblem problem, MapPlan plan, int64_t first_tile,
               int64_t first_offset) {
  first_offset += int64_t{blockIdx.y} * plan.offsets;
  const Work<T, Dims> work{
      problem.sources, problem.targets,
      locate_tile(problem, threads * Items, first_tile + blockIdx.x),
      static_cast<int>(min<int64_t>(problem.num_offsets - first_offset, plan.offsets))};
  if (work.tile.targets.size() == 0) return;
  TableSink<Items, Index> sink{problem, first_offset, work.tile.targets.begin};
  const auto offsets = [&](int i) { return problem.offset_value(first_offset * work.dims() + i); };
  search_tile<Items>(work, offsets, plan.window_bytes, sink);
}

/// Returns the instance of map_kernel for the plan's tile and the map's type.
template <class T, int Dims>
auto kernel_for(const MapProblem& problem, const MapPlan& plan) {
  return visit_index(problem.map.size == 4 ? DType::int32 : DType::int64, [&]<class Index>(Index) {
    if (plan.items == 1) return &map_kernel<T, Dims, 1, Index>;
    if constexpr (Dims != 0) {
      if (plan.items == 6) return &map_kernel<T, Dims, 6, Index>;
    }
    return plan.items == 2 ? &map_kernel<T, Dims, 2, Index> : &map_kernel<T, Dims, 4, Index>;
  });
}

}  // namespace
}  // namespace mapping

void build_kernel_map(const Operation& op, const MapProblem& problem, const MapPlan& plan) {
  const auto kernel = problem.targets.dtype == DType::int64
                          ? mapping::kernel_for<int64_t, 0>(problem, plan)
                      : has_fixed_rows(problem) ? mapping::kernel_for<int32_t, 3>(problem, plan)
                                                : mapping::kernel_for<int32_t, 0>(problem, plan);
  const int64_t tiles = count_tiles(problem.targets.batches, plan.tile());
  const int64_t chunks = ceil_div<int64_t>(problem.num_offsets, plan.offsets);
  for (int64_t tile = 0; tile < tiles; tile += Grid::max_blocks) {
    for (int64_t chunk = 0; chunk < chunks; chunk += Grid::max_layers) {
      const Grid grid{.blocks = min(tiles - tile, Grid::max_blocks),
                      .threads = MapPlan::threads,
                      .shared_bytes = static_cast<size_t>(plan.window_bytes),
                      .layers = min(chunks - chunk, Grid::max_layers)};
      launch(op, kernel, grid, problem, plan, tile, chunk * plan.offsets);
    }
  }
}

void build_kernel_map(const Operation& op, const MapProblem& problem) {
  build_kernel_map(op, problem, plan_map(problem, limits_of(op.device()).multiprocessors));
}

}  // namespace plait::detail::coords::cuda
