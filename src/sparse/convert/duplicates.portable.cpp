// Merging the entries of a table that have equal coordinates.
#include <algorithm>

#include "primitives/select.hpp"
#include "primitives/sort/cuda/hybrid_sort.hpp"
#include "sparse/convert/entries.hpp"
#include "sparse/tensor/reduce_rows.hpp"

namespace plait::detail::sparse_ops::PLAIT_BACKEND {
namespace {

/// A column of real values, as the terms of a search for each segment's least or greatest.
struct ExtremeTerms {
  /// The entry with the least key wins, and the first of those that tie.
  struct Total {
    int64_t key;
    int64_t place;
  };
  TypedColumn values;
  bool greatest;

  PLAIT_INLINE Total load(int64_t place, int64_t) const {
    const Number value = values[place];
    const double real = value.real;
    if (real != real) return {INT64_MIN, place};
    const auto bits = same_bits<int64_t>(real);
    const int64_t rising = value.is_integer ? value.integer : bits ^ (bits < 0 ? INT64_MAX : 0);
    return {greatest ? ~rising : rising, place};
  }
  PLAIT_INLINE static Total combine(const Total& a, const Total& b) {
    return b.key < a.key ? b : a;
  }
};

/// Selects the first entry of each run of equal coordinates.
Selection select_firsts(const Operation& op, const Entries& entries) {
  const Coordinates coordinates = entries.coordinates();
  return select(
      op, entries.count, PLAIT_LAMBDA(int64_t i) {
        bool differs = i == 0;
        for (int d = coordinates.rank - 1; d >= 0 && !differs; --d) {
          differs = coordinates.columns[d][i] != coordinates.columns[d][i - 1];
        }
        return differs;
      });
}

void sum_duplicates(const Operation& op, Entries& entries, const Selection& firsts) {
  const int64_t count = entries.count;
  const SelectionView starts = firsts.view;
  const TypedColumn from = entries.values();
  const auto chunks = segmented_reduce<reduction_chunk, reduction_levels>(
      op, count, 1, ValueTerms{from}, PLAIT_LAMBDA(int64_t first, int64_t last) {
        return starts.rank(first + 1) == starts.rank(last + 1);
      });
  const auto sum_of = chunks.reducer;
  // Ordinary sums outgrow float16, so they are kept wide until they have been checked.
  const DType sum_type = from.dtype == DType::float16 ? DType::float64 : from.dtype;
  HeldColumn sums(op, sum_type, firsts.count);
  void* to = sums.mutable_data();
  for_each_selected(
      op, firsts, PLAIT_LAMBDA(int64_t rank, int64_t first) {
        if (sum_type == from.dtype && (first + 1 == count || starts.has(first + 1))) {
          from.column.copy(first, to, rank);
          return;
        }
        sum_of(first, starts.next_after(first, count), 0).store(sum_type, to, rank);
      });
  if (sum_type != from.dtype) {
    const TypedColumn wide{Column::packed(to, sum_type), sum_type};
    check_cast(op, wide, firsts.count, from.dtype);
    HeldColumn narrow(op, from.dtype, firsts.count);
    cast_values(op, wide, firsts.count, from.dtype, narrow.mutable_data());
    sums = std::move(narrow);
  }
  keep_selected(op, entries, firsts, std::move(sums));
}

void pick_duplicates(const Operation& op, Entries& entries, const Selection& firsts,
                     Duplicates which) {
  const int64_t count = entries.count;
  const SelectionView starts = firsts.view;
  const TypedColumn from = entries.values();
  const bool compares = which != Duplicates::last;
  const auto chunks = segmented_reduce<reduction_chunk, reduction_levels>(
      op, compares ? count : 0, 1, ExtremeTerms{from, which == Duplicates::max},
      PLAIT_LAMBDA(int64_t first, int64_t last) {
        return starts.rank(first + 1) == starts.rank(last + 1);
      });
  const auto extreme_of = chunks.reducer;
  HeldColumn picked(op, from.dtype, firsts.count);
  void* to = picked.mutable_data();
  for_each_selected(
      op, firsts, PLAIT_LAMBDA(int64_t rank, int64_t first) {
        const int64_t end = starts.next_after(first, count);
        from.column.copy(compares && end > first + 1 ? extreme_of(first, end, 0).place : end - 1,
                         to, rank);
      });
  keep_selected(op, entries, firsts, std::move(picked));
}

}  // namespace

void merge_duplicates(const Operation& op, Entries& entries, const Order& order, Duplicates which) {
  const std::vector<SortKey> keys = keys_for_order(op, entries, order);
#ifdef __CUDACC__
  const bool whole = std::ranges::all_of(
      order, [](const Expression& e) { return e.kind == Expression::Kind::plain; });
  if (!hybrid_sort(op, entries.count, entries.columns, entries.shape.size() + 1, keys, whole))
    return;
#else
  sort_columns(op, entries.count, entries.columns, entries.shape.size() + 1, keys);
#endif
  const Selection firsts = select_firsts(op, entries);
  if (firsts.count == entries.count) return;
  if (which == Duplicates::sum) return sum_duplicates(op, entries, firsts);
  pick_duplicates(op, entries, firsts, which);
}

}  // namespace plait::detail::sparse_ops::PLAIT_BACKEND
