// The whole sort is one cooperative launch: it finds the bounds, lays out the keys and runs as many
// passes as those need, so the host neither waits for the bounds nor pays for a launch per pass.
//
// A block owns a chunk of consecutive places. In each pass it counts its chunk's digits, publishes
// the counts, learns from everybody's where its items go, and moves them there tile by tile.
#include <cooperative_groups.h>

#include "core/cuda/launch.cuh"
#include "primitives/cuda/sort_tile.cuh"

namespace plait::detail::cuda {
namespace sorting {
namespace {

using cooperative_groups::this_grid;
/// The counts of digits 2t and 2t + 1. A half holds any group of blocks that fits in memory.
using CountPair = unsigned long long;

struct Job {
  Clouds clouds;
  IntegerSink order;
  SortPlan plan;
  Box bounds;
  bool has_bounds;
  bool flatten;
  uint64_t* items;          // [2, rows]
  CountPair* block_counts;  // [blocks, threads]
  CountPair* group_counts;  // [2, groups, threads]; a pass uses one and clears the other
  int64_t* block_limits;    // [2 * dims, blocks]

  __device__ int64_t begin() const { return blockIdx.x * plan.chunk; }
  __device__ int64_t end() const { return lesser(begin() + plan.chunk, clouds.count()); }
  __device__ int tile_size(int64_t first) const {
    return static_cast<int>(lesser<int64_t>(end() - first, plan.tile()));
  }
  __device__ Share share(int64_t first) const { return {first, tile_size(first), plan.items}; }
  __device__ CountPair* group_table(int pass, int group) const {
    return group_counts + (pass % 2 * plan.groups() + group) * int64_t{threads} + thread_id();
  }
  __device__ void clear_groups(int pass) const {
    const auto block = static_cast<int>(blockIdx.x);
    if (block < plan.groups()) *group_table(pass, block) = 0;
  }
};

/// Publishes the limits of this block's rows. Maxima are complemented, so that all are minima.
template <class T>
__device__ void publish_limits(const Job& job, Shared& shared) {
  const int dims = job.clouds.dims;
  const int stride = threads / dims * dims;  // each thread stays on one axis
  const T* values = job.clouds.rows<T>()[job.begin()];
  const int64_t count = (job.end() - job.begin()) * dims;
  const int axis = thread_id() % dims;
  T low = values[axis];
  T high = low;
  for (int64_t first = thread_id(); first < count; first += int64_t{most_items} * stride) {
    const auto left = static_cast<int>(lesser<int64_t>(count - first, 1 << 30));
    T loaded[most_items];
#pragma unroll
    for (int i = 0; i < most_items; ++i)
      loaded[i] = i * stride < left ? values[first + i * stride] : low;
#pragma unroll
    for (const T value : loaded) {
      low = lesser(low, value);
      high = greater(high, value);
    }
  }
  shared.shifts[thread_id()] = low;
  shared.shifts[threads + thread_id()] = ~high;
  __syncthreads();
  if (warp_id() >= 2 * dims) return;
  const int64_t* limits = shared.shifts + (warp_id() < dims ? 0 : threads);
  int64_t least = INT64_MAX;
  for (int i = warp_id() % dims + lane_id() * dims; i < threads; i += warp_size * dims) {
    least = lesser(least, limits[i]);
  }
  least = warp_min(least);
  if (lane_id() == 0) job.block_limits[warp_id() * gridDim.x + blockIdx.x] = least;
}

__device__ void gather_limits(const Job& job, Box& box) {
  const int dims = job.clouds.dims;
  if (warp_id() >= 2 * dims) return;
  const int64_t* limits = job.block_limits + int64_t{warp_id()} * gridDim.x;
  int64_t least = INT64_MAX;
  for (int first = lane_id(); first < job.plan.blocks; first += 5 * warp_size) {
#pragma unroll
    for (int i = 0; i < 5; ++i) {
      least = lesser(least, __ldcg(limits + lesser(first + i * warp_size, job.plan.blocks - 1)));
    }
  }
  least = warp_min(least);
  if (lane_id() != 0) return;
  if (warp_id() < dims) {
    box.low[warp_id()] = least;
  } else {
    box.high[warp_id() - dims] = ~least;
  }
}

struct Pass {
  int number;
  KeySlice slice;
  Digit digit;
  /// The items do not hold this slice yet.
  bool fresh;
  bool last;
  uint64_t* from;
  uint64_t* to;
};

/// Gives a thread's items their slice of the key, a few at a time so that they stay in registers.
template <class T>
__device__ __forceinline__ void make_items(const Job& job, const KeyLayout& layout,
                                           const Pass& pass, const Share& share, Items& items) {
  constexpr int batch = 8;
#pragma unroll
  for (int first = 0; first < most_items; first += batch) {
    uint64_t made[batch];
#pragma unroll
    for (int i = first; i < first + batch; ++i) {
      const uint64_t row =
          pass.number > 0 ? layout.index_of(items[i]) : share.first + i * warp_size;
      made[i - first] = i < share.held ? row : 0;
    }
    if (first < share.held) layout.make_items<T>(job.clouds, pass.slice, made);
#pragma unroll
    for (int i = first; i < first + batch; ++i)
      items[i] = i < share.held ? made[i - first] : padding;
  }
}

/// Counts the chunk's digits. Tiles go from last to first, which leaves the first in `items`.
template <class T>
__device__ __forceinline__ void count_digits(const Job& job, Shared& shared, const Pass& pass,
                                             int64_t last_tile, Items& items) {
  auto& pair = reinterpret_cast<CountPair*>(shared.histogram)[thread_id()];
  pair = 0;
  __syncthreads();
  for (int64_t first = last_tile; first >= job.begin(); first -= job.plan.tile()) {
    const Share share = job.share(first);
    if (pass.number > 0) share.load(pass.from, items);
    if (pass.fresh) make_items<T>(job, shared.layout, pass, share, items);
#pragma unroll
    for (int i = 0; i < most_items; ++i) {
      if (i >= share.held) continue;
      atomicAdd(&shared.histogram[pass.digit(items[i])], 1U);
      if (pass.fresh && first > job.begin()) (pass.from + share.first)[i * warp_size] = items[i];
    }
  }
  __syncthreads();
  job.clear_groups(pass.number + 1);
  if (2 * thread_id() >= 1 << pass.digit.bits) return;
  job.block_counts[blockIdx.x * threads + thread_id()] = pair;
  if (pair != 0) {
    atomicAdd(job.group_table(pass.number, static_cast<int>(blockIdx.x) / job.plan.group), pair);
  }
}

/// Where this block's next items with this thread's two digits go.
struct Cursors {
  int64_t even;
  int64_t odd;

