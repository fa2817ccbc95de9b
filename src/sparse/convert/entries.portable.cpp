// Operations on a table of entries: checking, sorting, selecting and dropping zeros.
#include "sparse/convert/entries.hpp"

#include "primitives/select.hpp"

namespace plait::detail::sparse_ops::PLAIT_BACKEND {
namespace {

using Kind = Expression::Kind;

/// Returns the sort key for an expression: some bits of a dimension's column, or else a new column.
SortKey key_for(const Operation& op, Entries& entries, const Expression& e) {
  const auto last = static_cast<uint64_t>(entries.shape[e.dimension] - 1);
  const auto divisor = static_cast<uint64_t>(e.operand);
  if (e.kind == Kind::plain) return {e.dimension, 0, bit_length(last)};
  if (!e.is_diagonal() && (divisor & (divisor - 1)) == 0) {
    const int low = min(bit_length(divisor - 1), bit_length(last));
    if (e.kind == Kind::remainder) return {e.dimension, 0, low};
    return {e.dimension, low, bit_length(last) - low};
  }
  uint64_t largest = e.kind == Kind::quotient ? last / max<uint64_t>(divisor, 1) : divisor - 1;
  if (e.is_diagonal()) largest = last + entries.shape[static_cast<int>(e.operand)] - 1;
  const int64_t bias = e.kind == Kind::difference ? static_cast<int64_t>(largest - last) : 0;
  const Coordinates coordinates = entries.coordinates();
  const IntegerSink to =
      entries.columns.emplace_back(op, index_type_for(static_cast<int64_t>(largest)), entries.count)
          .sink();
  for_each(op, entries.count, PLAIT_LAMBDA(int64_t i) { to.set(i, coordinates(e, i) + bias); });
  return {static_cast<int>(entries.columns.size()) - 1, 0, bit_length(largest)};
}

struct Extents {
  uint64_t of[max_levels];
};

}  // namespace

void check_coordinates(const Operation& op, const Entries& entries) {
  const Coordinates coordinates = entries.coordinates();
  Extents extents{};
  for (int d = 0; d < coordinates.rank; ++d) extents.of[d] = entries.shape[d];
  const Fault fault = first_fault(
      op, entries.count, PLAIT_LAMBDA(int64_t i)->int {
        int outside = 0;
        for (int d = 0; d < coordinates.rank; ++d) {
          outside |=
              static_cast<int>(static_cast<uint64_t>(coordinates.columns[d][i]) >= extents.of[d]);
        }
        return outside;
      });
  if (!fault) return;
  op.fail("coordinates must lie inside the shape ", entries.shape, ", but entry ", fault.place(),
          ", ", coordinates_of(op, entries, fault.place()), ", is out of range");
}

Entries entries_of_table(const Operation& op, const Column& indices, const Dims& shape,
                         const TypedColumn* values, bool validate) {
  const int64_t width = shape[1];
  const int64_t limit = shape[2];
  const auto outside = PLAIT_LAMBDA(int64_t i)->int {
    return indices[i] < -1 || indices[i] >= limit ? 1 : 0;
  };
  if (const Fault fault = validate ? first_fault(op, shape[0] * width, outside) : Fault{}) {
    op.fail("indices must be -1 or below ", limit, ", but the one at ",
            Dims{fault.place() / width, fault.place() % width}, " is out of range");
  }
  const Selection chosen =
      select(op, shape[0] * width, PLAIT_LAMBDA(int64_t i) { return indices[i] >= 0; });
  Entries entries{shape, chosen.count};
  entries.order = {Expression::plain(0), Expression::plain(1), Expression::plain(2)};
  for (const int64_t extent : shape)
    entries.columns.emplace_back(op, index_type_for(extent), chosen.count);
  const TypedColumn from = values != nullptr ? *values : TypedColumn{{}, DType::float32};
  void* to = entries.columns.emplace_back(op, from.dtype, chosen.count).mutable_data();
  const IntegerSink rows = entries.columns[0].sink();
  const IntegerSink columns = entries.columns[1].sink();
  const IntegerSink found = entries.columns[2].sink();
  for_each_selected(
      op, chosen, PLAIT_LAMBDA(int64_t rank, int64_t i) {
        rows.set(rank, i / width);
        columns.set(rank, i % width);
        found.set(rank, indices[i]);
        if (from.column.data != nullptr) {
          from.column.copy(i, to, rank);
        } else {
          static_cast<float*>(to)[rank] = 1;
        }
      });
  return entries;
}

std::vector<SortKey> keys_for_order(const Operation& op, Entries& entries, const Order& wanted) {
  const Order needed = keys_to_sort(entries.order, wanted);
  entries.order.insert(entries.order.begin(), needed.begin(), needed.end());
  if (entries.count < 2) return {};
  std::vector<SortKey> keys;
  keys.reserve(needed.size());
  for (const Expression& expression : needed) keys.push_back(key_for(op, entries, expression));
  return keys;
}

void sort_entries(const Operation& op, Entries& entries, const Order& wanted) {
  const std::vector<SortKey> keys = keys_for_order(op, entries, wanted);
  sort_columns(op, entries.count, entries.columns, entries.shape.size() + 1, keys);
}

void keep_selected(const Operation& op, Entries& entries, const Selection& chosen,
                   HeldColumn values) {
  for (int d = 0; d < entries.shape.size(); ++d) {
    const Column from = entries.columns[d];
    HeldColumn kept(op, entries.columns[d].dtype, chosen.count);
    const IntegerSink to = kept.sink();
    for_each_selected(op, chosen, PLAIT_LAMBDA(int64_t rank, int64_t i) { to.set(rank, from[i]); });
    entries.columns[d] = std::move(kept);
  }
  entries.columns.back() = std::move(values);
  entries.count = chosen.count;
}

void drop_zeros(const Operation& op, Entries& entries) {
  const TypedColumn from = entries.values();
  const Selection chosen =
      select(op, entries.count, PLAIT_LAMBDA(int64_t i) { return !from.is_zero(i); });
  if (chosen.count == entries.count) return;
  HeldColumn values(op, from.dtype, chosen.count);
  void* to = values.mutable_data();
  for_each_selected(
      op, chosen, PLAIT_LAMBDA(int64_t rank, int64_t i) { from.column.copy(i, to, rank); });
  keep_selected(op, entries, chosen, std::move(values));
}

}  // namespace plait::detail::sparse_ops::PLAIT_BACKEND
