// The entry points to_dense and to_dense_grad.
#include "plait/pooling.hpp"
#include "pooling/arguments.hpp"
#include "primitives/clouds.hpp"

namespace plait {
namespace detail::pooling {
namespace {

/// The coordinates and options of a dense form, checked and packed.
class GridArgument {
 public:
  GridArgument(const Operation& op, const View& coordinates, const DenseOptions& options)
      : options_(options),
        rows_(op, "coordinates", coordinates, "batch_dims", options.batch_dims),
        order_(op, "order", options.order, rows_.clouds().count()) {
    if (options.order && options.order->shape() != Dims{rows()}) {
      op.fail("order must have an entry for each of the ", rows(), " coordinates, got shape ",
              options.order->shape());
    }
    grid_.clouds = rows_.clouds();
    grid_.order = order_.numbers();
    grid_.origin = coords::for_each_axis(op, "origin", options.origin, dims());
    grid_.stride = coords::positive_for_each_axis(op, "stride", options.stride, dims());
  }

  int dims() const { return rows_.clouds().dims; }
  int64_t rows() const { return rows_.clouds().count(); }
  int64_t clouds() const { return rows_.clouds().batches.clouds; }
  /// Where the channels, and the first spatial axis, lie among the dense array's axes.
  int channel_axis() const { return options_.channels_first ? 1 : dims() + 1; }
  int first_axis() const { return options_.channels_first ? 2 : 1; }

  /// Returns the grid of a dense array, after checking the rows against it if that is asked for.
  const DenseGrid& grid_of(const Operation& op, const View& dense) {
    for (int axis = 0; axis < dims(); ++axis) {
      grid_.shape.values[axis] = dense.shape()[first_axis() + axis];
      grid_.cell_steps.values[axis] = dense.strides()[first_axis() + axis];
    }
    grid_.cloud_step = dense.strides()[0];
    grid_.channel_step = dense.strides()[channel_axis()];
    if (options_.validate) validate(op);
    return grid_;
  }

 private:
  void validate(const Operation& op) const {
    PLAIT_ON_DEVICE(check_clouds, op, {.sorted = true}, rows_);
    order_.expect_distinct_rows(op);
    const int64_t place = PLAIT_ON_DEVICE(find_row_off_grid, op, grid_);
    if (place < 0) return;
    const auto listed = [&](const auto& axes) { return Dims(std::span(axes.values, dims())); };
    const int64_t row = options_.order ? op.read(grid_.order.data + place) : place;
    op.fail("row ", row, ", ", read_row(op, grid_.clouds, place),
            ", is no cell of the grid with origin ", listed(grid_.origin), ", stride ",
            listed(grid_.stride), " and ", listed(grid_.shape), " cells");
  }

  const DenseOptions& options_;
  CloudsArgument rows_;
  RowNumbersArgument order_;
  DenseGrid grid_{};
};

}  // namespace
}  // namespace detail::pooling

Array to_dense(const Context& context, const View& features, const View& coordinates,
               const Dims& shape, const DenseOptions& options) {
  PLAIT_USING_SUBJECT(pooling);
  const Operation op(context, "to_dense");
  op.expect_rank("features", features, 2, "[N, C]");
  op.expect_on_device("features", features);
  GridArgument argument(op, coordinates, options);
  if (features.shape()[0] != argument.rows()) {
    op.fail("features must have a row for each of the ", argument.rows(),
            " coordinates, got shape ", features.shape());
  }
  if (shape.size() != argument.dims()) {
    op.fail("shape must have an extent for each of the ", argument.dims(), " axes, got ", shape);
  }
  const int64_t channels = features.shape()[1];
  Dims whole{argument.clouds()};
  if (options.channels_first) whole.push_back(channels);
  for (const int64_t extent : shape) whole.push_back(extent);
  if (!options.channels_first) whole.push_back(channels);

  Array result = op.result(features.dtype(), whole);
  const DenseGrid& grid = argument.grid_of(op, result);
  const Packed input(op, features);
  PLAIT_ON_DEVICE(clear, op, result.mutable_data(), result.size() * size_of(result.dtype()));
  const Operands operands{input.data(), result.mutable_data(), result.dtype(), channels, {}};
  PLAIT_ON_DEVICE(scatter_cells, op, operands, grid);
  return result;
}

Array to_dense_grad(const Context& context, const View& output_grad, const View& coordinates,
                    const DenseOptions& options) {
  PLAIT_USING_SUBJECT(pooling);
  const Operation op(context, "to_dense_grad");
  op.expect_on_device("output_grad", output_grad);
  GridArgument argument(op, coordinates, options);
  if (output_grad.rank() != argument.dims() + 2 || output_grad.shape()[0] != argument.clouds()) {
    op.fail("output_grad must have ", argument.clouds(), " clouds, channels and ", argument.dims(),
            " spatial axes, got shape ", output_grad.shape());
  }
  const DenseGrid& grid = argument.grid_of(op, output_grad);
  const int64_t channels = output_grad.shape()[argument.channel_axis()];
  Array result = op.result(output_grad.dtype(), {argument.rows(), channels});
  const Operands operands{output_grad.data(), result.mutable_data(), result.dtype(), channels, {}};
  PLAIT_ON_DEVICE(gather_cells, op, operands, grid);
  return result;
}

}  // namespace plait
