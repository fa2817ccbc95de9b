// The entry points curve_keys and curve_coordinates, with the checks of their arguments.
#include "curve/keys.hpp"

#include "primitives/clouds.hpp"

namespace plait {
namespace {

using detail::Operation;

constexpr int key_bits = 63;

void expect_curve(const Operation& op, Curve curve, int dims, int depth) {
  if (curve != Curve::morton && curve != Curve::hilbert) {
    op.fail("curve must be morton or hilbert, got ", static_cast<int>(curve));
  }
  if (depth < 1 || depth > key_bits / dims) {
    op.fail("depth must be from 1 to ", key_bits / dims, " for a ", dims, "-D key to fit ",
            key_bits, " bits, got ", depth);
  }
}

}  // namespace

Array curve_keys(const Context& context, const View& coordinates, int depth, Curve curve,
                 const CurveOptions& options) {
  PLAIT_USING_SUBJECT(curves);
  const Operation op(context, "curve_keys");
  op.expect_index_type("coordinates", coordinates.dtype());
  if (coordinates.rank() != 2 || coordinates.shape()[1] < 2 || coordinates.shape()[1] > 3) {
    op.fail("coordinates must be [N, 2] or [N, 3], got shape ", coordinates.shape());
  }
  const CloudsArgument argument(op, "coordinates", coordinates, "batch_dims", options.batch_dims);
  const Clouds& cells = argument.clouds();
  expect_curve(op, curve, cells.dims, depth);
  const int cloud_bits = bit_length(cells.batches.clouds - 1);
  if (cells.dims * depth + cloud_bits > key_bits) {
    op.fail("a key must fit ", key_bits, " bits, but depth ", depth, " takes ", cells.dims * depth,
            " and ", cells.batches.clouds, " clouds take ", cloud_bits);
  }
  if (options.validate) argument.batch().check(op);

  Array keys = op.result(DType::int64, {cells.count()});
  const EncodeProblem problem{cells, depth, curve, keys.mutable_data<int64_t>()};
  if (cells.count() > 0 && !PLAIT_ON_DEVICE(encode_cells, op, problem, options.validate)) {
    const Integers values{cells.data, cells.dtype == DType::int64};
    const int64_t row =
        PLAIT_ON_DEVICE(first_out_of_range, op, values, coordinates.size(), depth) / cells.dims;
    op.fail("coordinates must be from 0 to ", low_bits(depth), " at depth ", depth, ", got ",
            read_row(op, cells, row), " in row ", row);
  }
  return keys;
}

Array curve_coordinates(const Context& context, const View& keys, int ndim, int depth, Curve curve,
                        bool validate) {
  PLAIT_USING_SUBJECT(curves);
  const Operation op(context, "curve_coordinates");
  op.expect_index_type("keys", keys.dtype());
  op.expect_rank("keys", keys, 1, "[N]");
  op.expect_on_device("keys", keys);
  if (ndim != 2 && ndim != 3) op.fail("ndim must be 2 or 3, got ", ndim);
  expect_curve(op, curve, ndim, depth);

  const Packed packed(op, keys);
  const Integers values{packed.data(), keys.dtype() == DType::int64};
  Array cells = op.result(DType::int32, {keys.size(), ndim});
  const DecodeProblem problem{values, keys.size(), ndim,
                              depth,  curve,       cells.mutable_data<int32_t>()};
  if (keys.size() > 0 && !PLAIT_ON_DEVICE(decode_keys, op, problem, validate)) {
    const int64_t row = PLAIT_ON_DEVICE(first_out_of_range, op, values, keys.size(), key_bits);
    const Clouds column{packed.data(), keys.dtype(), 1, {}};
    op.fail("keys must not be negative, got ", read_row(op, column, row)[0], " in row ", row);
  }
  return cells;
}

}  // namespace plait
