// The set-up of one run, and what its two passes share.
#include "network/frame.hpp"

#include <algorithm>

#include "network/levels/cells.hpp"

namespace plait::detail::network {
namespace {

/// Checks a run's inputs, and returns the features' type.
DType checked_type(const Operation& op, const Program& program, const Inputs& inputs) {
  const View& features = inputs.features;
  op.expect_rank("features", features, 2, "[N, C]");
  op.expect_on_device("features", features);
  if (!is_floating(features.dtype())) {
    op.fail<TypeError>("features must be float16, bfloat16, float32 or float64, got ",
                       features.dtype());
  }
  if (const int64_t channels = program.graph().nodes[0].channels; features.shape()[1] != channels) {
    op.fail("the input must have ", channels, " channels, got ", features.shape()[1]);
  }
  if (const int64_t rows = inputs.levels.at(0).rows(); features.shape()[0] != rows) {
    op.fail("features must have a row for each of the ", rows, " coordinates, got ",
            features.shape()[0]);
  }
  if (!inputs.wants_gradient.empty() &&
      inputs.wants_gradient.size() != 1 + program.graph().operands.size()) {
    op.fail("wants_gradient must have an entry for the features and for each operand");
  }
  return features.dtype();
}

}  // namespace

Frame::Frame(const Operation& op, const Program& program, SlabCache& slabs, const Inputs& inputs)
    : program_(program),
      graph_(program.graph()),
      wants_gradient_(inputs.wants_gradient),
      differentiable_(graph_.nodes.size()),
      features_type_(checked_type(op, program, inputs)),
      seed_(inputs.seed),
      tf32_(inputs.tf32),
      workspace_(op.context(), slabs, program.footprint(has_backward())),
      geometry_(inner(op), program, inputs.levels, workspace_) {
  if (has_backward()) find_differentiable();
}

void Frame::find_differentiable() {
  differentiable_[0] = wants_gradient_[0];
  for (size_t i = 1; i < graph_.nodes.size(); ++i) {
    const Node& node = graph_.nodes[i];
    const bool stops =
        node.op == Op::detach || (node.op == Op::reduce_channels && node.reduce == Reduce::max);
    const auto flows = [&](int input) -> bool { return differentiable_[input]; };
    differentiable_[i] = !stops && (wants(node.weight) || wants(node.bias) ||
                                    std::ranges::any_of(node.differentiable_inputs(), flows));
  }
}

Value Frame::allocate(const Operation& op, const Node& node) const {
  return std::make_shared<Array>(
      op.result(node.dtype, {geometry_.rows(node.level), node.channels}));
}

Integers Frame::order_of(const Node& node) const {
  if (node.level < 0 || !geometry_.level(node.level).order) return {nullptr, false};
  return integers_of(*geometry_.level(node.level).order);
}

Matrix Frame::spread(int input, const Value& value, const Node& result) const {
  const Node& node = graph_.nodes[input];
  Matrix matrix = Matrix::of(*value);
  if (node.level != result.level) matrix.stride = 0;
  matrix.one_channel = node.channels != result.channels;
  return matrix;
}

DenseOptions Frame::dense_options(const Node& node) const {
  const Level& level = geometry_.level(node.level);
  const auto is = [](int64_t wanted) { return [=](int64_t value) { return value == wanted; }; };
  const bool is_whole_level = !node.shape.empty() && node.shape == level.shape &&
                              std::ranges::all_of(node.origin, is(0)) &&
                              std::ranges::all_of(node.stride, is(1));
  return {.batch_dims = level.boundaries,
          .origin = Dims(std::span(node.origin)),
          .stride = Dims(std::span(node.stride)),
          .channels_first = node.channels_first,
          .validate = !is_whole_level};
}

}  // namespace plait::detail::network
