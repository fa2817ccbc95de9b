// Sorts the hits of each source on the GPU. Eight threads own a short list, and place each hit by
// counting the smaller ones. A crowded source's list takes a bitonic sort, in which a block owns a
// piece. The whole grid waits between the steps that cross pieces.
#include <cooperative_groups.h>

#include "pooling/cuda/hits.cuh"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::pooling::cuda {
namespace {

constexpr int list_threads = 8;
constexpr int block_lists = block_threads / list_threads;
constexpr int bitonic_threads = 512;
constexpr int bitonic_blocks = 2;

__global__ void __launch_bounds__(block_threads) rank_hits(HitLists lists, int64_t sources) {
  __shared__ int64_t copies[block_lists][max_uncrowded_hits + 1];
  int64_t* copy = copies[thread_id() / list_threads];
  const int member = thread_id() % list_threads;
  const int64_t source = int64_t{blockIdx.x} * block_lists + thread_id() / list_threads;
  const int64_t begin = lists.starts[min(source, sources)];
  const int64_t length = lists.starts[min(source + 1, sources)] - begin;
  const bool crowded = length > max_uncrowded_hits;
  if (crowded && member == 0) {
    const auto pieces = static_cast<int32_t>(ceil_div<int64_t>(length, piece_hits));
    Piece* const own =
        lists.pieces + atomicAdd(reinterpret_cast<unsigned long long*>(lists.piece_count), pieces);
#pragma unroll 1
    for (int32_t i = 0; i < pieces; ++i) own[i] = {static_cast<int32_t>(source), i, 0};
    if (pieces > 1) atomicMax(reinterpret_cast<unsigned long long*>(lists.longest), pieces);
  }
  const int count = crowded || length == 1 ? 0 : static_cast<int>(length);
#pragma unroll 1
  for (int i = member; i < count; i += list_threads) copy[i] = lists.hits[begin + i];
  __syncwarp();
#pragma unroll 1
  for (int i = member; i < count; i += list_threads) {
    const int64_t hit = copy[i];
    int rank = 0;
    for (int other = 0; other < count; ++other) rank += copy[other] < hit ? 1 : 0;
    if (rank != i) lists.hits[begin + rank] = hit;
  }
}

/// One step of the bitonic network in which every comparison ascends, so that any count will do.
/// The first step of a merge pairs each value with its mirror image. A block takes a piece's worth
/// of pairs.
template <class Index>
__device__ void compare_pairs(int64_t* values, Index count, Index piece, Index distance,
                              bool mirrored) {
  constexpr int pairs = piece_hits / 2;
  for (int own = thread_id(); own < pairs; own += bitonic_threads) {
    const Index pair = piece * pairs + own;
    const Index high = 2 * pair - (pair & (distance - 1)) + distance;
    if (high >= count) break;
    const Index low = high ^ (mirrored ? 2 * distance - 1 : distance);
    const int64_t first = values[low];
    const int64_t second = values[high];
    if (first < second) continue;
    values[low] = second;
    values[high] = first;
  }
}

/// Sorts one piece of a list, in shared memory. A piece that is `bitonic` needs only a merge.
__device__ void sort_piece(int64_t* list, int64_t length, int64_t piece, bool bitonic) {
  __shared__ int64_t copy[piece_hits];
  int64_t* const hits = list + piece * piece_hits;
  const auto count = static_cast<int>(min<int64_t>(length - piece * piece_hits, piece_hits));
  const int whole = 1 << bit_length(count - 1);
  for (int i = thread_id(); i < count; i += bitonic_threads) copy[i] = hits[i];
  __syncthreads();
  for (int run = bitonic ? whole : 2; run <= whole; run *= 2) {
    for (int distance = run / 2; distance > 0; distance /= 2) {
      compare_pairs(copy, count, 0, distance, !bitonic && 2 * distance == run);
      __syncthreads();
    }
  }
  for (int i = thread_id(); i < count; i += bitonic_threads) hits[i] = copy[i];
  __syncthreads();
}

__global__ void __launch_bounds__(bitonic_threads, bitonic_blocks) sort_pieces(HitLists lists) {
  const auto in_lists_longer_than = [&](int64_t least, const auto& visit) {
    for (int64_t i = blockIdx.x; i < *lists.piece_count; i += gridDim.x) {
      const Piece piece = lists.pieces[i];
      const int64_t length = lists.starts[piece.source + 1] - lists.starts[piece.source];
      if (length > least) visit(lists.hits + lists.starts[piece.source], length, piece.number);
    }
  };
  in_lists_longer_than(0, [](int64_t* list, int64_t length, int64_t piece) {
    sort_piece(list, length, piece, false);
  });
  for (int64_t sorted = piece_hits; sorted < *lists.longest * piece_hits; sorted *= 2) {
    for (int64_t distance = sorted; distance >= piece_hits; distance /= 2) {
      cooperative_groups::this_grid().sync();
      in_lists_longer_than(sorted, [&](int64_t* list, int64_t length, int64_t piece) {
        compare_pairs(list, length, piece, distance, distance == sorted);
      });
    }
    cooperative_groups::this_grid().sync();
    in_lists_longer_than(sorted, [](int64_t* list, int64_t length, int64_t piece) {
      sort_piece(list, length, piece, true);
    });
  }
}

}  // namespace

void sort_hits(const Operation& op, const Hits& hits, int64_t sources) {
  launch(op, rank_hits, {ceil_div<int64_t>(sources, block_lists), block_threads}, hits.lists,
         sources);
  const int64_t blocks = min<int64_t>(hits.max_pieces, bitonic_blocks * usable_multiprocessors(op));
  if (blocks == 0) return;
  launch(op, sort_pieces, {.blocks = blocks, .threads = bitonic_threads, .cooperative = true},
         hits.lists);
}

}  // namespace plait::detail::pooling::cuda
