// Builds the levels, kernel maps and convolution plans of one run.
#include "network/geometry.hpp"

#include "network/levels/cells.hpp"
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

Geometry::Geometry(const Operation& op, const Program& program, const std::vector<Level>& given)
    : graph_(program.graph()),
      schedule_(program.schedule()),
      levels_(graph_.levels.size()),
      is_built_(graph_.levels.size()),
      whole_boundaries_(graph_.levels.size()),
      maps_(graph_.maps.size()) {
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
    if (is_built_[i] || node.is_voxels || !schedule_.builds_level[i]) continue;
    if (!is_built_[node.from] || (node.other >= 0 && !is_built_[node.other])) continue;
    const Level& from = levels_[node.from];
    keep(i, node.other < 0 ? next_level(op, from, node.rule)
                           : united_level(op, from, levels_[node.other]));
  }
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

const View& Geometry::map(const Operation& op, int number) {
  std::optional<Array>& entries = maps_[number].entries;
  if (entries) return *entries;
  const MapNode& node = graph_.maps[number];
  if (node.rule.offsets.empty()) {
    entries = op.result(DType::int32, {1, rows(node.sources)});
    PLAIT_ON_DEVICE(count_up, op, entries->size(), sink_of(*entries));
  } else {
    entries = sorted_map(op, levels_[node.sources], levels_[node.targets], node.rule);
  }
  return *entries;
}

const ConvPlan& Geometry::plan(const Operation& op, int number) {
  std::optional<ConvPlan>& plan = maps_[number].plan;
  if (plan) return *plan;
  const MapNode& node = graph_.maps[number];
  plan.emplace(op.context(), map(op, number), rows(node.sources), ConvPlanOptions{false});
  if (!node.is_pooled) maps_[number].entries.reset();
  return *plan;
}

}  // namespace plait::detail::network
