// Block radix ranking: each item's place in a tile that is stably ordered by one digit.
//
// A warp owns a run of consecutive items, and a lane every 32nd of those. Each warp counts its own
// digits. Thread t then adds up the warps' counts of digits 2t and 2t + 1, which travel as the two
// halves of one word.
#pragma once

#include "primitives/cuda/warp.cuh"

namespace plait::detail::cuda {

inline constexpr int rank_digit_bits = 10;
inline constexpr int digit_pairs = 1 << (rank_digit_bits - 1);

/// The lanes whose value equals this lane's, by a vote on each bit as in CUB. The match instruction
/// is slower when many differ, and so is the same loop in C++.
__device__ __forceinline__ unsigned match_any(uint32_t value) {
  unsigned differing = 0;
#pragma unroll
  for (int bit = 0; bit < rank_digit_bits; ++bit) {
    unsigned others = 0;
    asm volatile(
        "{ .reg .pred set; setp.ne.u32 set, %1, 0; vote.sync.ballot.b32 %0, set, -1;"
        "  @set xor.b32 %0, %0, -1; }"
        : "=r"(others)
        : "r"(value & 1U << bit));
    differing |= others;
  }
  return ~differing;
}

/// Which items of a tile a thread holds: `held` of them, at places first, first + 32, ...
template <class Index>
struct WarpStripe {
  Index first;
  int held;

  /// For a tile of `count` items from place `begin`, with room for `items` a thread.
  __device__ WarpStripe(Index begin, int count, int items) {
    const int place = warp_id() * items * warp_size + lane_id();
    first = begin + place;
    held = min((count - place + warp_size - 1) / warp_size, items);
  }
};

/// The steps of ranking, in the order of their use. A barrier must pass before count_pair, and
/// another before warp_begin.
template <int Warps>
class BlockRadixRank {
 public:
  /// `counters` is [Warps, digit_pairs] in shared memory, aligned to 16 bytes. They start at 0.
  __device__ __forceinline__ explicit BlockRadixRank(uint32_t* counters)
      : column_(counters + thread_id()),
        own_(reinterpret_cast<uint16_t*>(counters + warp_id() * digit_pairs)) {
#pragma unroll
    for (int i = 0; i < digit_pairs / 4; i += warp_size)
      reinterpret_cast<uint4*>(own_)[i + lane_id()] = {};
    __syncwarp();
  }

  /// How many of the warp's earlier items have this digit. Every lane calls it for each item.
  __device__ __forceinline__ uint32_t rank_in_warp(uint32_t digit) const {
    const unsigned alike = match_any(digit);
    const uint32_t rank = own_[digit] + __popc(alike & lanes_below());
    __syncwarp();
    if (alike >> lane_id() == 1) own_[digit] = rank + 1;
    __syncwarp();
    return rank;
  }

  /// The tile's counts of this thread's two digits. Only threads below digit_pairs call it.
  __device__ __forceinline__ uint2 count_pair() const {
    uint32_t total = 0;
#pragma unroll
    for (int warp = 0; warp < Warps; ++warp) total += column_[warp * digit_pairs];
    return {total & 0xFFFFU, total >> 16};
  }

  /// Turns those counts into places, given where the two digits begin in the ordered tile.
  __device__ __forceinline__ void place_pair(uint32_t even_begin, uint32_t odd_begin) const {
    uint32_t next = even_begin | odd_begin << 16;
#pragma unroll
    for (int warp = 0; warp < Warps; ++warp) {
      const uint32_t counted = column_[warp * digit_pairs];
      column_[warp * digit_pairs] = next;
      next += counted;
    }
  }

  /// Where the warp's items with this digit begin in the ordered tile.
  __device__ __forceinline__ uint32_t warp_begin(uint32_t digit) const { return own_[digit]; }

 private:
  uint32_t* column_;
  uint16_t* own_;
};

}  // namespace plait::detail::cuda
