// Finds a radius graph with the spatial index on the GPU. A warp's lanes are the references of a
// leaf, or the boxes of a node.
#include "knn/graph/cuda/rows.cuh"
#include "knn/spatial/cuda/probe.cuh"

namespace plait::detail::neighbors::cuda {
namespace {

/// Visits each leaf that a query's ball reaches, from the root down. The layers take the nodes
/// of level 0 in turn.
template <class T>
struct TreeWalker {
  static_assert(references_per_slice > fan_out * fan_out, "a tree with layers has a level 1");
  using Real = T;

  TreeSearch search;
  SquareLimits limits;
  int64_t turns;
  int64_t layers;

  __device__ __forceinline__ bool is_shared(int64_t) const { return true; }
  __device__ __forceinline__ int64_t row_at(int64_t turn) const {
    return search.order.data != nullptr ? search.order[turn] : turn;
  }

  template <class Visit>
  __device__ __forceinline__ void walk(int64_t turn, const Visit& visit) const {
    const TreeQuery<T> query = search.query<T>(turn);
    const auto limit = static_cast<T>(limits[query.row]);
    if (limit < 0 || query.begin >= query.end) return;
    const Candidate<T> edge{no_index, bits_of(limit)};
    const Probe<T, true> probe{search.tree, query};
    const auto reached = [&](int level, int node) {
      const bool is_own =
          gridDim.y == 1 || level != 1 || (node * fan_out + lane_id()) % gridDim.y == blockIdx.y;
      return __ballot_sync(all_lanes, before(probe.box(level, node), edge) && is_own);
    };
    const int top = search.tree.shape.levels - 1;
    int level = top;
    int node = 0;
    unsigned children = reached(level, node);
    unsigned paused = 0;  // lane l keeps the children that are left at level l
    while (children != 0 || level < top) {
      if (children == 0) {
        children = __shfl_sync(all_lanes, paused, ++level);
        node >>= fan_bits;
        continue;
      }
      const int child = node * fan_out + lowest_bit(children);
      children &= children - 1;
      if (level == 0) {
        Candidate<T> found;
        const bool inside = probe.reference(child, edge, found);
        visit(value_of(found.distance), found.index, inside);
      } else {
        if (lane_id() == level) paused = children;
        node = child;
        children = reached(--level, node);
      }
    }
  }
};

}  // namespace

RadiusGraph graph_by_tree(const Operation& op, const GraphProblem& problem,
                          const SpatialIndex& index) {
  GraphBuilder builder(op, problem, 1, false);
  CurveOrder order;
  TreeSearch search = tree_search(op, index, problem.search(), order);
  search.query_keys = nullptr;  // a walk from the root needs no home
  const int64_t queries = problem.queries.count();
  visit_points(problem.queries.dtype, [&]<class T>(T) {
    const TreeWalker<T> walker{search, problem.limits, queries,
                               layers_for(queries, problem.references.count())};
    builder.count(walker);
    builder.allocate();
    builder.fill(walker);
  });
  return builder.finish();
}

}  // namespace plait::detail::neighbors::cuda
