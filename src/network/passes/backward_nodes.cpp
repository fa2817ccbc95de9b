// The backward pass of the nodes that are in no chain.
#include "network/levels/cells.hpp"
#include "network/passes/backward.hpp"

#include <utility>

namespace plait::detail::network {

void BackwardPass::run_arithmetic(const Step& step, const Saved& saved, const Value& grad) {
  const Node& node = graph_.nodes[step.output];
  const Shape shape = frame_.shape_of(node);
  const auto with = [&](const Value& term, Arithmetic arithmetic, int side) {
    Value result = frame_.allocate(op_, node);
    PLAIT_ON_DEVICE(combine, op_, shape, arithmetic, matrix_of(term),
                    frame_.spread(step.inputs[side], saved.inputs[side], node), matrix_of(result));
    return result;
  };
  const bool divides = node.arithmetic == Arithmetic::divide;
  for (int side = 0; side < 2; ++side) {
    if (!flows_to(step.inputs[side])) continue;
    Value term = grad;
    if (node.arithmetic == Arithmetic::multiply) term = with(grad, Arithmetic::multiply, 1 - side);
    if (divides) term = with(grad, Arithmetic::divide, 1);
    if (divides && side == 1) {
      term = with(with(term, Arithmetic::multiply, 0), Arithmetic::divide, 1);
    }
    if (side == 1 && (divides || node.arithmetic == Arithmetic::subtract)) {
      Value negated = frame_.allocate(op_, node);
      PLAIT_ON_DEVICE(apply_epilogue, op_, shape, matrix_of(term),
                      {.activation = {Function::affine, -1, 0}}, matrix_of(negated));
      term = std::move(negated);
    }
    add_reduced(step.inputs[side], std::move(term));
  }
}

void BackwardPass::run_norm(const Step& step, const Saved& saved, const Value& grad) {
  const Node& node = graph_.nodes[step.output];
  Value x_grad = flows_to(step.inputs[0]) ? frame_.allocate(op_, node) : nullptr;
  const Value weight_grad = operand_term(node.weight);
  const Value bias_grad = operand_term(node.bias);
  const Shape shape = frame_.shape_of(node);
  const Matrix x = matrix_of(saved.inputs[0]);
  const Matrix weight = operand_row(operands_, node.weight);
  const NormGrads grads{matrix_of(x_grad), matrix_of(weight_grad), matrix_of(bias_grad)};
  if (node.op == Op::layer_norm) {
    PLAIT_ON_DEVICE(differentiate_rows, op_, {shape, x, weight, matrix_of(saved.extra)},
                    matrix_of(grad), grads);
  } else {
    const Batches clouds = batches_of(geometry_.level(node.level));
    PLAIT_ON_DEVICE(differentiate_clouds, op_, {shape, x, weight, matrix_of(saved.extra), clouds},
                    matrix_of(grad), grads);
  }
  add_operand_term(node.weight, weight_grad);
  add_operand_term(node.bias, bias_grad);
  if (x_grad) add_grad(step.inputs[0], std::move(x_grad));
}

void BackwardPass::run_at_points(const Step& step, const Saved& saved, const Array& grad) {
  const InterpolationMap& map = *saved.point_map;
  if (flows_to(step.inputs[0])) {
    const int64_t rows = geometry_.rows(graph_.nodes[step.inputs[0]].level);
    add_grad(step.inputs[0], shared(sparse_pool_grad(op_.context(), grad, map.kernel_map, rows,
                                                     Reduce::sum, {}, pool_options(map))));
  }
  if (!map.weights || !flows_to(step.inputs[1])) return;
  Value points_grad = frame_.allocate(op_, graph_.nodes[step.inputs[1]]);
  differentiate_points(op_, graph_.nodes[step.output], map, *saved.inputs[0], grad,
                       matrix_of(points_grad));
  add_grad(step.inputs[1], std::move(points_grad));
}

Value BackwardPass::input_grad(int number, const Saved& saved, const Value& grad) {
  const Node& node = graph_.nodes[number];
  const Node& input = graph_.nodes[node.inputs[0]];
  const Context& context = op_.context();
  const int64_t rows = geometry_.rows(input.level);
  const auto argmax = saved.extra ? std::optional<View>(*saved.extra) : std::nullopt;
  const SegmentOptions segments{.validate = false};
  switch (node.op) {
    case Op::pool:
      return shared(sparse_pool_grad(context, *grad, geometry_.map(op_, node.map), rows,
                                     node.reduce, argmax));
    case Op::global_pool:
      return shared(segment_reduce_grad(context, *grad, geometry_.boundaries(op_, input.level),
                                        rows, node.reduce, argmax, segments));
    case Op::broadcast:
      return shared(segment_reduce(context, *grad, geometry_.boundaries(op_, node.level),
                                   Reduce::sum, segments)
                        .values);
    case Op::voxelize:
      return shared(segment_reduce_grad(context, *grad, saved.voxel_rows->boundaries, rows,
                                        node.reduce, argmax,
                                        {.order = saved.voxel_rows->order(), .validate = false}));
    case Op::dropout: {
      Value dropped = frame_.allocate(op_, input);
      PLAIT_ON_DEVICE(drop_out, op_, frame_.shape_of(node), matrix_of(grad), node.probability,
                      frame_.seed_of(number), matrix_of(dropped));
      return dropped;
    }
    case Op::slice: {
      Value wide = input.channels > node.channels ? copied(input, {}) : frame_.allocate(op_, input);
      PLAIT_ON_DEVICE(copy_rows, op_,
                      {frame_.shape_of(node), matrix_of(grad),
                       matrix_of(wide).from_channel(node.first_channel)});
      return wide;
    }
    default:  // a sum of channels
      return copied(input, frame_.spread(number, grad, input));
  }
}

void BackwardPass::run_node(const Step& step, const Saved& saved, const Value& grad) {
  const Node& node = graph_.nodes[step.output];
  switch (node.op) {
    case Op::features: {
      gradients_.features = shared(outer_.result(frame_.features_type_, grad->shape()));
      const RowCopy copy{.shape = frame_.shape_of(node),
                         .from = matrix_of(grad),
                         .to = Matrix::of(*gradients_.features),
                         .to_index = frame_.order_of(node)};
      return PLAIT_ON_DEVICE(copy_rows, op_, copy);
    }
    case Op::constant: return copy_to_operand(node.weight, *grad);
    case Op::layer_norm:
    case Op::instance_norm: return run_norm(step, saved, grad);
    case Op::arithmetic: return run_arithmetic(step, saved, grad);
    case Op::devoxelize:
    case Op::interpolate: return run_at_points(step, saved, *grad);
    case Op::cat: {
      Matrix rest = matrix_of(grad);
      for (const int part : step.inputs) {
        if (reads_in_cat(part)) {
          grads_[part] = grad;
        } else if (flows_to(part)) {
          add_grad(part, copied(graph_.nodes[part], rest));
        }
        rest = rest.from_channel(graph_.nodes[part].channels);
      }
      return;
    }
    default: return add_grad(step.inputs[0], input_grad(step.output, saved, grad));
  }
}

}  // namespace plait::detail::network
