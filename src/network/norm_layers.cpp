// Checks the arguments of a norm that runs by itself, and hands them to the engine's kernels.
#include "network/norm_layers.hpp"

#include "network/cuda/norm.hpp"
#include "primitives/copy.hpp"

namespace plait::detail::network {
namespace {

void expect_floating(const Operation& op, const char* name, const View& array) {
  op.expect_on_device(name, array);
  if (!is_floating(array.dtype())) {
    op.fail<TypeError>(name, " must be float16, bfloat16, float32 or float64, got ", array.dtype());
  }
}

Shape checked_shape(const Operation& op, const View& features) {
  op.expect_rank("features", features, 2, "[N, C]");
  expect_floating(op, "features", features);
  return {features.shape()[0], features.shape()[1]};
}

Matrix checked_vector(const Operation& op, const char* name, const std::optional<View>& vector,
                      int64_t channels) {
  if (!vector) return {};
  expect_floating(op, name, *vector);
  if (vector->shape() != Dims{channels} || !vector->is_contiguous()) {
    op.fail(name, " must be contiguous, with shape ", Dims{channels}, ", got ", vector->shape());
  }
  return Matrix::of(*vector);
}

BatchNorm checked_norm(const Operation& op, Shape shape, const NormOperands& operands,
                       const NormOptions& options) {
  const bool has_running = operands.running_mean.has_value();
  if (has_running != operands.running_variance.has_value() ||
      !(has_running || options.batch_statistics)) {
    op.fail("running_mean and running_var must both be given, or neither with batch statistics");
  }
  if (options.batch_statistics && shape.rows == 1) {
    op.fail("a batch norm needs more than one row to train on, got one");
  }
  int64_t* batches = nullptr;
  if (const auto& count = operands.batches) {
    op.expect_on_device("num_batches_tracked", *count);
    if (count->dtype() != DType::int64 || count->size() != 1) {
      op.fail<TypeError>("num_batches_tracked must be one int64, got ", count->dtype(),
                         " of shape ", count->shape());
    }
    batches = static_cast<int64_t*>(const_cast<void*>(count->data()));
  } else if (has_running && options.batch_statistics && options.momentum < 0) {
    op.fail("a plain average of the statistics needs num_batches_tracked");
  }
  return {checked_vector(op, "weight", operands.weight, shape.channels),
          checked_vector(op, "bias", operands.bias, shape.channels),
          checked_vector(op, "running_mean", operands.running_mean, shape.channels),
          checked_vector(op, "running_var", operands.running_variance, shape.channels),
          batches,
          options.epsilon,
          options.momentum};
}

Matrix rows_of(const Packed& packed, const View& array) {
  return {const_cast<void*>(packed.data()), array.dtype(), array.shape()[1]};
}

Activation activation_of(bool relu) { return {relu ? Function::relu : Function::identity}; }

Matrix matrix_of(const std::optional<Array>& array) {
  return array ? Matrix::of(*array) : Matrix{};
}

void check_backward(const Operation& op, const View& output_grad, const View& features,
                    const View& coefficients, const Dims& their_shape) {
  expect_floating(op, "output_grad", output_grad);
  op.expect_on_device("coefficients", coefficients);
  if (output_grad.shape() != features.shape()) {
    op.fail("output_grad must have shape ", features.shape(), ", got ", output_grad.shape());
  }
  if (coefficients.dtype() != precision_of(features.dtype()) ||
      coefficients.shape() != their_shape) {
    op.fail("coefficients must be those of the forward pass");
  }
}

NormGradients allocate_gradients(const Operation& op, const View& features, NormWanted wanted) {
  const DType precision = precision_of(features.dtype());
  NormGradients grads;
  if (wanted.features) grads.features = op.result(features.dtype(), features.shape());
  if (wanted.weight) grads.weight = op.result(precision, {features.shape()[1]});
  if (wanted.bias) grads.bias = op.result(precision, {features.shape()[1]});
  return grads;
}

/// The arguments of an instance norm, checked and packed. Its moments are left to the caller.
class PackedInstances {
 public:
  PackedInstances(const Operation& op, const Instances& given) {
    const Shape shape = checked_shape(op, given.features);
    const int64_t clouds = given.boundaries.size() - 1;
    if (clouds < 1 || (given.order && given.order->size() != shape.rows)) {
      op.fail("there must be a cloud, and a place for each row");
    }
    x_ = Packed(op, given.features);
    norm = {shape,
            rows_of(x_, given.features),
            checked_vector(op, "weight", given.weight, shape.channels),
            {},
            {pack(op, "boundaries", given.boundaries, boundaries_), clouds, shape.rows}};
    if (given.order) norm.order = pack(op, "order", *given.order, order_);
  }

