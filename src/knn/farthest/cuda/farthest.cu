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

  __device__ __forceinline__ bool beats(const Leader& other) const {
    return comes_before(~distance, row, ~other.distance, other.row);
  }

  /// Returns the farthest among the lanes.
  __device__ __forceinline__ Leader of_warp() const {
    const Bits farthest = warp_max(distance);
    return {farthest, warp_min(distance == farthest ? row : no_index)};
  }
};

/// A leader, and its coordinates if there are at most 3.
template <class T>
struct Pick {
  Leader<T> leader;
  T point[tree_axes];
};

/// A block posts its pick to its team 32 bits at a time, each beside the number of the step. A
/// reader can then tell a fresh word by itself, and nobody needs a fence.
template <class T>
inline constexpr int post_words = sizeof(Pick<T>) / 4;

template <class T>
struct Sampling {
  Rows<T> points;
  const CloudPicks* clouds;
  int team;
  /// The least distance of each row that is not in registers.
  T* least;
  /// For teams of several: the posts of even and of odd steps, [clouds, 2, post_words, team].
  uint64_t* posts;
  int64_t* indices;
  T* distances;
};

/// Reads a row of up to 3 dimensions. The zeros that pad it change no distance.
template <class T>
__device__ __forceinline__ void read_point(Rows<T> points, int64_t row, T (&point)[tree_axes]) {
#pragma unroll
  for (int axis = 0; axis < tree_axes; ++axis) {
    point[axis] = axis < points.dims ? points[row][axis] : 0;
  }
}

/// Posts a block's pick, and returns to each lane of the calling warp the best of some of the
/// team's.
template <class T>
__device__ __forceinline__ Pick<T> exchange_picks(const Sampling<T>& sampling, Pick<T> best,
                                                  uint32_t step) {
  const auto team = static_cast<uint32_t>(sampling.team);
  volatile uint64_t* const posts =
      sampling.posts + (blockIdx.x / team * 2 + step % 2) * post_words<T> * team;
  uint32_t words[post_words<T>];
  memcpy(words, &best, sizeof best);
  if (lane_id() == 0) {
#pragma unroll
    for (int i = 0; i < post_words<T>; ++i) {
      posts[i * team + blockIdx.x % team] = uint64_t{step + 1} << 32 | words[i];
    }
  }
  __syncwarp();
  for (uint32_t block = lane_id(); block < team; block += warp_size) {
    for (bool fresh = false; !fresh;) {
      fresh = true;
#pragma unroll
      for (int i = 0; i < post_words<T>; ++i) {
        const uint64_t post = posts[i * team + block];
        words[i] = static_cast<uint32_t>(post);
        fresh &= post >> 32 == step + 1;
      }
    }
    Pick<T> other;
    memcpy(&other, words, sizeof other);
    if (block < warp_size || other.leader.beats(best.leader)) best = other;
  }
  return best;
}

/// Returns to every thread the farthest of its team. A step's slots are used again two steps later,
/// by when every thread has read them.
template <class T>
__device__ __forceinline__ Pick<T> elect(const Sampling<T>& sampling, Leader<T> own,
                                         uint32_t step) {
  __shared__ Leader<T> of_warps[2][warp_size];
  __shared__ Pick<T> of_team;
  own = own.of_warp();
  if (lane_id() == 0) of_warps[step % 2][warp_id()] = own;
  __syncthreads();
  if (sampling.team == 1 || warp_id() == 0) {
    const bool has_warp = lane_id() < static_cast<int>(blockDim.x / warp_size);
    Pick<T> pick{(has_warp ? of_warps[step % 2][lane_id()] : Leader<T>::none()).of_warp(), {}};
    if (pick.leader.distance >= 0) read_point(sampling.points, pick.leader.row, pick.point);
    if (sampling.team == 1) return pick;
    pick = exchange_picks(sampling, pick, step);
    const bool wins = !pick.leader.of_warp().beats(pick.leader);
    if (lane_id() == lowest_bit(__ballot_sync(all_lanes, wins))) of_team = pick;
  }
  __syncthreads();
  return of_team;
}

template <class T>
__global__ void __launch_bounds__(max_sampling_threads)
    sampling_kernel(const __grid_constant__ Sampling<T> sampling) {
  using Bits = typename Leader<T>::Bits;
  constexpr int held = held_column_bytes / sizeof(T);
  const Rows<T> points = sampling.points;
  const CloudPicks cloud = sampling.clouds[blockIdx.x / sampling.team];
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
    held_least[i] =
        holds && row < end && is_finite_row(held_points[i], tree_axes) ? infinity<T> : T{-1};
    offer(held_least[i], row);
  }
  for (uint32_t row = first_unheld; row < end; row += stride) {
    sampling.least[row] = initial(row);
    offer(sampling.least[row], row);
  }

  const auto steps =
      static_cast<uint32_t>(min(cloud.end_pick - cloud.first_pick, cloud.end - cloud.begin));
  const auto start = static_cast<uint32_t>(cloud.start);
  const bool has_start = initial(start) > 0;
  uint32_t step = 0;
  for (; step < steps; ++step) {
    Pick<T> elected = elect(sampling, own, step);
    const Leader<T> leader = elected.leader;
    if (leader.distance < 0) break;
    auto pick = static_cast<uint32_t>(leader.row);
    if (step == 0 && has_start) {
      pick = start;
      read_point(points, pick, elected.point);
    }
    if (place == 0) {
      sampling.indices[cloud.first_pick + step] = pick;
      sampling.distances[cloud.first_pick + step] = same_bits<T>(leader.distance);
    }

    if (step == 0 || own.row == leader.row) {
#pragma unroll
      for (int i = 0; i < held; ++i)
        held_least[i] = first + i * stride == pick ? -1 : held_least[i];
    }
    // A row that cannot be picked stays at -1, also where its distance is NaN.
    T farthest[held];
    int slots[held];
#pragma unroll
    for (int i = 0; i < held; ++i) {
      const T distance = squared_distance(elected.point, held_points[i], tree_axes);
      farthest[i] = held_least[i] = fmin(held_least[i], distance);
      slots[i] = i;
    }
#pragma unroll
    for (int gap = 1; gap < held; gap *= 2) {  // a tree, whose steps overlap
#pragma unroll
      for (int i = 0; i < held; i += 2 * gap) {
        slots[i] = farthest[i + gap] > farthest[i] ? slots[i + gap] : slots[i];
        farthest[i] = fmax(farthest[i], farthest[i + gap]);
      }
    }
    own = {same_bits<Bits>(farthest[0]), static_cast<int32_t>(first + slots[0] * stride)};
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
  Scratch<uint64_t> posts;
  if (plan.team > 1) {
    const int64_t words = 2 * clouds * post_words<T> * plan.team;
    posts = op.scratch<uint64_t>(words);
    check(op.name(), cudaMemsetAsync(posts.data(), 0, words * sizeof(uint64_t), op.stream()));
  }
  const Sampling<T> sampling{points,
                             static_cast<const CloudPicks*>(table.data()),
                             plan.team,
                             least.data(),
                             posts.data(),
                             problem.indices,
                             static_cast<T*>(problem.distances)};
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
