// Builds the spatial index, a bounding volume hierarchy (BVH), on the GPU. One block fits the grid.
// The tree then takes a launch for each level, in which a warp owns a box.
#include "knn/spatial/cuda/tree.cuh"

namespace plait::detail::neighbors::cuda {
namespace {

constexpr int samples = CellGrid::size;
constexpr int axis_warps = samples / warp_size;

/// Sorts an axis's values, one to a thread, into `sorted`. A warp sorts its own, and a value's
/// place is then found by a binary search in each other warp's.
__device__ __forceinline__ void sort_axis(double value, int own, double* runs, double* sorted) {
  const int own_warp = own / warp_size;
  for (int length = 2; length <= warp_size; length *= 2) {
    for (int step = length / 2, mask = length - 1; step > 0; mask = step /= 2) {
      const double other = __shfl_xor_sync(all_lanes, value, mask);
      value = (own & step) != 0 ? fmax(value, other) : fmin(value, other);
    }
  }
  runs[own] = value;
  __syncthreads();
  int place = lane_id();
#pragma unroll
  for (int warp = 0; warp < axis_warps; ++warp) {
    const auto precedes = [&](int i) {
      const double other = runs[warp * warp_size + i];
      return other < value || (other == value && warp < own_warp);
    };
    int before = 0;
#pragma unroll
    for (int step = warp_size / 2; step > 0; step /= 2)
      before += precedes(before + step - 1) ? step : 0;
    if (warp != own_warp) place += before + (precedes(before) ? 1 : 0);
  }
  sorted[place] = value;
  __syncthreads();
}

/// Fits a CellGrid, in one block. A thread has one sample of one axis.
template <class T>
__global__ void __launch_bounds__(tree_axes* samples) fit_kernel(Clouds points, CellGrid* grid) {
  __shared__ double runs[tree_axes][samples];
  __shared__ double sorted[tree_axes][samples];
  __shared__ double totals[tree_axes][axis_warps];
  __shared__ double by_axis[2][tree_axes];
  const int axis = thread_id() / samples;
  const int own = thread_id() % samples;
  const auto largest = [](const double (&values)[tree_axes]) {
    return fmax(fmax(values[0], values[1]), values[2]);
  };

  sort_axis(CellGrid::sample<T>(points, own, axis), own, runs[axis], sorted[axis]);
  grid->samples[axis][own] = sorted[axis][own];

  const double interval = CellGrid::interval_below(sorted[axis], own);
  sort_axis(interval, own, runs[axis], sorted[axis]);
  const bool first_infinite = sorted[axis][own] == infinity<double> &&
                              (own == 0 || sorted[axis][own - 1] < infinity<double>);
  if (first_infinite) by_axis[0][axis] = own > 0 ? sorted[axis][own / 2] * own : 0;
  __syncthreads();
  const double per_reach = CellGrid::per_reach_of(largest(by_axis[0]));

  double place = warp_inclusive_sum(CellGrid::width(interval, per_reach));
  if (lane_id() == warp_size - 1) totals[axis][own / warp_size] = place;
  __syncthreads();
  for (int warp = 0; warp < own / warp_size; ++warp) place += totals[axis][warp];
  grid->places[axis][own] = place + 1;
  if (own == samples - 1) by_axis[1][axis] = place + 2;
  __syncthreads();
  if (thread_id() == 0) {
    grid->per_reach = per_reach;
    grid->per_length = 1 / largest(by_axis[1]);
  }
}

/// A warp makes one box of a level, and at level 0 the leaf that it bounds.
template <class T>
__global__ void level_kernel(Clouds references, const int32_t* order,
                             const __grid_constant__ Tree tree, int level) {
  const int box = static_cast<int>(blockIdx.x * (blockDim.x / warp_size)) + warp_id();
  auto* const nodes = static_cast<TreeNode<T>*>(tree.nodes);
  TreePoint<T> low{{infinity<T>, infinity<T>, infinity<T>}, no_index};
  TreePoint<T> high{{-infinity<T>, -infinity<T>, -infinity<T>}, no_index};
  if (box < tree.shape.boxes_at(level) && level == 0) {
    const int64_t place = int64_t{box} * fan_out + lane_id();
    TreePoint<T> point;
    if (place < references.count() && read_point(references, order[place], point.at)) {
      point.index = order[place];
      low = high = point;
    } else {
      point = {{NAN, NAN, NAN}, no_index};
    }
    static_cast<TreePoint<T>*>(tree.leaves)[place] = point;
  } else if (box < tree.shape.boxes_at(level)) {
    const TreeNode<T>& below = nodes[tree.shape.first_node[level - 1] + box];
    low = below.low[lane_id()];
    high = below.high[lane_id()];
  }
#pragma unroll
  for (int mask = warp_size / 2; mask > 0; mask /= 2) {
#pragma unroll
    for (int axis = 0; axis < tree_axes; ++axis) {
      low.at[axis] = fmin(low.at[axis], __shfl_xor_sync(all_lanes, low.at[axis], mask));
      high.at[axis] = fmax(high.at[axis], __shfl_xor_sync(all_lanes, high.at[axis], mask));
    }
  }
  low.index = __reduce_min_sync(all_lanes, low.index);
  if (lane_id() == 0) {
    TreeNode<T>& node = nodes[tree.shape.first_node[level] + box / fan_out];
    node.low[box % fan_out] = low;
    node.high[box % fan_out] = high;
  }
}

}  // namespace

void fit_grid(const Operation& op, const Clouds& points, CellGrid* grid) {
  const auto kernel = points.dtype == DType::float32 ? fit_kernel<float> : fit_kernel<double>;
  launch(op, kernel, {1, tree_axes * samples}, points, grid);
}

void build_tree(const Operation& op, const Clouds& references, const int32_t* order,
                const Tree& tree) {
  constexpr int warps = 8;
  const auto kernel =
      references.dtype == DType::float32 ? level_kernel<float> : level_kernel<double>;
  for (int level = 0; level < tree.shape.levels; ++level) {
    const Grid grid{int64_t{tree.shape.nodes_at(level)} * (fan_out / warps), warps * warp_size};
    launch(op, kernel, grid, references, order, tree, level);
  }
}

}  // namespace plait::detail::neighbors::cuda
