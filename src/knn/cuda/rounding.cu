// The kernels that choose the filter's frame, and round points in it.
#include "knn/cuda/rounding.cuh"
#include "knn/cuda/scores.hpp"
#include "primitives/cuda/loops.cuh"

namespace plait::detail::neighbors::cuda {
namespace {

constexpr int frame_threads = 1024;
constexpr int fragment_rows = 16;
constexpr int fragment_words = 128;
constexpr int tile_fragments = score_tile / fragment_rows;
/// Where the tiles are few, up to this many warps share the steps of a fragment.
constexpr int max_splits = 8;

/// The value that has the given rank among the lanes' values, none of them NaN.
template <class T>
__device__ __forceinline__ T ranked(T value, int wanted) {
  int rank = 0;
#pragma unroll 8
  for (int lane = 0; lane < warp_size; ++lane) {
    rank += comes_before(__shfl_sync(all_lanes, value, lane), lane, value, lane_id()) ? 1 : 0;
  }
  const unsigned holder = __ballot_sync(all_lanes, rank == wanted);
  return __shfl_sync(all_lanes, value, __ffs(static_cast<int>(holder)) - 1);
}

/// Chooses the centre and scale, in one block, with a lane for each sampled row and a warp for each
/// column. The centre is the median. The scale puts all but the widest row within 16, which leaves
/// room for 4,000 times that.
template <class T, class Word>
__global__ void __launch_bounds__(frame_threads)
    frame_kernel(StoredRows references, T* frame, float* largest_move) {
  static_assert(frame_samples == warp_size);
  __shared__ T widths[frame_threads / warp_size][warp_size];
  const StoredRow<T, Word> row(references, frame_sample(lane_id(), references.rows.count()));
  T width = 0;
  for (int axis = warp_id(); axis < references.rows.dims; axis += frame_threads / warp_size) {
    const T given = row.widen(row.words[axis]);
    const T value = isfinite(given) ? given : 0;
    const T centre = ranked(value, warp_size / 2);
    if (lane_id() == 0) frame[axis] = centre;
    width = max(width, fabs(value - centre));
  }
  widths[warp_id()][lane_id()] = width;
  __syncthreads();
  if (warp_id() > 0) return;
  for (const auto& others : widths) width = max(width, others[lane_id()]);
  width = ranked(width, warp_size - 2);
  if (lane_id() > 0) return;
  frame[references.rows.dims] = scale_for<T>(width, 16);
  *largest_move = 0;
}

/// Which row each place of the operands holds.
struct Placement {
  StridedOrder order;
  bool for_bitmasks;

  /// Returns a row past the last for padding.
  __device__ __forceinline__ int64_t row_at(int64_t place) const {
    if (for_bitmasks) return bitmask_row(static_cast<int>(place));
    return place < order.count ? order.row_at(place) : place;
  }
};

Placement placement_of(int64_t rows, RowOrder order) {
  if (order == RowOrder::strided) return {strided_order(rows), false};
  return {{rows, 1}, order == RowOrder::bitmask};
}

/// A block rounds a tile, a warp some steps of 16 of its rows, and four lanes share a row.
template <class T, class Word>
__global__ void __launch_bounds__(max_splits * tile_fragments * warp_size)
    rounding_kernel(const __grid_constant__ RoundingJob job, Placement placement) {
  __shared__ Pack<char, sizeof(RowRounder)> partial_sums[max_splits][score_tile];
  const Clouds& points = job.rows.rows;
  const int dims = points.dims;
  const int steps = steps_of(dims);
  const int splits = static_cast<int>(blockDim.x) / (tile_fragments * warp_size);
  const int split = warp_id() / tile_fragments;
  const int fragment = warp_id() % tile_fragments;
  const int own = fragment * fragment_rows + lane_id() / 4;
  const int64_t place = int64_t{blockIdx.x} * score_tile + own;
  const int64_t numbers[2] = {placement.row_at(place), placement.row_at(place + 8)};
  const StoredRow<T, Word> rows[2] = {{job.rows, min(numbers[0], points.count() - 1)},
                                      {job.rows, min(numbers[1], points.count() - 1)}};
  const auto* const frame = static_cast<const T*>(job.frame);
  const bool are_queries = job.layout.order == RowOrder::given;
  const T scale = are_queries ? -frame[dims] : frame[dims];
  const bool whole = has_whole_fours(points);

  // The distances in words between the lanes, between a lane's two rows, and between its two pairs.
  const int3 strides = job.layout.fragments == FragmentLayout::matrices ? int3{1, 64, 32}
                       : job.layout.fragments == FragmentLayout::rows   ? int3{4, 1, 2}
                                                                        : int3{4, 2, 1};
  const int bundle = job.layout.bundle;
  const int64_t first_step = int64_t{blockIdx.x / bundle} * steps * bundle + blockIdx.x % bundle;
  uint32_t* const words = static_cast<uint32_t*>(job.operands) + lane_id() * strides.x +
                          (first_step * tile_fragments + fragment) * fragment_words;
  const auto store = [&](int step, int i, uint2 pairs) {
    uint32_t* const to = words + step * bundle * tile_fragments * fragment_words + i * strides.y;
    to[0] = pairs.x;
    to[strides.z] = pairs.y;
  };

  RowRounder rounders[2];
  const bool has_rows = __any_sync(all_lanes, min(numbers[0], numbers[1]) < points.count());
#pragma unroll 1
  for (int step = has_rows ? split : steps; step < steps; step += splits) {
    const int axis = step * step_columns + lane_id() % 4 * 4;
    const Pack<T, 4> centre = load_four(frame, axis, dims, dims % 4 == 0);
    const Pack<Word, 4> fours[2] = {load_four(rows[0].words, axis, dims, whole),
                                    load_four(rows[1].words, axis, dims, whole)};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const Pack<T, 4> values = rows[i].widen(fours[i]);
      store(step, i, rounders[i].round(values, centre, scale));
    }
  }
  auto* const partials = reinterpret_cast<RowRounder(*)[score_tile]>(partial_sums);
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    rounders[i].join_lanes();
    if (lane_id() % 4 == 0) partials[split][own + 8 * i] = rounders[i];
  }
  __syncthreads();

