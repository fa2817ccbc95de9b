// Finds a radius graph by brute force on the GPU. A lane measures a few references of a tile.
#include "knn/graph/cuda/rows.cuh"

namespace plait::detail::neighbors::cuda {
namespace {

template <class T>
struct ScanWalker {
  using Real = T;
  static constexpr int run = Pack<T>::size;
  static constexpr int tile_size = run * warp_size;

  SearchProblem problem;
  /// The references, as transpose_references lays them out.
  const Pack<T>* tiles;
  SquareLimits limits;
  int64_t turns;

  __device__ __forceinline__ bool is_shared(int64_t) const { return false; }
  __device__ __forceinline__ int64_t row_at(int64_t turn) const { return turn; }

  template <class Visit>
  __device__ __forceinline__ void walk(int64_t query, const Visit& visit) const {
    const RowRange range = references_of(problem, query);
    const T* const own = problem.queries.rows<T>()[query];
    const int dims = problem.queries.dims;
    const auto limit = static_cast<T>(limits[query]);
    for (int64_t tile = range.begin / tile_size; tile * tile_size < range.end; ++tile) {
      const Pack<T>* const columns = tiles + tile * dims * warp_size + lane_id();
      T sums[run] = {};
#pragma unroll 4
      for (int64_t axis = 0; axis < dims; ++axis) {
        const Pack<T> others = columns[axis * warp_size];
#pragma unroll
        for (int i = 0; i < run; ++i) {
          sums[i] = problem.products ? fused(own[axis], others.values[i], sums[i])
                                     : add_column(sums[i], own[axis], others.values[i]);
        }
      }
#pragma unroll
      for (int i = 0; i < run; ++i) {
        const int64_t row = tile * tile_size + lane_id() * run + i;
        const T distance = problem.products ? distance_of_product(sums[i]) : sums[i];
        visit(distance, static_cast<uint32_t>(row),
              distance <= limit && row >= range.begin && row < range.end &&
                  !(problem.exclude_self && row == query));
      }
    }
  }
};

}  // namespace

RadiusGraph graph_by_scan(const Operation& op, const GraphProblem& problem,
                          const SearchProblem& search) {
  GraphBuilder builder(op, problem, 1, true);
  return visit_points(problem.queries.dtype, [&]<class T>(T) {
    const Array tiles = transpose_references(op, search, bit_length(ScanWalker<T>::tile_size) - 1);
    return builder.build(ScanWalker<T>{search, static_cast<const Pack<T>*>(tiles.data()),
                                       builder.limits(), problem.queries.count()});
  });
}

}  // namespace plait::detail::neighbors::cuda
