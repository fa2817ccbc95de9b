// The kernel map's arguments, tiling and keys, which the CPU and the GPU share.
//
// A probe is a target plus an offset: the cell to look for among the sources. Sorted targets plus
// one offset are still sorted. So the probes of a tile of consecutive targets, under a group of
// offsets that share their leading columns, all land in one narrow range of sources, called the
// window. The window is packed into short keys relative to the tile's own box, and searched there.
#pragma once

#include <type_traits>

#include "core/operation.hpp"
#include "primitives/rows.hpp"

namespace plait::detail::coords {

/// The checked arguments of a kernel map.
struct MapProblem {
  Clouds sources;
  Clouds targets;
  static constexpr int max_inline_values = 108;

  /// [num_offsets, dims]. On a GPU its data may be null, and they are then `inline_offsets`.
  Integers offsets;
  int64_t num_offsets;
  /// The result: [num_offsets, targets], int32 or int64, and not empty.
  IntegerSink map;
  /// A few offsets travel among the kernel's arguments, which saves the launch that uploads them.
  int32_t inline_offsets[max_inline_values] = {};

  PLAIT_INLINE int64_t offset_value(int64_t i) const {
    return offsets.data != nullptr ? offsets[i] : inline_offsets[i];
  }
};

/// Fills `problem.map` without waiting for the stream. Unsorted rows give wrong entries, but no
/// access outside the arrays.
PLAIT_PER_DEVICE(void build_kernel_map(const Operation& op, const MapProblem& problem))

/// Rows [begin, end).
struct Range {
  int64_t begin;
  int64_t end;

  PLAIT_INLINE int64_t size() const { return end - begin; }
};

/// Consecutive targets of one cloud, with that cloud's sources.
struct MapTile {
  Range targets;
  Range sources;
};

/// Returns how many tile numbers there are, for tiles of `size` targets. Tiles never cross clouds.
/// Those of cloud b are numbered from begin(b) / size + b, which needs no prefix sum and leaves at
/// most one number per cloud unused.
PLAIT_INLINE int64_t count_tiles(const Batches& targets, int size) {
  return (targets.rows - 1) / size + targets.clouds;
}

/// Returns the tile with this number. An unused number gives a tile with no targets.
PLAIT_INLINE MapTile locate_tile(const Batches& sources, const Batches& targets, int size,
                                 int64_t number) {
  const auto first_tile = [&](int64_t cloud) { return targets.begin(cloud) / size + cloud; };
  const int64_t cloud =
      partition_point(1, targets.clouds, [&](int64_t b) { return first_tile(b) <= number; }) - 1;
  const int64_t begin = targets.begin(cloud) + (number - first_tile(cloud)) * size;
  const int64_t first_source = sources.begin(cloud);
  return {{begin, clamp(targets.begin(cloud + 1), begin, begin + size)},
          {first_source, max(first_source, sources.begin(cloud + 1))}};
}

PLAIT_INLINE MapTile locate_tile(const MapProblem& problem, int size, int64_t number) {
  return locate_tile(problem.sources.batches, problem.targets.batches, size, number);
}

/// Returns the number of leading columns on which the offsets of one group agree.
PLAIT_INLINE int group_columns(int dims) { return max(dims - 2, 1); }

__extension__ using Int128 = __int128;

/// An integer wide enough for a coordinate of type T plus an offset from `offset_for`.
template <class T>
using Probe = std::conditional_t<sizeof(T) == 4, int64_t, Int128>;

/// Clamps an offset so that it fits a Probe. For int32 coordinates, every offset beyond 2^33 misses
/// alike, so clamping changes no result.
template <class T>
PLAIT_INLINE int64_t offset_for(int64_t offset) {
  constexpr int64_t reach = int64_t{1} << 33;
  return sizeof(T) == 4 ? clamp(offset, -reach, reach) : offset;
}

/// compare_rows(source, target + offset), with an exact sum.
template <class T>
PLAIT_INLINE int compare_to_probe(const T* source, const T* target, const int64_t* offset,
                                  int dims) {
  int order = 0;
  for (int axis = 0; axis < dims; ++axis) {
    const Probe<T> probe = static_cast<Probe<T>>(target[axis]) + offset[axis];
    order = compare_next<Probe<T>>(order, source[axis], probe);
  }
  return order;
}

/// Packs rows into mixed-radix keys within the box that one tile's probes lie in, plus a margin of
/// one cell. A source outside the box is clamped onto the margin: it then matches no probe, and
/// still falls on the same side of each.
template <class T>
struct TileKeys {
  T floor[max_dims];
  T ceiling[max_dims];
  uint64_t weights[max_dims];
  uint64_t origin;
  /// The number of cells in the box. Keys are below it, and those of probes are above 0. It is 0,
  /// and keys cannot be used, if 63 bits do not hold the box or its margin leaves T's range.
  uint64_t volume;

  /// Lays out the keys, given the bounding boxes of the targets and of the offsets.
  PLAIT_INLINE void fit(const Box& targets, const Box& offsets, int dims) {
    uint64_t weight = 1;
    uint64_t corner = 0;
    volume = 0;
    for (int axis = dims - 1; axis >= 0; --axis) {
      const Probe<T> low = static_cast<Probe<T>>(targets.low[axis]) + offsets.low[axis] - 1;
      const Probe<T> high = static_cast<Probe<T>>(targets.high[axis]) + offsets.high[axis] + 1;
      if (low != static_cast<T>(low) || high != static_cast<T>(high)) return;
      floor[axis] = static_cast<T>(low);
      ceiling[axis] = static_cast<T>(high);
      weights[axis] = weight;
      corner += static_cast<uint64_t>(low) * weight;
      const auto extent = static_cast<uint64_t>(high - low + 1);
      if (extent == 0 || product_overflows(weight, extent)) return;
      weight *= extent;
    }
    origin = corner;
    volume = weight < INT64_MAX ? weight : 0;
  }

  template <class Key>
  PLAIT_INLINE Key of_source(const T* row, int dims) const {
    Key key = -static_cast<Key>(origin);
    for (int axis = 0; axis < dims; ++axis) {
      key += static_cast<Key>(clamp(row[axis], floor[axis], ceiling[axis])) *
             static_cast<Key>(weights[axis]);
    }
    return key;
  }

  /// A probe's key is of_target + of_offset. Key is unsigned, and each of the two may wrap.
  template <class Key>
  PLAIT_INLINE Key of_target(const T* row, int dims) const {
    return of_offset<Key>(row, dims) - static_cast<Key>(origin);
  }

  template <class Key, class Value>
  PLAIT_INLINE Key of_offset(const Value* offset, int dims) const {
    Key key = 0;
    for (int axis = 0; axis < dims; ++axis) {
      key += static_cast<Key>(offset[axis]) * static_cast<Key>(weights[axis]);
    }
    return key;
  }
};

}  // namespace plait::detail::coords
