// Makes a level from another, and the kernel map between two.
#include <algorithm>
#include <utility>

#include "coords/windows.hpp"
#include "network/levels/cells.hpp"
#include "plait/coordinate_sets.hpp"
#include "plait/coordinates.hpp"
#include "plait/voxels.hpp"
#include "plait/windows.hpp"
#include "primitives/copy.hpp"

namespace plait::detail::network {
namespace {

Dims dims_of(const Axes& axes) { return Dims(std::span(axes)); }

bool all_are(const Axes& values, int64_t value) {
  return std::ranges::all_of(values, [&](int64_t each) { return each == value; });
}

/// A level's cells times `scale` plus `shift`, which is a copy only if they change.
class ScaledCells {
 public:
  ScaledCells(const Operation& op, const Level& level, const Axes& scale, const Axes& shift = {})
      : view_(level.cells) {
    if (all_are(scale, 1) && all_are(shift, 0)) return;
    const int64_t highest = largest_integer(view_.dtype());
    AffineCells affine{PerAxisIntegers::of(scale, 1), PerAxisIntegers::of(shift, 0), {}, {}};
    bool may_overflow = level.shape.empty();
    for (int axis = 0; axis < level.axes(); ++axis) {
      affine.low.values[axis] =
          (-highest - 1 - min<int64_t>(affine.shift[axis], 0)) / affine.scale[axis];
      affine.high.values[axis] =
          (highest - max<int64_t>(affine.shift[axis], 0)) / affine.scale[axis];
      may_overflow = may_overflow || level.shape[axis] - 1 > affine.high[axis];
    }
    copy_ = op.result(view_.dtype(), view_.shape());
    if (PLAIT_ON_DEVICE(transform_cells, op, view_, affine, may_overflow, sink_of(*copy_))) {
      op.fail("a generated coordinate does not fit ", view_.dtype());
    }
    view_ = *copy_;
  }

  const View& view() const { return view_; }
  std::optional<Array>& copy() { return copy_; }

 private:
  View view_;
  std::optional<Array> copy_;
};

/// Whether the rule's shape is that of a dense convolution of the level. window_outputs then leaves
/// out the cells beyond it, which saves a pass and a wait.
bool clips_like_dense(const Axes& shape, const LevelRule& rule) {
  if (shape.empty() || rule.shape.empty() || !all_are(rule.input_scale, 1) ||
      !all_are(rule.input_shift, 0) || !all_are(rule.output_scale, 1)) {
    return false;
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > INT32_MAX) return false;
    const int64_t slack =
        shape[axis] + 2 * rule.padding[axis] - (rule.size[axis] - 1) * rule.dilation[axis] - 1;
    if (slack < 0 || slack / rule.stride[axis] + 1 != rule.shape[axis]) return false;
  }
  return true;
}

Clouds clouds_of(const Level& level) {
  return {level.cells.data(), level.cells.dtype(), level.axes(), batches_of(level)};
}

/// Fills in a level's scales for the ELL form, and returns whether its cells then fit int32.
bool take_scales(const Level& level, const Axes& scale, std::span<int32_t> to) {
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const int64_t factor = scale.empty() ? 1 : scale[axis];
    if (factor > 1 && (level.shape.empty() || level.shape[axis] > INT32_MAX / factor)) return false;
    to[axis] = static_cast<int32_t>(factor);
  }
  return true;
}

}  // namespace

Level OwnedLevel::view() const {
  Level level{.cells = cells, .shape = shape};
  if (boundaries) level.boundaries = *boundaries;
  if (order) level.order = *order;
  return level;
}

bool has_coarse_kernel(const Level& from, const Axes& stride) {
  const auto is_plain = [](int64_t step) {
    return step > 0 && step < INT32_MAX && (step & (step - 1)) == 0;
  };
  return from.rows() < INT32_MAX / max_coarse_levels && std::ssize(stride) == from.axes() &&
         std::ranges::all_of(stride, is_plain);
}

OwnedLevel next_level(const Operation& op, const Level& from, const LevelRule& rule) {
  if (rule.size.empty()) {
    if (has_coarse_kernel(from, rule.stride)) {
      return std::move(PLAIT_ON_DEVICE(coarse_levels, op, from, {&rule.stride, 1})[0]);
    }
    Downsampled coarse = downsample(op.context(), from.cells, dims_of(rule.stride),
                                    {.batch_dims = from.boundaries, .validate = false});
    return {std::move(coarse.coordinates), std::move(coarse.batch_dims), {}, from.shape};
  }
  const bool clips = clips_like_dense(from.shape, rule);
  const WindowOptions options{.padding = dims_of(rule.padding),
                              .dilation = dims_of(rule.dilation),
                              .shape = clips ? std::optional(dims_of(from.shape)) : std::nullopt,
                              .batch_dims = from.boundaries,
                              .validate = false};
  WindowOutputs outputs =
      window_outputs(op.context(), ScaledCells(op, from, rule.input_scale, rule.input_shift).view(),
                     dims_of(rule.size), dims_of(rule.stride), options);
  OwnedLevel level{std::move(outputs.coordinates), std::move(outputs.batch_dims)};
  if (ScaledCells scaled(op, level.view(), rule.output_scale); scaled.copy()) {
    level.cells = std::move(*scaled.copy());
  }
  if (!clips && !rule.shape.empty()) {
    return PLAIT_ON_DEVICE(crop_level, op, level.view(), rule.shape);
  }
  level.shape = rule.shape;
  return level;
}

