// A warp serves a run of queries that are neighbours on the curve, one at a time, so that no lane
// waits for another's longer search. Lanes are the references of a leaf, or the boxes of a node.
//
// A search scans the query's home leaf, then climbs: at each level it takes the boxes beside the
// one that it came from, nearest first, for as long as they could hold a better neighbour.
#include "knn/cuda/row_list.cuh"
#include "knn/spatial/cuda/tree.cuh"

namespace plait::detail::cuda {
namespace {

constexpr int warps = 4;

/// A float32 pair orders as the float64 with its bits does. Hopper compares that in one
/// instruction, and off the integer unit that limits this kernel. Many other GPUs are slow at
/// float64.
template <class T>
__device__ __forceinline__ bool before(Candidate<T> a, Candidate<T> b) {
#if __CUDA_ARCH__ == 900
  if constexpr (sizeof(T) == 4) {
    return __hiloint2double(a.distance, a.index) < __hiloint2double(b.distance, b.index);
  }
#endif
  return a < b;
}

template <class T>
__device__ __forceinline__ void count_if_before(int& count, Candidate<T> a, Candidate<T> b) {
  asm("{ .reg .pred p; setp.ne.s32 p, %1, 0; @p add.s32 %0, %0, 1; }"
      : "+r"(count)
      : "r"(static_cast<int>(before(a, b))));
}

/// Up to 32 neighbours, one to a lane. A leaf's candidates enter together: every pair counts the
/// candidates before it, which needs neither shuffles nor a chain of dependent steps.
template <class T>
class LaneList {
 public:
  struct alignas(16) Storage {
    Candidate<T> offered[warp_size];
    /// The list, and then the candidates in order.
    Candidate<T> merging[2 * warp_size];
  };

  __device__ __forceinline__ LaneList(const SearchProblem& problem, int64_t query, Storage& storage,
                                      Candidate<T> limit)
      : problem_(problem), query_(query), storage_(storage), own_(limit), worst_(limit) {}

  __device__ __forceinline__ Candidate<T> worst() const { return worst_; }

  /// The first leaf, most of which usually enters.
  __device__ __forceinline__ void start(Candidate<T> candidate, bool better) {
    storage_.offered[lane_id()] = choose(better, candidate, own_);
    storage_.merging[lane_id()] = own_;
    __syncwarp();
    int rank = 0;
#pragma unroll
    for (int i = 0; i < warp_size; ++i) count_if_before(rank, storage_.offered[i], candidate);
    if (better) storage_.merging[rank] = candidate;
    __syncwarp();
    own_ = storage_.merging[lane_id()];
    worst_ = storage_.merging[problem_.k - 1];
    __syncwarp();
  }

  __device__ __forceinline__ void insert(Candidate<T> candidate, bool better, unsigned mask) {
    const int count = __popc(mask);
    const int earlier = __popc(mask & lanes_below());
    storage_.offered[better ? earlier : count + lane_id() - earlier] =
        choose(better, candidate, Candidate<T>::none());
    storage_.merging[lane_id()] = own_;
    __syncwarp();
    int place = lane_id();
    int rank = warp_size;
#pragma unroll 1
    for (int i = 0; i < count; i += 2) {
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        const Candidate<T> other = storage_.offered[i + j];
        count_if_before(place, other, own_);
        count_if_before(rank, other, candidate);
      }
    }
    // The candidates fill, in order, the places that the list's entries leave free.
    const unsigned kept = __reduce_or_sync(all_lanes, __funnelshift_lc(0, 1, place));
    if (better) storage_.merging[rank] = candidate;
    __syncwarp();
    const int kept_before = __popc(kept & lanes_below());
    const bool is_kept = (kept >> lane_id() & 1) != 0;
    own_ = storage_.merging[is_kept ? kept_before : warp_size + lane_id() - kept_before];
    worst_ = own_.in_lane(static_cast<int>(problem_.k) - 1);
    __syncwarp();
  }

  __device__ __forceinline__ void finish() const {
    if (lane_id() >= problem_.k) return;
    const T distance = own_.index == no_index ? infinity<T> : value_of(own_.distance);
    problem_.write(query_, lane_id(), distance, own_.index);
  }

 private:
  const SearchProblem& problem_;
  int64_t query_;
  Storage& storage_;
  Candidate<T> own_;
  Candidate<T> worst_;
};

/// Any number of neighbours, kept in the result.
template <class T>
class LongList {
 public:
  using Storage = typename RowList<T>::Storage;

  __device__ __forceinline__ LongList(const SearchProblem& problem, int64_t query, Storage& storage,
                                      Candidate<T> limit)
      : list_(problem, query, storage), worst_(limit) {
    list_.clear();
  }

  __device__ __forceinline__ Candidate<T> worst() const { return worst_; }
  __device__ __forceinline__ void start(Candidate<T> candidate, bool better) {
    insert(candidate, better, all_lanes);
  }
  __device__ __forceinline__ void insert(Candidate<T> candidate, bool better, unsigned /*mask*/) {
    list_.insert(choose(better, candidate, Candidate<T>::none()));
    const Candidate<T> last = list_.last();
    worst_ = choose(last < worst_, last, worst_);
  }
  __device__ __forceinline__ void finish() const { list_.finish(); }

 private:
  RowList<T> list_;
  Candidate<T> worst_;
};

/// With one cloud, the padding of the tree is all that keeps a search inside it.
template <class T, bool Batched>
struct Probe {
  const Tree& tree;
  const TreeQuery<T>& query;

  __device__ __forceinline__ bool in_cloud(int child, int shift) const {
    return !Batched || (child >= query.begin >> shift && child <= (query.end - 1) >> shift);
  }

