// Builds the levels of one run.
#include "network/geometry.hpp"

#include <utility>

#include "network/levels/cells.hpp"
#include "network/tuning.hpp"
#include "primitives/copy.hpp"

namespace plait::detail::network {
namespace {

void check_level(const Operation& op, const Graph& graph, const Level& level) {
  op.expect_on_device("coordinates", level.cells);
  if (level.axes() != graph.axes) {
    op.fail("the input must have ", graph.axes, " axes, got ", level.axes());
  }
  if (graph.clouds != 0 && level.clouds() != graph.clouds) {
    op.fail("the model used its batch size, so the input must have ", graph.clouds,
            " clouds, as the example had, got ", level.clouds());
  }
}

}  // namespace

Geometry::Geometry(const Operation& op, const Program& program, const std::vector<Level>& given,
                   Workspace& workspace)
    : graph_(program.graph()),
      schedule_(program.schedule()),
      workspace_(workspace),
      levels_(graph_.levels.size()),
      is_built_(graph_.levels.size()),
      whole_boundaries_(graph_.levels.size()),
      maps_(graph_.maps.size()) {
  made_.reserve(levels_.size());
  size_t taken = 0;
  for (size_t i = 0; i < levels_.size(); ++i) {
    if (graph_.levels[i].from >= 0) continue;
    if (taken == given.size()) op.fail("the graph needs more than the input's coordinates");
    levels_[i] = given[taken++];
    is_built_[i] = true;
    check_level(op, graph_, levels_[i]);
  }
  build_levels(op);
}

void Geometry::keep(size_t number, OwnedLevel level) {
  levels_[number] = made_.emplace_back(std::move(level)).view();
  is_built_[number] = true;
}

void Geometry::build_levels(const Operation& op) {
  for (size_t i = 0; i < levels_.size(); ++i) {
    const LevelNode& node = graph_.levels[i];
    workspace_.next_phase();
    if (is_built_[i] || node.is_voxels || !schedule_.builds_level[i]) continue;
    if (!is_built_[node.from] || (node.other >= 0 && !is_built_[node.other])) continue;
    const Level& from = levels_[node.from];
    if (node.other >= 0) {
      keep(i, united_level(op, from, levels_[node.other]));
    } else if (node.rule.size.empty() && has_coarse_kernel(from, node.rule.stride)) {
      build_coarse_levels(op, i);
    } else if (node.rule.size.empty()) {
      keep(i, next_level(op, from, node.rule));
    } else {
      build_window_levels(op, i);
    }
  }
}

bool Geometry::follows(size_t level, size_t earlier) const {
  const LevelNode& node = graph_.levels[level];
  return std::cmp_equal(node.from, earlier) && schedule_.builds_level[level] && !node.is_voxels &&
         node.other < 0;
}

void Geometry::build_window_levels(const Operation& op, size_t first) {
  std::vector<size_t> numbers{first};
  std::vector<const LevelRule*> rules{&graph_.levels[first].rule};
  for (size_t i = first + 1; i < levels_.size(); ++i) {
    if (!follows(i, numbers.back())) continue;
    numbers.push_back(i);
    rules.push_back(&graph_.levels[i].rule);
  }
  std::vector<OwnedLevel> levels = next_levels(op, levels_[graph_.levels[first].from], rules);
  for (size_t i = 0; i < levels.size(); ++i) keep(numbers[i], std::move(levels[i]));
}

void Geometry::build_coarse_levels(const Operation& op, size_t first) {
  const Level& from = levels_[graph_.levels[first].from];
  const int64_t most_rows = op.device().is_cuda() ? gpu_coarse_rows : cpu_coarse_rows;
  std::vector<size_t> numbers{first};
  std::vector<Axes> strides{graph_.levels[first].rule.stride};
  for (size_t i = first + 1; i < levels_.size(); ++i) {
    const LevelNode& node = graph_.levels[i];
    if (numbers.size() == max_coarse_levels || (std::ssize(numbers) + 1) * from.rows() > most_rows)
      break;
    if (!follows(i, numbers.back()) || !node.rule.size.empty() ||
        !has_coarse_kernel(from, node.rule.stride)) {
      continue;
    }
    // To round to two powers of two in turn is to round to the larger.
    Axes stride = node.rule.stride;
    for (int axis = 0; axis < graph_.axes; ++axis)
      stride[axis] = max(stride[axis], strides.back()[axis]);
    numbers.push_back(i);
    strides.push_back(std::move(stride));
  }
  std::vector<OwnedLevel> levels = PLAIT_ON_DEVICE(coarse_levels, op, from, strides);
  for (size_t i = 0; i < levels.size(); ++i) keep(numbers[i], std::move(levels[i]));
}

void Geometry::add_voxels(const Operation& op, int number, OwnedLevel level) {
  keep(number, std::move(level));
  build_levels(op);
}

int64_t Geometry::rows(int level) const {
  if (level == single_row) return 1;
  return level == row_per_cloud ? levels_[0].clouds() : levels_[level].rows();
}

const View& Geometry::boundaries(const Operation& op, int level) {
  if (levels_[level].boundaries) return *levels_[level].boundaries;
  std::optional<Array>& whole = whole_boundaries_[level];
  const int64_t ends[] = {0, rows(level)};
  if (!whole) whole = Array::copy_of(op.context(), View(ends, {2}));
  return *whole;
}

}  // namespace plait::detail::network