  Dims moments_shape() const { return {norm.clouds.clouds, 2 * norm.shape.channels}; }

  InstanceNorm norm{};

 private:
  static Integers pack(const Operation& op, const char* name, const View& given, Packed& packed) {
    op.expect_index_type(name, given.dtype());
    op.expect_on_device(name, given);
    packed = Packed(op, given);
    return {packed.data(), given.dtype() == DType::int64};
  }

  Packed x_;
  Packed boundaries_;
  Packed order_;
};

}  // namespace

Normalized normalize_batch(const Operation& op, const View& features, const NormOperands& operands,
                           const NormOptions& options) {
  const Shape shape = checked_shape(op, features);
  const BatchNorm norm = checked_norm(op, shape, operands, options);
  const Packed packed(op, features);
  const Matrix x = rows_of(packed, features);
  const DType precision = precision_of(x.dtype);

  Normalized result{op.result(x.dtype, features.shape()), std::nullopt};
#if PLAIT_HAS_CUDA
  if (op.device().is_cuda() && !options.batch_statistics && !options.keep &&
      cuda::try_running_norm(op, shape, x, norm, options.relu, Matrix::of(result.values))) {
    return result;
  }
#endif
  Scratch<double> room;
  if (options.keep) {
    result.coefficients = op.result(precision, {norm_coefficients, shape.channels});
  } else {
    room = op.scratch<double>(norm_coefficients * shape.channels);
  }
  const Matrix coefficients = options.keep ? matrix_of(result.coefficients)
                                           : Matrix{room.data(), precision, shape.channels};
  const Epilogue epilogue{coefficients, {}, activation_of(options.relu)};
  const Matrix y = Matrix::of(result.values);
  if (options.batch_statistics) {
    PLAIT_ON_DEVICE(normalize_by_batch, op, shape, x, norm, epilogue, y);
  } else {
    const Fold fold{shape.channels, norm, coefficients};
    PLAIT_ON_DEVICE(running_coefficients, op, {&fold, 1});
    PLAIT_ON_DEVICE(apply_epilogue, op, shape, x, epilogue, y);
  }
  return result;
}

NormGradients normalize_batch_grad(const Operation& op, const View& output_grad,
                                   const View& features, const View& coefficients,
                                   bool batch_statistics, NormWanted wanted, bool relu) {
  const Shape shape = checked_shape(op, features);
  check_backward(op, output_grad, features, coefficients, {norm_coefficients, shape.channels});
  const Packed x(op, features);
  const Packed y_grad(op, output_grad);
  const Packed vectors(op, coefficients);

  NormGradients grads = allocate_gradients(op, features, wanted);
  const EpilogueGrad problem{.shape = shape,
                             .x = rows_of(x, features),
                             .epilogue = {rows_of(vectors, coefficients), {}, activation_of(relu)},
                             .batch_statistics = batch_statistics,
                             .y_grad = rows_of(y_grad, output_grad),
                             .x_grad = matrix_of(grads.features),
                             .weight_grad = matrix_of(grads.weight),
                             .bias_grad = matrix_of(grads.bias)};
  PLAIT_ON_DEVICE(differentiate_epilogue, op, problem);
  return grads;
}

Normalized normalize_instances(const Operation& op, const Instances& instances,
                               const std::optional<View>& bias, double epsilon) {
  PackedInstances packed(op, instances);
  InstanceNorm& norm = packed.norm;
  const Matrix shift = checked_vector(op, "bias", bias, norm.shape.channels);
  Normalized result{op.result(norm.x.dtype, instances.features.shape()),
                    op.result(precision_of(norm.x.dtype), packed.moments_shape())};
  norm.moments = matrix_of(result.coefficients);
  PLAIT_ON_DEVICE(normalize_clouds, op, norm, shift, epsilon, Matrix::of(result.values));
  return result;
}

NormGradients normalize_instances_grad(const Operation& op, const View& output_grad,
                                       const Instances& instances, const View& moments,
                                       NormWanted wanted) {
  PackedInstances packed(op, instances);
  check_backward(op, output_grad, instances.features, moments, packed.moments_shape());
  const Packed y_grad(op, output_grad);
  const Packed vectors(op, moments);
  packed.norm.moments = rows_of(vectors, moments);
  NormGradients grads = allocate_gradients(op, instances.features, wanted);
  PLAIT_ON_DEVICE(differentiate_clouds, op, packed.norm, rows_of(y_grad, output_grad),
                  {matrix_of(grads.features), matrix_of(grads.weight), matrix_of(grads.bias)});
  return grads;
}

}  // namespace plait::detail::network
