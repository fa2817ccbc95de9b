// Counts and fills the rows of a radius graph on the GPU. A warp owns a query, and one *walk* of
// it finds its neighbours, up to 32 at a time and in any order. The rows are sorted afterwards.
//
// A Walker serves `turns` queries. `row_at(turn)` is a query's number, and `walk(turn, visit)` has
// every lane call visit(distance, index, inside). Its type `Real` is the working type. A query that
// `is_shared(turn)` has a warp in each of the walker's `layers`, which walks a slice of the
// references.
#pragma once

#include "knn/cuda/sorting_networks.cuh"
#include "knn/graph/graph.hpp"
#include "knn/graph/tuning.hpp"
#include "knn/products.hpp"

namespace plait::detail::neighbors::cuda {

inline constexpr int graph_warps = 4;
inline constexpr int graph_threads = graph_warps * warp_size;

inline Grid graph_grid(int64_t turns, int64_t layers = 1) {
  return {
      .blocks = ceil_div<int64_t>(turns, graph_warps), .threads = graph_threads, .layers = layers};
}

/// Returns the layers that fill the GPU, for so many queries that each walk so many references.
inline int64_t layers_for(int64_t queries, int64_t references) {
  return clamp<int64_t>(min(full_scan_warps / queries, references / references_per_slice), 1,
                        max_slices);
}

__device__ __forceinline__ int64_t own_turn() {
  // The shuffle tells the compiler that a warp agrees on this.
  return int64_t{blockIdx.x} * graph_warps + __shfl_sync(all_lanes, warp_id(), 0);
}

struct GraphMemory {
  const int64_t* offsets;
  void* distances;
  IntegerSink indices;
};

inline GraphMemory memory_of(const RadiusGraph& graph) {
  return {graph.offsets.data<int64_t>(), graph.distances.mutable_data(), sink_of(graph.indices)};
}

/// One row of a graph whose distances are still keys (knn/products.hpp).
template <class T>
struct RowMemory {
  KeyOf<T>* keys;
  uint32_t* indices;
  /// The words of an index, whose low one is the whole of it.
  int words;
  uint32_t length;

  __device__ __forceinline__ RowMemory(const GraphMemory& graph, int64_t row)
      : keys(static_cast<KeyOf<T>*>(graph.distances) + graph.offsets[row]),
        indices(static_cast<uint32_t*>(graph.indices.data) +
                graph.offsets[row] * (graph.indices.size / 4)),
        words(graph.indices.size / 4),
        length(static_cast<uint32_t>(graph.offsets[row + 1] - graph.offsets[row])) {}

  __device__ __forceinline__ Candidate<KeyOf<T>> at(uint32_t place) const {
    return {indices[place * words], keys[place]};
  }

  /// Does nothing past the row's end.
  __device__ __forceinline__ void set(uint32_t place, Candidate<KeyOf<T>> entry) const {
    if (place >= length) return;
    keys[place] = entry.distance;
    if (words == 1) {
      indices[place] = entry.index;
    } else {
      reinterpret_cast<uint64_t*>(indices)[place] = entry.index;
    }
  }
};

/// What the count leaves for the fill.
struct RowCounts {
  /// Each row's length, in the place of its offset.
  int64_t* lengths;
  /// The entries of the rows that may be long. Only those count towards max_counted_entries, so few
  /// rows take an atomic.
  unsigned long long* long_total;
  /// Unless it is null, the first 32 candidates of each row. Shorter rows need no second walk.
  void* kept;
  /// How much of each shared row is filled.
  uint32_t* filled;
  /// A flag that some row of this launch does.
  int64_t* walks_again;

