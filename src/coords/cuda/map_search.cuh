// A block's part of a kernel map, by binary search of sorted keys in shared memory (map_problem.hpp
// explains tiles, groups and windows).
//
// A block owns a tile of targets and up to 128 offsets. A warp owns 32 * Items consecutive targets,
// and a lane every 32nd of those. As many windows as fit are staged in shared memory as keys, and
// rows that they share are staged only once. A thread then takes each group's offsets from last to
// first. Offsets that differ only on the last axis form a run: one binary search finds the run's
// last probe, and the others step back from there.
//
// A sink stores the answers. It has the type `Index` of an entry, and two functions:
//
//   tag_of(k)                            An even word that stands for the block's offset k.
//   take(tag, entries, left, only_hits)  Takes a thread's entries. Entry i has a target if
//                                        32 * i < left. With `only_hits`, a -1 changes nothing.
#pragma once

#include "coords/cuda/map_probes.cuh"
#include "coords/cuda/map_setup.cuh"

namespace plait::detail::coords::cuda::mapping {

/// One offset, as the search needs it.
struct alignas(16) Step {
  uint64_t key;
  /// The sink's tag, with bit 0 set if the offset continues a run.
  uintptr_t tag;
};

template <class T, int Dims>
struct Shared {
  Setup<T, Dims> setup;
  Step steps[max_offsets];
  /// Where each group's window begins among the staged keys.
  int slots[max_offsets];
};

/// The place in the tile of the calling thread's first target.
template <int Items>
__device__ __forceinline__ int first_target() {
  return warp_id() * Items * warp_size + lane_id();
}

/// The fallback for a tile whose box is too large for keys, or whose window has too many pieces. It
/// compares whole rows, in a binary search of global memory.
template <int Items, class T, int Dims, class Sink>
__device__ __forceinline__ void search_directly(const Work<T, Dims>& work,
                                                const Setup<T, Dims>& setup, int group,
                                                Sink& sink) {
  const Range window = setup.windows[group];
  const int left = static_cast<int>(work.tile.targets.size()) - first_target<Items>();
#pragma unroll 1
  for (int rank = setup.group_begins[group]; rank < setup.group_begins[group + 1]; ++rank) {
    typename Sink::Index entries[Items] = {};
#pragma unroll 1
    for (int i = 0; i < Items && i * warp_size < left; ++i) {
      const auto target = work.target(work.tile.targets.end - left + i * warp_size);
      int64_t found = -1;
      partition_point(window.begin, window.end, [&](int64_t source) {
        const int order =
            compare_to_probe<T>(work.source(source), target, setup.sorted(rank), work.dims());
        if (order == 0) found = source;
        return order <= 0;
      });
#pragma unroll
      for (int own = 0; own < Items; ++own) {  // which keeps them in registers
        if (own == i) entries[own] = static_cast<typename Sink::Index>(found);
      }
    }
    sink.take(sink.tag_of(setup.order[rank]), entries, left, false);
  }
}

/// A block's search with packed keys.
template <class T, int Dims, int Items, class Key, class Sink>
class TileSearch {
 public:
  __device__ __forceinline__ TileSearch(const Work<T, Dims>& work, Shared<T, Dims>& shared,
                                        Key* staged, Sink& sink)
      : work_(work), shared_(shared), setup_(shared.setup), staged_(staged), sink_(sink) {}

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
        if (first_target<Items>() - lane_id() < count()) {
          answer<false>(group, setup_.windows[group], shared_.slots[group]);
        }
      }
      if (group < setup_.num_groups) __syncthreads();
    }
  }

 private:
  using Index = typename Sink::Index;

  __device__ int count() const { return static_cast<int>(work_.tile.targets.size()); }

  /// Packs this thread's targets into registers, and the offsets into `shared_.steps`.
  __device__ __forceinline__ void prepare() {
    const int dims = work_.dims();
    const T* rows = work_.target_at(work_.tile.targets.begin);
#pragma unroll
    for (int i = 0; i < Items; ++i) {
      const int target = min(first_target<Items>() + i * warp_size, count() - 1);
      targets_[i] = setup_.keys.template of_target<Key>(
          work_.scaled(rows + target * dims, work_.target_scale), dims);
    }
    const int rank = thread_id();
    if (rank == 0) staged_[0] = 0;
    if (rank >= work_.num_offsets) return;
    const bool continues =
        rank + 1 < work_.num_offsets && dims > 1 &&
        compare_rows(setup_.sorted(rank), setup_.sorted(rank + 1), dims - 1) == 0;
    shared_.steps[rank] = {setup_.keys.template of_offset<Key>(setup_.sorted(rank), dims),
                           sink_.tag_of(setup_.order[rank]) | (continues ? 1U : 0U)};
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
      stage_rows(work_.source_at(fresh), size, staged_ + used);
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
        keys[i] = setup_.keys.template of_source<Key>(
            work_.scaled(rows + row * dims, work_.source_scale), dims);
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
      return search_directly<Items>(work_, setup_, group, sink_);
    }
