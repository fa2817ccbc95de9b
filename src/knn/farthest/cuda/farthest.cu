// Farthest-point sampling on the GPU.
//
// A team of blocks owns a cloud, and the team's threads take its rows in turn. For each pick, every
// thread updates its rows, and the farthest of all is found within each warp, then within each
// block, and then within the team.
#include "knn/algorithms.hpp"
#include "knn/farthest/cuda/plan.hpp"
#include "knn/farthest/cuda/rows.cuh"
#include "primitives/copy.hpp"
#include "primitives/cuda/loops.cuh"

namespace plait::detail::neighbors::cuda {
namespace {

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
  SampledRows<T> rows;
  /// The launch's listed blocks. The later ones take the clouds in turn, as SamplingPlan says.
  const SamplingBlock* blocks;
  int64_t listed_blocks;
  int64_t min_listed_rows;
  SampledClouds clouds;
  /// Each team of several has the posts of even and of odd steps, [2, post_words, team].
  uint64_t* posts;
  int64_t* indices;
  T* distances;
};

/// Posts a block's pick, and returns to each lane of the calling warp the best of some of the
/// team's.
template <class T>
__device__ __forceinline__ Pick<T> exchange_picks(const Sampling<T>& sampling,
                                                  const SamplingBlock& own, Pick<T> best,
                                                  uint32_t step) {
  const auto team = static_cast<uint32_t>(own.team);
  volatile uint64_t* const posts =
      sampling.posts + ((blockIdx.x - own.member) * 2 + step % 2 * team) * post_words<T>;
  uint32_t words[post_words<T>];
  memcpy(words, &best, sizeof best);
  if (lane_id() == 0) {
#pragma unroll
    for (int i = 0; i < post_words<T>; ++i) {
      posts[i * team + own.member] = uint64_t{step + 1} << 32 | words[i];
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
__device__ __forceinline__ Pick<T> elect(const Sampling<T>& sampling, const SamplingBlock& block,
                                         Leader<T> own, uint32_t step) {
  __shared__ Leader<T> of_warps[2][warp_size];
  __shared__ Pick<T> of_team;
  own = own.of_warp();
  if (lane_id() == 0) of_warps[step % 2][warp_id()] = own;
  __syncthreads();
  if (block.team == 1 || warp_id() == 0) {
    const bool has_warp = lane_id() < static_cast<int>(blockDim.x / warp_size);
    Pick<T> pick{(has_warp ? of_warps[step % 2][lane_id()] : Leader<T>::none()).of_warp(), {}};
    if (pick.leader.distance >= 0) read_point(sampling.rows.points, pick.leader.row, pick.point);
    if (block.team == 1) return pick;
    pick = exchange_picks(sampling, block, pick, step);
    const bool wins = !pick.leader.of_warp().beats(pick.leader);
    if (lane_id() == lowest_bit(__ballot_sync(all_lanes, wins))) of_team = pick;
  }
  __syncthreads();
  return of_team;
}

template <class T, class OwnRows>
__global__ void __launch_bounds__(max_sampling_threads)
    sampling_kernel(const __grid_constant__ Sampling<T> sampling) {
  const Rows<T> points = sampling.rows.points;
  const int64_t unlisted = blockIdx.x - sampling.listed_blocks;
  const SamplingBlock block =
      unlisted < 0 ? sampling.blocks[blockIdx.x] : SamplingBlock{sampling.clouds[unlisted], 1, 0};
  const CloudPicks& cloud = block.cloud;
  if (cloud.end_pick == cloud.first_pick) return;
  if (unlisted >= 0 && cloud.end - cloud.begin >= sampling.min_listed_rows) return;
  const uint32_t stride = block.team * blockDim.x;
  const uint32_t place = block.member * blockDim.x + threadIdx.x;
  Leader<T> own = Leader<T>::none();
  OwnRows rows(
      sampling.rows,
      {static_cast<uint32_t>(cloud.begin) + place, static_cast<uint32_t>(cloud.end), stride}, own);

  const auto steps =
      static_cast<uint32_t>(min(cloud.end_pick - cloud.first_pick, cloud.end - cloud.begin));
  const bool has_start = cloud.start < cloud.end && is_finite_row(points[cloud.start], points.dims);
  uint32_t step = 0;
  for (; step < steps; ++step) {
    Pick<T> elected = elect(sampling, block, own, step);
    const Leader<T> leader = elected.leader;
    if (leader.distance < 0) break;
    auto pick = static_cast<uint32_t>(leader.row);
    if (step == 0 && has_start) {
      pick = static_cast<uint32_t>(cloud.start);
      read_point(points, pick, elected.point);
    }
    if (place == 0) {
      sampling.indices[cloud.first_pick + step] = pick;
      sampling.distances[cloud.first_pick + step] = same_bits<T>(leader.distance);
    }
    own = rows.update(pick, elected.point, step == 0 || own.row == leader.row);
  }
  for (int64_t i = cloud.first_pick + step + place; i < cloud.end_pick; i += stride) {
    sampling.indices[i] = -1;
    sampling.distances[i] = infinity<T>;
  }
}

/// Returns the `packs` of SampledRows.
template <class T>
Scratch<Pack<T>> transpose_packs(const Operation& op, Rows<T> points) {
  const int packs = ceil_div(points.dims, full_pack<T>);
  auto memory = op.scratch<Pack<T>>(points.count * packs);
  Pack<T>* const to = memory.data();
  for_each(op, points.count * packs, [=] __device__(int64_t i) {
    const int64_t row = i / packs;
    const int first = static_cast<int>(i - row * packs) * full_pack<T>;
    Pack<T> pack;
#pragma unroll
    for (int j = 0; j < full_pack<T>; ++j) {
      pack.values[j] = first + j < points.dims ? points[row][first + j] : 0;
    }
    to[first / full_pack<T> * points.count + row] = pack;
  });
  return memory;
}

template <class T>
void sample(const Operation& op, const FarthestProblem& problem) {
  const Rows<T> points = problem.points.rows<T>();
  const SamplingPlan plan =
      plan_sampling(problem.clouds, points.dims, sizeof(T), usable_multiprocessors(op));
  const auto* const bytes = reinterpret_cast<const uint8_t*>(plan.blocks.data());
  const Packed table(op, View(bytes, {std::ssize(plan.blocks) * int64_t{sizeof(SamplingBlock)}}));
  // Only the blocks that are not listed read these.
  const int64_t listed = std::ssize(plan.blocks);
  SampledClouds clouds = problem.clouds;
  clouds.batches = problem.points.batches;
  const auto upload = [&](const int64_t*& values, int64_t count) {
    if (values == nullptr || plan.launches.back().end == listed) return Packed();
    Packed copy(op, View(values, {count}));
    values = static_cast<const int64_t*>(copy.data());
    return copy;
  };
  const Packed first_picks = upload(clouds.first_picks, clouds.size() + 1);
  const Packed starts = upload(clouds.starts, clouds.size());
  const bool wide = points.dims > tree_axes;
  const auto packs = wide ? transpose_packs(op, points) : Scratch<Pack<T>>();
  const auto least = op.scratch<T>(points.count);
  for (const auto& [begin, end, threads, cooperative] : plan.launches) {
    Scratch<uint64_t> posts;
    if (cooperative) {
      const int64_t words = 2 * (end - begin) * post_words<T>;
      posts = op.scratch<uint64_t>(words);
      check(op.name(), cudaMemsetAsync(posts.data(), 0, words * sizeof(uint64_t), op.stream()));
    }
    const Sampling<T> sampling{{points, packs.data(), least.data()},
                               static_cast<const SamplingBlock*>(table.data()) + begin,
                               listed - begin,
                               plan.min_listed_rows,
                               clouds,
                               posts.data(),
                               problem.indices,
                               static_cast<T*>(problem.distances)};
    launch(op, wide ? sampling_kernel<T, WideRows<T>> : sampling_kernel<T, NarrowRows<T>>,
           {.blocks = end - begin, .threads = threads, .cooperative = cooperative}, sampling);
  }
}

}  // namespace

void sample_farthest(const Operation& op, const FarthestProblem& problem) {
  if (problem.clouds.first_pick(problem.clouds.size()) == 0) return;
  visit_points(problem.points.dtype, [&]<class T>(T) { sample<T>(op, problem); });
}

}  // namespace plait::detail::neighbors::cuda
