// The entry points arg_sort_coordinates and build_sorted_index. The sort is in primitives/sort.
#include "primitives/sort/rows.hpp"

#include "coords/arguments.hpp"
#include "plait/coordinates.hpp"
#include "primitives/clouds.hpp"

namespace plait {
namespace detail::coords {
namespace {

std::optional<Box> checked_bounds(const Operation& op, const std::optional<Bounds>& bounds,
                                  int dims) {
  if (!bounds) return std::nullopt;
  const auto low = for_each_axis(op, "bounds", bounds->low, dims);
  const auto high = for_each_axis(op, "bounds", bounds->high, dims);
  Box box{};
  for (int axis = 0; axis < dims; ++axis) {
    if (low[axis] > high[axis]) {
      op.fail("bounds must have low <= high on each axis, got ", bounds->low, " to ", bounds->high);
    }
    box.low[axis] = low[axis];
    box.high[axis] = high[axis];
  }
  return box;
}

Array sort_coordinates(const Operation& op, const View& coordinates, const SortOptions& options,
                       std::optional<DType> asked) {
  const CloudsArgument argument(op, "coordinates", coordinates, "batch_dims", options.batch_dims);
  const Clouds& clouds = argument.clouds();
  const DType dtype = asked.value_or(
      argument.batch().dtype().value_or(clouds.count() > INT32_MAX ? DType::int64 : DType::int32));
  if (!is_integer(dtype)) op.fail<TypeError>("dtype must be an integer type, got ", dtype);
  if (clouds.count() - 1 > largest_integer(dtype)) {
    op.fail("dtype must hold the numbers of ", clouds.count(), " rows, got ", dtype);
  }
  const std::optional<Box> bounds = checked_bounds(op, options.bounds, clouds.dims);
  if (options.validate) PLAIT_ON_DEVICE(check_clouds, op, {.bounds = bounds}, argument);

  Array order = op.result(dtype, {clouds.count()});
  PLAIT_ON_DEVICE(sort_rows, op, {clouds, sink_of(order), bounds, options.enable_flattening});
  return order;
}

}  // namespace
}  // namespace detail::coords

Array arg_sort_coordinates(const Context& context, const View& coordinates,
                           const SortOptions& options) {
  return detail::coords::sort_coordinates({context, "arg_sort_coordinates"}, coordinates, options,
                                          options.dtype);
}

Array build_sorted_index(const Context& context, const View& coordinates,
                         const SortOptions& options) {
  return detail::coords::sort_coordinates({context, "build_sorted_index"}, coordinates, options,
                                          options.dtype.value_or(DType::int64));
}

}  // namespace plait
