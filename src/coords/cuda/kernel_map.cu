// The kernel map on the GPU, by binary search of sorted keys in shared memory (map_problem.hpp
// explains tiles, groups and windows).
//
// A block owns a tile of targets and up to 128 offsets. A warp owns 32 * Items consecutive targets,
// and a lane every 32nd of those. As many windows as fit are staged in shared memory as keys, and
// rows that they share are staged only once. A thread then takes each group's offsets from last to
// first. Offsets that differ only on the last axis form a run: one binary search finds the run's
// last probe, and the others step back from there.
#include "coords/cuda/map_probes.cuh"
#include "coords/cuda/map_setup.cuh"
#include "core/cuda/launch.cuh"

namespace plait::detail::coords::cuda {
namespace mapping {
namespace {

/// One offset, as the search needs it.
struct alignas(16) Step {
  uint64_t key;
  /// The tile's part of this offset's row of the map, with bit 0 set if the offset continues a run.
  uintptr_t entries;
};

template <class T, int Dims>
struct Shared {
  Setup<T, Dims> setup;
  Step steps[max_offsets];
  /// Where each group's window begins among the staged keys.
  int slots[max_offsets];
};

/// The fallback for a tile whose box is too large for keys, or whose window has too many pieces. It
/// compares whole rows, in a binary search of global memory.
template <class T, int Dims>
__device__ __forceinline__ void search_directly(const Work<T, Dims>& work,
                                                const Setup<T, Dims>& setup, int group) {
  const Range window = setup.windows[group];
  const Range targets = work.tile.targets;
#pragma unroll 1
  for (int rank = setup.group_begins[group]; rank < setup.group_begins[group + 1]; ++rank) {
    const int64_t row = work.first_offset + setup.order[rank];
#pragma unroll 1
    for (int64_t target = targets.begin + thread_id(); target < targets.end; target += threads) {
      int64_t found = -1;
      partition_point(window.begin, window.end, [&](int64_t source) {
        const int order = compare_to_probe(work.source(source), work.target(target),
                                           setup.sorted(rank), work.dims());
        if (order == 0) found = source;
        return order <= 0;
      });
      work.problem.map.set(row * work.problem.targets.count() + target, found);
    }
  }
}

/// A block's search with packed keys. `Index` is the type of the map's entries.
template <class T, int Dims, int Items, class Key, class Index>
class TileSearch {
 public:
  __device__ __forceinline__ TileSearch(const Work<T, Dims>& work, Shared<T, Dims>& shared,
                                        Key* staged)
      : work_(work), shared_(shared), setup_(shared.setup), staged_(staged) {}

  /// Stages and searches every group's window. Shared memory has room for `capacity` keys.
  __device__ __forceinline__ void run(int capacity) {
    prepare();
    for (int group = 0; group < setup_.num_groups;) {
      const int end = stage(group, capacity);
      if (end == group) {
        answer_by_pieces(group++, capacity);
        continue;
      }
      __syncthreads();
      for (; group < end; ++group) {
        if (first_target() - lane_id() < count()) {
          answer<false>(group, setup_.windows[group], shared_.slots[group]);
        }
      }
      if (group < setup_.num_groups) __syncthreads();
    }
  }

 private:
  __device__ int count() const { return static_cast<int>(work_.tile.targets.size()); }
  __device__ static int first_target() { return warp_id() * Items * warp_size + lane_id(); }

  /// Packs this thread's targets into registers, and the offsets into `shared_.steps`.
  __device__ __forceinline__ void prepare() {
    const int dims = work_.dims();
    const T* rows = work_.target(work_.tile.targets.begin);
#pragma unroll
    for (int i = 0; i < Items; ++i) {
      const int target = min(first_target() + i * warp_size, count() - 1);
      targets_[i] = setup_.keys.template of_target<Key>(rows + target * dims, dims);
    }
    const int rank = thread_id();
    if (rank == 0) staged_[0] = 0;
    if (rank >= work_.num_offsets) return;
    const bool continues =
        rank + 1 < work_.num_offsets && dims > 1 &&
        compare_rows(setup_.sorted(rank), setup_.sorted(rank + 1), dims - 1) == 0;
    const int64_t row = work_.first_offset + setup_.order[rank];
    Index* entries = static_cast<Index*>(work_.problem.map.data) +
                     row * work_.problem.targets.count() + work_.tile.targets.begin;
    shared_.steps[rank] = {setup_.keys.template of_offset<Key>(setup_.sorted(rank), dims),
                           reinterpret_cast<uintptr_t>(entries) | (continues ? 1U : 0U)};
  }

  /// Stages the windows from `group` on that fit together, and returns the first that did not.
  __device__ __forceinline__ int stage(int group, int capacity) {
    int used = 1;
    int64_t covered = 0;
    for (; group < setup_.num_groups; ++group) {
      const Range window = setup_.windows[group];
      const int64_t fresh = max(window.begin, covered);
      if (window.end - fresh > capacity - used) break;
      const auto size = static_cast<int>(window.end - fresh);
      if (thread_id() == 0) shared_.slots[group] = used - static_cast<int>(fresh - window.begin);
      stage_rows(work_.source(fresh), size, staged_ + used);
      used += size;
      covered = window.end;
    }
    return group;
  }

