// The backward pass of a fused chain.
#include "network/passes/backward.hpp"

#include <utility>

namespace plait::detail::network {

ConvProduct BackwardPass::input_product(const Node& conv) const {
  const ReverseTiles reverse = geometry_.reverse_tiles(conv.map);
  return {graph_, conv, frame_.tf32_, true, reverse.mirrored, reverse.next};
}

void BackwardPass::prepare_weights(const std::vector<Step>& steps) {
  std::vector<ConvProduct> products;
  std::vector<int> nodes;
  for (const Step& step : steps) {
    if (step.conv < 0 || !flows_to(step.inputs[0])) continue;
    products.push_back(input_product(graph_.nodes[step.conv]));
    nodes.push_back(step.conv);
  }
  std::vector<ReadyWeights> ready = ready_weights(op_, products, operands_);
  for (size_t i = 0; i < nodes.size(); ++i) weights_[nodes[i]] = std::move(ready[i]);
}

bool BackwardPass::reads_in_cat(int node) const {
  const Schedule& schedule = frame_.program_.schedule();
  const int number = schedule.step_of[node];
  const Step& step = schedule.steps[number];
  return step.cat >= 0 && saved_[number].raw && step.residual() < 0 &&
         schedule.step_of[step.cat] == number + 1;
}

void BackwardPass::run_chain(const Step& step, Saved& saved, Value grad, bool keep) {
  const bool is_in_cat = reads_in_cat(step.output);
  const bool needs_raw_grad = flows_to(step.conv >= 0 ? step.conv : step.inputs[0]);
  Value residual_grad = flows_to(step.residual()) ? grad : nullptr;
  if (saved.raw) {
    const Node& last = graph_.nodes[step.output];
    const Node* norm = step.norm >= 0 ? &graph_.nodes[step.norm] : nullptr;
    const bool writes_residual = residual_grad && step.activation.function != Function::identity;
    // The kernel may write where it has just read.
    const bool overwrites = !is_in_cat && grad.use_count() == (writes_residual ? 2 : 1);
    Value raw_grad = overwrites ? grad : (needs_raw_grad ? frame_.allocate(op_, last) : nullptr);
    if (writes_residual) residual_grad = frame_.allocate(op_, last);
    const Value weight_grad = norm != nullptr ? operand_term(norm->weight) : nullptr;
    const Value bias_grad = norm != nullptr ? operand_term(norm->bias) : nullptr;
    const int conv_bias = norm != nullptr && step.conv >= 0 ? graph_.nodes[step.conv].bias : -1;
    const Value conv_bias_grad = operand_term(conv_bias);
    const Epilogue epilogue{saved.extra ? Matrix::of(*saved.extra) : Matrix{},
                            step.residual() >= 0 ? matrix_of(saved.inputs[1]) : Matrix{},
                            step.activation};
    const EpilogueGrad problem{
        .shape = frame_.shape_of(last),
        .x = matrix_of(saved.raw),
        .epilogue = epilogue,
        .batch_statistics = saved.batch_statistics,
        .y_grad = matrix_of(grad).from_channel(is_in_cat ? step.cat_channel : 0),
        .y = matrix_of(saved.output),
        .x_grad = needs_raw_grad ? matrix_of(raw_grad) : Matrix{},
        .residual_grad = writes_residual ? matrix_of(residual_grad) : Matrix{},
        .weight_grad = matrix_of(weight_grad),
        .bias_grad = matrix_of(bias_grad),
        .x_grad_sum = matrix_of(conv_bias_grad)};
    PLAIT_ON_DEVICE(differentiate_epilogue, op_, problem);
    if (norm != nullptr) {
      add_operand_term(norm->weight, weight_grad);
      add_operand_term(norm->bias, bias_grad);
      add_operand_term(conv_bias, conv_bias_grad);
    }
    grad = std::move(raw_grad);
    if (!keep) saved.raw = saved.output = nullptr;
  }
  if (residual_grad) add_reduced(step.residual(), std::move(residual_grad));
  if (!needs_raw_grad) return;
  step.conv >= 0 ? run_conv(step, saved, *grad) : add_grad(step.inputs[0], std::move(grad));
}

void BackwardPass::restore_chain(int number, Matrix to) const {
  const Schedule& schedule = frame_.program_.schedule();
  const Saved& saved = saved_[schedule.step_of[number]];
  const Shape shape = frame_.shape_of(graph_.nodes[number]);
  if (saved.output) return PLAIT_ON_DEVICE(copy_rows, op_, {shape, matrix_of(saved.output), to});
  const Epilogue epilogue{
      matrix_of(saved.extra), {}, schedule.steps[schedule.step_of[number]].activation};
  PLAIT_ON_DEVICE(apply_epilogue, op_, shape, matrix_of(saved.raw), epilogue, to);
}

Value BackwardPass::restored(int number) const {
  if (const Value& output = saved_[frame_.program_.schedule().step_of[number]].output)
    return output;
  const Node& node = graph_.nodes[number];
  Value value = frame_.allocate(op_, node);
  Matrix rest = matrix_of(value);
  for (const int part : node.op == Op::cat ? node.inputs : std::vector{number}) {
    if (graph_.nodes[part].dtype == node.dtype) {
      restore_chain(part, rest);
    } else {  // it is rounded to its own type first
      PLAIT_ON_DEVICE(copy_rows, op_,
                      {frame_.shape_of(graph_.nodes[part]), matrix_of(restored(part)), rest});
    }
    rest = rest.from_channel(graph_.nodes[part].channels);
  }
  return value;
}

void BackwardPass::add_weight_grad(const Node& conv, const Array& features, const Array& grad) {
  const View& weights = operands_[conv.weight];
  const bool keeps_sums = weights.dtype() == conv::sum_type(conv.dtype);
  const bool is_direct = keeps_sums || weights.dtype() == conv.dtype;
  const Value term =
      is_direct ? operand_term(conv.weight) : shared(op_.result(conv.dtype, weights.shape()));
  const Dims& strides = weights.strides();
  conv::Wgrad product{.hits = geometry_.hits(conv.map),
                      .dtype = conv.dtype,
                      .channels = ConvProduct{graph_, conv, false}.channels(op_),
                      .features = features.data(),
                      .sources = features.shape()[0],
                      .gradient = grad.data(),
                      .targets = grad.shape()[0],
                      .output = term->mutable_data(),
                      .keeps_sums = keeps_sums,
                      .splits = &splits_};
  if (stored_.contains(conv.weight)) product.strides = {strides[0], strides[1], strides[2]};
  {
    PLAIT_USING_SUBJECT(conv);
    PLAIT_ON_DEVICE(multiply, op_, product);
  }
  is_direct ? add_operand_term(conv.weight, term) : copy_to_operand(conv.weight, *term);
}

void BackwardPass::run_conv(const Step& step, const Saved& saved, const Array& grad) {
  const Node& conv = graph_.nodes[step.conv];
  const int input = step.inputs[0];
  if (const Value term = operand_term(step.norm < 0 ? conv.bias : -1)) {
    PLAIT_ON_DEVICE(sum_rows, op_, frame_.shape_of(conv), Matrix::of(grad), matrix_of(term));
    add_operand_term(conv.bias, term);
  }
  if (frame_.wants(conv.weight)) {
    add_weight_grad(conv, *(saved.inputs[0] ? saved.inputs[0] : restored(input)), grad);
  }
  if (!flows_to(input)) return;
  // The input's earlier terms are added as a residual.
  Value total = frame_.allocate(op_, graph_.nodes[input]);
  convolver_.run(input_product(conv), geometry_.reverse_tiles(conv.map).tiles, grad,
                 std::exchange(weights_[step.conv], {}), nullptr,
                 {.residual = matrix_of(grads_[input])}, matrix_of(total));
  grads_[input] = std::move(total);
}

}  // namespace plait::detail::network
