// The steps of the GPU's tiled transpose for unaligned rows. A block owns a tile. Its threads bring
// the input rows to shared memory in the output's order, and then write whole sectors from there.
// Each step is what one thread does between two barriers. The steps run on the host too, where
// tests check them.
#pragma once

#include "permute/cuda/unaligned/locate.hpp"
#include "permute/cuda/unaligned/stage.hpp"

namespace plait::detail::permutation {

/// Loads elements of 4 or 8 bytes, which need no staging. A thread owns one column of the input
/// rows, and copies it for one row after another.
template <int Size>
PLAIT_INLINE void load_rows(const UnalignedPlan& plan, const char* from, int thread, char* shared) {
  using T = std::conditional_t<Size == 4, uint32_t, uint64_t>;
  const int first = static_cast<int>(plan.row_threads.divide(thread));
  if (first >= plan.rows_at_once) return;
  const uint32_t column = thread - first * plan.row_threads.value;
  char* target = shared + plan.columns.shared_at(column);
  from += column * Size;
  const int step = plan.rows_at_once;
  const auto move = [&]<int Count>(int row) {
    Place places[Count];
    T values[Count];
    PLAIT_UNROLL
    for (int k = 0; k < Count; ++k) {
      // Rows past the end repeat the last.
      places[k] = at<Place>(shared + plan.reads_at + 8 * min(row + k * step, plan.read_rows - 1));
      values[k] = at<T>(from + global_part(places[k]));
    }
    PLAIT_UNROLL
    for (int k = 0; k < Count; ++k) at<T>(target + shared_part(places[k])) = values[k];
  };
  constexpr int batch = 8;
  int row = first;
  PLAIT_ROLLED
  for (; row - first + batch / 2 * step < plan.read_rows; row += batch * step) {
    move.template operator()<batch>(row);
  }
  if (row < plan.read_rows) move.template operator()<batch / 2>(row);
}

/// The last step: consecutive threads write consecutive chunks of whole sectors, and then the
/// elements that are left at the ends.
template <class T, class Map>
PLAIT_INLINE void store_runs(const UnalignedPlan& plan, const UnalignedOrigin& origin, int thread,
                             const char* shared, const Map& map) {
  constexpr int size = sizeof(T);
  const auto bytes = static_cast<uint32_t>(plan.write_bytes);
  const uint32_t chunks = plan.write_rows * plan.chunks.value;
  PLAIT_ROLLED
  for (uint32_t i = thread; i < chunks; i += plan.threads) {
    const uint32_t row = plan.chunks.divide(i);
    char* run = run_at(plan, shared, row);
    const uint32_t place = (i - row * plan.chunks.value) * chunk;
    const uint32_t head = -misalignment(run, sector) & (sector - 1);
    if (head + (place | chunk) + chunk > bytes) continue;
    const uint32_t offset = row * plan.pitch + head + place;
    const char* low = shared + (offset - offset % chunk);
    const Chunk words = realigned<size>(at<Chunk>(low), at<Chunk>(low + chunk), offset);
    store_chunk<T, T>(run + (head + place), words, map);
  }

  // A group of lanes owns the sector at the start of a run, or the one at its end.
  constexpr uint32_t lanes = sector / size;
  const bool heads = !plan.trimmed || origin.write_start == 0;
  const bool tails = !plan.trimmed || origin.write_start == plan.write_cut.last_start;
  if (!heads && !tails) return;
  const int both = heads && tails ? 1 : 0;
  const uint32_t group = thread / lanes;
  const uint32_t edge = tails && (group & both) == static_cast<uint32_t>(both) ? bytes : ~0U;
  const uint32_t within = edge + thread % lanes * size;
  const uint32_t step = plan.threads / lanes >> both;
  PLAIT_ROLLED
  for (uint32_t row = group >> both; row < static_cast<uint32_t>(plan.write_rows); row += step) {
    char* run = run_at(plan, shared, row);
    const uint32_t offset = within - (misalignment(run, sector) + edge) % sector;
    if (offset >= bytes) continue;
    at<T>(run + offset) = map(at<Group<T, 1>>(shared + (row * plan.pitch + offset))).elements[0];
  }
}

}  // namespace plait::detail::permutation
