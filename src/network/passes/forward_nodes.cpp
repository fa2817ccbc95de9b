// The forward pass of the nodes that are in no chain.
#include "network/passes/forward.hpp"

#include <utility>

#include "network/levels/cells.hpp"
#include "primitives/copy.hpp"

namespace plait::detail::network {

Value ForwardPass::kept(Pooled pooled, Saved& saved) {
  if (pooled.argmax) saved.extra = shared(std::move(*pooled.argmax));
  return shared(std::move(pooled.values));
}

Dims ForwardPass::least_grid(const Node& node) const {
  const Array cells = to_host(op_.context(), geometry_.level(node.level).cells);
  const Integers values = integers_of(cells);
  Axes shape(graph_.axes);
  for (int64_t i = 0; i < cells.size(); ++i) {
    const int64_t axis = i % graph_.axes;
    if (values[i] < node.origin[axis]) continue;  // to_dense refuses it
    const uint64_t distance = static_cast<uint64_t>(values[i]) - node.origin[axis];
    const uint64_t cell = min<uint64_t>(distance / node.stride[axis], INT64_MAX - 1);
    shape[axis] = max(shape[axis], static_cast<int64_t>(cell) + 1);
  }
  return Dims(std::span(shape));
}

const Level& ForwardPass::level_of_input(const Step& step, int place) const {
  return geometry_.level(graph_.nodes[step.inputs[place]].level);
}

Value ForwardPass::merge_points(const Step& step, Saved& saved) {
  const Node& node = graph_.nodes[step.output];
  Voxelized voxels = voxels_of(op_, node, level_of_input(step, 1), input(step, 1));
  geometry_.add_voxels(op_, node.level, std::move(voxels.level));
  saved.voxel_rows = std::make_shared<VoxelRows>(std::move(voxels.rows));
  const SegmentOptions options{saved.voxel_rows->order(), keeps_, false};
  return kept(segment_reduce(op_.context(), input(step), saved.voxel_rows->boundaries, node.reduce,
                             options),
              saved);
}

Value ForwardPass::read_at_points(const Step& step, Saved& saved) {
  const Node& node = graph_.nodes[step.output];
  saved.point_map = std::make_shared<InterpolationMap>(
      map_to_points(op_, node, level_of_input(step, 0), level_of_input(step, 1), input(step, 1)));
  const InterpolationMap& map = *saved.point_map;
  if (map.weights && frame_.is_differentiable(step.inputs[1])) save_input(step, saved);
  return shared(
      sparse_pool(op_.context(), input(step), map.kernel_map, Reduce::sum, pool_options(map))
          .values);
}

Value ForwardPass::run_node(const Step& step, Saved& saved) {
  const Node& node = graph_.nodes[step.output];
  const Context& context = op_.context();
  const SegmentOptions segments{.keep_argmax = keeps_, .validate = false};
  switch (node.op) {
    case Op::detach: return values_[step.inputs[0]];
    case Op::pool:
      return kept(
          sparse_pool(context, input(step), geometry_.map(op_, node.map), node.reduce, {keeps_}),
          saved);
    case Op::global_pool: {
      const View& boundaries = geometry_.boundaries(op_, graph_.nodes[step.inputs[0]].level);
      return kept(segment_reduce(context, input(step), boundaries, node.reduce, segments), saved);
    }
    case Op::broadcast:
      return shared(segment_reduce_grad(context, input(step), geometry_.boundaries(op_, node.level),
                                        geometry_.rows(node.level), Reduce::sum, {}, segments));
    case Op::voxelize: return merge_points(step, saved);
    case Op::devoxelize:
    case Op::interpolate: return read_at_points(step, saved);
    case Op::dense:  // it is a result, and too large to copy
      return shared(to_dense(outer_.context(), input(step), geometry_.level(node.level).cells,
                             node.shape.empty() ? least_grid(node) : Dims(std::span(node.shape)),
                             frame_.dense_options(node)));
    default: {
      Value output = room_for(step.output);
      fill_node(step, saved, Matrix::of(*output));
      return output;
    }
  }
}

void ForwardPass::fill_node(const Step& step, Saved& saved, Matrix output) {
  const Node& node = graph_.nodes[step.output];
  const Shape shape = frame_.shape_of(node);
  const Matrix first =
      step.inputs.empty() || node.op == Op::cat ? Matrix{} : Matrix::of(input(step));
  switch (node.op) {
    case Op::features: {
      const Packed packed(op_, inputs_.features);
      const Matrix from{const_cast<void*>(packed.data()), inputs_.features.dtype(), node.channels};
      return PLAIT_ON_DEVICE(copy_rows, op_, {shape, from, output, frame_.order_of(node)});
    }
    case Op::constant:
      return PLAIT_ON_DEVICE(copy_rows, op_, {shape, operand_row(operands_, node.weight), output});
    case Op::coordinates:
      return PLAIT_ON_DEVICE(cells_as_values, op_, integers_of(geometry_.level(node.level).cells),
                             shape.rows * shape.channels, output);
    case Op::layer_norm: {
      save_input(step, saved);
      saved.extra = shared(op_.result(precision_of(node.dtype), {shape.rows, 2}));
      const LayerNorm norm{shape, first, operand_row(operands_, node.weight),
                           Matrix::of(*saved.extra)};
      return PLAIT_ON_DEVICE(normalize_rows, op_, norm, operand_row(operands_, node.bias),
                             node.epsilon, output);
    }
    case Op::instance_norm: {
      const Batches clouds = batches_of(geometry_.level(node.level));
      save_input(step, saved);
      saved.extra =
          shared(op_.result(precision_of(node.dtype), {clouds.clouds, 2 * shape.channels}));
      const InstanceNorm norm{shape, first, operand_row(operands_, node.weight),
                              Matrix::of(*saved.extra), clouds};
      return PLAIT_ON_DEVICE(normalize_clouds, op_, norm, operand_row(operands_, node.bias),
                             node.epsilon, output);
    }
    case Op::arithmetic: {
      if (node.arithmetic == Arithmetic::multiply || node.arithmetic == Arithmetic::divide) {
        save_input(step, saved, 0);
        save_input(step, saved, 1);
      }
      const auto side = [&](int i) {
        return frame_.spread(step.inputs[i], values_[step.inputs[i]], node);
      };
      return PLAIT_ON_DEVICE(combine, op_, shape, node.arithmetic, side(0), side(1), output);
    }
    case Op::cat:
      for (const int part : step.inputs) {
        const int64_t channels = graph_.nodes[part].channels;
        if (values_[part]) {
          PLAIT_ON_DEVICE(copy_rows, op_,
                          {{shape.rows, channels}, Matrix::of(*values_[part]), output});
        }
        output = output.from_channel(channels);
      }
      return;
    case Op::slice:
      return PLAIT_ON_DEVICE(copy_rows, op_,
                             {shape, first.from_channel(node.first_channel), output});
    case Op::dropout:
      return PLAIT_ON_DEVICE(drop_out, op_, shape, first, node.probability,
                             frame_.seed_of(step.output), output);
    default:
      return PLAIT_ON_DEVICE(reduce_channels, op_, {shape.rows, input(step).shape()[1]}, first,
                             node.reduce == Reduce::max, output);
  }
}

}  // namespace plait::detail::network