  __device__ void add(CountPair pair) {
    even += static_cast<uint32_t>(pair);
    odd += static_cast<uint32_t>(pair >> 32);
  }
};

/// Reads each group's counts, and those of the earlier blocks in this block's group: about twice
/// the root of the number of blocks, all in flight together.
__device__ __forceinline__ Cursors find_cursors(const Job& job, Shared& shared, const Pass& pass) {
  constexpr int batch = 12;
  const int group = static_cast<int>(blockIdx.x) / job.plan.group;
  const int earlier = static_cast<int>(blockIdx.x) - group * job.plan.group;
  const int groups = 2 * thread_id() < 1 << pass.digit.bits ? job.plan.groups() : 0;
  const CountPair* group_table = job.group_table(pass.number, 0);
  const CountPair* block_table = job.block_counts + (blockIdx.x - earlier) * threads + thread_id();
  Cursors all{};
  Cursors before{};
  for (int first = 0; groups > 0 && first < greater(groups, earlier); first += batch) {
    CountPair of_groups[batch];
    CountPair of_blocks[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const int place = (first + i) * threads;
      of_groups[i] = first + i < groups ? __ldcg(group_table + place) : 0;
      of_blocks[i] = first + i < earlier ? __ldcg(block_table + place) : 0;
    }
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      all.add(of_groups[i]);
      before.add(of_blocks[i]);
      if (first + i < group) before.add(of_groups[i]);
    }
  }
  const int64_t begin = block_exclusive_sum(all.even + all.odd, shared.grid_totals);
  return {begin + before.even, begin + all.even + before.odd};
}

__device__ __forceinline__ void write_tile(const Job& job, Shared& shared, const Pass& pass,
                                           int count) {
  const uint64_t index_mask = low_bits(shared.layout.index_bits);
#pragma unroll 4
  for (int place = thread_id(); place < count; place += threads) {
    const uint64_t item = shared.tile()[place];
    const int64_t goal = shared.shifts[pass.digit(item)] + place;
    if (pass.last) {
      job.order.set(goal, static_cast<int64_t>(item & index_mask));
    } else {
      pass.to[goal] = item;
    }
  }
}

template <class T>
__device__ __forceinline__ void run_pass(const Job& job, Shared& shared, const Pass& pass,
                                         int64_t last_tile) {
  Items items = {};
  count_digits<T>(job, shared, pass, last_tile, items);
  // The first tile is ordered while the other blocks' counts arrive.
  auto arrival = this_grid().barrier_arrive();
  Cursors cursors{};
  for (int64_t first = job.begin(); first <= last_tile; first += job.plan.tile()) {
    const DigitRuns runs = order_tile(shared, items, job.plan.items, pass.digit);
    if (first == job.begin()) {
      this_grid().barrier_wait(decltype(arrival){arrival});
      cursors = find_cursors(job, shared, pass);
    }
    if (first < last_tile) job.share(first + job.plan.tile()).load(pass.from, items);
    shared.shifts[2 * thread_id()] = cursors.even - runs.begin;
    shared.shifts[2 * thread_id() + 1] = cursors.odd - runs.middle;
    cursors.even += runs.middle - runs.begin;
    cursors.odd += runs.end - runs.middle;
    __syncthreads();
    write_tile(job, shared, pass, job.tile_size(first));
  }
  if (!pass.last) this_grid().sync();
}

template <class T>
__global__ void __launch_bounds__(threads, 1) sort_kernel(const __grid_constant__ Job job) {
  extern __shared__ uint4 shared_memory[];
  auto& shared = *reinterpret_cast<Shared*>(shared_memory);

  job.clear_groups(0);
  if (!job.has_bounds) publish_limits<T>(job, shared);
  this_grid().sync();
  if (!job.has_bounds) gather_limits(job, shared.box);
  __syncthreads();
  if (thread_id() == 0) {
    shared.layout.fit(job.has_bounds ? job.bounds : shared.box, job.clouds, job.flatten);
  }
  __syncthreads();

  const KeyLayout& layout = shared.layout;
  const int64_t last_tile = job.end() - 1 - (job.end() - 1 - job.begin()) % job.plan.tile();
  int number = 0;
  for (KeySlice slice = layout.first_slice(); slice.bits > 0;) {
    const KeySlice next = layout.slice_after(slice);
    const int end = layout.index_bits + slice.bits;
    for (int shift = layout.index_bits; shift < end; ++number) {
      const Digit digit = Digit::lowest(shift, end, SortPlan::digit_bits);
      const Pass pass{number,
                      slice,
                      digit,
                      shift == layout.index_bits,
                      shift + digit.bits == end && next.bits == 0,
                      job.items + number % 2 * job.clouds.count(),
                      job.items + (number + 1) % 2 * job.clouds.count()};
      run_pass<T>(job, shared, pass, last_tile);
      shift += digit.bits;
    }
    slice = next;
  }
}

}  // namespace
}  // namespace sorting

