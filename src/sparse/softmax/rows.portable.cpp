// Softmax and sums over a tensor's rows, as segmented reductions, so that a long row is shared
// among threads and summed in a fixed order.
#include "sparse/softmax/rows.hpp"

#include <cmath>

#include "primitives/select.hpp"
#include "sparse/matmul/arguments.hpp"
#include "sparse/tensor/reader.hpp"
#include "sparse/tensor/reduce_rows.hpp"

namespace plait::detail::sparse_ops::PLAIT_BACKEND {
namespace {

/// The neighbouring entries that share one search for their row.
#ifdef __CUDACC__
constexpr int64_t run_entries = 4;
#else
constexpr int64_t run_entries = 64;
#endif

template <class T>
struct RowMaximum {
  using Total = T;
  const T* values;
  SlotNumbers slots;
  bool padded;

  PLAIT_INLINE T load(int64_t entry, int64_t) const {
    const T value = values[slots[entry]];
    return padded && value == 0 ? -infinity<T> : value;
  }
  PLAIT_INLINE static T combine(T a, T b) { return max(a, b); }
};

template <class T>
struct RowSum {
  using Total = T;
  const T* values;
  SlotNumbers slots;

  PLAIT_INLINE T load(int64_t entry, int64_t) const { return values[slots[entry]]; }
  PLAIT_INLINE static T combine(T a, T b) { return a + b; }
};

/// Reduces each row.
template <class Terms, class T>
void find_totals(const Operation& op, const AxisRows& rows, const Terms& terms, T* totals) {
  reduce_rows(
      op, rows.pos, rows.count, rows.slots.count, terms,
      PLAIT_LAMBDA(int64_t row, T total) { totals[row] = total; });
}

/// The loop body that calls body(slot, row) on a run of entries.
template <class Body>
struct RunOfSlots {
  AxisRows rows;
  Body body;

  PLAIT_INLINE void operator()(int64_t run) const {
    const int64_t stop = min((run + 1) * run_entries, rows.slots.count);
    for (int64_t entry = run * run_entries, row = 0; entry < stop; ++row) {
      if (rows.pos[row + 1] <= entry) row = rows.pos.first_above(row, rows.count, entry) - 1;
      for (const int64_t end = min(stop, rows.pos[row + 1]); entry < end; ++entry) {
        body(rows.slots[entry], row);
      }
    }
  }
};

template <class Body>
void for_each_slot(const Operation& op, const AxisRows& rows, const Body& body) {
  for_each(op, ceil_div(rows.slots.count, run_entries), RunOfSlots<Body>{rows, body});
}

template <class T>
void apply_as(const Operation& op, const AxisRows& rows, RowFunction function, const T* values,
              T* out) {
  const auto memory = op.scratch<T>(rows.count);
  T* totals = memory.data();
  if (function == RowFunction::total) {
    find_totals(op, rows, RowSum<T>{values, rows.slots}, totals);
    for_each_slot(op, rows, PLAIT_LAMBDA(int64_t slot, int64_t row) { out[slot] = totals[row]; });
    return;
  }
  const bool padded = function == RowFunction::padded_softmax;
  find_totals(op, rows, RowMaximum<T>{values, rows.slots, padded}, totals);
  for_each_slot(
      op, rows, PLAIT_LAMBDA(int64_t slot, int64_t row) {
        out[slot] = padded && values[slot] == 0 ? 0 : std::exp(values[slot] - totals[row]);
      });
  find_totals(op, rows, RowSum<T>{out, rows.slots}, totals);
  for_each_slot(
      op, rows, PLAIT_LAMBDA(int64_t slot, int64_t row) {
        if (!padded || values[slot] != 0) out[slot] /= totals[row];
      });
}

}  // namespace

HeldAxisRows sort_along_axis(const Operation& op, const Tensor& tensor, int axis, bool distinct) {
  const Tensor numbered = with_slot_numbers(op, tensor, index_type_for(tensor.nse()));
  Entries entries = read_entries(op, numbered, Zeros::keep, INT64_MAX);
  const bool repeats = distinct && may_repeat(tensor.tensor_format());
  Order order;
  for (int d = 0; d < tensor.shape().size(); ++d) {
    if (d != axis) order.push_back(Expression::plain(d));
  }
  if (repeats) order.push_back(Expression::plain(axis));
  sort_entries(op, entries, order);

  const Coordinates coordinates = entries.coordinates();
  const Selection firsts = select(
      op, entries.count, PLAIT_LAMBDA(int64_t i) {
        bool differs = i == 0;
        for (int d = 0; d < coordinates.rank && !differs; ++d) {
          differs = d != axis && coordinates.columns[d][i] != coordinates.columns[d][i - 1];
        }
        return differs;
      });
  const SelectionView starts = firsts.view;
  const Column along = entries.columns[axis];
  const Column numbers = entries.columns.back();
  const TypedColumn values{Column::packed(tensor.val().data(), tensor.dtype()), tensor.dtype()};
  const bool padded = is_padded(tensor.tensor_format());
  const auto is_repeat = PLAIT_LAMBDA(int64_t i)->int {
    if (padded && values.is_zero(numbers[i] - 1)) return 0;
    for (; !starts.has(i) && along[i] == along[i - 1]; --i) {
      if (!padded || !values.is_zero(numbers[i - 1] - 1)) return 1;
    }
    return 0;
  };
  if (repeats && first_fault(op, entries.count, is_repeat)) {
    op.fail("a must not repeat a coordinate; convert() it first, which sums the repeats");
  }

  HeldAxisRows held{{{}, firsts.count, {{}, entries.count}},
                    HeldColumn(op, index_type_for(entries.count), firsts.count + 1)};
  const IndexArray pos = held.rows.pos = {integers_of(held.pos)};
  const int64_t rows = firsts.count;
  const int64_t count = entries.count;
  for_each_selected(op, firsts, PLAIT_LAMBDA(int64_t row, int64_t first) { pos.set(row, first); });
  for_each(op, 1, PLAIT_LAMBDA(int64_t) { pos.set(rows, count); });
  if (entries.columns.back().owner) {  // otherwise no slot has moved
    held.numbers = std::move(entries.columns.back());
    held.rows.slots.numbers = {integers_of(held.numbers)};
  }
  return held;
}

void apply_along_rows(const Operation& op, const AxisRows& rows, RowFunction function, DType dtype,
                      const void* values, void* out) {
  if (dtype == DType::float32) {
    apply_as(op, rows, function, static_cast<const float*>(values), static_cast<float*>(out));
  } else {
    apply_as(op, rows, function, static_cast<const double*>(values), static_cast<double*>(out));
  }
}

}  // namespace plait::detail::sparse_ops::PLAIT_BACKEND
