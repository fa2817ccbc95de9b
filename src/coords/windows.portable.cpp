// One pass of window_outputs, on both devices: count each row's outputs, scan the counts, list the
// outputs, sort them and drop the repeats.
#include "coords/windows.hpp"

#include "primitives/groups.hpp"
#include "primitives/loops.hpp"
#include "primitives/scan.hpp"
#include "primitives/sort/rows.hpp"

namespace plait::detail::coords::PLAIT_BACKEND {
namespace {

Integers values_of(const Clouds& clouds) { return {clouds.data, clouds.dtype == DType::int64}; }

/// Writes each row's number of outputs, and a 0 after them. Returns the first row, if any, with an
/// output that does not fit the coordinates' type.
Fault count_outputs(const Operation& op, const Clouds& inputs, const Window& window,
                    int64_t* counts) {
  const Integers values = values_of(inputs);
  return first_fault(
      op, inputs.count() + 1, PLAIT_LAMBDA(int64_t row) {
        int64_t count = row < inputs.count() ? 1 : 0;
        bool clipped = false;
        for (int axis = 0; axis < inputs.dims && count > 0; ++axis) {
          const CellRun run = window.axes[axis].outputs_of(values[row * inputs.dims + axis]);
          count *= run.count;
          clipped |= run.clipped;
        }
        counts[row] = count;
        return clipped && !window.clips ? 1 : 0;
      });
}

/// Writes each row's outputs from starts[row] on: the Cartesian product of its runs on the axes.
void list_outputs(const Operation& op, const Clouds& inputs, const Window& window,
                  const int64_t* starts, IntegerSink cells) {
  const Integers values = values_of(inputs);
  const int dims = inputs.dims;
  for_each(
      op, inputs.count(), PLAIT_LAMBDA(int64_t row) {
        const int64_t end = starts[row + 1];
        if (starts[row] == end) return;
        int64_t repeats = 1;
        for (int axis = 0; axis < dims; ++axis) {
          const CellRun run = window.axes[axis].outputs_of(values[row * dims + axis]);
          for (int64_t place = starts[row]; place < end;) {
            for (int64_t i = 0; i < run.count; ++i) {
              const int64_t cell = run.first + i * window.axes[axis].step;
              for (int64_t r = 0; r < repeats; ++r) cells.set(place++ * dims + axis, cell);
            }
          }
          repeats *= run.count;
        }
      });
}

}  // namespace

Fault find_row_outside(const Operation& op, const Clouds& clouds,
                       const AxisValues<int64_t>& shape) {
  const Integers values = values_of(clouds);
  return first_fault(
      op, clouds.count(), PLAIT_LAMBDA(int64_t row) {
        bool inside = true;
        for (int axis = 0; axis < clouds.dims; ++axis) {
          const int64_t value = values[row * clouds.dims + axis];
          inside &= value >= 0 && value < shape[axis];
        }
        return inside ? 0 : 1;
      });
}

WindowOutputs find_window_outputs(const Operation& op, const Clouds& inputs, const Window& window,
                                  std::optional<DType> batch_dtype) {
  const auto counts = op.scratch<int64_t>(inputs.count() + 1);
  int64_t* starts = counts.data();
  if (const Fault fault = count_outputs(op, inputs, window, starts)) {
    op.fail("an output cell near ", read_row(op, inputs, fault.place()), " does not fit ",
            inputs.dtype);
  }
  exclusive_scan(op, starts, inputs.count() + 1);
  const int64_t total = op.read(starts + inputs.count());

  const Array storage = op.scratch(inputs.dtype, {total, inputs.dims});
  list_outputs(op, inputs, window, starts, sink_of(storage));
  const Batches batches = inputs.batches;
  const auto boundary_storage = op.scratch<int64_t>(batches.clouds + 1);
  int64_t* boundaries = boundary_storage.data();
  for_each(
      op, batches.clouds + 1,
      PLAIT_LAMBDA(int64_t cloud) { boundaries[cloud] = starts[batches.begin(cloud)]; });
  const Clouds cells{
      storage.data(), inputs.dtype, inputs.dims, {{boundaries, true}, batches.clouds, total}};

  const auto order = op.scratch<int64_t>(total);
  sort_rows(op, {cells, {order.data(), sizeof(int64_t)}});
  const Groups groups = group_equal_rows(op, cells, {order.data(), total});
  WindowOutputs result{rows_of_groups(op, cells, groups.view), {}};
  if (batch_dtype) {
    if (groups.view.count > largest_integer(*batch_dtype)) {
      op.fail("batch_dims must be int64 to hold ", groups.view.count, " outputs");
    }
    result.batch_dims = batch_dims_of_groups(op, cells.batches, groups.view, *batch_dtype);
  }
  return result;
}

}  // namespace plait::detail::coords::PLAIT_BACKEND
