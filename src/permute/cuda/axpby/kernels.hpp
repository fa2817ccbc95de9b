// The steps of the GPU's axpby kernels. The tiled one loads its tile as the tiled transpose does,
// and then reads and writes only the output's elements that no earlier tile holds. The input's type
// is a run-time value, so that a few instances serve every pair of types. The steps run on the host
// too, where tests check them.
#pragma once

#include "permute/axpby.hpp"
#include "permute/cuda/axpby/plan.hpp"
#include "permute/cuda/bytes.hpp"
#include "permute/cuda/direct/kernels.hpp"
#include "permute/cuda/tiled/kernels.hpp"

#ifdef __CUDACC__
#define PLAIT_OUT_OF_LINE inline __host__ __device__ __noinline__
#else
#define PLAIT_OUT_OF_LINE inline
#endif

namespace plait::detail::permutation {

/// The map that computes alpha * op(x) + beta * y. Apply()(op, values) applies a real operator.
template <class To, class T, class Apply>
struct AxpbyMap {
  DType from;
  UnaryOp op;
  bool accumulates;
  Axpby<To, T> axpby;

  explicit AxpbyMap(const Transform& transform)
      : from(transform.from),
        op(transform.op),
        accumulates(transform.accumulates()),
        axpby(transform) {}

  /// Updates `group` from the input elements at address_of(0), address_of(1) and so on.
  template <int Width, class AddressOf>
  PLAIT_INLINE void update(Group<To, Width>& group, const AddressOf& address_of) const {
    const bool complex = is_complex<To> && from >= DType::complex64;
    T real[Width];
    [[maybe_unused]] T imaginary[Width] = {};
    visit_input<T>(from, [&]<class From>(From) {
      PLAIT_UNROLL
      for (int j = 0; j < Width; ++j) {
        const char* address = address_of(j);
        real[j] = widened<T>(at<From>(address));
        if (complex) imaginary[j] = widened<T>(at<From>(address + sizeof(From)));
      }
    });
    if constexpr (is_complex<To>) {
      if (complex) {  // without a beta, a complex input has kernels of its own
        PLAIT_UNROLL
        for (int j = 0; j < Width; ++j) {
          group.elements[j] = axpby(apply_to_complex(op, real[j], imaginary[j]), group.elements[j]);
        }
        return;
      }
    }
    update_from(group, real);
  }

  /// Updates `group` from adjacent real elements of `Size` bytes, which are already in registers.
  template <int Size, int Width, int Chunks>
  PLAIT_INLINE void update_packed(Group<To, Width>& group,
                                  const Group<Chunk, Chunks>& chunks) const {
    T real[Width] = {};
    visit_input<T>(from, [&]<class From>(From) {
      if constexpr (sizeof(From) == Size) {
        const auto values = same_bits<Group<From, Width>>(chunks);
        PLAIT_UNROLL
        for (int j = 0; j < Width; ++j) real[j] = widened<T>(values.elements[j]);
      }
    });
    update_from(group, real);
  }

 private:
  template <int Width>
  PLAIT_INLINE void update_from(Group<To, Width>& group, T (&real)[Width]) const {
    Apply()(op, real);
    if (accumulates) {
      PLAIT_UNROLL
      for (int j = 0; j < Width; ++j) group.elements[j] = axpby(real[j], group.elements[j]);
    } else {
      PLAIT_UNROLL
      for (int j = 0; j < Width; ++j) group.elements[j] = axpby(real[j]);
    }
  }
};

/// Loads a tile whose input rows have gaps. That is rare, and so it is compiled once.
PLAIT_OUT_OF_LINE void load_strided_tile(int size, const TiledPlan& plan, const char* from,
                                         int thread, char* shared) {
  switch (size) {
    case 2: return load_tile<Bits<2>>(plan, from, thread, shared);
    case 4: return load_tile<Bits<4>>(plan, from, thread, shared);
    case 8: return load_tile<Bits<8>>(plan, from, thread, shared);
    default: return load_tile<Bits<16>>(plan, from, thread, shared);
  }
}

/// Step 2 of the tiled transpose, for elements of `size` bytes. Chunks are the same for any size.
PLAIT_INLINE void load_tile_of(int size, const TiledPlan& plan, const char* from, int thread,
                               char* shared) {
  if (plan.chunked || size == 1) return load_tile<Bits<1>>(plan, from, thread, shared);
  load_strided_tile(size, plan, from, thread, shared);
}

/// Calls prefetch(address) for each line of the tile's output, if its rows are packed. This
/// follows the start of the input's loads, so that both are in flight together.
template <class Prefetch>
PLAIT_INLINE void prefetch_output(const DisjointPlan& plan, int size, const char* to, int thread,
                                  const char* shared, const Prefetch& prefetch) {
  const TiledPlan& tiled = plan.tiled;
  if (tiled.to_step != size) return;
  to += at<TileOrigin>(shared + tiled.origin_at).to;
  const int lines = static_cast<int>(plan.lines.value);
  const int last = (tiled.columns.count - 1) * size;
  PLAIT_ROLLED
  for (int i = thread; i < tiled.writes.count * lines; i += tiled.threads) {
    const int row = static_cast<int>(plan.lines.divide(i));
    prefetch(to + global_part(tiled.writes[row]) + min((i - row * lines) * l2_line, last));
  }
}

/// The first indices, along the two overlapping axes, that a tile writes.
struct Owned {
  int first[2];

