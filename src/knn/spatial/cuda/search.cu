// The traversal of the spatial index, a bounding volume hierarchy (BVH), on the GPU.
//
// A warp serves a run of queries that are neighbours on the curve, one at a time, so that no lane
// waits for another's longer search. Lanes are the references of a leaf, or the boxes of a node.
//
// A search scans the query's home leaf, then climbs: at each level it takes the boxes beside the
// one that it came from, nearest first, for as long as they could hold a better neighbour.
#include "knn/spatial/cuda/bucket_select.cuh"
#include "knn/tuning.hpp"

namespace plait::detail::neighbors::cuda {
namespace {

constexpr int warps = 4;

/// Returns the lane of the nearest box that could improve the list, or a negative number if there
/// is none. It marks that box as visited.
template <class T>
__device__ __forceinline__ int take_nearest(Candidate<T>& box, Candidate<T> worst) {
  const auto leading = static_cast<uint32_t>(box.distance >> (8 * sizeof(T) - 32));
  const uint32_t key = before(box, worst) ? (leading & ~(fan_out - 1U)) | lane_id() : ~0U;
  const uint32_t min_key = __reduce_min_sync(all_lanes, key);
  if (key == min_key) box.distance = bits_of(infinity<T>);
  return static_cast<int>(min_key & (0x80000000U | (fan_out - 1)));
}

template <class T, bool Batched, class List>
__device__ __forceinline__ void walk(const Probe<T, Batched>& probe, List& list,
                                     Candidate<T> (*paused)[warp_size]) {
  const int home = probe.query.home >> fan_bits;
  Candidate<T> found;
  const bool better = probe.reference(home, list.worst(), found);
  list.start(found, better);

  const auto scan_leaves = [&](int node, Candidate<T> box) {
    for (int child = 0; (child = take_nearest(box, list.worst())) >= 0;) {
      const bool enters = probe.reference(node * fan_out + child, list.worst(), found);
      const unsigned mask = __ballot_sync(all_lanes, enters);
      if (mask != 0) list.insert(found, enters, mask);
    }
  };
  int spread = (probe.query.begin ^ (probe.query.end - 1)) >> fan_bits;
  for (int top = 0, from = home; spread != 0; ++top, from >>= fan_bits, spread >>= fan_bits) {
    int level = top;
    int node = from >> fan_bits;
    Candidate<T> box = probe.box(level, node);
    if (lane_id() == (from & (fan_out - 1))) box.distance = bits_of(infinity<T>);
    while (true) {
      int child = -1;
      if (level == 0) {
        scan_leaves(node, box);
      } else {
        child = take_nearest(box, list.worst());
      }
      if (child >= 0) {
        paused[--level][lane_id()] = box;
        node = node * fan_out + child;
        box = probe.box(level, node);
      } else if (level < top) {
        box = paused[level++][lane_id()];
        node >>= fan_bits;
      } else {
        break;
      }
    }
  }
}

template <class T, class List>
struct WarpStorage {
  typename List::Storage list;
  /// The boxes of each node on the way down.
  Candidate<T> paused[TreeShape::max_levels - 1][warp_size];
  TreeQuery<T> queries[warp_size];
};

template <class T, bool Batched, class List>
__global__ void __launch_bounds__(warps* warp_size, std::is_same_v<List, BucketSelect<T>> ? 4 : 8)
    search_kernel(const __grid_constant__ TreeSearch search, int run) {
  __shared__ WarpStorage<T, List> storages[warps];
  // The shuffle tells the compiler that a warp agrees on this.
  const int warp = __shfl_sync(all_lanes, warp_id(), 0);
  WarpStorage<T, List>& storage = storages[warp];
  const int64_t first = (int64_t{blockIdx.x} * warps + warp) * run;
  const auto count = static_cast<int>(min<int64_t>(run, search.problem.queries.count() - first));
  if (lane_id() < count) storage.queries[lane_id()] = search.query<T>(first + lane_id());
  __syncwarp();
  const Candidate<T> limit{no_index, bits_of(search.problem.limit<T>())};
  for (int i = 0; i < count; ++i) {
    const TreeQuery<T> query = storage.queries[i];
    const Probe<T, Batched> probe{search.tree, query};
    if constexpr (std::is_same_v<List, BucketSelect<T>>) {
      List::search(search.problem, probe, storage.list, limit,
                   [&](auto& list) { walk(probe, list, storage.paused); });
    } else {
      List list(search.problem, query.row, storage.list, limit);
      if (query.begin < query.end) walk(probe, list, storage.paused);
      list.finish();
    }
  }
}

template <class T>
auto kernel_for(const SearchProblem& problem) {
  if (problem.k >= min_bucketed_neighbors) return search_kernel<T, true, BucketSelect<T>>;
  if (problem.k >= min_buffered_neighbors) return search_kernel<T, true, LongList<T, true>>;
  if (problem.k > 4 * warp_size) return search_kernel<T, true, LongList<T, false>>;
  if (problem.k > 2 * warp_size) return search_kernel<T, true, LaneList<T, 4>>;
  if (problem.k > warp_size) return search_kernel<T, true, LaneList<T, 2>>;
  return problem.references.batches.clouds > 1 ? search_kernel<T, true, LaneList<T, 1>>
                                               : search_kernel<T, false, LaneList<T, 1>>;
}

}  // namespace

void search_tree(const Operation& op, const TreeSearch& search) {
  const SearchProblem& problem = search.problem;
  const int64_t runs = spatial_warps_per_multiprocessor * limits_of(op.device()).multiprocessors;
  const auto run = static_cast<int>(clamp<int64_t>(problem.queries.count() / runs, 1, warp_size));
  const auto kernel = problem.queries.dtype == DType::float32 ? kernel_for<float>(problem)
                                                              : kernel_for<double>(problem);
  const Grid grid{ceil_div<int64_t>(problem.queries.count(), warps * run), warps * warp_size};
  launch(op, kernel, grid, search, run);
}

}  // namespace plait::detail::neighbors::cuda
