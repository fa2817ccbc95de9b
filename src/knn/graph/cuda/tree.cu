// Finds a radius graph with the spatial index on the GPU. A warp's lanes are the references of a
// leaf, or the boxes of a node.
#include "knn/graph/cuda/rows.cuh"
#include "knn/spatial/cuda/probe.cuh"

namespace plait::detail::neighbors::cuda {
namespace {

/// Visits each leaf that a query's ball reaches, from the root down.
template <class T>
struct TreeWalker {
  using Real = T;

  TreeSearch search;
  SquareLimits limits;
  int64_t turns;

  __device__ __forceinline__ bool is_shared(int64_t) const { return false; }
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
      return __ballot_sync(all_lanes, before(probe.box(level, node), edge));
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
                          const SpatialIndex* index) {
  GraphBuilder builder(op, problem, 1, false);
  SpatialIndex built;
  if (index == nullptr) built = build_spatial_index(op, problem.references, false);
  CurveOrder order;
  TreeSearch search = tree_search(op, index != nullptr ? *index : built, problem.search(), order);
  search.query_keys = nullptr;  // a walk from the root needs no home
  return visit_points(problem.queries.dtype, [&]<class T>(T) {
    return builder.build(TreeWalker<T>{search, builder.limits(), problem.queries.count()});
  });
}

}  // namespace plait::detail::neighbors::cuda
