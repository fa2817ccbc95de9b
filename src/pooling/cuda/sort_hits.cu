// Sorts the hits of each source on the GPU. Eight threads own a short list, and place each hit by
// counting the smaller ones. A block owns a crowded source's list, which takes a bitonic sort.
#include "pooling/hits.hpp"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::pooling::cuda {
namespace {

constexpr int list_threads = 8;
constexpr int block_lists = block_threads / list_threads;
constexpr int bitonic_threads = 512;
/// The hits of a crowded source that are in shared memory at once.
constexpr int chunk_hits = 4096;

__global__ void __launch_bounds__(block_threads) rank_hits(HitLists lists, int64_t sources) {
  __shared__ int64_t copies[block_lists][max_uncrowded_hits + 1];
  int64_t* copy = copies[thread_id() / list_threads];
  const int member = thread_id() % list_threads;
  const int64_t source = int64_t{blockIdx.x} * block_lists + thread_id() / list_threads;
  const int64_t begin = lists.starts[min(source, sources)];
  const int64_t length = lists.starts[min(source + 1, sources)] - begin;
  const bool crowded = length > max_uncrowded_hits;
  if (crowded && member == 0) {
    auto* count = reinterpret_cast<unsigned long long*>(lists.crowded_count);
    lists.crowded[atomicAdd(count, 1ULL)] = static_cast<int32_t>(source);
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
/// The first step of a merge pairs each value with its mirror image.
template <class Index>
__device__ void compare_pairs(int64_t* values, Index count, Index distance, bool mirrored) {
  for (Index pair = thread_id();; pair += bitonic_threads) {
    const Index low = 2 * pair - (pair & (distance - 1));
    if (low >= count) break;
    const Index high = low ^ (mirrored ? 2 * distance - 1 : distance);
    if (high >= count) continue;
    const int64_t first = values[low];
    const int64_t second = values[high];
    if (first < second) continue;
    values[low] = second;
    values[high] = first;
  }
  __syncthreads();
}

/// Runs the steps of the merges into runs of `least` to `most` hits that stay within one chunk.
__device__ void merge_in_chunk(int64_t* hits, int count, int64_t least, int64_t most) {
  __shared__ int64_t chunk[chunk_hits];
  for (int i = thread_id(); i < count; i += bitonic_threads) chunk[i] = hits[i];
  __syncthreads();
  for (int64_t run = least; run <= most; run *= 2) {
    for (auto distance = static_cast<int>(min<int64_t>(run, chunk_hits)) / 2; distance > 0;
         distance /= 2) {
      compare_pairs(chunk, count, distance, 2 * distance == run);
    }
  }
  for (int i = thread_id(); i < count; i += bitonic_threads) hits[i] = chunk[i];
  __syncthreads();
}

__global__ void __launch_bounds__(bitonic_threads) sort_crowded_hits(HitLists lists) {
  for (int64_t i = blockIdx.x; i < *lists.crowded_count; i += gridDim.x) {
    const int64_t source = lists.crowded[i];
    int64_t* hits = lists.hits + lists.starts[source];
    const int64_t count = lists.starts[source + 1] - lists.starts[source];
    const int64_t whole = int64_t{1} << bit_length(count - 1);
    for (int64_t run = min<int64_t>(whole, chunk_hits); run <= whole; run *= 2) {
      for (int64_t distance = run / 2; distance >= chunk_hits; distance /= 2) {
        compare_pairs(hits, count, distance, 2 * distance == run);
      }
      for (int64_t first = 0; first < count; first += chunk_hits) {
        merge_in_chunk(hits + first, static_cast<int>(min<int64_t>(count - first, chunk_hits)),
                       run <= chunk_hits ? 2 : run, run);
      }
    }
  }
}

}  // namespace

void sort_hits(const Operation& op, const Hits& hits, int64_t sources) {
  launch(op, rank_hits, {ceil_div<int64_t>(sources, block_lists), block_threads}, hits.lists,
         sources);
  const int64_t blocks =
      min<int64_t>(hits.max_crowded, crowded_blocks * limits_of(op.device()).multiprocessors);
  if (blocks > 0) launch(op, sort_crowded_hits, {blocks, bitonic_threads}, hits.lists);
}

}  // namespace plait::detail::pooling::cuda