  /// Packs `size` source rows into keys in shared memory.
  __device__ __forceinline__ void stage_rows(const T* rows, int size, Key* to) {
    constexpr int batch = Items + 1;  // a window is usually a little longer than the tile
    const int dims = work_.dims();
#pragma unroll 1
    for (int first = thread_id(); first < size; first += batch * threads) {
      Key keys[batch];
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        const int row = min(first + i * threads, size - 1);
        keys[i] = setup_.keys.template of_source<Key>(rows + row * dims, dims);
      }
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        if (first + i * threads < size) to[first + i * threads] = keys[i];
      }
    }
  }

  /// Answers a group whose window does not fit, by staging one piece of it after another.
  __device__ __forceinline__ void answer_by_pieces(int group, int capacity) {
    const Range window = setup_.windows[group];
    if (window.size() > int64_t{tuning::gpu_max_window_pieces} * capacity) {
      return search_directly(work_, setup_, group);
    }
#pragma unroll 1
    for (int64_t begin = window.begin; begin < window.end; begin += capacity - 1) {
      const Range piece{begin, min(begin + capacity - 1, window.end)};
      stage_rows(work_.source(begin), static_cast<int>(piece.size()), staged_ + 1);
      __syncthreads();
      if (first_target() - lane_id() < count()) answer<true>(group, piece, 1);
      __syncthreads();
    }
  }

  /// Writes the entries of this thread's targets for each offset of a group, whose window is staged
  /// from `slot` on. A piece after the first leaves the entries that it has no source for.
  template <bool IsPiece>
  __device__ __forceinline__ void answer(int group, Range window, int slot) {
    const bool only_hits = IsPiece && window.begin > setup_.windows[group].begin;
    constexpr uint32_t key_bytes = sizeof(Key);
    const auto keys = static_cast<uint32_t>(__cvta_generic_to_shared(staged_ + slot));
    const auto row_of_address_0 = static_cast<Index>(window.begin - keys / key_bytes);
    const int size = static_cast<int>(window.size()) + 1;
    const int left = count() - first_target();
    const int first_rank = setup_.group_begins[group];
    Probes<Key, Items> probes{};
#pragma unroll 1
    for (int rank = setup_.group_begins[group + 1] - 1; rank >= first_rank; --rank) {
      const Step step = shared_.steps[rank];
#pragma unroll
      for (int i = 0; i < Items; ++i) probes.keys[i] = targets_[i] + static_cast<Key>(step.key);
      if ((step.entries & 1U) == 0 || !probes.step_back()) probes.search(keys - key_bytes, size);
      Index* entries = reinterpret_cast<Index*>(step.entries & ~uintptr_t{1}) + first_target();
      asm("" : "+l"(entries));  // keeps one address for all the stores, not one each
#pragma unroll
      for (int i = 0; i < Items; ++i) {
        const Index row = row_of_address_0 + static_cast<int>(probes.at[i] / key_bytes);
        const Index entry = probes.seen[i] == probes.keys[i] ? row : -1;
        if (i * warp_size < left && (entry >= 0 || !only_hits))
          __stcs(entries + i * warp_size, entry);
      }
    }
  }

  const Work<T, Dims>& work_;
  Shared<T, Dims>& shared_;
  const Setup<T, Dims>& setup_;
  Key* staged_;
  Key targets_[Items];
};

template <class T, int Dims, int Items, class Index>
__global__ void __launch_bounds__(threads, MapPlan::resident_blocks)
    map_kernel(const __grid_constant__ MapProblem problem, MapPlan plan, int64_t first_tile,
               int64_t first_offset) {
  __shared__ Shared<T, Dims> shared;
  extern __shared__ uint64_t staged[];
  first_offset += int64_t{blockIdx.y} * plan.offsets;
  const Work<T, Dims> work{
      problem, locate_tile(problem, threads * Items, first_tile + blockIdx.x), first_offset,
      static_cast<int>(min<int64_t>(problem.num_offsets - first_offset, plan.offsets))};
  if (work.tile.targets.size() == 0) return;
  set_up<Items>(work, shared.setup);

  const uint64_t volume = shared.setup.keys.volume;
  if (volume == 0) {
    for (int group = 0; group < shared.setup.num_groups; ++group) {
      search_directly(work, shared.setup, group);
    }
  } else if (volume <= UINT32_MAX) {
    TileSearch<T, Dims, Items, uint32_t, Index>(work, shared, reinterpret_cast<uint32_t*>(staged))
        .run(plan.window_bytes / 4);
  } else {
    TileSearch<T, Dims, Items, uint64_t, Index>(work, shared, staged).run(plan.window_bytes / 8);
  }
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
