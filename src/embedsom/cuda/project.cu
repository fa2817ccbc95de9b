// The EmbedSOM projection on the GPU, in two launches. In the first, a team of 1 to 32 threads fits
// each point in float32, and lists the points whose fit it does not trust. In the second, a warp
// fits each of those in float64.
#include <cuda_pipeline.h>

#include "core/cuda/launch.cuh"
#include "embedsom/cuda/plan.hpp"
#include "embedsom/fit_float32.hpp"
#include "embedsom/fit_float64.hpp"
#include "embedsom/kernels.hpp"
#include "embedsom/tuning.hpp"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::som::cuda {
namespace {

#define PLAIT_SPECIAL_FUNCTION(name, instruction)                  \
  __device__ static float name(float x) {                          \
    float y;                                                       \
    asm(instruction ".approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x)); \
    return y;                                                      \
  }

/// The `Math` of the float32 fit, on the GPU's approximate instructions.
struct ThreadMath {
  using Real = float;

  PLAIT_INLINE static float splat(float value) { return value; }
  PLAIT_INLINE static float fma(float a, float b, float c) { return fmaf(a, b, c); }
  PLAIT_INLINE static float max(float a, float b) { return fmaxf(a, b); }
  PLAIT_INLINE static float abs(float a) { return fabsf(a); }
  PLAIT_INLINE static float root(float a) { return sqrtf(a); }
  PLAIT_SPECIAL_FUNCTION(reciprocal, "rcp")
  PLAIT_SPECIAL_FUNCTION(exp2, "ex2")
  PLAIT_SPECIAL_FUNCTION(log2, "lg2")
};

/// The rows to fit in float64. If `count` is null, that is all of them.
struct RefitList {
  int* count;
  int* rows;
};

/// Shared memory holds the layout and the table's lower triangle, if they are resident, and then
/// each warp's lists.
extern __shared__ float shared[];

/// The threads that fit one point. They hold four neighbours in registers, and share out the later
/// neighbours, each of which makes four pairs.
template <int Axes, bool Resident>
struct PointTeam {
  static constexpr int tile = 4;
  /// The most pairs that a thread can queue for measuring. They wait until the end, so that a
  /// warp's threads measure theirs together. A map trained on tight clusters gives a point dozens.
  static constexpr int max_waiting = 128;

  struct Entry : Neighbor<ThreadMath, Axes> {
    int index;
    /// Where the landmark's row of the table begins.
    int row;
    /// The neighbour's rank in the point's list.
    int number;
  };

  const Projection& problem;
  const Float32Parameters& parameters;
  int size;
  int rank;
  /// Where the point's three lists begin in shared memory.
  int distances;
  int scores;
  int indices;
  float origin[Axes] = {};
  Float32Fit<ThreadMath, Axes> fit = {};
  int waiting = 0;

  __device__ float sum(float value) const {
    for (int step = 1; step < size; step *= 2) value += __shfl_xor_sync(all_lanes, value, step);
    return value;
  }

  /// A missing neighbour reads landmark 0. Its distance is infinite, so the fit is not trusted.
  __device__ int index_of(int i) const { return ::max(__float_as_int(shared[indices + i]), 0); }

  __device__ void position_of(int index, float (&position)[Axes]) const {
    const float* layout = Resident ? shared : static_cast<const float*>(problem.layout);
    if constexpr (Axes == 2 && Resident) {
      const float2 both = reinterpret_cast<const float2*>(layout)[index];
      position[0] = both.x;
      position[1] = both.y;
    } else {
      for (int axis = 0; axis < Axes; ++axis) position[axis] = layout[index * Axes + axis];
    }
  }

  __device__ Entry entry(int i) const {
    Entry found;
    found.distance = shared[distances + i];
    found.score = shared[scores + i];
    found.index = index_of(i);
    found.number = i;
    found.row = Resident ? Axes * problem.num_landmarks + (found.index * (found.index + 1) >> 1)
                         : found.index * problem.table.stride;
    position_of(found.index, found.position);
    for (int axis = 0; axis < Axes; ++axis) found.position[axis] -= origin[axis];
    return found;
  }

  __device__ float look_up(const Entry& i, const Entry& j) const {
    // The triangle holds a pair in the row of its larger index, which gives the larger address.
    return Resident ? shared[::max(i.row + j.index, j.row + i.index)]
                    : __ldg(problem.table.data + (i.row + j.index));
  }

  __device__ void score() const {
    const float nearest = sqrtf(shared[distances]);
    const float farthest = sqrtf(shared[distances + problem.m - 1]);
    const auto weight = [](int i) { return ThreadMath::reciprocal(static_cast<float>(i + 1)); };
    float mean = 0;
    for (int i = rank; i < problem.m; i += size) {
      const float root = sqrtf(shared[distances + i]);
      shared[scores + i] = root;
      mean = fmaf(weight(i), root - nearest, mean);
    }
    mean = sum(mean) * parameters.inverse_harmonic;
    float variance = 0;
    for (int i = rank; i < problem.m; i += size) {
      const float deviation = shared[scores + i] - nearest - mean;
      variance = fmaf(weight(i) * deviation, deviation, variance);
    }
    variance = sum(variance) * parameters.inverse_harmonic;
    const Scorer<ThreadMath> scorer(parameters, nearest, farthest, mean, variance);
    for (int i = rank; i < problem.k; i += size) shared[scores + i] = scorer(shared[scores + i]);
    __syncwarp();
  }

  __device__ void add_pairs(int row) {
    const int k = problem.k;
    int queue[max_waiting];
    const auto add_pair = [&](const Entry& i, const Entry& j) {
      Place<float> place = place_by_table(i, j, look_up(i, j));
      if (needs_measuring<ThreadMath>(place)) {
        queue[waiting++ & (max_waiting - 1)] = i.number << 16 | j.number;
        place.steepness = 0;
      }
      fit.add_pair(i, j, place, parameters.adjust);
    };
    position_of(index_of(0), origin);
    Entry held[tile];
    // Pairs within a tile. The last tile is padded with a neighbour that has no score or distance.
    for (int first = tile * rank; first < k; first += tile * size) {
#pragma unroll
      for (int i = 0; i < tile; ++i) {
        held[i] = entry(::min(first + i, k - 1));
        if (first + i >= k) held[i].score = held[i].distance = 0;
        fit.add_neighbor(held[i]);
#pragma unroll
        for (int earlier = 0; earlier < i; ++earlier) add_pair(held[earlier], held[i]);
      }
    }
    for (int first = (k - 1) / tile * tile - tile; first >= 0; first -= tile) {
#pragma unroll
      for (int i = 0; i < tile; ++i) held[i] = entry(first + i);
#pragma unroll 2
      for (int j = first + tile + rank; j < k; j += size) {
        const Entry later = entry(j);
#pragma unroll
        for (int i = 0; i < tile; ++i) add_pair(held[i], later);
      }
    }
    for (int n = 0; n < ::min(waiting, max_waiting); ++n) {
      const Entry i = entry(queue[n] >> 16);
      const Entry j = entry(queue[n] & 0xFFFF);
      const float value = look_up(i, j);
      fit.add_pair(i, j, measure_place(problem, row, i.index, j.index, value, j.distance * value),
                   parameters.adjust);
    }
    if (waiting > max_waiting) fit.leverage = INFINITY;
    if (size == 1) return;
    fit.system.update([this](float part) { return sum(part); });
    fit.leverage = sum(fit.leverage);
  }
};

template <int Axes>
__device__ void make_resident(const Projection& problem) {
  const int count = problem.num_landmarks;
  for (int i = thread_id(); i < Axes * count; i += static_cast<int>(blockDim.x)) {
    __pipeline_memcpy_async(shared + i, static_cast<const float*>(problem.layout) + i, 4);
  }
  for (int row = warp_id(); row < count; row += static_cast<int>(blockDim.x) / warp_size) {
    for (int column = lane_id(); column <= row; column += warp_size) {
      __pipeline_memcpy_async(shared + Axes * count + row * (row + 1) / 2 + column,
                              problem.table.data + row * problem.table.stride + column, 4);
    }
  }
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
}

// The float32 fit, as a persistent kernel with one block on each multiprocessor. A warp copies the
// lists of 32 / team points at a time to shared memory.
template <int Axes, bool Resident>
__global__ __launch_bounds__(ProjectionPlan::max_warps* warp_size, 1) void fit_float32_kernel(
    const __grid_constant__ Projection problem,
    const __grid_constant__ Float32Parameters parameters, ProjectionPlan plan, RefitList refits) {
  if constexpr (Resident) make_resident<Axes>(problem);
  const int m = problem.m;
  const int count = static_cast<int>(problem.count);
  const int points = warp_size / plan.team;
  const int stride = plan.stride(m);
  const int list = points * stride;
  const int base = static_cast<int>(plan.resident_words(problem)) + warp_id() * 3 * list;
  const int own = lane_id() / plan.team;
  const int blocks = static_cast<int>(gridDim.x);
  // i / m is the high word of i times this, for every i of a warp's lists.
  const unsigned inverse_m = 0xFFFFFFFFU / m + 1;

  for (int first = (warp_id() * blocks + static_cast<int>(blockIdx.x)) * points; first < count;
       first += plan.warps * blocks * points) {
    const int present = ::min(points, count - first);
    const float* distances = static_cast<const float*>(problem.distances) + int64_t{first} * m;
    const int32_t* indices = problem.indices + int64_t{first} * m;
    __syncwarp();
    for (int i = lane_id(); i < present * m; i += warp_size) {
      float* to = shared + base + i + __umulhi(i, inverse_m) * (stride - m);
      __pipeline_memcpy_async(to, distances + i, 4);
      __pipeline_memcpy_async(to + 2 * list, indices + i, 4);
    }
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncwarp();

    // Teams past the end repeat the last point, with scores of their own.
    const int read = base + ::min(own, present - 1) * stride;
    PointTeam<Axes, Resident> team{problem,        parameters,
                                   plan.team,      lane_id() & (plan.team - 1),
                                   read,           base + list + own * stride,
                                   read + 2 * list};
    team.score();
    team.add_pairs(first + ::min(own, present - 1));
    float y[Axes];
    const bool trusted = team.fit.solve(shared[read + m - 1], y);
    if (team.rank == 0 && own < present) {
      float* out = static_cast<float*>(problem.positions) + int64_t{first + own} * Axes;
      for (int axis = 0; axis < Axes; ++axis) out[axis] = team.origin[axis] + y[axis];
      if (!trusted) refits.rows[atomicAdd(refits.count, 1)] = first + own;
    }
  }
}

/// The `Team` of the float64 fit: a warp.
struct WholeWarp {
  static constexpr int size = warp_size;
  __device__ static int rank() { return lane_id(); }
  __device__ static void sync() { __syncwarp(); }
  __device__ static double sum(double value) {
    for (int step = 1; step < size; step *= 2) value += __shfl_xor_sync(all_lanes, value, step);
    return value;
  }
};

constexpr int fit_float64_warps = 4;

template <class T, int Axes>
__global__ __launch_bounds__(fit_float64_warps* warp_size) void fit_float64_kernel(
    const __grid_constant__ Projection problem, RefitList refits) {
  const int64_t count = refits.count != nullptr ? *refits.count : problem.count;
  for (int64_t i = blockIdx.x * fit_float64_warps + warp_id(); i < count;
       i += int64_t{gridDim.x} * fit_float64_warps) {
    Float64Fit<T, Axes, WholeWarp>(problem, refits.count != nullptr ? refits.rows[i] : i).run();
  }
}

}  // namespace

void project(const Operation& op, const Projection& problem) {
  const ProjectionPlan plan = plan_projection(problem, limits_of(op.device()).shared_bytes);
  const int64_t multiprocessors = limits_of(op.device()).multiprocessors;
  Scratch<int> scratch;
  RefitList refits{nullptr, nullptr};
  if (problem.table.data != nullptr && plan.warps > 0) {
    scratch = op.scratch<int>(problem.count + 1);
    refits = {scratch.data(), scratch.data() + 1};
    check(op.name(), cudaMemsetAsync(refits.count, 0, sizeof(int), op.stream()));
    const auto kernel =
        problem.axes == 2
            ? (plan.resident ? fit_float32_kernel<2, true> : fit_float32_kernel<2, false>)
            : (plan.resident ? fit_float32_kernel<3, true> : fit_float32_kernel<3, false>);
    const int64_t blocks = ceil_div<int64_t>(problem.count * plan.team, warp_size);
    const Grid grid{min(blocks, multiprocessors), plan.warps * warp_size,
                    static_cast<size_t>(plan.shared_bytes(problem))};
    launch(op, kernel, grid, problem, Float32Parameters::of(problem), plan, refits);
  }
  const int64_t blocks = ceil_div<int64_t>(problem.count, fit_float64_warps);
  const Grid grid{min(blocks, fit_float64_blocks * multiprocessors), fit_float64_warps * warp_size};
  visit_projection(problem, [&]<class T, class Axes>(T, Axes) {
    launch(op, fit_float64_kernel<T, Axes::value>, grid, problem, refits);
  });
}

}  // namespace plait::detail::som::cuda
