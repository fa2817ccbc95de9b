// unique_coordinates and downsample on both devices: sort if needed, then group equal rows.
#include "coords/cells.hpp"

#include "primitives/loops.hpp"
#include "primitives/sort/rows.hpp"

namespace plait::detail::coords::PLAIT_BACKEND {
namespace {

/// Rounds each coordinate down to a multiple of its stride. Returns the first row, if any, that
/// would fall below T's range.
template <class T>
Fault round_down(const Operation& op, Rows<T> rows, const AxisValues<int64_t>& stride, T* to) {
  constexpr int64_t lowest = sizeof(T) == 4 ? INT32_MIN : INT64_MIN;
  return first_fault(
      op, rows.count, PLAIT_LAMBDA(int64_t row) {
        bool all_fit = true;
        for (int axis = 0; axis < rows.dims; ++axis) {
          const int64_t value = rows[row][axis];
          const int64_t step = stride[axis];
          int64_t excess = (step & (step - 1)) == 0 ? value & (step - 1) : value % step;
          if (excess < 0) excess += step;
          const bool fits = value >= lowest + excess;
          to[row * rows.dims + axis] = fits ? static_cast<T>(value - excess) : 0;
          all_fit &= fits;
        }
        return all_fit ? 0 : 1;
      });
}

}  // namespace

UniqueCoordinates find_unique(const Operation& op, const CloudsArgument& sorted) {
  const Clouds& clouds = sorted.clouds();
  const Groups owner = group_equal_rows(op, clouds, {nullptr, clouds.count()});
  const GroupsView groups = owner.view;
  UniqueCoordinates result{
      rows_of_groups(op, clouds, groups),
      op.result(sorted.batch().dtype().value_or(DType::int64), {clouds.count() + 1})};
  const IntegerSink inverse = sink_of(result.inverse);
  for_each(
      op, clouds.count() + 1, PLAIT_LAMBDA(int64_t row) {
        inverse.set(row, row < groups.members.count ? groups.group_at(row) : groups.count);
      });
  return result;
}

Downsampled find_coarse_cells(const Operation& op, const CloudsArgument& fine,
                              const AxisValues<int64_t>& stride) {
  Clouds cells = fine.clouds();
  const Array storage = op.scratch(cells.dtype, {cells.count(), cells.dims});
  const Fault fault = visit_index(cells.dtype, [&]<class T>(T) {
    return round_down(op, cells.rows<T>(), stride, storage.mutable_data<T>());
  });
  if (fault) {
    op.fail("the cell of row ", fault.place(), ", ", read_row(op, cells, fault.place()),
            ", does not fit ", cells.dtype);
  }
  cells.data = storage.data();

  const auto order = op.scratch<int64_t>(cells.count());
  sort_rows(op, {cells, {order.data(), sizeof(int64_t)}});
  const Groups owner = group_equal_rows(op, cells, {order.data(), cells.count()});
  const GroupsView groups = owner.view;

  Downsampled result{
      rows_of_groups(op, cells, groups), op.result(DType::int64, {cells.count()}), {}};
  auto* inverse = result.inverse.mutable_data<int64_t>();
  for_each(
      op, cells.count(),
      PLAIT_LAMBDA(int64_t place) { inverse[groups.members[place]] = groups.group_at(place); });
  if (const std::optional<DType> dtype = fine.batch().dtype()) {
    result.batch_dims = batch_dims_of_groups(op, cells.batches, groups, *dtype);
  }
  return result;
}

}  // namespace plait::detail::coords::PLAIT_BACKEND
