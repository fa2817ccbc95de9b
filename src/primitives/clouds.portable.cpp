// The checks that read the values of coordinates and batch_dims, on both devices.
#include "primitives/clouds.hpp"

#include "primitives/loops.hpp"

namespace plait::detail::PLAIT_BACKEND {
namespace {

// The kinds of fault, in the first or the second argument. Boundaries come first, since bad ones
// can make rows look unsorted.
enum Kind : uint8_t { first_boundary = 1, second_boundary, first_row, second_row };

/// How many boundaries and rows of one argument must be checked.
struct Extent {
  Clouds clouds{};
  int64_t boundaries = 0;
  int64_t rows = 0;
};

Extent extent_of(const CloudRules& rules, const CloudsArgument& argument) {
  const Clouds& clouds = argument.clouds();
  return {clouds, argument.batch().unchecked() ? clouds.batches.clouds + 1 : 0,
          rules.sorted || rules.bounds ? clouds.count() : 0};
}

template <class T>
PLAIT_INLINE bool out_of_order(const Clouds& clouds, int64_t row) {
  const Rows<T> rows = clouds.rows<T>();
  return row > 0 && compare_rows(rows[row - 1], rows[row], rows.dims) > 0 &&
         clouds.batches.begin(clouds.batches.cloud_of(row)) != row;
}

template <class T>
PLAIT_INLINE bool outside(const Box& box, const T* row, int dims) {
  bool found = false;
  for (int axis = 0; axis < dims; ++axis) {
    found |= row[axis] < box.low[axis] || row[axis] > box.high[axis];
  }
  return found;
}

template <class T>
Fault find_fault(const Operation& op, const CloudRules& rules, Extent a, Extent b) {
  const int64_t count = max(max(a.boundaries, a.rows), max(b.boundaries, b.rows));
  if (count == 0) return {};
  const bool sorted = rules.sorted;
  const bool bounded = rules.bounds.has_value();
  const Box box = rules.bounds.value_or(Box{});
  return first_fault(
      op, count, PLAIT_LAMBDA(int64_t i)->int {
        const auto bad_row = [&](const Clouds& clouds) {
          return (sorted && out_of_order<T>(clouds, i)) ||
                 (bounded && outside(box, clouds.rows<T>()[i], clouds.dims));
        };
        if (i < a.boundaries && bad_boundary(a.clouds.batches, i)) return first_boundary;
        if (i < b.boundaries && bad_boundary(b.clouds.batches, i)) return second_boundary;
        if (i < a.rows && bad_row(a.clouds)) return first_row;
        return i < b.rows && bad_row(b.clouds) ? second_row : 0;
      });
}

bool same_clouds(const Clouds& a, const Clouds& b) {
  return a.data == b.data && a.count() == b.count() &&
         a.batches.boundaries.data == b.batches.boundaries.data;
}

}  // namespace

void check_clouds(const Operation& op, const CloudRules& rules, const CloudsArgument& first,
                  const CloudsArgument* second) {
  if (second == nullptr) second = &first;
  const Extent a = extent_of(rules, first);
  const Extent b = same_clouds(a.clouds, second->clouds()) ? Extent{} : extent_of(rules, *second);
  const Fault fault =
      visit_index(a.clouds.dtype, [&]<class T>(T) { return find_fault<T>(op, rules, a, b); });
  if (!fault) return;

  const bool in_first = fault.kind() == first_boundary || fault.kind() == first_row;
  const CloudsArgument& argument = in_first ? first : *second;
  const int64_t place = fault.place();
  if (fault.kind() < first_row) argument.batch().report(op, place);
  const Dims row = read_row(op, argument.clouds(), place);
  if (rules.bounds && outside(*rules.bounds, row.begin(), row.size())) {
    op.fail(argument.name(), " must lie within bounds, ",
            Dims(std::span(rules.bounds->low, row.size())), " to ",
            Dims(std::span(rules.bounds->high, row.size())), ", but row ", place, " is ", row);
  }
  op.fail(argument.name(), " must be sorted within each cloud (see arg_sort_coordinates), but row ",
          place, ", ", row, ", follows ", read_row(op, argument.clouds(), place - 1));
}

int64_t find_bad_boundary(const Operation& op, const Batches& batches) {
  const Fault fault = first_fault(
      op, batches.clouds + 1, PLAIT_LAMBDA(int64_t i) { return bad_boundary(batches, i) ? 1 : 0; });
  return fault ? fault.place() : -1;
}

}  // namespace plait::detail::PLAIT_BACKEND
