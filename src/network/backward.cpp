// The backward pass: it visits a program's steps in reverse. A node's gradient has the node's own
// shape and type, and its terms are added in a fixed order.
#include <utility>

#include "network/chain.hpp"
#include "network/frame.hpp"
#include "primitives/copy.hpp"

namespace plait::detail::network {

class BackwardPass {
 public:
  BackwardPass(const Operation& op, Frame& frame, std::span<const View> operands,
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

  Gradients run(std::span<const std::optional<View>> result_grads, bool keep) {
    for (size_t i = 0; i < result_grads.size(); ++i) {
      frame_.workspace_.next_phase();
      const int node = graph_.results[i];
      if (result_grads[i] && frame_.is_differentiable(node)) import_grad(node, *result_grads[i]);
    }
    const std::vector<Step>& steps = frame_.program_.schedule().steps;
    frame_.workspace_.next_phase();
    geometry_.plan_gradients(op_);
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

 private:
  static Value shared(Array array) { return std::make_shared<Array>(std::move(array)); }
  static Matrix matrix_of(const Value& value) { return value ? Matrix::of(*value) : Matrix{}; }
  bool flows_to(int node) const { return node >= 0 && frame_.is_differentiable(node); }

  ConvProduct input_product(const Node& conv) const {
    const ReverseTiles reverse = geometry_.reverse_tiles(conv.map);
    return {graph_, conv, frame_.tf32_, true, reverse.mirrored, reverse.next};
  }

  void prepare_weights(const std::vector<Step>& steps) {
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

  void add_grad(int number, Value term) {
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

  /// Room for a term of an operand's gradient, or nothing if that is not wanted.
  Value operand_term(int operand) const {
    if (!frame_.wants(operand)) return nullptr;
    return shared(outer_.result(frame_.operand_types_[operand], grad_shape(operand)));
  }

  Dims grad_shape(int operand) const {
    const auto stored = stored_.find(operand);
    return stored != stored_.end() ? stored->second
                                   : Dims(std::span(graph_.operands[operand].shape));
  }

  static Shape flat_shape(const View& array) {
    const int64_t channels = Matrix::of(array).stride;
    return {array.size() / channels, channels};
  }

  void add_operand_term(int operand, const Value& term) {
    if (!term) return;
    Value& total = gradients_.operands[operand];
    if (!total) {
      total = term;
      return;
    }
    PLAIT_ON_DEVICE(combine, op_, flat_shape(*total), Arithmetic::add, Matrix::of(*total),
                    matrix_of(term), Matrix::of(*total));
  }

  void copy_to_operand(int operand, const View& grad) {
    const Value term = operand_term(operand);
    const Shape shape = flat_shape(grad);
    PLAIT_ON_DEVICE(
        copy_rows, op_,
        {shape, Matrix::of(grad), {term->mutable_data(), term->dtype(), shape.channels}});
    add_operand_term(operand, term);
  }

  void import_grad(int number, const View& grad) {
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

  /// Copies rows into a new gradient of `node`.
  Value copied(const Node& node, Matrix from) const {
    Value to = frame_.allocate(op_, node);
    PLAIT_ON_DEVICE(copy_rows, op_, {frame_.shape_of(node), from, matrix_of(to)});
    return to;
  }

  /// Adds a term that may have another type, more rows or more channels than the node.
  void add_reduced(int number, Value term) {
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

  /// Whether a chain's gradient is that of a whole `cat`, of which its epilogue reads some
  /// channels.
  bool reads_in_cat(int node) const {
    const Schedule& schedule = frame_.program_.schedule();
    const int number = schedule.step_of[node];
    const Step& step = schedule.steps[number];
    return step.cat >= 0 && saved_[number].raw && step.residual() < 0 &&
           schedule.step_of[step.cat] == number + 1;
  }

  void run_chain(const Step& step, Saved& saved, Value grad, bool keep) {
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

  /// Writes the value of a chain, from what it has kept.
  void restore_chain(int number, Matrix to) const {
    const Schedule& schedule = frame_.program_.schedule();
    const Saved& saved = saved_[schedule.step_of[number]];
    const Shape shape = frame_.shape_of(graph_.nodes[number]);
    if (saved.output) return PLAIT_ON_DEVICE(copy_rows, op_, {shape, matrix_of(saved.output), to});
    const Epilogue epilogue{
        matrix_of(saved.extra), {}, schedule.steps[schedule.step_of[number]].activation};
    PLAIT_ON_DEVICE(apply_epilogue, op_, shape, matrix_of(saved.raw), epilogue, to);
  }

  /// A value that the forward pass did not keep, since it is a chain's or the `cat` of chains'.
  Value restored(int number) const {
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

  void add_weight_grad(const Node& conv, const Array& features, const Array& grad) {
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

  void run_conv(const Step& step, const Saved& saved, const Array& grad) {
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

  void run_arithmetic(const Step& step, const Saved& saved, const Value& grad) {
    const Node& node = graph_.nodes[step.output];
    const Shape shape = frame_.shape_of(node);
    const auto with = [&](const Value& term, Arithmetic arithmetic, int side) {
      Value result = frame_.allocate(op_, node);
      PLAIT_ON_DEVICE(combine, op_, shape, arithmetic, matrix_of(term),
                      frame_.spread(step.inputs[side], saved.inputs[side], node),
                      matrix_of(result));
      return result;
    };
    const bool divides = node.arithmetic == Arithmetic::divide;
    for (int side = 0; side < 2; ++side) {
      if (!flows_to(step.inputs[side])) continue;
      Value term = grad;
      if (node.arithmetic == Arithmetic::multiply)
        term = with(grad, Arithmetic::multiply, 1 - side);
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

  void run_layer_norm(const Step& step, const Saved& saved, const Value& grad) {
    const Node& node = graph_.nodes[step.output];
    Value x_grad = flows_to(step.inputs[0]) ? frame_.allocate(op_, node) : nullptr;
    const Value weight_grad = operand_term(node.weight);
    const Value bias_grad = operand_term(node.bias);
    const LayerNorm norm{frame_.shape_of(node), matrix_of(saved.inputs[0]),
                         operand_row(operands_, node.weight), Matrix::of(*saved.extra)};
    PLAIT_ON_DEVICE(differentiate_rows, op_, norm, matrix_of(grad), matrix_of(x_grad),
                    matrix_of(weight_grad), matrix_of(bias_grad));
    add_operand_term(node.weight, weight_grad);
    add_operand_term(node.bias, bias_grad);
    if (x_grad) add_grad(step.inputs[0], std::move(x_grad));
  }

  void run_at_points(const Step& step, const Saved& saved, const Array& grad) {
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

  /// The gradient of the only differentiable input of a node that has no operands.
  Value input_grad(int number, const Saved& saved, const Value& grad) {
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
        Value wide =
            input.channels > node.channels ? copied(input, {}) : frame_.allocate(op_, input);
        PLAIT_ON_DEVICE(copy_rows, op_,
                        {frame_.shape_of(node), matrix_of(grad),
                         matrix_of(wide).from_channel(node.first_channel)});
        return wide;
      }
      default:  // a sum of channels
        return copied(input, frame_.spread(number, grad, input));
    }
  }

  void run_node(const Step& step, const Saved& saved, const Value& grad) {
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
      case Op::layer_norm: return run_layer_norm(step, saved, grad);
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

  /// The first allocates from the caller's allocator, and the second from the workspace.
  const Operation& outer_;
  const Operation op_;
  Frame& frame_;
  const Graph& graph_;
  Geometry& geometry_;
  std::span<const View> operands_;
  const StoredShapes& stored_;
  std::vector<Saved>& saved_;
  Convolver convolver_;
  std::vector<Value> grads_;
  /// For each convolution, the weights of its input gradient.
  std::vector<ReadyWeights> weights_;
  std::vector<conv::PlannedSplit> splits_;
  Gradients gradients_;
};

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
