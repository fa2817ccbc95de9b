// Merging the entries of a table that have equal coordinates.
#include "sparse/convert/duplicates.hpp"

#include <algorithm>

#include "primitives/select.hpp"
#include "primitives/sort/cuda/hybrid_sort.hpp"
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

void merge_sorted(const Operation& op, Entries& entries, Duplicates which) {
  const Selection firsts = select_firsts(op, entries);
  if (firsts.count == entries.count) return;
  if (which == Duplicates::sum) return sum_duplicates(op, entries, firsts);
  pick_duplicates(op, entries, firsts, which);
}

#ifdef __CUDACC__
bool is_plain(const Order& order) {
  return std::ranges::all_of(order,
                             [](const Expression& e) { return e.kind == Expression::Kind::plain; });
}

/// Whether a sort by `order` has each coordinate as a key, unchanged, and leaves the given ones
/// intact for a message.
bool sort_can_check(const Entries& entries, const Order& order) {
  for (int d = 0; d < entries.shape.size(); ++d) {
    const HeldColumn& column = entries.columns[d];
    if (column.owner || column.size != 4 || entries.shape[d] < 2) return false;
  }
  return entries.order.empty() && is_plain(order);
}
#endif

}  // namespace

void merge_duplicates(const Operation& op, Entries& entries, const Order& order, Duplicates which) {
  const std::vector<SortKey> keys = keys_for_order(op, entries, order);
  const int kept = entries.shape.size() + 1;
#ifdef __CUDACC__
  if (hybrid_sort(op, entries.count, entries.columns, kept, keys, is_plain(order)).is_distinct) {
    return;
  }
#else
  sort_columns(op, entries.count, entries.columns, kept, keys);
#endif
  merge_sorted(op, entries, which);
}

void check_and_merge_duplicates(const Operation& op, Entries& entries, const Order& order,
                                Duplicates which) {
#ifdef __CUDACC__
  if (sort_can_check(entries, order)) {
    Entries given{entries.shape, entries.count};
    for (const HeldColumn& column : entries.columns)
      given.columns.emplace_back(column, column.dtype);
    const std::vector<SortKey> keys = keys_for_order(op, entries, order);
    std::vector<uint32_t> limits;
    for (const SortKey& key : keys) limits.push_back(entries.shape[key.column]);
    const SortReport report = hybrid_sort(op, entries.count, entries.columns,
                                          entries.shape.size() + 1, keys, true, limits);
    if (!report.is_within_limits) check_coordinates(op, given);
    if (!report.is_distinct) merge_sorted(op, entries, which);
    return;
  }
#endif
  check_coordinates(op, entries);
  merge_duplicates(op, entries, order, which);
}

}  // namespace plait::detail::sparse_ops::PLAIT_BACKEND
