#include "knn/cuda/row_list.cuh"
#include "knn/cuda/warp_scan.cuh"

namespace plait::detail::cuda {
namespace {

// A thread owns a reference. Its row stays in L1 from one column to the next.
template <class T>
__global__ void transpose_kernel(Rows<T> references, QuerySubset subset, T* tiles) {
  if (subset.rows != nullptr && *subset.count == 0) return;
  const int64_t row = int64_t{blockIdx.x} * scan_tile + thread_id();
  T* to = tiles + int64_t{blockIdx.x} * scan_tile * references.dims + thread_id();
#pragma unroll 8
  for (int64_t column = 0; column < references.dims; ++column) {
    to[column * scan_tile] = row < references.count ? references[row][column] : infinity<T>;
  }
}

}  // namespace

Array transpose_references(const Operation& op, const Points& references, QuerySubset subset) {
  const int64_t count = ceil_div<int64_t>(references.count(), scan_tile);
  Array tiles = op.scratch(references.dtype, {count * references.dims + 1, scan_tile});
  visit_points(references.dtype, [&]<class T>(T) {
    launch(op, transpose_kernel<T>, {count, scan_tile}, references.rows<T>(), subset,
           tiles.mutable_data<T>());
  });
  return tiles;
}

void search_long_lists(const Operation& op, const SearchProblem& problem, QuerySubset subset) {
  visit_points(problem.queries.dtype,
               [&]<class T>(T) { launch_scan<T, RowList<T>>(op, problem, subset); });
}

}  // namespace plait::detail::cuda
