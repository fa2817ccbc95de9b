// The host side of warp_scan.cuh, and the kernels around it: one transposes the references, and one
// merges the lists of the slices.
#include "knn/cuda/row_list.cuh"
#include "knn/cuda/warp_scan.cuh"
#include "knn/tuning.hpp"
#include "primitives/cuda/loops.cuh"

namespace plait::detail::neighbors::cuda {
namespace {

// Transposes the references into tiles. A thread owns a reference, whose row stays in L1 from one
// column to the next.
template <class T, class Word>
__global__ void transpose_kernel(StoredRows references, const uint8_t* allowed, int tile_shift,
                                 QuerySubset subset, T* tiles) {
  if (subset.rows != nullptr && *subset.count == 0) return;
  const int64_t row = int64_t{blockIdx.x} * scan_tile + thread_id();
  const int dims = references.rows.dims;
  const bool present = is_present(references, allowed, row);
  const StoredRow<T, Word> from(references, present ? row : 0);
  T* to = tiles + (row >> tile_shift << tile_shift) * dims + (row & low_bits(tile_shift));
#pragma unroll 8
  for (int64_t column = 0; column < dims; ++column) {
    to[column << tile_shift] = present ? from.widen(from.words[column]) : infinity<T>;
  }
}

// Merges the lists of a query's slices into its row of the result. A warp owns a query.
template <class T, bool Buffered>
__global__ void merge_kernel(const __grid_constant__ ScanParams params) {
  const int64_t place = int64_t{blockIdx.x} * scan_warps + warp_id();
  if (place >= params.count() || params.slices_for(params.count()) == 1) return;
  const SearchProblem& sliced = params.problems[1];
  const int64_t count = params.slices_for(params.count()) * sliced.k;
  const T* distances = static_cast<const T*>(sliced.distances) + place * count;
  const uint32_t* indices = static_cast<const uint32_t*>(sliced.indices.data) + place * count;
  __shared__ typename OfferedList<T, Buffered>::Storage storages[scan_warps];
  OfferedList<T, Buffered> list(params.problems[0], params.query_at(place), storages[warp_id()],
                                Candidate<T>::none());
  for (int64_t first = 0; first < count; first += warp_size) {
    const int64_t i = first + lane_id();
    list.offer(i < count ? Candidate<T>{indices[i], bits_of(distances[i])} : Candidate<T>::none());
  }
  list.finish();
}

// T is the type of the lists' values.
template <class T>
void run_scan_of(const Operation& op, const SearchProblem& problem, QuerySubset subset,
                 ScanKernel kernel, size_t shared_bytes, bool in_place) {
  constexpr int threads = scan_warps * warp_size;
  const Clouds& references = problem.references;
  const int64_t count = problem.queries.count();
  const Array tiles =
      in_place ? Array() : transpose_references(op, problem, bit_length(scan_tile) - 1, subset);

  ScanParams params{{problem, problem}, tiles.data(), subset, 0, 1};
  params.max_slices = slices_of(references.count() / references.batches.clouds, problem.k);
  if (params.max_slices > 1) {
    const int64_t two_waves =
        int64_t{32} * scan_queries<T> * limits_of(op.device()).multiprocessors;
    params.slice_rows = min(min(two_waves, (1 << 23) / problem.k), count * params.max_slices);
  }
  const bool sliced = params.slices_for(subset.rows ? 1 : count) > 1;
  const auto distances = sliced ? op.scratch<T>(params.slice_rows * problem.k) : Scratch<T>();
  const auto indices =
      sliced ? op.scratch<int32_t>(params.slice_rows * problem.k) : Scratch<int32_t>();
  params.problems[1].distances = distances.data();
  params.problems[1].indices = {indices.data(), sizeof(int32_t)};
  params.problems[1].root = false;

  // Each slice may end with a warp that is not full.
  const int64_t warps =
      ceil_div<int64_t>(max(count, params.slice_rows), scan_queries<T>) + params.max_slices;
  launch(op, kernel, {ceil_div<int64_t>(warps, scan_warps), threads, shared_bytes}, params);
  if (sliced) {
    const int64_t merged = min(count, params.slice_rows / 2);
    launch(op, problem.k >= min_buffered_neighbors ? merge_kernel<T, true> : merge_kernel<T, false>,
           {ceil_div<int64_t>(merged, scan_warps), threads}, params);
  }
}

/// Whether a transposed copy is too large to allocate for queries that there usually are none of.
bool is_costly_to_copy(const Clouds& references) {
  const int64_t values = references.count() * references.dims;
  return values * size_of(working_type(references.dtype)) > filter_scratch_bytes;
}

template <class T>
void launch_in_place(const Operation& op, const SearchProblem& problem, QuerySubset subset) {
  if (problem.products)
    return launch_scan<T, RowList<KeyOf<T>>, KeyOf<T>, true>(op, problem, subset);
  launch_scan<T, RowList<T>, T, true>(op, problem, subset);
}

void scan_in_place(const Operation& op, const SearchProblem& problem, QuerySubset subset) {
  visit_points(problem.queries.dtype, [&]<class T>(T) { launch_in_place<T>(op, problem, subset); });
}

/// Turns the keys in a search's result into negated products.
template <class T>
void decode_keys(const Operation& op, T* distances, int64_t count) {
  for_each(op, count, [=] __device__(int64_t i) {
    distances[i] = value_of_key<T>(min(bits_of(distances[i]), key_of(infinity<T>)));
  });
}

}  // namespace

Array transpose_references(const Operation& op, const SearchProblem& problem, int tile_shift,
                           QuerySubset subset) {
  static_assert(scan_prefetch + 1 <= 8);
  const Clouds& references = problem.references;
  const int64_t blocks = ceil_div<int64_t>(references.count(), scan_tile);
  Array tiles =
      op.scratch(working_type(references.dtype), {blocks * references.dims + 8, scan_tile});
  visit_stored(references.dtype, [&]<class T, class Word>(T, Word) {
    launch(op, transpose_kernel<T, Word>, {blocks, scan_tile}, stored_references(problem),
           problem.allowed, tile_shift, subset, tiles.mutable_data<T>());
  });
  return tiles;
}

void run_scan(const Operation& op, const SearchProblem& problem, QuerySubset subset,
              ScanKernel kernel, size_t shared_bytes, bool in_place) {
  visit_points(problem.queries.dtype, [&]<class T>(T) {
    const auto run = problem.products ? run_scan_of<KeyOf<T>> : run_scan_of<T>;
    run(op, problem, subset, kernel, shared_bytes, in_place);
  });
}

void search_long_lists(const Operation& op, const SearchProblem& problem, QuerySubset subset) {
  visit_points(problem.queries.dtype,
               [&]<class T>(T) { launch_scan<T, RowList<T>>(op, problem, subset); });
}

void search_unresolved(const Operation& op, const SearchProblem& problem, QuerySubset subset) {
  if (is_costly_to_copy(problem.references)) return scan_in_place(op, problem, subset);
  (problem.k > max_bitonic_neighbors ? search_long_lists : search_bitonic)(op, problem, subset);
}

void scan_products(const Operation& op, const SearchProblem& problem, QuerySubset subset) {
  visit_points(problem.queries.dtype, [&]<class T>(T) {
    if (subset.rows != nullptr && is_costly_to_copy(problem.references)) {
      scan_in_place(op, problem, subset);
    } else {
      launch_scan<T, RowList<KeyOf<T>>, KeyOf<T>>(op, problem, subset);
    }
    decode_keys(op, static_cast<T*>(problem.distances), problem.queries.count() * problem.k);
  });
}

}  // namespace plait::detail::neighbors::cuda
