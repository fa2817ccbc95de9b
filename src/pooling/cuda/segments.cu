// Segment reductions on the GPU. The places are cut into equal tiles, and a segment that is longer
// than a tile is "long". In the first kernel a block owns a tile, and reduces its part of each long
// segment, of which it meets at most two. In the second a team owns a segment, and reduces either
// those totals or the rows of a short one. The teams suit the mean segment, so its first blocks
// find the segments that are far larger, and take each as one team. The order of the terms follows
// from the arguments alone.
#include "pooling/cuda/teams.cuh"
#include "primitives/cuda/ptx/pdl.cuh"

namespace plait::detail::pooling::cuda {
namespace {

/// The segment that holds a place, by a search in which each thread of the block tests a boundary.
__device__ int64_t find_segment(const Batches& batches, int32_t place) {
  int64_t first = 0;
  for (int64_t count = batches.clouds; count > 1;) {
    const int64_t step = ceil_div<int64_t>(count, block_threads);
    const int64_t mine = thread_id() * step;
    const bool passed = mine > 0 && mine < count && batches.boundaries[first + mine] <= place;
    const int64_t skipped = __syncthreads_count(passed) * step;
    first += skipped;
    count = min(step, count - skipped);
  }
  return first;
}

template <class T, class L, Keep Kept>
struct Reduction {
  using Running = Accumulator<T, L, Kept>;

  Operands operands;
  Segments segments;
  int32_t* argmax;
  int tile_bits;
  /// [2 * tiles, channels]
  Wide<T>* totals;
  int32_t* labels;

  __device__ Range<int32_t> places_of(int64_t segment) const {
    const auto begin = static_cast<int32_t>(segments.places.begin(segment));
    return {begin, max(static_cast<int32_t>(segments.places.begin(segment + 1)), begin)};
  }

  __device__ bool is_long(Range<int32_t> places) const {
    return places.end - places.begin > 1 << tile_bits;
  }

  /// The row of `totals` for a long segment's part of a tile. No two long segments begin in one
  /// tile, so each has rows of its own, without gaps.
  __device__ int32_t total_of(Range<int32_t> places, int32_t tile) const {
    return (places.begin >> tile_bits) + tile;
  }

  __device__ void add_rows(Running& running, Range<int32_t> places) const {
    const auto* features = static_cast<const T*>(operands.input);
    gather<row_batch>(
        places.begin, places.end, [&](int32_t place) { return segments.order[place]; },
        [&](int32_t row) { return segments.order.is_row(row); },
        [&](int32_t, int32_t row) { return running.lanes.load(features, row); },
        [&](int32_t, int32_t row, const auto& values) {
          running.add([&](int lane) { return widen(values[lane]); }, [&](int) { return row; });
        });
  }

