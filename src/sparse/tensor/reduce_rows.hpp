// Segmented reductions over a tensor's values, for *.portable.cpp and *.cu files.
#pragma once

#include "primitives/rows.hpp"
#include "primitives/segmented_reduce.hpp"
#include "sparse/tensor/values.hpp"

namespace plait::detail::sparse_ops::PLAIT_BACKEND {

/// The chunks and the levels of these reductions. Up to 2^25 places, a thread then takes at most
/// 128 items from each level. Changing them may change the last bits of a sum.
inline constexpr int reduction_chunk = 64;
inline constexpr int reduction_levels = 3;

/// A column of values, as the terms of a segmented sum.
struct ValueTerms {
  using Total = Number;
  TypedColumn values;

  PLAIT_INLINE Number load(int64_t place, int64_t) const { return values[place]; }
  PLAIT_INLINE static Number combine(Number a, const Number& b) {
    a += b;
    return a;
  }
};

/// Says whether two places lie in one of the rows that have these offsets.
struct InOneRow {
  Integers pos;
  int64_t rows;

  PLAIT_INLINE bool operator()(int64_t first, int64_t last) const {
    return pos[partition_point(0, rows, [&](int64_t row) { return pos[row] <= first; })] > last;
  }
};

/// The loop body of reduce_rows.
template <class Reducer, class Write>
struct ReduceRow {
  Reducer total_of;
  Integers pos;
  Write write;

  PLAIT_INLINE void operator()(int64_t row) const {
    const int64_t begin = pos[row];
    const int64_t end = pos[row + 1];
    write(row, begin < end ? total_of(begin, end, 0) : typename Reducer::Total{});
  }
};

/// Calls write(row, total) for each row of `places` places. An empty row's total is 0.
template <class Terms, class Write>
void reduce_rows(const Operation& op, Integers pos, int64_t rows, int64_t places,
                 const Terms& terms, const Write& write) {
  const auto chunks = segmented_reduce<reduction_chunk, reduction_levels>(op, places, 1, terms,
                                                                          InOneRow{pos, rows});
  for_each(op, rows, ReduceRow<decltype(chunks.reducer), Write>{chunks.reducer, pos, write});
}

}  // namespace plait::detail::sparse_ops::PLAIT_BACKEND