  PLAIT_INLINE bool is_all() const { return first[0] == 0 && first[1] == 0; }
  PLAIT_INLINE bool holds(Place indices) const {
    return shared_part(indices) >= first[0] && global_part(indices) >= first[1];
  }
};

/// Where a tile's Owned lies in shared memory, after the tables of the tiled transpose.
PLAIT_INLINE int owned_at(const DisjointPlan& plan) {
  return round_up(plan.tiled.shared_bytes, alignof(Owned));
}

inline int shared_bytes_of(const DisjointPlan& plan) { return owned_at(plan) + sizeof(Owned); }

/// Step 1: writes what locate_tile does, and the part that the tile owns, to shared memory.
PLAIT_INLINE void locate_disjoint_tile(const DisjointPlan& plan, uint32_t tile, int thread,
                                       char* shared) {
  locate_tile(plan.tiled, tile, thread, shared);
  if (thread != 0) return;
  Owned owned{};
  TileOrigin origin{0, 0};
  const Overlaps& overlaps = plan.overlaps;
  PLAIT_ROLLED
  for (int k = 0; k <= max(overlaps.axes[0], overlaps.axes[1]); ++k) {
    const GridAxis& axis = plan.tiled.grid[k];
    if (axis.advance(tile, origin) != axis.last_start) continue;
    if (k == overlaps.axes[0]) owned.first[0] = overlaps.lengths[0];
    if (k == overlaps.axes[1]) owned.first[1] = overlaps.lengths[1];
  }
  at<Owned>(shared + owned_at(plan)) = owned;
}

/// Stores what update(group) makes of those of `Width` adjacent elements whose bits are set in
/// `mine`. If that is all of them, and they are `aligned`, it takes one load and one store.
template <class To, int Width, class Update>
PLAIT_INLINE void update_group(char* target, uint32_t mine, bool aligned, bool accumulates,
                               const Update& update) {
  constexpr int size = sizeof(To);
  const bool whole = aligned && mine == (1U << Width) - 1;
  Group<To, Width> group{};
  if (accumulates && whole) {
    group = at<Group<To, Width>>(target);
  } else if (accumulates) {
    PLAIT_UNROLL
    for (int j = 0; j < Width; ++j) {
      if ((mine >> j & 1) != 0) group.elements[j] = at<To>(target + j * size);
    }
  }
  update(group);
  if (whole) {
    at<Group<To, Width>>(target) = group;
    return;
  }
  PLAIT_UNROLL
  for (int j = 0; j < Width; ++j) {
    if ((mine >> j & 1) != 0) at<To>(target + j * size) = group.elements[j];
  }
}

/// Step 3: a thread owns `Width` columns, and updates them in one output row after another.
template <class To, int Width, class Map>
PLAIT_INLINE void update_tile(const DisjointPlan& plan, const char* from, char* to, int thread,
                              const char* shared, const Map& map) {
  const TiledPlan& tiled = plan.tiled;
  const auto origin = at<TileOrigin>(shared + tiled.origin_at);
  const auto owned = at<Owned>(shared + owned_at(plan));
  const int shift = tiled.chunked ? misalignment(from + origin.from, chunk) : 0;
  const int row_threads = static_cast<int>(tiled.row_threads.value);
  const int first_row = static_cast<int>(tiled.row_threads.divide(thread));
  if (first_row >= tiled.rows_at_once) return;
  to += origin.to;
  // Only a last tile, which was moved back to overlap its neighbour, can be unaligned.
  const bool aligned = Width == 1 || misalignment(to, chunk) == 0;

  PLAIT_ROLLED
  for (int store = thread - first_row * row_threads; store < tiled.stores; store += row_threads) {
    const auto columns = at<Group<uint16_t, Width>>(shared + tiled.columns_at + 2 * Width * store);
    char* first = to + store * Width * tiled.to_step;
    PLAIT_ROLLED
    for (int row = first_row; row < tiled.writes.count; row += tiled.rows_at_once) {
      uint32_t mine = (1U << Width) - 1;
      if (!owned.is_all()) {
        const Place indices = plan.overlaps.rows[row];
        PLAIT_ROLLED
        for (int j = 0; j < Width; ++j) {
          if (!owned.holds(indices + plan.overlaps.columns[store * Width + j])) mine ^= 1U << j;
        }
        if (mine == 0) continue;
      }
      const Place place = at<Place>(shared + tiled.writes_at + 8 * row);
      const char* values = shared + (shared_part(place) + shift);
      update_group<To, Width>(
          first + global_part(place), mine, aligned, map.accumulates, [&](auto& group) {
            map.update(group, [&](int j) { return values + columns.elements[j]; });
          });
    }
  }
}

inline constexpr int updates_per_thread = 4;

/// One thread's work in the direct kernel. `from` is null if the input counts as zeros.
template <class To, class Map>
PLAIT_INLINE void update_directly(const DirectPlan& plan, const char* from, char* to, int64_t block,
                                  int thread, const Map& map) {
  constexpr int count = updates_per_thread;
  const int64_t first = block * count * DirectPlan::threads + thread;
  if (first >= plan.count) return;
  const auto is_mine = [&](int j) { return first + j * DirectPlan::threads < plan.count; };
  TileOrigin places[count];
  Group<To, count> group{};
  PLAIT_UNROLL
  for (int j = 0; j < count; ++j) {
    places[j] = locate_element(plan, first + (is_mine(j) ? j * DirectPlan::threads : 0));
    if (map.accumulates) group.elements[j] = at<To>(to + places[j].to);
  }
  map.update(group, [&](int j) { return from == nullptr ? plan.zeros : from + places[j].from; });
  PLAIT_UNROLL
  for (int j = 0; j < count; ++j) {
    if (is_mine(j)) at<To>(to + places[j].to) = group.elements[j];
  }
}

}  // namespace plait::detail::permutation
