// The steps of the GPU's tiled transpose. A block owns a tile, which it copies to shared memory by
// input rows and writes by output rows. Each step is what one thread does between two barriers. The
// steps run on the host too, where tests check them.
//
// `map` turns a Group of input elements into a Group of output elements.
#pragma once

#include "permute/cuda/copy_chunk.hpp"
#include "permute/cuda/tiled/plan.hpp"

namespace plait::detail::permutation {

PLAIT_INLINE void fill_table(const Places& places, char* table, int thread, int threads) {
  PLAIT_ROLLED
  for (int i = thread; i < places.count; i += threads) at<Place>(table + 8 * i) = places[i];
}

/// Step 1: writes the tile's origin, and the table of its input rows, to shared memory.
PLAIT_INLINE void locate_tile(const TiledPlan& plan, uint32_t tile, int thread, char* shared) {
  if (thread == plan.threads - 1) {
    TileOrigin origin{0, 0};
    PLAIT_ROLLED
    for (int k = 0; k < plan.grid_rank; ++k) plan.grid[k].advance(tile, origin);
    at<TileOrigin>(shared + plan.origin_at) = origin;
  }
  fill_table(plan.reads, shared + plan.reads_at, thread, plan.threads);
}

/// Step 2: consecutive threads load consecutive chunks. The output's tables are made meanwhile.
template <class From>
PLAIT_INLINE void load_tile(const TiledPlan& plan, const char* from, int thread, char* shared) {
  const int64_t origin = at<TileOrigin>(shared + plan.origin_at).from;
  from += origin;
  const int loads = plan.reads.count * static_cast<int>(plan.loads.value);
  if (plan.chunked) {
    const int shift = misalignment(from, 16);
    const Bounds bounds{plan.bounds.lowest - origin, plan.bounds.bytes};
    PLAIT_ROLLED
    for (int i = thread; i < loads; i += plan.threads) {
      const uint32_t row = plan.loads.divide(i);
      const Place place = at<Place>(shared + plan.reads_at + 8 * row);
      const int start = shared_part(place) + shift;
      const int offset = static_cast<int>(i - row * plan.loads.value) * 16 - (start & 15);
      if (offset >= plan.read_bytes) continue;
      copy_chunk_within(bounds, shared + (start + offset), from, global_part(place) + offset);
    }
  } else {
    for (int i = thread; i < loads; i += plan.threads) {
      const uint32_t row = plan.loads.divide(i);
      const uint32_t column = i - row * plan.loads.value;
      const Place place = at<Place>(shared + plan.reads_at + 8 * row);
      at<From>(shared + shared_part(place) + column * sizeof(From)) =
          at<From>(from + global_part(place) + column * plan.from_step);
    }
  }
  fill_table(plan.writes, shared + plan.writes_at, thread, plan.threads);
  PLAIT_ROLLED
  for (int i = plan.threads - 1 - thread; i < plan.columns.count; i += plan.threads) {
    at<uint16_t>(shared + plan.columns_at + 2 * i) = shared_part(plan.columns[i]);
  }
}

/// Step 3: a thread owns a few columns, and gathers them for one output row after another.
template <class From, class To, Store Kind, class Map>
PLAIT_INLINE void store_tile(const TiledPlan& plan, const char* from, char* to, int thread,
                             const char* shared, const Map& map) {
  constexpr int width = width_of(Kind, sizeof(To));
  constexpr int size = sizeof(To);
  using Stored = Group<To, width>;
  const auto origin = at<TileOrigin>(shared + plan.origin_at);
  const int shift = plan.chunked ? misalignment(from + origin.from, 16) : 0;
  const int row_threads = static_cast<int>(plan.row_threads.value);
  const int first_row = static_cast<int>(plan.row_threads.divide(thread));
  if (first_row >= plan.rows_at_once) return;
  to += origin.to;
  // Only a last tile, which was moved back to overlap its neighbour, can be unaligned.
  const bool aligned = Kind != Store::vector || misalignment(to, 16) == 0;

  PLAIT_ROLLED
  for (int store = thread - first_row * row_threads; store < plan.stores; store += row_threads) {
    int columns[width];
    if constexpr (Kind != Store::shifted) {
      const auto table = at<Group<uint16_t, width>>(shared + plan.columns_at + 2 * width * store);
      PLAIT_UNROLL
      for (int j = 0; j < width; ++j) columns[j] = table.elements[j] + shift;
    }
    char* first = to + store * (Kind == Store::element ? plan.to_step : width * size);
    PLAIT_ROLLED
    for (int row = first_row; row < plan.writes.count; row += plan.rows_at_once) {
      const Place place = at<Place>(shared + plan.writes_at + 8 * row);
      char* target = first + global_part(place);
      int column = store * width;
      bool whole = aligned;
      if constexpr (Kind == Store::shifted) {
        const int early = misalignment(target, width * size);
        target -= early;
        column -= early / size;
        whole = column >= 0 && column + width <= plan.columns.count;
        PLAIT_UNROLL
        for (int j = 0; j < width; ++j) {
          const int inside = clamp(column + j, 0, plan.columns.count - 1);
          columns[j] = at<uint16_t>(shared + plan.columns_at + 2 * inside) + shift;
        }
      }
      Group<From, width> values;
      PLAIT_UNROLL
      for (int j = 0; j < width; ++j) {
        values.elements[j] = at<From>(shared + (shared_part(place) + columns[j]));
      }
      const Stored results = map(values);
      if (whole) {
        at<Stored>(target) = results;
        continue;
      }
      PLAIT_UNROLL
      for (int j = 0; j < width; ++j) {
        if (Kind == Store::vector || (column + j >= 0 && column + j < plan.columns.count)) {
          at<To>(target + j * size) = results.elements[j];
        }
      }
    }
  }
}

}  // namespace plait::detail::permutation