  /// Whether the graph is already known to be too large.
  __device__ __forceinline__ bool stopped() const {
    return __ldcg(long_total) >= max_counted_entries;
  }
};

/// Walks one query, and calls take(place, candidate) for each neighbour. It returns their number.
template <class Walker, class Take>
__device__ __forceinline__ uint32_t list_row(const Walker& walker, int64_t turn, const Take& take) {
  using T = typename Walker::Real;
  uint32_t length = 0;
  walker.walk(turn, [&](T distance, uint32_t index, bool inside) {
    const unsigned finders = __ballot_sync(all_lanes, inside);
    if (inside) {
      take(length + __popc(finders & lanes_below()), Candidate<KeyOf<T>>{index, key_of(distance)});
    }
    length += __popc(finders);
  });
  return length;
}

template <class Walker>
__device__ __forceinline__ auto* kept_of(const RowCounts& counts, int64_t row) {
  return static_cast<Candidate<KeyOf<typename Walker::Real>>*>(counts.kept) + row * warp_size;
}

template <class Walker>
__global__ void __launch_bounds__(graph_threads)
    count_kernel(const __grid_constant__ Walker walker, RowCounts counts) {
  const int64_t turn = own_turn();
  if (turn >= walker.turns) return;
  const bool shared = gridDim.y > 1 && walker.is_shared(turn);
  if (blockIdx.y > 0 && !shared) return;
  const int64_t row = walker.row_at(turn);
  const uint32_t room = counts.kept != nullptr && !shared ? warp_size : 0;
  const auto keep = [&](uint32_t place, auto candidate) {
    if (place < room) kept_of<Walker>(counts, row)[place] = candidate;
  };
  const uint32_t length =
      __any_sync(all_lanes, counts.stopped()) ? 0 : list_row(walker, turn, keep);
  if (lane_id() > 0) return;
  atomicAdd(reinterpret_cast<unsigned long long*>(counts.lengths + row), length);
  if (length > room && *counts.walks_again == 0) *counts.walks_again = 1;
  if (uint64_t{length} * (shared ? gridDim.y : 1) > long_row) atomicAdd(counts.long_total, length);
}

template <class Walker>
__global__ void __launch_bounds__(graph_threads)
    fill_kernel(const __grid_constant__ Walker walker, RowCounts counts, GraphMemory graph) {
  const int64_t turn = own_turn();
  if (turn >= walker.turns) return;
  const int64_t row = walker.row_at(turn);
  const bool shared = gridDim.y > 1 && walker.is_shared(turn);
  if (blockIdx.y > 0 && !shared) return;
  const RowMemory<typename Walker::Real> memory(graph, row);
  if (shared) {
    walker.walk(turn, [&](auto distance, uint32_t index, bool inside) {
      const unsigned finders = __ballot_sync(all_lanes, inside);
      if (finders == 0) return;
      const uint32_t taken = lane_id() == 0 ? atomicAdd(counts.filled + row, __popc(finders)) : 0;
      const uint32_t place = __shfl_sync(all_lanes, taken, 0) + __popc(finders & lanes_below());
      if (inside) memory.set(place, {index, key_of(distance)});
    });
  } else if (memory.length > (counts.kept != nullptr ? warp_size : 0)) {
    list_row(walker, turn, [&](uint32_t place, auto candidate) { memory.set(place, candidate); });
  } else if (lane_id() < memory.length) {
    memory.set(lane_id(), kept_of<Walker>(counts, row)[lane_id()]);
  }
}

/// Returns the bits of what a metric reports for a key.
template <class T>
__device__ __forceinline__ KeyOf<T> reported_bits(KeyOf<T> key, Metric metric) {
  const T value = value_of_key<T>(key);
  return bits_of(metric == Metric::inner_product ? 0 - value : reported(value, metric));
}

/// These sort the keys of the rows of up to long_row entries, or of the others, and replace them by
/// what the metric reports. The second waits for the GPU.
void sort_short_rows(const Operation& op, const RadiusGraph& graph, Metric metric);
void sort_long_rows(const Operation& op, const RadiusGraph& graph, Metric metric);

/// Makes a graph whose queries come in one part or several: count each, allocate, fill each,
/// finish.
class GraphBuilder {
 public:
  /// With `keeps`, the count keeps short rows if there is room.
  GraphBuilder(const Operation& op, const GraphProblem& problem, int64_t parts, bool keeps);

  RowCounts counts(int64_t part) const;

  template <class Walker>
  void count(const Walker& walker, int64_t part = 0) const {
    launch(op_, count_kernel<Walker>, graph_grid(walker.turns, walker.layers), walker,
           counts(part));
  }

  /// Waits for the counts.
  void allocate();
  /// Whether a part's fill walks any query.
  bool walks_again(int64_t part) const { return summary_[part + 2] != 0; }

  template <class Walker>
  void fill(const Walker& walker, int64_t part = 0) {
    const int64_t layers = walks_again(part) ? walker.layers : 1;
    if (layers > 1) prepare_sharing();
    launch(op_, fill_kernel<Walker>, graph_grid(walker.turns, layers), walker, counts(part),
           memory_of(graph_));
  }

  RadiusGraph finish();

 private:
  void prepare_sharing();

  const Operation& op_;
  const GraphProblem& problem_;
  RadiusGraph graph_;
  Array kept_;
  Scratch<uint32_t> filled_;
  /// The long rows' total, the whole one, and then each part's flag.
  std::vector<int64_t> summary_;
  Scratch<int64_t> device_summary_;
};

}  // namespace plait::detail::neighbors::cuda
