// Weighs the trials of k-means++ on the GPU. A block owns 32 rows of the sample, a warp one trial,
// and a lane one row.
#include "core/cuda/launch.cuh"
#include "embedsom/kmeans_start.hpp"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::som::cuda {
namespace {

static_assert(neighbors::fan_out == warp_size);

template <class T>
__global__ void __launch_bounds__(32 * warp_size) weigh_kernel(const Trials<T> trials) {
  const int dims = trials.sample.dims;
  const int64_t row = int64_t{blockIdx.x} * warp_size + lane_id();
  const T* const least = trials.least();
  const T before = least != nullptr ? least[row] : largest_finite<T>;
  const T* const trial = trials.sample[trials.rows[warp_id()]];
  const T* const own = trials.blocks + (row - lane_id()) * dims + lane_id();
  T distance = 0;
#pragma unroll 16
  for (int64_t axis = 0; axis < dims; ++axis) {
    distance = neighbors::add_column(distance, trial[axis], own[axis * warp_size]);
  }
  const T weight = row < trials.sample.count ? min(distance, before) : 0;
  trials.weights[warp_id() * trials.padded_rows() + row] = weight;
  double sum = weight;
#pragma unroll
  for (int half = warp_size / 2; half > 0; half /= 2) sum += __shfl_xor_sync(all_lanes, sum, half);
  if (lane_id() == 0) trials.sums[warp_id() * trials.block_count + blockIdx.x] = sum;
}

}  // namespace

template <class T>
void weigh_trials(const Operation& op, const Trials<T>& trials) {
  launch(op, weigh_kernel<T>, {trials.block_count, trials.count * warp_size}, trials);
}

template void weigh_trials(const Operation&, const Trials<float>&);
template void weigh_trials(const Operation&, const Trials<double>&);

}  // namespace plait::detail::som::cuda
