// Sorts the short rows of a radius graph in place, with a bitonic network. A warp owns a row. A run
// of the row is sorted or merged in registers, and only the comparisons between runs go through
// memory.
#include "knn/graph/cuda/rows.cuh"

namespace plait::detail::neighbors::cuda {
namespace {

/// A row that holds keys until its last step, which writes what the metric reports.
template <class T>
class GraphRow {
  using Entry = Candidate<KeyOf<T>>;
  static constexpr int max_depth = 64 / sizeof(T);
  static constexpr int run = max_depth * warp_size;

 public:
  /// Each lane's candidates lie together, with a spare one that spreads the lanes over the banks.
  using Storage = Entry[run + warp_size];

  __device__ __forceinline__ GraphRow(const RowMemory<T>& memory, Metric metric)
      : memory_(memory), length_(memory.length), metric_(metric) {}

  __device__ __forceinline__ void sort(Storage& storage) const {
    for (uint32_t first = 0; first < length_; first += run) {
      sort_run<1>(first, length_ <= run, storage);
    }
    for (uint32_t half = run; half < length_; half *= 2) {
      compare_across(half, 2 * half - 1);
      for (uint32_t step = half / 2; step >= run; step /= 2) compare_across(step, step);
      __syncwarp();
      for (uint32_t first = 0; first < length_; first += run) merge_run(first, length_ <= 2 * half);
    }
  }

 private:
  __device__ __forceinline__ Entry at(uint32_t place) const {
    return place < length_ ? memory_.at(place) : Entry::none();
  }

  __device__ __forceinline__ void set(uint32_t place, Entry entry, bool is_last = false) const {
    if (is_last) entry.distance = reported_bits<T>(entry.distance, metric_);
    memory_.set(place, entry);
  }

  template <int Depth>
  __device__ __forceinline__ void sort_run(uint32_t first, bool is_last, Storage& storage) const {
    if constexpr (Depth < max_depth) {
      if (length_ - first > Depth * warp_size) return sort_run<2 * Depth>(first, is_last, storage);
    }
    if constexpr (Depth == 1) {
      set(first + lane_id(), sort_lanes(at(first + lane_id())), is_last);
    } else {
      Entry own[Depth];
#pragma unroll
      for (int i = 0; i < Depth; ++i) own[i] = at(first + i * warp_size + lane_id());
      sort_warp(own);
      __syncwarp();
#pragma unroll
      for (int i = 0; i < Depth; ++i) storage[lane_id() * (Depth + 1) + i] = own[i];
      __syncwarp();
      const uint32_t count = min<uint32_t>(length_ - first, run);
#pragma unroll 1
      for (uint32_t i = lane_id(); i < count; i += warp_size) {
        set(first + i, storage[i + i / Depth], is_last);
      }
    }
  }

  /// Orders each entry whose place has `bit` set with the earlier one that differs by `mask`. The
  /// row counts as padded with entries that come last, and so never move.
  __device__ __forceinline__ void compare_across(uint32_t bit, uint32_t mask) const {
    __syncwarp();
    for (uint32_t place = bit + lane_id(); place < length_; place = (place + warp_size) | bit) {
      const Entry earlier = at(place ^ mask);
      const Entry later = at(place);
      if (later < earlier) {
        set(place ^ mask, later);
        set(place, earlier);
      }
    }
  }

  /// Sorts a run that is bitonic.
  __device__ __forceinline__ void merge_run(uint32_t first, bool is_last) const {
    Entry own[max_depth];
#pragma unroll
    for (int i = 0; i < max_depth; ++i) own[i] = at(first + i * warp_size + lane_id());
    merge_own<max_depth>(own);
#pragma unroll 1
    for (int step = warp_size / 2; step > 0; step /= 2) {
#pragma unroll
      for (Entry& entry : own) entry = exchange(entry, step, step);
    }
#pragma unroll
    for (int i = 0; i < max_depth; ++i) set(first + i * warp_size + lane_id(), own[i], is_last);
  }

  RowMemory<T> memory_;
  uint32_t length_;
  Metric metric_;
};

template <class T>
__global__ void __launch_bounds__(graph_threads, 5)
    sort_kernel(GraphMemory graph, int64_t rows, Metric metric) {
  __shared__ typename GraphRow<T>::Storage storages[graph_warps];
  const int64_t row = own_turn();
  if (row >= rows) return;
  const RowMemory<T> memory(graph, row);
  if (memory.length <= long_row) GraphRow<T>(memory, metric).sort(storages[warp_id()]);
}

}  // namespace

void sort_short_rows(const Operation& op, const RadiusGraph& graph, Metric metric) {
  const int64_t rows = graph.offsets.size() - 1;
  const bool wide = graph.distances.dtype() == DType::float64;
  launch(op, wide ? sort_kernel<double> : sort_kernel<float>, graph_grid(rows), memory_of(graph),
         rows, metric);
}

}  // namespace plait::detail::neighbors::cuda
