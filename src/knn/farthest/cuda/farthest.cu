// Farthest-point sampling on the GPU, in one launch.
//
// A team of blocks owns a cloud, and the team's threads take its rows in turn. In up to 3
// dimensions a thread keeps its first rows and their least distances in registers, and the others
// stay in global memory. For each pick, every thread updates its rows, and the farthest of all is
// found within each warp, then within each block, and then within the team.
#include "core/cuda/launch.cuh"
#include "core/half.hpp"
#include "knn/algorithms.hpp"
#include "knn/farthest/cuda/plan.hpp"
#include "primitives/copy.hpp"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::neighbors::cuda {
namespace {

/// A candidate whose distance is given by its bits. They order as the distances do, and any
/// negative ones stand for no row.
template <class T>
struct Leader {
  using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

  Bits distance;
  int32_t row;

  static __device__ __forceinline__ Leader none() { return {-1, no_index}; }

  __device__ __forceinline__ void consider(const Leader& other) {
    if (comes_before(~other.distance, other.row, ~distance, row)) *this = other;
  }

  /// Returns the farthest among the lanes.
  __device__ __forceinline__ Leader of_warp() const {
    const Bits farthest = warp_max(distance);
    return {farthest, warp_min(distance == farthest ? row : no_index)};
  }
};

template <class T>
struct Sampling {
  Rows<T> points;
  const CloudPicks* clouds;
  int team;
  /// The least distance of each row that is not in registers.
  T* least;
  /// For teams of several: each block's leader in even and in odd steps, [clouds, 2, team], and how
  /// many leaders each team has posted so far, modulo 2^32.
  Leader<T>* posts;
  uint32_t* arrivals;
  int64_t* indices;
  T* distances;
};

/// Returns to every thread the farthest of its team. A step's slots are used again two steps later,
/// by when every thread has read them.
template <class T>
__device__ __forceinline__ Leader<T> elect(const Sampling<T>& sampling, Leader<T> own,
                                           uint32_t step) {
  __shared__ Leader<T> of_warps[2][warp_size];
  __shared__ Leader<T> of_team;
  own = own.of_warp();
  if (lane_id() == 0) of_warps[step % 2][warp_id()] = own;
  __syncthreads();
  const bool has_warp = lane_id() < static_cast<int>(blockDim.x / warp_size);
  own = (has_warp ? of_warps[step % 2][lane_id()] : Leader<T>::none()).of_warp();
  const auto team = static_cast<uint32_t>(sampling.team);
  if (team == 1) return own;

  if (warp_id() == 0) {
    const uint32_t cloud = blockIdx.x / team;
    volatile Leader<T>* const posts = sampling.posts + (2 * cloud + step % 2) * team;
    if (lane_id() == 0) {
      posts[blockIdx.x % team].distance = own.distance;
      posts[blockIdx.x % team].row = own.row;
      __threadfence();
      atomicAdd(sampling.arrivals + cloud, 1U);
      const volatile uint32_t& arrivals = sampling.arrivals[cloud];
      while (static_cast<int32_t>(arrivals - (step + 1) * team) < 0) {
      }
      __threadfence();
    }
    __syncwarp();
    for (uint32_t i = lane_id(); i < team; i += warp_size) {
      own.consider({posts[i].distance, posts[i].row});
    }
    own = own.of_warp();
    if (lane_id() == 0) of_team = own;
  }
  __syncthreads();
  return of_team;
}

/// Reads a row of up to 3 dimensions. The zeros that pad it change no distance.
template <class T>
__device__ __forceinline__ void read_point(Rows<T> points, int64_t row, T (&point)[tree_axes]) {
#pragma unroll
  for (int axis = 0; axis < tree_axes; ++axis) {
    point[axis] = axis < points.dims ? points[row][axis] : 0;
  }
}

template <class T>
__global__ void __launch_bounds__(max_sampling_threads)
    sampling_kernel(const __grid_constant__ Sampling<T> sampling) {
  using Bits = typename Leader<T>::Bits;
  constexpr int held = held_column_bytes / sizeof(T);
  const Rows<T> points = sampling.points;
  const CloudPicks& cloud = sampling.clouds[blockIdx.x / sampling.team];
  // Rows are below 2^31, so these numbers do not wrap even a few strides past the end.
  const uint32_t stride = sampling.team * blockDim.x;
  const uint32_t place = blockIdx.x % sampling.team * blockDim.x + threadIdx.x;
  const auto first = static_cast<uint32_t>(cloud.begin) + place;
  const auto end = static_cast<uint32_t>(cloud.end);
  const bool holds = points.dims <= tree_axes;
  const uint32_t first_unheld = first + (holds ? held * stride : 0);

  Leader<T> own = Leader<T>::none();
  const auto offer = [&](T least, uint32_t row) {  // rows come in order, so the first wins a tie
    if (same_bits<Bits>(least) > own.distance) {
      own = {same_bits<Bits>(least), static_cast<int32_t>(row)};
    }
  };
  const auto initial = [&](uint32_t row) {
    return row < end && is_finite_row(points[row], points.dims) ? infinity<T> : T{-1};
  };
  T held_points[held][tree_axes] = {};
  T held_least[held];
#pragma unroll
  for (int i = 0; i < held; ++i) {
    const uint32_t row = first + i * stride;
    if (holds && row < end) read_point(points, row, held_points[i]);
    held_least[i] = holds ? initial(row) : T{-1};
    offer(held_least[i], row);
  }
  for (uint32_t row = first_unheld; row < end; row += stride) {
    sampling.least[row] = initial(row);
    offer(sampling.least[row], row);
  }

  const auto steps =
      static_cast<uint32_t>(min(cloud.end_pick - cloud.first_pick, cloud.end - cloud.begin));
  uint32_t step = 0;
  for (; step < steps; ++step) {
    const Leader<T> leader = elect(sampling, own, step);
    if (leader.distance < 0) break;
    auto pick = static_cast<uint32_t>(leader.row);
    if (step == 0 && initial(cloud.start) > 0) pick = cloud.start;
    if (place == 0) {
      sampling.indices[cloud.first_pick + step] = pick;
      sampling.distances[cloud.first_pick + step] = same_bits<T>(leader.distance);
    }

    // A row that cannot be picked stays at -1, also where its distance is NaN.
    own = Leader<T>::none();
    if (holds) {
      T picked[tree_axes];
      read_point(points, pick, picked);
#pragma unroll
      for (int i = 0; i < held; ++i) {
        const uint32_t row = first + i * stride;
        const T distance = squared_distance(picked, held_points[i], tree_axes);
        held_least[i] = row == pick ? T{-1} : min(held_least[i], distance);
        offer(held_least[i], row);
      }
    }
    for (uint32_t row = first_unheld; row < end; row += stride) {
      const T distance = squared_distance(points[pick], points[row], points.dims);
      const T least = row == pick ? T{-1} : min(sampling.least[row], distance);
      sampling.least[row] = least;
      offer(least, row);
    }
  }
  for (int64_t i = cloud.first_pick + step + place; i < cloud.end_pick; i += stride) {
    sampling.indices[i] = -1;
    sampling.distances[i] = infinity<T>;
  }
}

template <class T>
void sample(const Operation& op, const FarthestProblem& problem) {
  const Rows<T> points = problem.points.rows<T>();
  const int64_t clouds = std::ssize(problem.clouds);
  int64_t largest = 0;
  for (const CloudPicks& cloud : problem.clouds) largest = max(largest, cloud.end - cloud.begin);
  const SamplingPlan plan =
      plan_sampling(clouds, largest, points.dims, sizeof(T), usable_multiprocessors(op));

  const auto* const bytes = reinterpret_cast<const uint8_t*>(problem.clouds.data());
  const Packed table(op, View(bytes, {clouds * int64_t{sizeof(CloudPicks)}}));
  const auto least = op.scratch<T>(points.count);
  Scratch<Leader<T>> posts;
  Scratch<uint32_t> arrivals;
  if (plan.team > 1) {
    posts = op.scratch<Leader<T>>(2 * clouds * plan.team);
    arrivals = op.scratch<uint32_t>(clouds);
    check(op.name(), cudaMemsetAsync(arrivals.data(), 0, clouds * sizeof(uint32_t), op.stream()));
  }
  const Sampling<T> sampling{points,          static_cast<const CloudPicks*>(table.data()),
                             plan.team,       least.data(),
                             posts.data(),    arrivals.data(),
                             problem.indices, static_cast<T*>(problem.distances)};
  launch(op, sampling_kernel<T>,
         {.blocks = clouds * plan.team, .threads = plan.threads, .cooperative = plan.team > 1},
         sampling);
}

}  // namespace

void sample_farthest(const Operation& op, const FarthestProblem& problem) {
  if (problem.clouds.back().end_pick == 0) return;
  visit_points(problem.points.dtype, [&]<class T>(T) { sample<T>(op, problem); });
}

}  // namespace plait::detail::neighbors::cuda