void sort_rows(const Operation& op, const SortProblem& problem, const SortPlan& plan) {
  const int64_t items = 2 * problem.clouds.count();
  const int64_t block_counts = int64_t{plan.blocks} * SortPlan::threads;
  const int64_t group_counts = int64_t{2} * plan.groups() * SortPlan::threads;
  const int64_t block_limits = int64_t{2} * max_dims * plan.blocks;
  const auto scratch = op.scratch<uint64_t>(block_counts + group_counts + items + block_limits);
  auto* counts = reinterpret_cast<sorting::CountPair*>(scratch.data());
  uint64_t* first_item = scratch.data() + block_counts + group_counts;
  const sorting::Job job{problem.clouds,
                         problem.order,
                         plan,
                         problem.bounds.value_or(Box{}),
                         problem.bounds.has_value(),
                         problem.flatten,
                         first_item,
                         counts,
                         counts + block_counts,
                         reinterpret_cast<int64_t*>(first_item + items)};
  const auto kernel = problem.clouds.dtype == DType::int32 ? sorting::sort_kernel<int32_t>
                                                           : sorting::sort_kernel<int64_t>;
  allow_all_shared_memory(op, reinterpret_cast<const void*>(kernel));
  launch(op, kernel,
         {plan.blocks, SortPlan::threads, static_cast<size_t>(plan.shared_bytes()), true}, job);
}

void sort_rows(const Operation& op, const SortProblem& problem) {
  if (problem.clouds.count() == 0) return;
  const DeviceLimits& limits = limits_of(op.device());
  sort_rows(op, problem,
            plan_sort(problem.clouds.count(), limits.multiprocessors, limits.shared_bytes));
}

}  // namespace plait::detail::cuda