  __device__ void add_totals(Running& running, Range<int32_t> rows) const {
    gather<total_batch>(
        rows.begin, rows.end, [](int32_t row) { return row; }, [](int32_t) { return true; },
        [&](int32_t, int32_t row) { return running.load(totals, labels, row); },
        [&](int32_t, int32_t, const auto& saved) { running.add(saved); });
  }
};

template <class T, class L, Keep Kept>
__global__ void __launch_bounds__(block_threads, 3)
    reduce_tiles(const __grid_constant__ Reduction<T, L, Kept> work, Teams<L> teams) {
  pdl_launch_dependents();
  const Batches& batches = work.segments.places;
  const auto slices = static_cast<uint32_t>(teams.slices);
  const auto tile = static_cast<int32_t>(blockIdx.x / slices);
  const int32_t begin = tile << work.tile_bits;
  const auto end = static_cast<int32_t>(min(int64_t{begin} + (1 << work.tile_bits), batches.rows));
#pragma unroll 1
  for (int side = 0; side < 2; ++side) {
    const Range<int32_t> places =
        work.places_of(find_segment(batches, side == 0 ? begin : end - 1));
    if (work.is_long(places)) {
      Accumulator<T, L, Kept> running(teams.lanes_in(blockIdx.x % slices));
      const int32_t first = clamp(places.begin, begin, end);
      work.add_rows(running, teams.part_of(running.lanes, first, clamp(places.end, first, end)));
      if (teams.merge(running)) running.save(work.totals, work.labels, work.total_of(places, tile));
    }
    if (places.end >= end) return;
  }
}

/// Reduces a segment with one of the teams, or none if it is -1. The whole block must call it.
template <class T, class L, Keep Kept>
__device__ __forceinline__ void finish_segment(const Reduction<T, L, Kept>& work,
                                               const Teams<L>& teams, uint32_t slice,
                                               int64_t segment, Range<int32_t> places) {
  Accumulator<T, L, Kept> running(teams.lanes_in(slice));
  pdl_wait();
  if (work.is_long(places)) {
    const int32_t first = work.total_of(places, places.begin >> work.tile_bits);
    const int32_t last = work.total_of(places, (places.end - 1) >> work.tile_bits);
    work.add_totals(running, teams.part_of(running.lanes, first, last + 1));
  } else {
    work.add_rows(running, teams.part_of(running.lanes, places.begin, places.end));
  }
  if (teams.merge(running) && segment >= 0) {
    running.finish(work.operands, work.argmax, segment, places.end - places.begin);
  }
}

/// The segments of over 2^bits places, which the first `blocks` blocks reduce. Each of those looks
/// among 2^span_bits places.
template <class L>
struct LargeSegments {
  int bits;
  int span_bits;
  uint32_t blocks;
  Teams<L> teams;
};

/// Reduces the large segments that a span owns. Each holds a multiple of 2^bits among its places,
/// and belongs to the span of the first.
template <class T, class L, Keep Kept>
__device__ __forceinline__ void finish_large(const Reduction<T, L, Kept>& work,
                                             const LargeSegments<L>& large, uint32_t span,
                                             uint32_t slice) {
  __shared__ int64_t found[block_threads];
  __shared__ int count;
  if (thread_id() == 0) count = 0;
  __syncthreads();
  const int64_t offset = int64_t{thread_id()} << large.bits;
  const int64_t place = (int64_t{span} << large.span_bits) + offset;
  if (offset >> large.span_bits == 0 && place < work.segments.places.rows) {
    const int64_t segment = work.segments.places.cloud_of(place);
    const Range<int32_t> places = work.places_of(segment);
    if (places.end - places.begin > 1 << large.bits && place - places.begin < 1 << large.bits) {
      found[atomicAdd(&count, 1)] = segment;
    }
  }
  __syncthreads();
#pragma unroll 1
  for (int i = 0; i < count; ++i) {
    finish_segment(work, large.teams, slice, found[i], work.places_of(found[i]));
  }
}

template <class T, class L, Keep Kept>
__global__ void __launch_bounds__(block_threads, 3)
    finish_segments(const __grid_constant__ Reduction<T, L, Kept> work, Teams<L> teams,
                    LargeSegments<L> large) {
  const auto slices = static_cast<uint32_t>(teams.slices);
  const uint32_t slice = blockIdx.x % slices;
  if (blockIdx.x < large.blocks) return finish_large(work, large, blockIdx.x / slices, slice);
  const int64_t segment =
      int64_t{(blockIdx.x - large.blocks) / slices} * teams.per_block() + teams.team();
  bool owned = segment < work.segments.places.clouds;
  Range<int32_t> places = owned ? work.places_of(segment) : Range<int32_t>{0, 0};
  if (work.operands.reduce == Reduce::first && places.end > places.begin) {
    places.end = places.begin + 1;
  }
  if (large.blocks > 0 && places.end - places.begin > 1 << large.bits) {
    owned = false;
    places = {0, 0};
  }
  finish_segment(work, teams, slice, owned ? segment : -1, places);
}

template <class T, class L, Keep Kept>
Pooled reduce(const Operation& op, const Operands& operands, const Segments& segments) {
  const int64_t places = segments.places.rows;
  const int64_t count = segments.places.clouds;
  const bool first_only = operands.reduce == Reduce::first;
  const int tile_bits = max(bit_length(places) - tile_count_bits, min_tile_bits);
  const int64_t tiles = ceil_div(places, int64_t{1} << tile_bits);
  const bool may_be_long = !first_only && tiles > 1;
  Reduction<T, L, Kept> work{operands, segments, nullptr, tile_bits, nullptr, nullptr};
  Scratch<Wide<T>> memory;
  if (may_be_long) {
    const int64_t values = 2 * tiles * operands.channels;
    memory = op.scratch<Wide<T>>(Kept == Keep::argmax ? 2 * values : values);
    work.totals = memory.data();
    work.labels = reinterpret_cast<int32_t*>(work.totals + values);
    const Teams<L> blocks(operands.channels);
    launch(op, reduce_tiles<T, L, Kept>, {tiles * blocks.slices, block_threads}, work, blocks);
  }
  Pooled result = allocate_result(op, count, Kept == Keep::argmax, work.operands, work.argmax);
  const Teams<L> teams(operands.channels, first_only ? 1 : places / count / row_batch);
  // The spans are few enough to run at once, and a thread tests at most one place of its own.
  const int span_bits = tile_bits + 2;
  const int large_bits =
      max(teams.stripe_bits + stripe_row_bits, span_bits - (bit_length(block_threads) - 1));
  const bool has_large = may_be_long && teams.per_block() > 1 && large_bits <= tile_bits;
  const int64_t spans = has_large ? ceil_div(places, int64_t{1} << span_bits) : 0;
  const LargeSegments<L> large{large_bits, span_bits, static_cast<uint32_t>(spans * teams.slices),
                               Teams<L>(operands.channels)};
  const Grid grid{large.blocks + ceil_div<int64_t>(count, teams.per_block()) * teams.slices,
                  block_threads};
  // It may start early only after reduce_tiles, which does not write the boundaries.
  if (may_be_long) {
    launch_pdl(op, finish_segments<T, L, Kept>, grid, work, teams, large);
  } else {
    launch(op, finish_segments<T, L, Kept>, grid, work, teams, large);
  }
  return result;
}

}  // namespace

Pooled reduce_segments(const Operation& op, Operands operands, const Segments& segments,
                       bool keep_argmax) {
  if (segments.places.clouds == 0 || operands.channels == 0) {
    int32_t* argmax = nullptr;
    return allocate_result(op, segments.places.clouds, keep_argmax, operands, argmax);
  }
  std::optional<Pooled> result;
  visit_reduction(operands, keep_argmax, [&]<class T, class L, Keep Kept>() {
    result = reduce<T, L, Kept>(op, operands, segments);
  });
  return std::move(*result);
}

}  // namespace plait::detail::pooling::cuda
