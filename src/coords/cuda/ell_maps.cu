// Kernel maps in ELL form on the GPU. A block owns one tile of one map, with all of its offsets.
#include "coords/cuda/ell_maps.hpp"

#include "coords/cuda/map_search.cuh"
#include "primitives/cuda/jobs.cuh"

namespace plait::detail::coords::cuda {
namespace mapping {
namespace {

constexpr int items = tuning::gpu_ell_items;

/// Collects the hits of a thread's targets in registers, and stores them a chunk at a time.
class EllSink {
 public:
  using Index = int32_t;

  __device__ EllSink(const EllMap& map, int64_t tile_begin)
      : map_(map), first_(tile_begin + first_target<items>()) {}

  __device__ static uintptr_t tag_of(int k) { return uintptr_t{2} * k; }

  __device__ __forceinline__ void take(uintptr_t tag, const Index (&entries)[items], int left,
                                       bool) {
    const int tap = static_cast<int>(tag) / 2;
#pragma unroll
    for (int i = 0; i < items; ++i) {
      const bool hits = i * warp_size < left && entries[i] >= 0;
      uint32_t* held = chunks_[i].hits;
#pragma unroll
      for (int j = EllMap::chunk_hits - 1; j > 0; --j) held[j] = hits ? held[j - 1] : held[j];
      held[0] = hits ? EllMap::hit(entries[i], tap) : held[0];
      masks_[i] |= hits ? 1U << tap : 0;
      const int count = __popc(masks_[i]);
      if (hits && count % EllMap::chunk_hits == 0) store(i, count / EllMap::chunk_hits - 1);
    }
  }

  /// Stores the masks and the last chunks. A sector is written whole, so that it is never fetched.
  __device__ __forceinline__ void finish(int64_t tile_end) {
#pragma unroll
    for (int i = 0; i < items; ++i) {
      if (first_ + i * warp_size >= tile_end) break;
      map_.masks[first_ + i * warp_size] = masks_[i];
      const int count = __popc(masks_[i]);
      uint32_t* held = chunks_[i].hits;
#pragma unroll
      for (int j = 1; j < EllMap::chunk_hits; ++j) held[j] = j < count ? held[j] : held[0];
      const int chunks = ceil_div(count, +EllMap::chunk_hits);
      if (count % EllMap::chunk_hits != 0) store(i, chunks - 1);
      if (chunks % 2 == 1) store(i, chunks);
    }
  }

 private:
  __device__ __forceinline__ void store(int i, int number) const {
    map_.chunk(first_ + i * warp_size, number) = chunks_[i];
  }

  const EllMap map_;
  int64_t first_;
  uint32_t masks_[items] = {};
  /// Each target's latest hits, the last one first.
  EllMap::Chunk chunks_[items] = {};
};

__global__ void __launch_bounds__(threads, MapPlan::resident_blocks)
    ell_kernel(const __grid_constant__ Jobs<EllProblem> jobs) {
  const int number = jobs.number();
  const EllProblem& problem = jobs.jobs[number];
  const Work<int32_t, EllProblem::dims> work{
      problem.sources,
      problem.targets,
      locate_tile(problem.sources.batches, problem.targets.batches, threads * items,
                  jobs.block_in(number)),
      problem.taps,
      problem.source_scale,
      problem.target_scale};
  if (work.tile.targets.size() == 0) return;
  EllSink sink(problem.map, work.tile.targets.begin);
  search_tile<items>(
      work, [&](int i) { return problem.offsets[i]; }, tuning::gpu_window_bytes, sink);
  sink.finish(work.tile.targets.end);
}

}  // namespace
}  // namespace mapping

void build_ell_maps(const Operation& op, std::span<const EllProblem> problems) {
  const auto tiles_of = [](const EllProblem& problem) {
    const Batches& targets = problem.targets.batches;
    return targets.rows > 0 ? count_tiles(targets, mapping::threads * mapping::items) : 0;
  };
  launch_jobs(op, mapping::ell_kernel, mapping::threads, problems, tiles_of,
              tuning::gpu_window_bytes);
}

}  // namespace plait::detail::coords::cuda