#pragma unroll 1
    for (int64_t begin = window.begin; begin < window.end; begin += capacity - 1) {
      const Range piece{begin, min(begin + capacity - 1, window.end)};
      stage_rows(work_.source_at(begin), static_cast<int>(piece.size()), staged_ + 1);
      __syncthreads();
      if (first_target<Items>() - lane_id() < count()) answer<true>(group, piece, 1);
      __syncthreads();
    }
  }

  /// Gives the sink the entries of this thread's targets for each offset of a group, whose window
  /// is staged from `slot` on. A piece after the first leaves the entries that it has no source
  /// for.
  template <bool IsPiece>
  __device__ __forceinline__ void answer(int group, Range window, int slot) {
    const bool only_hits = IsPiece && window.begin > setup_.windows[group].begin;
    constexpr uint32_t key_bytes = sizeof(Key);
    const auto keys = static_cast<uint32_t>(__cvta_generic_to_shared(staged_ + slot));
    const auto row_of_address_0 = static_cast<Index>(window.begin - keys / key_bytes);
    const int size = static_cast<int>(window.size()) + 1;
    const int left = count() - first_target<Items>();
    const int first_rank = setup_.group_begins[group];
    Probes<Key, Items> probes{};
#pragma unroll 1
    for (int rank = setup_.group_begins[group + 1] - 1; rank >= first_rank; --rank) {
      const Step step = shared_.steps[rank];
#pragma unroll
      for (int i = 0; i < Items; ++i) probes.keys[i] = targets_[i] + static_cast<Key>(step.key);
      if ((step.tag & 1U) == 0 || !probes.step_back()) probes.search(keys - key_bytes, size);
      Index entries[Items];
#pragma unroll
      for (int i = 0; i < Items; ++i) {
        const Index row = row_of_address_0 + static_cast<int>(probes.at[i] / key_bytes);
        entries[i] = probes.seen[i] == probes.keys[i] ? row : -1;
      }
      sink_.take(step.tag & ~uintptr_t{1}, entries, left, only_hits);
    }
  }

  const Work<T, Dims>& work_;
  Shared<T, Dims>& shared_;
  const Setup<T, Dims>& setup_;
  Key* staged_;
  Sink& sink_;
  Key targets_[Items];
};

/// Answers a block's offsets for its tile. The launch has `window_bytes` of dynamic shared memory.
template <int Items, class T, int Dims, class Offsets, class Sink>
__device__ __forceinline__ void search_tile(const Work<T, Dims>& work, const Offsets& offsets,
                                            int window_bytes, Sink& sink) {
  __shared__ Shared<T, Dims> shared;
  extern __shared__ uint64_t staged[];
  set_up<Items>(work, offsets, shared.setup);
  const uint64_t volume = shared.setup.keys.volume;
  if (volume == 0) {
    for (int group = 0; group < shared.setup.num_groups; ++group) {
      search_directly<Items>(work, shared.setup, group, sink);
    }
  } else if (volume <= UINT32_MAX) {
    auto* keys = reinterpret_cast<uint32_t*>(staged);
    TileSearch<T, Dims, Items, uint32_t, Sink>(work, shared, keys, sink).run(window_bytes / 4);
  } else {
    TileSearch<T, Dims, Items, uint64_t, Sink>(work, shared, staged, sink).run(window_bytes / 8);
  }
}

}  // namespace plait::detail::coords::cuda::mapping
