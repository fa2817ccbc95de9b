// Prepares the operands of a fused chain, and runs its convolution.
#include "network/chain.hpp"

#include <numeric>

#include "primitives/copy.hpp"

namespace plait::detail::network {

Converted converted(const Operation& op, const View& array, DType dtype) {
  if (array.dtype() == dtype) return {array};
  int64_t extent = 1;
  bool keeps_strides = true;
  for (int axis = 0; axis < array.rank(); ++axis) {
    extent += (array.shape()[axis] - 1) * array.strides()[axis];
    keeps_strides &= array.strides()[axis] >= 0;
  }
  if (!keeps_strides || extent > array.size()) {
    return converted(op, Array::copy_of(op.context(), array), dtype);
  }
  // The memory is converted as it lies, in rows long enough for whole spans.
  const int64_t width = extent % 16 == 0 ? std::gcd(extent, int64_t{1024}) : extent;
  Array copy = op.result(dtype, {extent / width, width});
  const Matrix from{const_cast<void*>(array.data()), array.dtype(), width};
  PLAIT_ON_DEVICE(copy_rows, op, {{extent / width, width}, from, Matrix::of(copy)});
  const View view(copy.data(), dtype, array.shape(), array.strides(), op.device());
  return {view, std::move(copy)};
}

Matrix operand_row(std::span<const View> operands, int number) {
  return number < 0 ? Matrix{} : Matrix::of(operands[number]);
}

BatchNorm batch_norm_of(const Node& node, std::span<const View> operands) {
  return {operand_row(operands, node.weight),
          operand_row(operands, node.bias),
          operand_row(operands, node.running_mean),
          operand_row(operands, node.running_variance),
          static_cast<int64_t*>(operand_row(operands, node.batches).data),
          node.epsilon,
          node.momentum};
}

Array allocate_coefficients(const Operation& op, const Node& norm) {
  return op.result(precision_of(norm.dtype), {norm_coefficients, norm.channels});
}

ChainConstants chain_constants(const Operation& op, const Graph& graph, const Step& step,
                               std::span<const View> operands, bool running) {
  ChainConstants constants;
  if (step.conv >= 0) {
    const Node& conv = graph.nodes[step.conv];
    constants.weights = converted(op, operands[conv.weight], conv.dtype);
    if (conv.bias >= 0) constants.bias = converted(op, operands[conv.bias], conv.dtype);
  }
  if (running) {
    const Node& norm = graph.nodes[step.norm];
    constants.coefficients = allocate_coefficients(op, norm);
    PLAIT_ON_DEVICE(running_coefficients, op, norm.channels, batch_norm_of(norm, operands),
                    Matrix::of(constants.coefficients));
  }
  return constants;
}

Array convolve_and_finish(const Operation& op, const View& features, const View& weights,
                          const ConvPlan& plan, const ConvOptions& options,
                          const Epilogue& epilogue) {
  const bool is_plain = epilogue.coefficients.data == nullptr &&
                        epilogue.residual.data == nullptr &&
                        epilogue.activation.function == Function::identity;
  if (!is_plain && !op.device().is_cuda()) {
    return cpu::convolve_and_finish(op, features, weights, plan, options, epilogue);
  }
  Array output = sparse_conv(op.context(), features, weights, plan, options);
  if (is_plain) return output;
  const Matrix rows = Matrix::of(output);
  PLAIT_ON_DEVICE(apply_epilogue, op, {output.shape()[0], output.shape()[1]}, rows, epilogue, rows);
  return output;
}

}  // namespace plait::detail::network
