// The forward pass: it runs a program's steps in order, and frees each value after its last reader.
#include <algorithm>
#include <utility>

#include "network/chain.hpp"
#include "network/frame.hpp"
#include "network/levels/cells.hpp"
#include "network/tuning.hpp"
#include "primitives/copy.hpp"

namespace plait::detail::network {

class ForwardPass {
 public:
  ForwardPass(const Operation& op, Frame& frame, const Inputs& inputs)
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

  Outputs run() {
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

 private:
  void free_after(const Step& step) {
    for (const int node : step.finished_values) values_[node].reset();
    if (frame_.has_backward()) return;
    for (const int map : step.finished_maps) geometry_.drop(map);
  }

  const ChainConstants& constants_of(size_t step) const {
    return inputs_.constants.empty() ? own_constants_[step] : inputs_.constants[step];
  }

  std::vector<MapUse> map_uses() const {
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

  /// Queues index work, which a GPU then does while the host looks at the operands.
  void plan_first_layers(const std::vector<Step>& steps) {
    if (frame_.has_backward()) return geometry_.plan_all(op_);
    const auto first = std::ranges::find_if(steps, [&](const Step& step) {
      return step.conv >= 0 || graph_.nodes[step.output].op == Op::voxelize;
    });
    if (first != steps.end() && first->conv >= 0)
      geometry_.plan(op_, graph_.nodes[first->conv].map);
  }

  const Array& input(const Step& step, int place = 0) const { return *values_[step.inputs[place]]; }

  void save_input(const Step& step, Saved& saved, int place = 0) const {
    if (keeps_) saved.inputs[place] = values_[step.inputs[place]];
  }

  /// Whether the backward pass can get a node's value from what other steps keep, by one pass.
  bool is_restorable(int node) const {
    const Schedule& schedule = frame_.program_.schedule();
    const Step& step = schedule.steps[schedule.step_of[node]];
    if (graph_.nodes[node].op != Op::cat) return is_restorable_chain(node);
    return std::ranges::all_of(step.inputs, [&](int part) { return is_restorable_chain(part); });
  }

  /// Whether a value is so small that the launch which restores it would cost more than its memory.
  bool is_worth_keeping(const Array& value) const {
    return op_.device().is_cuda() && value.size() * size_of(value.dtype()) <= gpu_kept_value_bytes;
  }

  bool is_restorable_chain(int node) const {
    const Schedule& schedule = frame_.program_.schedule();
    const int number = schedule.step_of[node];
    return saved_[number].output || (saved_[number].raw && schedule.steps[number].residual() < 0);
  }

  static Value shared(Array array) { return std::make_shared<Array>(std::move(array)); }

  /// A node's memory. That of a `cat` may hold some of its parts already, which then have no value.
  const Value& room_for(int number) {
    if (!values_[number]) values_[number] = frame_.allocate(op_, graph_.nodes[number]);
    return values_[number];
  }

  bool uses_batch_statistics(const Node& norm) const {
    const int64_t rows = geometry_.rows(norm.level);
    if (!norm.training || (norm.falls_back && rows < 2)) return false;
    if (rows == 1) op_.fail("a batch norm needs more than one row to train on, got one");
    return true;
  }

  /// The columns of its `cat` that a chain writes, in place of a value of its own.
  Matrix place_in_cat(const Step& step) {
    return Matrix::of(*room_for(step.cat)).from_channel(step.cat_channel);
  }

  /// Runs a convolution whose result is that of `step` if it `is_final`. That may go straight to
  /// the caller, or into a `cat`, and is then null.
  Value convolve(const Node& conv, const Array& input, const ChainConstants& constants,
                 const Step& step, const Epilogue& epilogue, bool is_final,
                 const conv::Shortcut& shortcut = {}) {
    conv::TilesView tiles = geometry_.plan(op_, conv.map);
    frame_.workspace_.next_phase();
    const Node& node = graph_.nodes[step.output];
    const Integers order = frame_.order_of(node);
    // A residual is read at the output's row, and so needs the rows to keep their numbers.
    const bool exports =
        is_final && step.is_only_result && (order.data == nullptr || step.residual() < 0);
    Scratch<int32_t> user_rows;
    if (exports && order.data != nullptr) {
      const int64_t count = tiles.tiles() * conv::tile_rows;
      user_rows = op_.scratch<int32_t>(count);
      PLAIT_ON_DEVICE(renumber_rows, op_, order, tiles.order, count, user_rows.data());
      tiles.order = user_rows.data();
    }
    is_exported_[step.output] = exports;
    const bool is_placed = is_final && step.cat >= 0;
    Value output = is_placed ? nullptr : frame_.allocate(exports ? outer_ : op_, node);
    convolver_.run({graph_, conv, frame_.tf32_}, tiles, input, constants.weights, constants.bias,
                   epilogue, is_placed ? place_in_cat(step) : Matrix::of(*output), shortcut);
    return output;
  }

  /// Runs two partners as one product.
  Value run_joined(size_t first, size_t second) {
    const std::vector<Step>& steps = frame_.program_.schedule().steps;
    const auto [main, side] =
        constants_of(first).is_shortcut ? std::pair(second, first) : std::pair(first, second);
    const Array& rows = input(steps[side]);
    const conv::Shortcut shortcut{rows.data(),
                                  static_cast<int>(rows.shape()[1]),
                                  constants_of(side).weights.packed->data(),
                                  {coefficient(*constants_of(main).coefficients, norm_shift),
                                   coefficient(*constants_of(side).coefficients, norm_shift)}};
    Value output =
        convolve(graph_.nodes[steps[main].conv], input(steps[main]), constants_of(main),
                 steps[second], {.activation = steps[second].activation}, true, shortcut);
    if (inputs_.constants.empty()) own_constants_[first] = {};
    if (inputs_.constants.empty()) own_constants_[second] = {};
    return output;
  }

  Value run_chain(size_t number, const Step& step, Saved& saved) {
    const Node& last = graph_.nodes[step.output];
    const Shape shape = frame_.shape_of(last);
    const bool has_norm = step.norm >= 0;
    const bool batch = has_norm && uses_batch_statistics(graph_.nodes[step.norm]);
    const bool activates = step.activation.function != Function::identity;
    const bool keeps_output =
        keeps_ && step.residual() >= 0 && step.activation.function == Function::relu;
    const bool keeps_raw = keeps_ && (has_norm || activates);

    // The run's own constants are freed when the step ends.
    ChainConstants own =
        inputs_.constants.empty() ? std::move(own_constants_[number]) : ChainConstants{};
    const ChainConstants& constants = inputs_.constants.empty() ? own : inputs_.constants[number];
    Epilogue epilogue{.activation = step.activation};
    if (constants.coefficients) {
      epilogue.coefficients = Matrix::of(*constants.coefficients);
    } else if (has_norm) {
      const Node& norm = graph_.nodes[step.norm];
      own.coefficients = allocate_coefficients(op_, norm);
      epilogue.coefficients = Matrix::of(*own.coefficients);
      const Fold fold{norm.channels, batch_norm_of(norm, operands_), epilogue.coefficients};
      if (!batch) PLAIT_ON_DEVICE(running_coefficients, op_, {&fold, 1});
    }
    if (step.residual() >= 0) {
      epilogue.residual = Matrix::of(input(step, 1));
      if (activates && !keeps_output) save_input(step, saved, 1);
    }

    Value raw = values_[step.inputs[0]];
    if (step.conv >= 0) {
      const Node& conv = graph_.nodes[step.conv];
      if (keeps_ && frame_.wants(conv.weight) &&
          (is_worth_keeping(*raw) || !is_restorable(step.inputs[0]))) {
        save_input(step, saved);
      }
      const bool fuses = !batch && !keeps_raw;
      Value output = convolve(conv, *raw, constants, step, fuses ? epilogue : Epilogue{}, fuses);
      if (fuses) return output;
      raw = std::move(output);
    }
    const bool is_placed = step.cat >= 0 && !keeps_output;
    Value output;
    if (!is_placed) output = step.conv >= 0 && !keeps_raw ? raw : frame_.allocate(op_, last);
    const Matrix rows = is_placed ? place_in_cat(step) : Matrix::of(*output);
    if (batch) {
      PLAIT_ON_DEVICE(normalize_by_batch, op_, shape, Matrix::of(*raw),
                      batch_norm_of(graph_.nodes[step.norm], operands_), epilogue, rows);
    } else {
      PLAIT_ON_DEVICE(apply_epilogue, op_, shape, Matrix::of(*raw), epilogue, rows);
    }
    if (keeps_raw) saved.raw = raw;
    if (keeps_output) saved.output = output;
    if (keeps_ && has_norm) saved.extra = std::move(own.coefficients);
    saved.batch_statistics = batch;
    return output;
  }

  static Value kept(Pooled pooled, Saved& saved) {
    if (pooled.argmax) saved.extra = shared(std::move(*pooled.argmax));
    return shared(std::move(pooled.values));
  }

  /// The least grid that holds every row of a dense node. It waits for the cells.
  Dims least_grid(const Node& node) const {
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

  const Level& level_of_input(const Step& step, int place) const {
    return geometry_.level(graph_.nodes[step.inputs[place]].level);
  }

  Value merge_points(const Step& step, Saved& saved) {
    const Node& node = graph_.nodes[step.output];
    Voxelized voxels = voxels_of(op_, node, level_of_input(step, 1), input(step, 1));
    geometry_.add_voxels(op_, node.level, std::move(voxels.level));
    saved.voxel_rows = std::make_shared<VoxelRows>(std::move(voxels.rows));
    const SegmentOptions options{saved.voxel_rows->order(), keeps_, false};
    return kept(segment_reduce(op_.context(), input(step), saved.voxel_rows->boundaries,
                               node.reduce, options),
                saved);
  }

  Value read_at_points(const Step& step, Saved& saved) {
    const Node& node = graph_.nodes[step.output];
    saved.point_map = std::make_shared<InterpolationMap>(
        map_to_points(op_, node, level_of_input(step, 0), level_of_input(step, 1), input(step, 1)));
    const InterpolationMap& map = *saved.point_map;
    if (map.weights && frame_.is_differentiable(step.inputs[1])) save_input(step, saved);
    return shared(
        sparse_pool(op_.context(), input(step), map.kernel_map, Reduce::sum, pool_options(map))
            .values);
  }

  /// The nodes whose function allocates their result.
  Value run_node(const Step& step, Saved& saved) {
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
        return shared(segment_reduce_grad(context, input(step),
                                          geometry_.boundaries(op_, node.level),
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

  void fill_node(const Step& step, Saved& saved, Matrix output) {
    const Node& node = graph_.nodes[step.output];
    const Shape shape = frame_.shape_of(node);
    const Matrix first =
        step.inputs.empty() || node.op == Op::cat ? Matrix{} : Matrix::of(input(step));
    switch (node.op) {
      case Op::features: {
        const Packed packed(op_, inputs_.features);
        const Matrix from{const_cast<void*>(packed.data()), inputs_.features.dtype(),
                          node.channels};
        return PLAIT_ON_DEVICE(copy_rows, op_, {shape, from, output, frame_.order_of(node)});
      }
      case Op::constant:
        return PLAIT_ON_DEVICE(copy_rows, op_,
                               {shape, operand_row(operands_, node.weight), output});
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

  Array export_node(int number) {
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

  std::vector<OwnedLevel> export_levels() const {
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

  /// The first allocates from the caller's allocator, and the second from the workspace.
  const Operation& outer_;
  const Operation op_;
  Frame& frame_;
  const Graph& graph_;
  Geometry& geometry_;
  const Inputs& inputs_;
  std::span<const View> operands_;
  Convolver convolver_;
  /// What the run has made of the operands itself, for each step.
  std::vector<ChainConstants> own_constants_;
  std::vector<Value> values_;
  /// Whether each value is a result already, in the caller's memory and the user's order.
  std::vector<bool> is_exported_;
  std::vector<Saved> saved_;
  /// Whether the backward pass will visit the current step.
  bool keeps_ = false;
};

Outputs Frame::forward(const Operation& op, const Inputs& inputs) {
  Outputs outputs = ForwardPass(op, *this, inputs).run();
  workspace_.set_finished(true);
  return outputs;
}

}  // namespace plait::detail::network
