// The steps of the GPU's axpby kernel for unaligned rows. It loads its tile as the unaligned
// transpose does. Where two tiles overlap, the earlier one owns the output up to the next edge of a
// sector, so that each sector is read and written once, and whole.
#pragma once

#include "permute/cuda/axpby/kernels.hpp"
#include "permute/cuda/unaligned/kernels.hpp"

namespace plait::detail::permutation {

/// The part of its output runs that a tile owns.
class OwnedRuns {
 public:
  PLAIT_INLINE OwnedRuns(const UnalignedPlan& plan, uint32_t tile) {
    const CutAxis& write = plan.write_cut;
    const Strips::Position position = plan.strips.position_of(tile);
    const uint32_t place = position.write;
    const bool last = place + 1 == write.tiles;
    first_row_ = moved_back(plan.read_cut, position.read) * plan.writes_per_step;
    begin_ = moved_back(write, place) * static_cast<int>(write.to);
    end_ = last ? plan.write_bytes : static_cast<int>(write.step * write.to);
    begin_mask_ = plan.trimmed && place > 0 ? sector - 1 : 0;
    end_mask_ = plan.trimmed && !last ? sector - 1 : 0;
  }

  /// The runs before this one belong to an earlier tile.
  PLAIT_INLINE int first_row() const { return first_row_; }
  /// The bytes [begin, end) of the run at an address.
  PLAIT_INLINE int begin(const char* run) const {
    return begin_ + (-misalignment(run + begin_, sector) & begin_mask_);
  }
  PLAIT_INLINE int end(const char* run) const {
    return end_ + (-misalignment(run + end_, sector) & end_mask_);
  }

 private:
  PLAIT_INLINE static int moved_back(const CutAxis& axis, uint32_t place) {
    return static_cast<int>(int64_t{place} * axis.step - axis.start_of(place));
  }

  int first_row_;
  int begin_;
  int end_;
  int begin_mask_;
  int end_mask_;
};

/// Calls visit(row, run, offset, begin, end) for this thread's share of the aligned pieces of
/// `Bytes` that hold any of a run's owned bytes, [begin, end). `pieces` is the most in one run.
template <int Bytes, class Visit>
PLAIT_INLINE void for_each_owned_piece(const UnalignedPlan& plan, const OwnedRuns& owned,
                                       FastDivmod pieces, int thread, const char* shared,
                                       const Visit& visit) {
  const auto count = static_cast<int>(pieces.value);
  PLAIT_ROLLED
  for (int i = owned.first_row() * count + thread; i < plan.write_rows * count; i += plan.threads) {
    const auto row = static_cast<int>(pieces.divide(i));
    char* run = run_at(plan, shared, row);
    const int begin = owned.begin(run);
    const int end = owned.end(run);
    const int offset =
        begin - misalignment(run + begin, max(Bytes, sector)) + (i - row * count) * Bytes;
    if (max(offset, begin) < min(offset + Bytes, end)) visit(row, run, offset, begin, end);
  }
}

/// Calls prefetch(address) for each line of the output that the tile owns a part of.
template <class Prefetch>
PLAIT_INLINE void prefetch_runs(const DisjointRunsPlan& plan, const OwnedRuns& owned, int thread,
                                const char* shared, const Prefetch& prefetch) {
  const auto visit = [&](int, const char* run, int offset, int begin, int) {
    prefetch(run + max(offset, begin));
  };
  for_each_owned_piece<l2_line>(plan.unaligned, owned, plan.lines, thread, shared, visit);
}

/// Returns `Count` chunks of the runs, from a multiple of `Size` on. Lanes that read such elements
/// one by one would meet in a few banks. Bytes before the first run come out as any value.
template <int Size, int Count>
PLAIT_INLINE Group<Chunk, Count> chunks_at(const char* shared, int place) {
  const int first = place & -chunk;
  Chunk aligned[Count + 1];
  PLAIT_UNROLL
  for (int i = 0; i <= Count; ++i) aligned[i] = at<Chunk>(shared + max(first + i * chunk, 0));
  Group<Chunk, Count> chunks;
  PLAIT_UNROLL
  for (int i = 0; i < Count; ++i)
    chunks.elements[i] = realigned<Size>(aligned[i], aligned[i + 1], place);
  return chunks;
}

/// The last step: consecutive threads update consecutive chunks. An element of the input has
/// `FromSize` bytes.
template <int FromSize, class To, class Map>
PLAIT_INLINE void update_runs(const DisjointRunsPlan& plan, const OwnedRuns& owned, int thread,
                              const char* shared, const Map& map) {
  constexpr int size = sizeof(To);
  constexpr int width = chunk / size;
  const auto update = [&](int row, char* run, int offset, int begin, int end) {
    const int first = max(begin - offset, 0) / size;
    const int last = min(end - offset, chunk) / size - 1;
    const int place = row * plan.unaligned.pitch + offset / size * FromSize;
    const uint32_t mine = (2U << last) - (1U << first);
    update_group<To, width>(run + offset, mine, true, map.accumulates, [&](auto& group) {
      if constexpr (size <= FromSize && FromSize <= 4) {
        map.template update_packed<FromSize>(group,
                                             chunks_at<FromSize, FromSize / size>(shared, place));
      } else {
        map.update(group,
                   [&](int j) { return shared + (place + clamp(j, first, last) * FromSize); });
      }
    });
  };
  for_each_owned_piece<chunk>(plan.unaligned, owned, plan.chunks, thread, shared, update);
}

}  // namespace plait::detail::permutation
