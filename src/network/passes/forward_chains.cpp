// The forward pass of a fused chain.
#include "network/passes/forward.hpp"

#include <algorithm>
#include <utility>

#include "network/tuning.hpp"

namespace plait::detail::network {

bool ForwardPass::is_restorable(int node) const {
  const Schedule& schedule = frame_.program_.schedule();
  const Step& step = schedule.steps[schedule.step_of[node]];
  if (graph_.nodes[node].op != Op::cat) return is_restorable_chain(node);
  return std::ranges::all_of(step.inputs, [&](int part) { return is_restorable_chain(part); });
}

bool ForwardPass::is_worth_keeping(const Array& value) const {
  return op_.device().is_cuda() && value.size() * size_of(value.dtype()) <= gpu_kept_value_bytes;
}

bool ForwardPass::is_restorable_chain(int node) const {
  const Schedule& schedule = frame_.program_.schedule();
  const int number = schedule.step_of[node];
  return saved_[number].output || (saved_[number].raw && schedule.steps[number].residual() < 0);
}

bool ForwardPass::uses_batch_statistics(const Node& norm) const {
  const int64_t rows = geometry_.rows(norm.level);
  if (!norm.training || (norm.falls_back && rows < 2)) return false;
  if (rows == 1) op_.fail("a batch norm needs more than one row to train on, got one");
  return true;
}

Matrix ForwardPass::place_in_cat(const Step& step) {
  return Matrix::of(*room_for(step.cat)).from_channel(step.cat_channel);
}

Value ForwardPass::convolve(const Node& conv, const Array& input, const ChainConstants& constants,
                            const Step& step, const Epilogue& epilogue, bool is_final,
                            const conv::Shortcut& shortcut) {
  conv::Tiles tiles{{}, geometry_.plan(op_, conv.map)};
  frame_.workspace_.next_phase();
  const Node& node = graph_.nodes[step.output];
  const Integers order = frame_.order_of(node);
  // A residual is read at the output's row, and so needs the rows to keep their numbers.
  const bool exports =
      is_final && step.is_only_result && (order.data == nullptr || step.residual() < 0);
  if (exports && order.data != nullptr) tiles = geometry_.tiles_in_user_order(op_, conv.map, order);
  is_exported_[step.output] = exports;
  const bool is_placed = is_final && step.cat >= 0;
  Value output = is_placed ? nullptr : frame_.allocate(exports ? outer_ : op_, node);
  convolver_.run({graph_, conv, frame_.tf32_}, tiles.view, input, constants.weights, constants.bias,
                 epilogue, is_placed ? place_in_cat(step) : Matrix::of(*output), shortcut);
  return output;
}

Value ForwardPass::run_joined(size_t first, size_t second) {
  const std::vector<Step>& steps = frame_.program_.schedule().steps;
  const auto [main, side] =
      constants_of(first).is_shortcut ? std::pair(second, first) : std::pair(first, second);
  const Array& rows = input(steps[side]);
  const conv::Shortcut shortcut{rows.data(),
                                static_cast<int>(rows.shape()[1]),
                                constants_of(side).weights.packed->data(),
                                {coefficient(*constants_of(main).coefficients, norm_shift),
                                 coefficient(*constants_of(side).coefficients, norm_shift)}};
  Value output = convolve(graph_.nodes[steps[main].conv], input(steps[main]), constants_of(main),
                          steps[second], {.activation = steps[second].activation}, true, shortcut);
  if (inputs_.constants.empty()) own_constants_[first] = {};
  if (inputs_.constants.empty()) own_constants_[second] = {};
  return output;
}

Value ForwardPass::run_chain(size_t number, const Step& step, Saved& saved) {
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

}  // namespace plait::detail::network
