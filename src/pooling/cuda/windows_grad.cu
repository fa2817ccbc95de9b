// The gradient of pooling over a kernel map, on the GPU. The first blocks take the crowded sources
// in turn, each as one team. In the others a thread owns some lanes of one source, and adds up its
// hits in the order of their targets.
#include "pooling/cuda/teams.cuh"
#include "pooling/hits.hpp"

namespace plait::detail::pooling::cuda {
namespace {

template <class T, class L, bool Max>
__global__ void __launch_bounds__(block_threads)
    add_source_hits(const __grid_constant__ AddHits<T, L, Max> work, Items<L> items, Teams<L> teams,
                    uint32_t team_blocks) {
  if (blockIdx.x >= team_blocks) {
    const int64_t item = int64_t{blockIdx.x - team_blocks} * block_threads + thread_id();
    if (item >= items.count) return;
    const int64_t source = items.row_of(item);
    return work(source, items.lanes_of(item, source));
  }
  const HitLists& lists = work.lists;
  for (int64_t i = blockIdx.x; i < *lists.crowded_count; i += team_blocks) {
    const int64_t source = lists.crowded[i];
    for (int64_t slice = 0; slice < teams.slices; ++slice) {
      Accumulator<T, L, Keep::sum> sum(teams.lanes_in(slice));
      const auto part = teams.part_of(sum.lanes, lists.starts[source], lists.starts[source + 1]);
      work.add(sum, part.begin, part.end);
      if (teams.merge(sum)) sum.finish(work.operands, nullptr, source, 1);
    }
  }
}

}  // namespace

void pool_windows_grad(const Operation& op, const Operands& operands, const Windows& windows,
                       const int32_t* argmax) {
  const auto run = [&]<class T, class L, bool Max>(const AddHits<T, L, Max>& work,
                                                   const Hits& hits) {
    const Items<L> items(windows.map.limit, operands.channels);
    const int64_t team_blocks =
        min<int64_t>(hits.max_crowded, crowded_blocks * limits_of(op.device()).multiprocessors);
    launch(op, add_source_hits<T, L, Max>,
           {team_blocks + ceil_div<int64_t>(items.count, block_threads), block_threads}, work,
           items, Teams<L>(operands.channels), static_cast<uint32_t>(team_blocks));
  };
  visit_hits(op, operands, windows, argmax, run);
}

}  // namespace plait::detail::pooling::cuda