  float largest_move = 0;
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    RowRounder total;
    for (int other = 0; other < splits; ++other) total.add(partials[other][own + 8 * i]);
    const bool exists = numbers[i] < points.count();
    for (int step = split; step < steps && !(exists && total.fits()); step += splits) {
      store(step, i, {0, 0});
    }
    largest_move = fmaxf(largest_move, total.move());
    if (split > 0 || lane_id() % 4 != 0) continue;
    job.half_norms[place + 8 * i] = exists ? total.half_norm() : infinity<float>;
    if (are_queries) job.moves[place + 8 * i] = total.move();
  }
  if (are_queries) return;
  const int warp_move = warp_max(__float_as_int(largest_move));
  auto* const largest = reinterpret_cast<int*>(job.moves);
  if (lane_id() == 0 && warp_move > __ldcg(largest)) atomicMax(largest, warp_move);
}

}  // namespace

void round_rows(const Operation& op, const RoundingJob& job) {
  const Clouds& rows = job.rows.rows;
  const bool few = job.tiles < limits_of(op.device()).multiprocessors;
  const int splits = few ? clamp(steps_of(rows.dims) / 2, 1, max_splits) : 1;
  const Placement placement = placement_of(rows.count(), job.layout.order);
  visit_stored(rows.dtype, [&]<class T, class Word>(T, Word) {
    launch(op, rounding_kernel<T, Word>, {job.tiles, splits * tile_fragments * warp_size}, job,
           placement);
  });
}

FilterIndex round_references(const Operation& op, const StoredRows& references,
                             OperandLayout layout, bool keep) {
  const auto make = [&](DType dtype, const Dims& shape) {
    return keep ? op.result(dtype, shape) : op.scratch(dtype, shape);
  };
  const Clouds& rows = references.rows;
  const int64_t tiles = ceil_div<int64_t>(tiles_of(rows.count()), layout.bundle) * layout.bundle;
  FilterIndex index{make(working_type(rows.dtype), {rows.dims + 1}),
                    make(DType::float16, {tiles * score_tile, steps_of(rows.dims) * step_columns}),
                    make(DType::float32, {tiles * score_tile + 1})};
  float* const norms = index.norms.mutable_data<float>();
  float* const largest_move = norms + tiles * score_tile;
  visit_stored(rows.dtype, [&]<class T, class Word>(T, Word) {
    launch(op, frame_kernel<T, Word>, {1, frame_threads}, references, index.frame.mutable_data<T>(),
           largest_move);
  });
  round_rows(op, {references, layout, tiles, index.frame.data(), index.operands.mutable_data(),
                  norms, largest_move});
  return index;
}

FilterIndex build_filter_index(const Operation& op, const StoredRows& references, bool keep) {
  const int bundle = streams_queries(op, steps_of(references.rows.dims)) ? bundle_tiles : 1;
  return round_references(op, references, {RowOrder::strided, FragmentLayout::matrices, bundle},
                          keep);
}

const float* allowed_norms(const Operation& op, const FilterIndex& index, RowOrder order,
                           const SearchProblem& problem, Array& memory) {
  const float* const norms = index.norms.data<float>();
  if (problem.allowed == nullptr) return norms;
  const int64_t places = index.norms.size() - 1;
  memory = op.scratch(DType::float32, {places});
  float* const masked = memory.mutable_data<float>();
  const Placement placement = placement_of(problem.references.count(), order);
  for_each(op, places, [=] __device__(int64_t place) {
    const bool present =
        is_present(stored_references(problem), problem.allowed, placement.row_at(place));
    masked[place] = present ? norms[place] : infinity<float>;
  });
  return masked;
}

}  // namespace plait::detail::neighbors::cuda
