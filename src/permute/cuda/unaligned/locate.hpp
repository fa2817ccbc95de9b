// The first step of the GPU's unaligned transpose: a block finds its tile, and writes the tables of
// its input rows and output runs to shared memory. The later steps are limited by instructions, so
// the tables hold what their loops can use as it is.
#pragma once

#include "permute/cuda/copy_chunk.hpp"
#include "permute/cuda/unaligned/plan.hpp"

namespace plait::detail::permutation {

/// A tile's place in the input and in the output.
struct UnalignedOrigin {
  TileOrigin offsets;
  /// Its starts along the two cuts.
  uint32_t read_start;
  int64_t write_start;
};

PLAIT_INLINE UnalignedOrigin origin_of(const UnalignedPlan& plan, uint32_t tile) {
  const Strips::Position position = plan.strips.position_of(tile);
  const auto read = static_cast<uint32_t>(plan.read_cut.start_of(position.read));
  const int64_t write = plan.write_cut.start_of(position.write);
  TileOrigin offsets{read * plan.read_cut.from + write * plan.write_cut.from,
                     write * plan.write_cut.to};
  uint32_t rest = position.plane;
  PLAIT_ROLLED
  for (int k = 0; k < plan.outer_rank; ++k) {
    const OuterAxis& axis = plan.outer[k];
    const uint32_t above = axis.extent.divide(rest);
    const uint32_t index = rest - above * axis.extent.value;
    offsets = {offsets.from + index * axis.from, offsets.to + index * axis.to};
    rest = above;
  }
  return {offsets, read, write};
}

/// Writes the table of input rows to shared memory. Returns whether the chunks around one
/// of this thread's rows pass an end of the input.
template <int Size>
PLAIT_INLINE bool locate_rows(const UnalignedPlan& plan, const UnalignedOrigin& origin,
                              const char* from, int thread, char* shared) {
  const uint32_t first_read = static_cast<uint32_t>(origin.write_start) * plan.reads_per_step;
  const Place base = place_of(origin.offsets.from, 0) - origin.write_start * plan.shared_per_step;
  bool near_end = false;
  PLAIT_ROLLED
  for (int listed = thread; listed < plan.read_rows; listed += plan.threads) {
    uint32_t i = listed;
    if (Size < 4 && plan.height > 1) {
      const uint32_t group = i >> plan.height / 2;
      const uint32_t word = plan.rows_across.divide(group);
      const uint32_t element = min(word * plan.height + (i & (plan.height - 1)), plan.last_element);
      i = group + (element - word) * plan.rows_across.value;
    }
    const uint32_t row = plan.segments.divide(i);
    const uint32_t segment = i - row * plan.segments.value;
    const Place place = base + plan.reads[first_read + row] +
                        min(segment * plan.segment_length, plan.last_segment) * plan.segment_stride;
    if constexpr (Size < 4) {
      const char* source = from + global_part(place);
      at<const char*>(shared + plan.reads_at + 8 * listed) = source;
      at<uint32_t>(shared + plan.moves_at + 4 * listed) = (static_cast<uint32_t>(place) << 16) +
                                                          listed * plan.ring_bytes +
                                                          misalignment(source, plan.ring_bytes);
      near_end |= static_cast<uint64_t>(global_part(place) - plan.inner.lowest) >=
                  static_cast<uint64_t>(plan.inner.bytes);
    } else {
      at<Place>(shared + plan.reads_at + 8 * listed) = place;
      prefetch_row(from + global_part(place), plan.read_bytes);
    }
  }
  return near_end;
}

/// Writes the table of output runs to shared memory.
PLAIT_INLINE void locate_runs(const UnalignedPlan& plan, const UnalignedOrigin& origin, char* to,
                              int thread, char* shared) {
  const uint32_t first = origin.read_start * plan.writes_per_step;
  PLAIT_ROLLED
  for (int i = plan.threads - 1 - thread; i < plan.write_rows; i += plan.threads) {
    at<char*>(shared + plan.writes_at + 8 * i) =
        to + origin.offsets.to + static_cast<int64_t>(plan.writes[first + i]);
  }
}

/// The address of an output run, from that table.
PLAIT_INLINE char* run_at(const UnalignedPlan& plan, const char* shared, uint32_t row) {
  return in_global_memory(at<char*>(shared + plan.writes_at + 8 * row));
}

}  // namespace plait::detail::permutation
