// How the GPU's unaligned transpose loads narrow elements, those of 1 or 2 bytes. It stages the
// input rows in shared memory in aligned chunks, and then arranges them there in the output's
// order.
//
// Each staged row is a ring buffer, in which a byte lies at its global address modulo the ring's
// size. An asynchronous copy whose two addresses differ modulo a line is split into several
// requests to the L2 cache, and asks for some sectors twice.
#pragma once

#include "permute/cuda/bytes.hpp"
#include "permute/cuda/copy_chunk.hpp"
#include "permute/cuda/unaligned/plan.hpp"

namespace plait::detail::permutation {

/// A thread owns one chunk of the rings, and starts to copy it for one row after another. The table
/// of columns is made meanwhile.
PLAIT_INLINE void stage_rows(const UnalignedPlan& plan, const char* from, bool near_end, int thread,
                             char* shared) {
  const uint32_t mask = plan.ring_bytes - 1;
  const uint32_t rows = plan.read_rows;
  const uint32_t step = plan.rings_at_once;
  const uint32_t round = plan.threads * chunk;
  uint32_t row = thread >> plan.ring_shift;
  char* target = shared + plan.rings_at + thread * chunk;
  const auto source_of = [&](uint32_t index) {
    return at<const char*>(shared + plan.reads_at + 8 * index);
  };
  // Calls copy(address) if a row has a chunk at this thread's place in its ring.
  const auto with_chunk = [&](const char* source, const auto& copy) {
    const char* first = chunk_at(source);
    const uint32_t offset = (thread * chunk - reinterpret_cast<uintptr_t>(first)) & mask;
    if (static_cast<int>(offset) < misalignment(source, chunk) + plan.read_bytes) {
      copy(first + offset);
    }
  };
  constexpr int batch = 3;
  PLAIT_ROLLED
  for (; !near_end && row + (batch - 1) * step < rows; row += batch * step) {
    const char* sources[batch];
    PLAIT_UNROLL
    for (int k = 0; k < batch; ++k) sources[k] = source_of(row + k * step);
    PLAIT_UNROLL
    for (int k = 0; k < batch; ++k, target += round) {
      with_chunk(sources[k], [&](const char* source) { copy_chunk(target, source); });
    }
  }
  PLAIT_ROLLED
  for (; row < rows; row += step, target += round) {
    with_chunk(source_of(row), [&](const char* source) {
      if (!near_end) return copy_chunk(target, source);
      copy_chunk_within(plan.bounds, target, from, source - from);
    });
  }
  PLAIT_ROLLED
  for (int i = thread; i < plan.read_length; i += plan.threads) {
    at<uint16_t>(shared + plan.columns_at + 2 * i) = plan.columns.shared_at(i);
  }
}

/// Transposes a square of bytes, with one row in each word. The columns come out rotated, beginning
/// with column `first`.
PLAIT_INLINE void transpose_square(uint32_t (&words)[4], uint32_t first) {
  const uint32_t choice = 0x4073625140 >> first % 4 * 8;
  const uint32_t top[] = {pick_bytes(words[0], words[1], choice),
                          pick_bytes(words[0], words[1], choice ^ 0x2222)};
  const uint32_t bottom[] = {pick_bytes(words[2], words[3], choice),
                             pick_bytes(words[2], words[3], choice ^ 0x2222)};
  PLAIT_UNROLL
  for (int j = 0; j < 4; ++j) {
    words[j] = pick_bytes(top[j / 2], bottom[j / 2], j % 2 == 0 ? 0x5410 : 0x7632);
  }
}

/// A thread owns one word of the staged rows. It reads that from `Height` rows that are neighbours
/// in the output, and stores each column of those at its place in the output's order.
template <int Size, int Height>
PLAIT_INLINE void arrange_groups(const UnalignedPlan& plan, int thread, char* shared) {
  constexpr int length = word_length(Size);
  using Stored = std::conditional_t<Size * Height == 4, uint32_t,
                                    std::conditional_t<Size * Height == 2, uint16_t, uint8_t>>;
  const uint32_t first = plan.row_threads.divide(thread);
  if (first >= static_cast<uint32_t>(plan.rows_at_once)) return;
  const uint32_t word = thread - first * plan.row_threads.value;
  const uint32_t column = min<uint32_t>(word * length, plan.read_length - length);
  const uint32_t turn = word >> plan.turn_shift;
  char* columns[length];
  [[maybe_unused]] uint32_t choices[length];
  PLAIT_UNROLL
  for (int j = 0; j < length; ++j) {
    const uint32_t turned = (j + turn) % length;
    columns[j] = shared + at<uint16_t>(shared + plan.columns_at + 2 * (column + turned));
    choices[j] = Size == 1 ? 0x40 + 0x11 * turned : 0x5410 + 0x2222 * turned;
  }
  const char* rings = shared + plan.rings_at;
  const uint32_t ring_bits = 0x10000 - plan.ring_bytes;
  const uint32_t word_bits = plan.ring_bytes - 4;
  const auto move = [&]<int Count>(uint32_t offset, uint32_t step) {
    uint32_t words[Count][Height];
    uint32_t targets[Count];
    PLAIT_UNROLL
    for (int k = 0; k < Count; ++k) {
      const auto moves = at<Group<uint32_t, Height>>(shared + plan.moves_at + (offset + k * step));
      targets[k] = moves.elements[0] >> 16;
      PLAIT_UNROLL
      for (int h = 0; h < Height; ++h) {
        const uint32_t source = moves.elements[h] + column * Size;
        const uint32_t ring = moves.elements[h] & ring_bits;
        words[k][h] = funnel(at<uint32_t>(rings + (ring | (source & word_bits))),
                             at<uint32_t>(rings + (ring | ((source + 4) & word_bits))), source);
      }
    }
    PLAIT_UNROLL
    for (int k = 0; k < Count; ++k) {
      if constexpr (Height == 4) transpose_square(words[k], turn);
      PLAIT_UNROLL
      for (int j = 0; j < length; ++j) {
        at<Stored>(columns[j] + targets[k]) = static_cast<Stored>(
            Height == 4 ? words[k][j % Height]
                        : pick_bytes(words[k][0], words[k][Height - 1], choices[j]));
      }
    }
  };
  constexpr int batch = Height == 1 ? 4 : 2;
  const uint32_t step = 4 * Height * plan.rows_at_once;
  const uint32_t end = 4 * plan.read_rows;
  uint32_t offset = 4 * Height * first;
  PLAIT_ROLLED
  for (; offset + (batch - 1) * step < end; offset += batch * step) {
    move.template operator()<batch>(offset, step);
  }
  PLAIT_ROLLED
  for (; offset < end; offset += step) move.template operator()<1>(offset, step);
}

/// Moves the staged rows into the output's order.
template <int Size>
PLAIT_INLINE void arrange_rows(const UnalignedPlan& plan, int thread, char* shared) {
  if (plan.height == 1) return arrange_groups<Size, 1>(plan, thread, shared);
  if (Size == 2 || plan.height == 2) return arrange_groups<Size, 2>(plan, thread, shared);
  arrange_groups<Size, 4 / Size>(plan, thread, shared);
}

}  // namespace plait::detail::permutation
