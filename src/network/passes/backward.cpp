// Runs the steps of a backward pass, and adds up the terms of each gradient.
#include "network/passes/backward.hpp"

#include <utility>

#include "primitives/copy.hpp"

namespace plait::detail::network {

BackwardPass::BackwardPass(const Operation& op, Frame& frame, std::span<const View> operands,
                           const StoredShapes& stored, std::vector<Saved>& saved)
    : outer_(op),
      op_(frame.inner(op)),
      frame_(frame),
      graph_(frame.graph_),
      geometry_(frame.geometry_),
      operands_(operands),
      stored_(stored),
      saved_(saved),
      convolver_(op_),
      grads_(graph_.nodes.size()),
      weights_(graph_.nodes.size()) {
  gradients_.operands.resize(graph_.operands.size());
}

Gradients BackwardPass::run(std::span<const std::optional<View>> result_grads, bool keep) {
  for (size_t i = 0; i < result_grads.size(); ++i) {
    frame_.workspace_.next_phase();
    const int node = graph_.results[i];
    if (result_grads[i] && frame_.is_differentiable(node)) import_grad(node, *result_grads[i]);
  }
  const std::vector<Step>& steps = frame_.program_.schedule().steps;
  frame_.workspace_.next_phase();
  geometry_.invert_maps(op_);
  frame_.workspace_.next_phase();
  prepare_weights(steps);
  for (size_t i = steps.size(); i-- > 0;) {
    frame_.workspace_.next_phase();
    if (Value grad = std::move(grads_[steps[i].output])) {
      steps[i].is_chain ? run_chain(steps[i], saved_[i], std::move(grad), keep)
                        : run_node(steps[i], saved_[i], grad);
    }
    if (!keep) saved_[i] = {};
  }
  return std::move(gradients_);
}

void BackwardPass::add_grad(int number, Value term) {
  Value& total = grads_[number];
  if (!total) {
    total = std::move(term);
    return;
  }
  const Node& node = graph_.nodes[number];
  Value sum = total.use_count() == 1 ? total : frame_.allocate(op_, node);
  PLAIT_ON_DEVICE(combine, op_, frame_.shape_of(node), Arithmetic::add, matrix_of(total),
                  matrix_of(term), matrix_of(sum));
  total = std::move(sum);
}

Value BackwardPass::operand_term(int operand) const {
  if (!frame_.wants(operand)) return nullptr;
  return shared(outer_.result(frame_.operand_types_[operand], grad_shape(operand)));
}

Dims BackwardPass::grad_shape(int operand) const {
  const auto stored = stored_.find(operand);
  return stored != stored_.end() ? stored->second : Dims(std::span(graph_.operands[operand].shape));
}

Shape BackwardPass::flat_shape(const View& array) {
  const int64_t channels = Matrix::of(array).stride;
  return {array.size() / channels, channels};
}

void BackwardPass::add_operand_term(int operand, const Value& term) {
  if (!term) return;
  Value& total = gradients_.operands[operand];
  if (!total) {
    total = term;
    return;
  }
  PLAIT_ON_DEVICE(combine, op_, flat_shape(*total), Arithmetic::add, Matrix::of(*total),
                  matrix_of(term), Matrix::of(*total));
}

void BackwardPass::copy_to_operand(int operand, const View& grad) {
  const Value term = operand_term(operand);
  const Shape shape = flat_shape(grad);
  PLAIT_ON_DEVICE(copy_rows, op_,
                  {shape, Matrix::of(grad), {term->mutable_data(), term->dtype(), shape.channels}});
  add_operand_term(operand, term);
}

void BackwardPass::import_grad(int number, const View& grad) {
  const Node& node = graph_.nodes[number];
  op_.expect_on_device("a gradient", grad);
  if (grad.dtype() != node.dtype) {
    op_.fail<TypeError>("a gradient must be ", node.dtype, ", got ", grad.dtype());
  }
  if (node.op == Op::dense) {
    DenseOptions options = frame_.dense_options(node);
    options.validate = false;
    Array rows = to_dense_grad(op_.context(), grad, geometry_.level(node.level).cells, options);
    if (rows.shape()[1] != node.channels) op_.fail("a dense gradient has the wrong channels");
    return add_grad(node.inputs[0], shared(std::move(rows)));
  }
  Value sorted = frame_.allocate(op_, node);
  if (grad.shape() != sorted->shape()) {
    op_.fail("a gradient must have shape ", sorted->shape(), ", got ", grad.shape());
  }
  const Packed packed(op_, grad);
  const Matrix from{const_cast<void*>(packed.data()), node.dtype, node.channels};
  PLAIT_ON_DEVICE(copy_rows, op_,
                  {frame_.shape_of(node), from, matrix_of(sorted), frame_.order_of(node)});
  add_grad(number, std::move(sorted));
}

Value BackwardPass::copied(const Node& node, Matrix from) const {
  Value to = frame_.allocate(op_, node);
  PLAIT_ON_DEVICE(copy_rows, op_, {frame_.shape_of(node), from, matrix_of(to)});
  return to;
}

void BackwardPass::add_reduced(int number, Value term) {
  const Node& node = graph_.nodes[number];
  Shape shape{term->shape()[0], term->shape()[1]};
  if (shape.channels != node.channels) {
    Value sums = shared(op_.result(node.dtype, {shape.rows, 1}));
    PLAIT_ON_DEVICE(reduce_channels, op_, shape, matrix_of(term), false, matrix_of(sums));
    term = std::move(sums);
    shape.channels = 1;
  }
  if (shape.rows != geometry_.rows(node.level)) {
    Value sums = frame_.allocate(op_, node);
    PLAIT_ON_DEVICE(sum_rows, op_, shape, matrix_of(term), matrix_of(sums));
    term = std::move(sums);
  }
  add_grad(number, term->dtype() == node.dtype ? std::move(term) : copied(node, matrix_of(term)));
}

Gradients Frame::backward(const Operation& op, std::span<const View> operands,
                          std::span<const std::optional<View>> result_grads, bool keep,
                          const StoredShapes& stored) {
  if (saved_.empty()) op.fail("the values that a backward pass needs were not kept");
  for (const int place : program_.schedule().backward_operands) {
    program_.check_operand(op, place, operands[place]);
    if (operands[place].dtype() != operand_types_[place]) {
      op.fail<TypeError>("operand ", place, " was ", operand_types_[place],
                         " in the forward pass, and is now ", operands[place].dtype());
    }
  }
  if (result_grads.size() != graph_.results.size()) {
    op.fail("the graph has ", graph_.results.size(), " results, got ", result_grads.size());
  }
  std::vector<Saved> taken = keep ? std::vector<Saved>{} : std::exchange(saved_, {});
  workspace_.set_finished(false);
  Gradients gradients =
      BackwardPass(op, *this, operands, stored, keep ? saved_ : taken).run(result_grads, keep);
  workspace_.set_finished(true);
  return gradients;
}

}  // namespace plait::detail::network
