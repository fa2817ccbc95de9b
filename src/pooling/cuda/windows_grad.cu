// The gradient of pooling over a kernel map, on the GPU. The first blocks take the pieces of the
// crowded sources in turn, each as one team. In the others a thread owns some lanes of one source,
// and adds up its hits in the order of their targets.
#include "pooling/cuda/hits.cuh"
#include "pooling/cuda/teams.cuh"

namespace plait::detail::pooling::cuda {
namespace {

/// Returns the row of the partial sums for a piece of the list that begins at hit `begin`, which
/// has several. Within piece_hits hits, at most one first piece of such a list begins, and one
/// other.
__device__ int64_t partial_row(int64_t begin, int64_t piece) {
  return 2 * (begin / piece_hits + piece) + (piece == 0 ? 1 : 0);
}

/// Adds up one piece. The block that ends a source's last adds up their sums, in their order.
template <class T, class L, bool Max>
__device__ void add_piece(const AddHits<T, L, Max>& work, const Teams<L>& teams, Piece* piece,
                          Wide<T>* partials) {
  const int64_t source = piece->source;
  const int64_t number = piece->number;
  const int64_t begin = work.lists.starts[source];
  const int64_t end = work.lists.starts[source + 1];
  const int64_t pieces = ceil_div<int64_t>(end - begin, piece_hits);
  const int64_t first = begin + number * piece_hits;
  for (int64_t slice = 0; slice < teams.slices; ++slice) {
    Accumulator<T, L, Keep::sum> sum(teams.lanes_in(slice));
    const auto part = teams.part_of(sum.lanes, first, min(first + piece_hits, end));
    work.add(sum, part.begin, part.end);
    if (!teams.merge(sum)) continue;
    if (pieces == 1) {
      sum.finish(work.operands, nullptr, source, 1);
    } else {
      sum.save(partials, nullptr, partial_row(begin, number));
    }
  }
  if (pieces == 1) return;

  __threadfence();
  __syncthreads();
  const bool last = thread_id() == 0 && atomicAdd(&(piece - number)->added, 1) == pieces - 1;
  if (__syncthreads_or(last) == 0) return;
  __threadfence();
  for (int64_t slice = 0; slice < teams.slices; ++slice) {
    Accumulator<T, L, Keep::sum> sum(teams.lanes_in(slice));
    const auto part = teams.part_of(sum.lanes, int64_t{0}, pieces);
#pragma unroll 1
    for (int64_t other = part.begin; other < part.end; ++other) {
      sum.add(sum.load(partials, nullptr, partial_row(begin, other)));
    }
    if (teams.merge(sum)) sum.finish(work.operands, nullptr, source, 1);
  }
}

template <class T, class L, bool Max>
__global__ void __launch_bounds__(block_threads, 4)
    add_source_hits(const __grid_constant__ AddHits<T, L, Max> work, Items<L> items, Teams<L> teams,
                    uint32_t team_blocks, Wide<T>* partials) {
  if (blockIdx.x >= team_blocks) {
    const int64_t item = int64_t{blockIdx.x - team_blocks} * block_threads + thread_id();
    if (item >= items.count) return;
    const int64_t source = items.row_of(item);
    return work(source, items.lanes_of(item, source));
  }
  for (int64_t i = blockIdx.x; i < *work.lists.piece_count; i += team_blocks) {
    add_piece(work, teams, work.lists.pieces + i, partials);
  }
}

}  // namespace

void pool_windows_grad(const Operation& op, const Operands& operands, const Windows& windows,
                       const int32_t* argmax) {
  const auto run = [&]<class T, class L, bool Max>(const AddHits<T, L, Max>& work,
                                                   const Hits& hits) {
    const Items<L> items(windows.map.limit, operands.channels);
    const int64_t team_blocks =
        min<int64_t>(hits.max_pieces, piece_blocks * limits_of(op.device()).multiprocessors);
    const int64_t entries = windows.taps * windows.targets;
    Scratch<Wide<T>> partials;
    if (entries > piece_hits) {
      partials = op.scratch<Wide<T>>(2 * (entries / piece_hits + 1) * operands.channels);
    }
    launch(op, add_source_hits<T, L, Max>,
           {team_blocks + ceil_div<int64_t>(items.count, block_threads), block_threads}, work,
           items, Teams<L>(operands.channels), static_cast<uint32_t>(team_blocks), partials.data());
  };
  visit_hits(op, operands, windows, argmax, run);
}

}  // namespace plait::detail::pooling::cuda
