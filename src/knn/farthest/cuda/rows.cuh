// The rows that one thread owns in farthest-point sampling, with their least distances.
//
// Both kinds offer their rows to a leader when they are made. Their `update` measures them from a
// pick, and returns the farthest. A row that cannot be picked stays at -1, also where its distance
// is NaN.
#pragma once

#include "knn/farthest/cuda/plan.hpp"
#include "primitives/cuda/pack.cuh"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::neighbors::cuda {

/// A candidate whose distance is given by its bits. They order as the distances do, and any
/// negative ones stand for no row.
template <class T>
struct Leader {
  using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

  Bits distance;
  int32_t row;

  static __device__ __forceinline__ Leader none() { return {-1, no_index}; }

  __device__ __forceinline__ bool beats(const Leader& other) const {
    return comes_before(~distance, row, ~other.distance, other.row);
  }

  /// Takes in a row. Rows come in order, so the first wins a tie.
  __device__ __forceinline__ void offer(T least, uint32_t other) {
    if (same_bits<Bits>(least) > distance)
      *this = {same_bits<Bits>(least), static_cast<int32_t>(other)};
  }

  /// Returns the farthest among the lanes.
  __device__ __forceinline__ Leader of_warp() const {
    const Bits farthest = warp_max(distance);
    return {farthest, warp_min(distance == farthest ? row : no_index)};
  }
};

template <class T>
struct SampledRows {
  Rows<T> points;
  /// In more than 3 dimensions, the points as [packs, rows], so that a warp's loads are coalesced.
  /// The zeros that pad the last pack change no distance.
  const Pack<T>* packs;
  /// The least distance of each row that is not in registers.
  T* least;
};

/// The rows first, first + stride, and so on, below `end`. Rows are below 2^31, so these numbers do
/// not wrap even some strides past the end.
struct RowStrides {
  uint32_t first;
  uint32_t end;
  uint32_t stride;
};

/// Reads a row of up to 3 dimensions. The zeros that pad it change no distance.
template <class T>
__device__ __forceinline__ void read_point(Rows<T> points, int64_t row, T (&point)[tree_axes]) {
#pragma unroll
  for (int axis = 0; axis < tree_axes; ++axis) {
    point[axis] = axis < points.dims ? points[row][axis] : 0;
  }
}

/// Lowers the least distance of a row in memory, which was `before`, and returns it.
template <class T>
__device__ __forceinline__ T lower_least(T* least, T before, T distance, bool is_pick) {
  const T after = is_pick ? T{-1} : min(before, distance);
  if (after < before) *least = after;
  return after;
}

/// Rows of up to 3 dimensions. The first are held in registers, and the others stay in memory.
template <class T>
class NarrowRows {
  static constexpr int held = held_column_bytes / sizeof(T);
  /// The rows in memory whose loads start before the first is used.
  static constexpr int batch = held / 4;

 public:
  __device__ __forceinline__ NarrowRows(const SampledRows<T>& rows, RowStrides own,
                                        Leader<T>& leader)
      : rows_(rows), own_(own) {
#pragma unroll
    for (int i = 0; i < held; ++i) {
      const uint32_t row = own.first + i * own.stride;
      if (row < own.end) read_point(rows.points, row, points_[i]);
      least_[i] = row < own.end && is_finite_row(points_[i], tree_axes) ? infinity<T> : T{-1};
      leader.offer(least_[i], row);
    }
    for (uint32_t row = own.first + held * own.stride; row < own.end; row += own.stride) {
      const T least = is_finite_row(rows.points[row], rows.points.dims) ? infinity<T> : T{-1};
      rows.least[row] = least;
      leader.offer(least, row);
    }
  }