std::vector<OwnedLevel> next_levels(const Operation& op, const Level& from,
                                    std::span<const LevelRule* const> rules) {
  std::vector<coords::WindowStep> steps;
  const Axes* shape = &from.shape;
  for (const LevelRule* rule : rules) {
    if (rule->size.empty() || !clips_like_dense(*shape, *rule)) break;
    steps.push_back({dims_of(rule->size), dims_of(rule->stride), dims_of(rule->padding),
                     dims_of(rule->dilation), dims_of(*shape)});
    shape = &rule->shape;
  }
  std::optional<DType> batch_dtype;
  if (from.boundaries) batch_dtype = from.boundaries->dtype();
  std::vector<OwnedLevel> levels;
  for (WindowOutputs& made : coords::outputs_in_turn(op, clouds_of(from), steps, batch_dtype)) {
    levels.push_back(
        {std::move(made.coordinates), std::move(made.batch_dims), {}, rules[levels.size()]->shape});
  }
  if (levels.empty()) levels.push_back(next_level(op, from, *rules[0]));
  return levels;
}

OwnedLevel united_level(const Operation& op, const Level& first, const Level& second) {
  UnitedCoordinates both = union_coordinates(op.context(), first.cells, second.cells,
                                             {first.boundaries, second.boundaries, false});
  OwnedLevel level{.cells = std::move(both.coordinates), .boundaries = std::move(both.batch_dims)};
  if (first.shape == second.shape) level.shape = first.shape;
  if (!first.boundaries || first.boundaries->dtype() == DType::int64) return level;
  // A kernel map needs boundaries of one type.
  Array narrow = op.result(DType::int32, level.boundaries->shape());
  if (!PLAIT_ON_DEVICE(narrow_integers, op, level.boundaries->data<int64_t>(),
                       narrow.mutable_data<int32_t>(), narrow.size())) {
    op.fail("batch_dims must be int64 to hold the union's ", level.cells.shape()[0], " rows");
  }
  level.boundaries = std::move(narrow);
  return level;
}

Array sorted_map(const Operation& op, const Level& sources, const Level& targets,
                 const MapRule& rule) {
  const ScaledCells from(op, sources, rule.source_scale);
  const ScaledCells to(op, targets, rule.target_scale);
  const int64_t taps = std::ssize(rule.offsets) / sources.axes();
  const QueryOptions options{sources.boundaries, targets.boundaries,
                             sources.rows() > INT32_MAX ? DType::int64 : DType::int32, false};
  // Offsets travel to a GPU among a launch's arguments, where narrow ones take half the room.
  const std::vector<int32_t> narrow(rule.offsets.begin(), rule.offsets.end());
  const Dims shape{taps, sources.axes()};
  const View offsets = std::ranges::equal(narrow, rule.offsets) ? View(narrow.data(), shape)
                                                                : View(rule.offsets.data(), shape);
  return query_sorted_index_with_offsets(op.context(), from.view(), to.view(), offsets, options);
}

std::optional<coords::cuda::EllProblem> ell_problem(const Level& sources, const Level& targets,
                                                    const MapRule& rule) {
  coords::cuda::EllProblem problem{};
  problem.sources = clouds_of(sources);
  problem.targets = clouds_of(targets);
  const auto suits = [](const Clouds& rows) {
    return rows.dtype == DType::int32 && rows.dims == coords::cuda::EllProblem::dims;
  };
  const auto is_near = [](int64_t offset) { return std::in_range<int16_t>(offset); };
  if (!suits(problem.sources) || !suits(problem.targets) || sources.clouds() != targets.clouds() ||
      sources.rows() > EllMap::max_sources || rule.offsets.size() > std::size(problem.offsets) ||
      !std::ranges::all_of(rule.offsets, is_near) ||
      !take_scales(sources, rule.source_scale, problem.source_scale) ||
      !take_scales(targets, rule.target_scale, problem.target_scale)) {
    return std::nullopt;
  }
  problem.taps = static_cast<int>(rule.offsets.size()) / sources.axes();
  std::ranges::copy(rule.offsets, problem.offsets);
  return problem;
}

Array ordered_map(const Operation& op, const Level& sources, const Level& targets,
                  const MapRule& rule) {
  Array sorted = sorted_map(op, sources, targets, rule);
  if (!sources.order && !targets.order) return sorted;
  Array ordered = op.result(sorted.dtype(), sorted.shape());
  PLAIT_ON_DEVICE(reorder_map, op, sorted, sources, targets, sink_of(ordered));
  return ordered;
}

}  // namespace plait::detail::network
