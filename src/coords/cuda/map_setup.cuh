// The prologue of the GPU's kernel map. A block sorts and groups its offsets, finds each group's
// window of sources, and lays out the tile's keys. Doing this in every block costs less than a
// launch of its own.
#pragma once

#include "coords/cuda/map_plan.hpp"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::coords::cuda::mapping {

inline constexpr int threads = MapPlan::threads;
inline constexpr int warps = threads / warp_size;
inline constexpr int max_offsets = MapPlan::max_offsets;
static_assert(warps >= max_dims && threads >= max_offsets);

/// A row that has been scaled, which stands for a pointer to its values.
template <class T, int Dims>
struct ScaledRow {
  T values[Dims];

  __device__ operator const T*() const { return values; }  // NOLINT(*-explicit-constructor)
};

/// A block's share of a map. Dims is the number of dimensions, or 0 to read it at run time.
template <class T, int Dims>
struct Work {
  static constexpr int widest = Dims > 0 ? Dims : max_dims;

  const Clouds& sources;
  const Clouds& targets;
  MapTile tile;
  int num_offsets;
  /// Positive factors for each axis of the rows, or null. They need Dims.
  const int32_t* source_scale = nullptr;
  const int32_t* target_scale = nullptr;

  __device__ int dims() const { return Dims > 0 ? Dims : targets.dims; }
  __device__ const T* source_at(int64_t row) const {
    return static_cast<const T*>(sources.data) + row * dims();
  }
  __device__ const T* target_at(int64_t row) const {
    return static_cast<const T*>(targets.data) + row * dims();
  }
  __device__ auto source(int64_t row) const { return scaled(source_at(row), source_scale); }
  __device__ auto target(int64_t row) const { return scaled(target_at(row), target_scale); }

  __device__ __forceinline__ static auto scaled(const T* row, const int32_t* scale) {
    if constexpr (Dims == 0) {
      return row;
    } else {
      ScaledRow<T, Dims> result;
#pragma unroll
      for (int axis = 0; axis < Dims; ++axis) {
        result.values[axis] = scale != nullptr ? row[axis] * scale[axis] : row[axis];
      }
      return result;
    }
  }
};

/// The prologue's results, in shared memory.
template <class T, int Dims>
struct Setup {
  int64_t offsets[max_offsets][Work<T, Dims>::widest];
  /// The offsets' numbers, in sorted order. Groups are ranges of this.
  uint8_t order[max_offsets];
  uint8_t group_begins[max_offsets + 1];
  int num_groups;
  /// Each group's window of sources. Neither end decreases from one group to the next.
  Range windows[max_offsets];
  T warp_lows[Work<T, Dims>::widest][warps];
  T warp_highs[Work<T, Dims>::widest][warps];
  Box target_box;
  Box offset_box;
  TileKeys<T> keys;

  __device__ const int64_t* sorted(int rank) const { return offsets[order[rank]]; }
};

/// Loads the block's offsets and finds their bounding box. Warp a takes axis a.
template <class T, int Dims, class Offsets>
__device__ __forceinline__ void load_offsets(const Work<T, Dims>& work, const Offsets& offsets,
                                             Setup<T, Dims>& setup) {
  const int axis = warp_id();
  if (axis >= work.dims()) return;
  int64_t low = INT64_MAX;
  int64_t high = INT64_MIN;
  for (int k = lane_id(); k < work.num_offsets; k += warp_size) {
    const int64_t delta = offset_for<T>(offsets(k * work.dims() + axis));
    setup.offsets[k][axis] = delta;
    low = min(low, delta);
    high = max(high, delta);
  }
  low = warp_min(low);
  high = warp_max(high);
  if (lane_id() == 0) {
    setup.offset_box.low[axis] = low;
    setup.offset_box.high[axis] = high;
  }
}

/// Finds the bounding box of each warp's targets.
template <int Items, class T, int Dims>
__device__ __forceinline__ void measure_targets(const Work<T, Dims>& work, Setup<T, Dims>& setup) {
  const T* rows = work.target_at(work.tile.targets.begin);
  const int last = static_cast<int>(work.tile.targets.size()) - 1;
  for (int axis = 0; axis < work.dims(); ++axis) {
    T low = __ldg(rows + min(thread_id(), last) * work.dims() + axis);
    T high = low;
#pragma unroll
    for (int i = 1; i < Items; ++i) {
      const T value = __ldg(rows + min(i * threads + thread_id(), last) * work.dims() + axis);
      low = min(low, value);
      high = max(high, value);
    }
    low = warp_min(low);
    high = warp_max(high);
    if (lane_id() == 0) {
      setup.warp_lows[axis][warp_id()] = low;
      setup.warp_highs[axis][warp_id()] = high;
    }
  }
}