  __device__ __forceinline__ Leader<T> update(uint32_t pick, const T (&point)[tree_axes],
                                              bool may_own_pick) {
    if (may_own_pick) {
#pragma unroll
      for (int i = 0; i < held; ++i) {
        least_[i] = own_.first + i * own_.stride == pick ? -1 : least_[i];
      }
    }
    T farthest[held];
    int slots[held];
#pragma unroll
    for (int i = 0; i < held; ++i) {
      farthest[i] = least_[i] = fmin(least_[i], squared_distance(point, points_[i], tree_axes));
      slots[i] = i;
    }
#pragma unroll
    for (int gap = 1; gap < held; gap *= 2) {  // a tree, whose steps overlap
#pragma unroll
      for (int i = 0; i < held; i += 2 * gap) {
        slots[i] = farthest[i + gap] > farthest[i] ? slots[i + gap] : slots[i];
        farthest[i] = fmax(farthest[i], farthest[i + gap]);
      }
    }
    Leader<T> leader{same_bits<typename Leader<T>::Bits>(farthest[0]),
                     static_cast<int32_t>(own_.first + slots[0] * own_.stride)};
#pragma unroll 1
    for (uint32_t first = own_.first + held * own_.stride; first < own_.end;
         first += batch * own_.stride) {
      T others[batch][tree_axes];
      T before[batch];
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        const uint32_t row = first + i * own_.stride < own_.end ? first + i * own_.stride : first;
        read_point(rows_.points, row, others[i]);
        before[i] = rows_.least[row];
      }
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        const uint32_t row = first + i * own_.stride;
        if (row >= own_.end) break;
        const T distance = squared_distance(point, others[i], tree_axes);
        leader.offer(lower_least(rows_.least + row, before[i], distance, row == pick), row);
      }
    }
    return leader;
  }

 private:
  const SampledRows<T>& rows_;
  RowStrides own_;
  T points_[held][tree_axes] = {};
  T least_[held];
};

/// Rows of more dimensions, which all stay in memory.
template <class T>
class WideRows {
  /// The packs of a row whose loads start before the first is used.
  static constexpr int batch = 8;

 public:
  __device__ __forceinline__ WideRows(const SampledRows<T>& rows, RowStrides own, Leader<T>& leader)
      : rows_(rows), own_(own) {
    for (uint32_t row = own.first; row < own.end; row += own.stride) {
      // Only a row that is not finite lies at NaN from itself.
      const T least = distance(row, row) == 0 ? infinity<T> : T{-1};
      rows.least[row] = least;
      leader.offer(least, row);
    }
  }

  __device__ __forceinline__ Leader<T> update(uint32_t pick, const T (& /*point*/)[tree_axes],
                                              bool /*may_own_pick*/) const {
    Leader<T> leader = Leader<T>::none();
    for (uint32_t row = own_.first; row < own_.end; row += own_.stride) {
      const T before = rows_.least[row];
      leader.offer(lower_least(rows_.least + row, before, distance(pick, row), row == pick), row);
    }
    return leader;
  }

 private:
  __device__ __forceinline__ T distance(uint32_t from, uint32_t to) const {
    const int packs = ceil_div(rows_.points.dims, full_pack<T>);
    const Pack<T>* column = rows_.packs;
    T sum = 0;
    const auto add = [&]<int Count>(std::integral_constant<int, Count>) {
      Pack<T> pairs[Count][2];
#pragma unroll
      for (int i = 0; i < Count; ++i, column += rows_.points.count) {
        pairs[i][0] = column[from];
        pairs[i][1] = column[to];
      }
#pragma unroll
      for (int i = 0; i < Count; ++i) {
#pragma unroll
        for (int j = 0; j < full_pack<T>; ++j) {
          sum = add_column(sum, pairs[i][0].values[j], pairs[i][1].values[j]);
        }
      }
    };
    int left = packs;
#pragma unroll 1
    for (; left >= batch; left -= batch) add(std::integral_constant<int, batch>{});
#pragma unroll 1
    for (; left >= 2; left -= 2) add(std::integral_constant<int, 2>{});
    if (left > 0) add(std::integral_constant<int, 1>{});
    return sum;
  }

  const SampledRows<T>& rows_;
  RowStrides own_;
};

}  // namespace plait::detail::neighbors::cuda
