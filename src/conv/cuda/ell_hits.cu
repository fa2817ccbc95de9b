// Lists by tap the hits of maps in ELL form. A warp owns a run of targets, and a lane one target.
// It spreads its list over a column of shared memory, so that the warp can write one tap at a time.
#include "conv/cuda/ell_hits.hpp"

#include "primitives/cuda/jobs.cuh"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::conv::cuda {
namespace {

constexpr int threads = 128;
static_assert(HitsView::run_rows == warp_size && EllMap::max_taps == warp_size);

__global__ void __launch_bounds__(threads)
    ell_hits_kernel(const __grid_constant__ Jobs<EllHits> jobs) {
  __shared__ int32_t sources[EllMap::max_taps][threads];
  const int number = jobs.number();
  const EllHits job = jobs.jobs[number];
  const int64_t target = jobs.block_in(number) * threads + thread_id();
  const int64_t runs = ceil_div<int64_t>(job.map.targets, warp_size);
  const int64_t run = target / warp_size;
  if (run >= runs) return;
  const int64_t start = lane_id() < job.taps ? job.starts[lane_id() * runs + run] : 0;
  const uint32_t mask = target < job.map.targets ? job.map.masks[target] : 0;
  job.map.for_each_hit(target, mask,
                       [&](int tap, int32_t source) { sources[tap][thread_id()] = source; });
  for (uint32_t left = __reduce_or_sync(all_lanes, mask); left != 0; left &= left - 1) {
    const int tap = lowest_bit(left);
    const bool hits = (mask >> tap & 1U) != 0;
    const int rank = popcount(__ballot_sync(all_lanes, hits) & lanes_below());
    Hit* first = job.list + __shfl_sync(all_lanes, start, tap);
    if (hits) first[rank] = {sources[tap][thread_id()], static_cast<int32_t>(target)};
  }
}

}  // namespace

void list_ell_hits(const Operation& op, std::span<const EllHits> jobs) {
  launch_jobs(op, ell_hits_kernel, threads, jobs,
              [](const EllHits& job) { return ceil_div<int64_t>(job.map.targets, threads); });
}

}  // namespace plait::detail::conv::cuda