/// Joins the warps' boxes, and lays out the tile's keys. One warp calls it.
template <class T, int Dims>
__device__ __forceinline__ void fit_keys(const Work<T, Dims>& work, Setup<T, Dims>& setup) {
  for (int axis = 0; axis < work.dims(); ++axis) {
    const T low = warp_min(setup.warp_lows[axis][lane_id() % warps]);
    const T high = warp_max(setup.warp_highs[axis][lane_id() % warps]);
    const int64_t scale = work.target_scale != nullptr ? work.target_scale[axis] : 1;
    if (lane_id() == 0) {
      setup.target_box.low[axis] = low * scale;
      setup.target_box.high[axis] = high * scale;
    }
  }
  if (lane_id() == 0) setup.keys.fit(setup.target_box, setup.offset_box, work.dims());
}

/// Fills `setup.order`, by a rank sort unless the offsets are already in order.
template <class T, int Dims>
__device__ __forceinline__ void sort_offsets(const Work<T, Dims>& work, Setup<T, Dims>& setup) {
  const int k = thread_id();
  if (k < work.num_offsets) setup.order[k] = k;
  const bool falls = k > 0 && k < work.num_offsets &&
                     compare_rows(setup.offsets[k - 1], setup.offsets[k], work.dims()) > 0;
  if (__syncthreads_or(falls) == 0) return;
  // A warp ranks one offset at a time against all of them.
  for (int ranked = warp_id(); ranked < work.num_offsets; ranked += warps) {
    int before = 0;
    for (int other = lane_id(); other < work.num_offsets; other += warp_size) {
      const int order = compare_rows(setup.offsets[other], setup.offsets[ranked], work.dims());
      before += order < (other < ranked ? 1 : 0) ? 1 : 0;
    }
    before = __reduce_add_sync(all_lanes, before);
    if (lane_id() == 0) setup.order[before] = ranked;
  }
  __syncthreads();
}

/// Divides the sorted offsets into groups that share their leading columns. One warp calls it.
template <class T, int Dims>
__device__ __forceinline__ void find_groups(const Work<T, Dims>& work, Setup<T, Dims>& setup) {
  int groups = 0;
  for (int first = 0; first < work.num_offsets; first += warp_size) {
    const int rank = first + lane_id();
    const bool head = rank < work.num_offsets &&
                      (rank == 0 || compare_rows(setup.sorted(rank - 1), setup.sorted(rank),
                                                 group_columns(work.dims())) != 0);
    const unsigned heads = __ballot_sync(all_lanes, head);
    if (head) setup.group_begins[groups + __popc(heads & lanes_below())] = rank;
    groups += __popc(heads);
  }
  if (lane_id() == 0) {
    setup.group_begins[groups] = work.num_offsets;
    setup.num_groups = groups;
  }
}

/// Finds each group's window by a 16-ary search. A warp takes a group: one half of it seeks the
/// first probe and the other half the last. Both stop early, and leave the window a little wide.
template <class T, int Dims>
__device__ __forceinline__ void find_windows(const Work<T, Dims>& work, Setup<T, Dims>& setup) {
  constexpr int ways = warp_size / 2;
  const int side = lane_id() / ways;
  const auto target = work.target(side == 0 ? work.tile.targets.begin : work.tile.targets.end - 1);
  for (int group = warp_id(); group < setup.num_groups; group += warps) {
    const int64_t* offset = setup.sorted(setup.group_begins[group + side] - side);
    int64_t begin = work.tile.sources.begin;
    const int64_t end = work.tile.sources.end;
    int64_t size = end - begin;
    while (size > tuning::gpu_spare_sources) {
      size = size / ways;
      const int64_t row = begin + (lane_id() % ways + 1) * (size + 1) - 1;
      const bool before =
          row < end && compare_to_probe<T>(work.source(row), target, offset, work.dims()) < side;
      begin += __popc(__ballot_sync(all_lanes, before) >> side * ways & 0xFFFFU) * (size + 1);
    }
    const int64_t last = __shfl_sync(all_lanes, min(begin + size, end), ways);
    if (lane_id() == 0) setup.windows[group] = {begin, max(begin, last)};
  }
}

/// Runs the whole prologue. Every thread of the block calls it. offsets(i) is value i of the
/// block's offsets, row by row.
template <int Items, class T, int Dims, class Offsets>
__device__ __forceinline__ void set_up(const Work<T, Dims>& work, const Offsets& offsets,
                                       Setup<T, Dims>& setup) {
  load_offsets(work, offsets, setup);
  measure_targets<Items>(work, setup);
  __syncthreads();
  sort_offsets(work, setup);
  if (warp_id() == 0) find_groups(work, setup);
  __syncthreads();
  find_windows(work, setup);
  if (warp_id() == warps - 1) fit_keys(work, setup);
  __syncthreads();
}

}  // namespace plait::detail::coords::cuda::mapping