  /// This lane's reference in a leaf, and whether it comes before `worst`.
  __device__ __forceinline__ bool reference(int leaf, Candidate<T> worst,
                                            Candidate<T>& found) const {
    const int place = leaf * fan_out + lane_id();
    const TreePoint<T> point = load_point(static_cast<const TreePoint<T>*>(tree.leaves) + place);
    found = {point.index, bits_of(squared_distance(query.point, point.at, tree_axes))};
    return before(found, worst) && static_cast<int32_t>(point.index) != query.self &&
           in_cloud(place, 0);
  }

  /// This lane's box in a node.
  __device__ __forceinline__ Candidate<T> box(int level, int number) const {
    const auto* const node =
        static_cast<const TreeNode<T>*>(tree.nodes) + (tree.shape.first_node[level] + number);
    const TreePoint<T> low = load_point(node->low + lane_id());
    const TreePoint<T> high = load_point(node->high + lane_id());
    T sum = 0;
#pragma unroll
    for (int axis = 0; axis < tree_axes; ++axis) {
      const T own = query.point[axis];
      sum = add_column(sum, own, fmin(fmax(own, low.at[axis]), high.at[axis]));
    }
    const bool inside = in_cloud(number * fan_out + lane_id(), fan_bits * (level + 1));
    return {low.index, bits_of(inside ? sum : infinity<T>)};
  }
};

/// The lane of the nearest box that could improve the list, or -1. That box is crossed out.
template <class T>
__device__ __forceinline__ int take_nearest(Candidate<T>& box, Candidate<T> worst) {
  const auto leading = static_cast<uint32_t>(box.distance >> (8 * sizeof(T) - 32));
  const uint32_t key = before(box, worst) ? (leading & ~(fan_out - 1U)) | lane_id() : ~0U;
  const uint32_t least = __reduce_min_sync(all_lanes, key);
  if (key == least) box.distance = bits_of(infinity<T>);
  return static_cast<int>(least & (0x80000000U | (fan_out - 1)));
}

template <class T, bool Batched, class List>
__device__ __forceinline__ void walk(const Probe<T, Batched>& probe, List& list,
                                     Candidate<T> (*paused)[warp_size]) {
  const int home = probe.query.home >> fan_bits;
  Candidate<T> found;
  const bool better = probe.reference(home, list.worst(), found);
  list.start(found, better);

  const int spread = (probe.query.begin ^ (probe.query.end - 1)) >> fan_bits;
  for (int top = 0; spread >> (fan_bits * top) != 0; ++top) {
    const int from = home >> (fan_bits * top);
    int level = top;
    int node = from >> fan_bits;
    Candidate<T> box = probe.box(level, node);
    if (lane_id() == (from & (fan_out - 1))) box.distance = bits_of(infinity<T>);
    while (true) {
      const int child = take_nearest(box, list.worst());
      if (child < 0) {
        if (level == top) break;
        box = paused[level++][lane_id()];
        node >>= fan_bits;
      } else if (level == 0) {
        const bool enters = probe.reference(node * fan_out + child, list.worst(), found);
        const unsigned mask = __ballot_sync(all_lanes, enters);
        if (mask != 0) list.insert(found, enters, mask);
      } else {
        paused[--level][lane_id()] = box;
        node = node * fan_out + child;
        box = probe.box(level, node);
      }
    }
  }
}

template <class T, bool Batched, class List>
__global__ void __launch_bounds__(warps* warp_size)
    search_kernel(const __grid_constant__ TreeSearch search, int run) {
  __shared__ TreeQuery<T> queries[warps][warp_size];
  __shared__ Candidate<T> paused[warps][TreeShape::most_levels - 1][warp_size];
  __shared__ typename List::Storage storage[warps];
  // The shuffle tells the compiler that a warp agrees on this.
  const int warp = __shfl_sync(all_lanes, warp_id(), 0);
  const int64_t first = (int64_t{blockIdx.x} * warps + warp) * run;
  const auto count = static_cast<int>(lesser<int64_t>(run, search.problem.queries.count() - first));
  if (lane_id() < count) queries[warp][lane_id()] = search.query<T>(first + lane_id());
  __syncwarp();
  const Candidate<T> limit{no_index, bits_of(search.problem.limit<T>())};
  for (int i = 0; i < count; ++i) {
    const TreeQuery<T> query = queries[warp][i];
    List list(search.problem, query.row, storage[warp], limit);
    if (query.begin < query.end) walk(Probe<T, Batched>{search.tree, query}, list, paused[warp]);
    list.finish();
  }
}

template <class T>
auto kernel_for(const SearchProblem& problem) {
  if (problem.k > warp_size) return search_kernel<T, true, LongList<T>>;
  return problem.references.batches.clouds > 1 ? search_kernel<T, true, LaneList<T>>
                                               : search_kernel<T, false, LaneList<T>>;
}

}  // namespace

void search_tree(const Operation& op, const TreeSearch& search) {
  const SearchProblem& problem = search.problem;
  // Enough runs for every multiprocessor to take several rounds of them.
  const int64_t runs = int64_t{256} * limits_of(op.device()).multiprocessors;
  const auto run = static_cast<int>(clamped<int64_t>(problem.queries.count() / runs, 1, warp_size));
  const auto kernel = problem.queries.dtype == DType::float32 ? kernel_for<float>(problem)
                                                              : kernel_for<double>(problem);
  const Grid grid{ceil_div<int64_t>(problem.queries.count(), warps * run), warps * warp_size};
  launch(op, kernel, grid, search, run);
}

}  // namespace plait::detail::cuda
