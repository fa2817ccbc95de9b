// The host's checks of coordinates and batch_dims arguments, and their error messages.
#include "primitives/clouds.hpp"

namespace plait::detail {
namespace {

int64_t read_integer(const Operation& op, const Integers& values, int64_t i) {
  return values.wide ? op.read(static_cast<const int64_t*>(values.data) + i)
                     : op.read(static_cast<const int32_t*>(values.data) + i);
}

Packed checked_coordinates(const Operation& op, const char* name, const View& coordinates) {
  op.expect_index_type(name, coordinates.dtype());
  expect_rows(op, name, coordinates);
  return {op, coordinates};
}

}  // namespace

BatchArgument::BatchArgument(const Operation& op, const char* name,
                             const std::optional<View>& batch_dims, int64_t rows)
    : name_(name), batches_{{nullptr, false}, 1, rows} {
  if (!batch_dims) return;
  op.expect_index_type(name, batch_dims->dtype());
  op.expect_rank(name, *batch_dims, 1, "[B + 1]");
  op.expect_on_device_or_host(name, *batch_dims);
  if (batch_dims->size() < 2) {
    op.fail(name, " must hold at least 2 row boundaries, got ", batch_dims->size());
  }
  dtype_ = batch_dims->dtype();
  batches_.clouds = batch_dims->size() - 1;
  batches_.boundaries.wide = dtype_ == DType::int64;
  unchecked_ = batch_dims->device().is_cuda();
  if (!unchecked_) {
    const Operation host(Context::cpu(1), op.name());
    const Packed values(host, *batch_dims);
    batches_.boundaries.data = values.data();
    const int64_t boundary = cpu::find_bad_boundary(host, batches_);
    if (boundary >= 0) report(host, boundary);
  }
  packed_ = Packed(op, *batch_dims);
  batches_.boundaries.data = packed_.data();
}

void BatchArgument::check(const Operation& op) const {
  if (!unchecked_) return;
  const int64_t boundary = PLAIT_ON_DEVICE(find_bad_boundary, op, batches_);
  if (boundary >= 0) report(op, boundary);
}

void BatchArgument::report(const Operation& op, int64_t boundary) const {
  const int64_t value = read_integer(op, batches_.boundaries, boundary);
  if (boundary == 0) op.fail(name_, " must start at 0, got ", value);
  const int64_t previous = read_integer(op, batches_.boundaries, boundary - 1);
  if (value < previous) {
    op.fail(name_, " must not decrease, got ", value, " after ", previous, " at entry ", boundary);
  }
  op.fail(name_, " must end at the number of rows, ", batches_.rows, ", got ", value);
}

void expect_rows(const Operation& op, const char* name, const View& rows) {
  op.expect_rank(name, rows, 2, "[N, D]");
  op.expect_on_device(name, rows);
  if (rows.shape()[1] < 1 || rows.shape()[1] > max_dims) {
    op.fail(name, " must have 1 to ", max_dims, " dimensions, got shape ", rows.shape());
  }
}

CloudsArgument::CloudsArgument(const Operation& op, const char* name, const View& coordinates,
                               const char* batch_name, const std::optional<View>& batch_dims)
    : name_(name),
      packed_(checked_coordinates(op, name, coordinates)),
      batch_(op, batch_name, batch_dims, coordinates.shape()[0]),
      clouds_{packed_.data(), coordinates.dtype(), static_cast<int>(coordinates.shape()[1]),
              batch_.batches()} {}

Dims read_row(const Operation& op, const Clouds& clouds, int64_t row) {
  const Integers values{clouds.data, clouds.dtype == DType::int64};
  Dims result;
  for (int axis = 0; axis < clouds.dims; ++axis) {
    result.push_back(read_integer(op, values, row * clouds.dims + axis));
  }
  return result;
}

}  // namespace plait::detail
