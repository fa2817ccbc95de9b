// Runs the steps of a forward pass, and hands out its results.
#include "network/passes/forward.hpp"

#include <algorithm>
#include <utility>

namespace plait::detail::network {

ForwardPass::ForwardPass(const Operation& op, Frame& frame, const Inputs& inputs)
    : outer_(op),
      op_(frame.inner(op)),
      frame_(frame),
      graph_(frame.graph_),
      geometry_(frame.geometry_),
      inputs_(inputs),
      operands_(inputs.operands),
      convolver_(op_),
      values_(graph_.nodes.size()),
      is_exported_(graph_.nodes.size()) {}

Outputs ForwardPass::run() {
  const std::vector<Step>& steps = frame_.program_.schedule().steps;
  geometry_.set_uses(map_uses());
  plan_first_layers(steps);
  frame_.workspace_.next_phase();
  if (inputs_.describe_operands) operands_ = inputs_.describe_operands();
  if (inputs_.constants.empty()) {
    frame_.program_.check_operands(op_, operands_);
    own_constants_ =
        chain_constants(op_, frame_.program_, operands_, frame_.tf32_, !frame_.has_backward());
  }
  saved_.resize(steps.size());
  size_t freed = 0;
  size_t held_until = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    frame_.workspace_.next_phase();
    keeps_ = frame_.is_differentiable(step.output);
    saved_[i].inputs.resize(keeps_ ? step.inputs.size() : 0);
    const bool is_joined = constants_of(i).is_joined;
    if (is_joined && std::cmp_less(i, step.partner)) {  // it runs with its partner
      held_until = max<size_t>(held_until, step.partner);
      continue;
    }
    if (is_joined) {
      values_[step.output] = run_joined(step.partner, i);
    } else {
      values_[step.output] =
          step.is_chain ? run_chain(i, step, saved_[i]) : run_node(step, saved_[i]);
    }
    if (graph_.nodes[step.output].op == Op::voxelize && frame_.has_backward()) {
      geometry_.plan_all(op_);
    }
    if (!keeps_) saved_[i] = {};
    for (; freed <= i && held_until <= i; ++freed) free_after(steps[freed]);
  }
  Outputs outputs;
  for (const int result : graph_.results) outputs.results.push_back(export_node(result));
  outputs.levels = export_levels();
  if (!frame_.has_backward()) return outputs;
  frame_.saved_ = std::move(saved_);
  for (const View& operand : operands_) frame_.operand_types_.push_back(operand.dtype());
  return outputs;
}

void ForwardPass::free_after(const Step& step) {
  for (const int node : step.finished_values) values_[node].reset();
  if (frame_.has_backward()) return;
  for (const int map : step.finished_maps) geometry_.drop(map);
}

const ChainConstants& ForwardPass::constants_of(size_t step) const {
  return inputs_.constants.empty() ? own_constants_[step] : inputs_.constants[step];
}

std::vector<MapUse> ForwardPass::map_uses() const {
  std::vector<MapUse> uses(graph_.maps.size());
  for (const Step& step : frame_.program_.schedule().steps) {
    if (step.conv < 0) continue;
    const Node& conv = graph_.nodes[step.conv];
    MapUse& use = uses[conv.map];
    use.tiles = true;
    use.weight_grad |= frame_.has_backward() && frame_.wants(conv.weight);
    use.input_grad |= frame_.is_differentiable(conv.inputs[0]);
    const int reverse = graph_.maps[conv.map].reverse;
    if (use.input_grad && reverse >= 0) uses[reverse].tiles = true;
  }
  return uses;
}

void ForwardPass::plan_first_layers(const std::vector<Step>& steps) {
  if (frame_.has_backward()) return geometry_.plan_all(op_);
  const auto first = std::ranges::find_if(steps, [&](const Step& step) {
    return step.conv >= 0 || graph_.nodes[step.output].op == Op::voxelize;
  });
  if (first != steps.end() && first->conv >= 0) geometry_.plan(op_, graph_.nodes[first->conv].map);
}

void ForwardPass::save_input(const Step& step, Saved& saved, int place) const {
  if (keeps_) saved.inputs[place] = values_[step.inputs[place]];
}

const Value& ForwardPass::room_for(int number) {
  if (!values_[number]) values_[number] = frame_.allocate(op_, graph_.nodes[number]);
  return values_[number];
}

Array ForwardPass::export_node(int number) {
  const Node& node = graph_.nodes[number];
  if (node.op == Op::dense || is_exported_[number]) return std::move(*values_[number]);
  const Shape shape = frame_.shape_of(node);
  Array result = outer_.result(node.dtype, {shape.rows, shape.channels});
  const RowCopy copy{.shape = shape,
                     .from = Matrix::of(*values_[number]),
                     .to = Matrix::of(result),
                     .to_index = frame_.order_of(node)};
  PLAIT_ON_DEVICE(copy_rows, op_, copy);
  return result;
}

std::vector<OwnedLevel> ForwardPass::export_levels() const {
  std::vector<OwnedLevel> levels;
  std::vector<VectorCast> copies;
  const auto copy_of = [&](const View& array) {
    Array copy = outer_.result(array.dtype(), array.shape());
    copies.push_back({array.size(), Matrix::of(array), Matrix::of(copy)});
    return copy;
  };
  for (const int number : graph_.exported_levels) {
    const Level& level = geometry_.level(number);
    for (int i = 0; i < inputs_.level_copies; ++i) {
      levels.push_back({.cells = copy_of(level.cells), .shape = level.shape});
      if (level.boundaries) levels.back().boundaries = copy_of(*level.boundaries);
    }
  }
  PLAIT_ON_DEVICE(cast_vectors, op_, copies);
  return levels;
}

Outputs Frame::forward(const Operation& op, const Inputs& inputs) {
  Outputs outputs = ForwardPass(op, *this, inputs).run();
  workspace_.set_finished(true);
  return outputs;
}

}  // namespace plait::detail::network
