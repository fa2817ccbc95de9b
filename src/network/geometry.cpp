// Builds the levels, kernel maps and convolution plans of one run.
#include "network/geometry.hpp"

#include <algorithm>
#include <iterator>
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

const View& Geometry::map(const Operation& op, int number) {
  std::unique_ptr<Array>& entries = maps_[number].entries;
  const MapNode& node = graph_.maps[number];
  if (!entries) {
    entries = std::make_unique<Array>(
        sorted_map(op, levels_[node.sources], levels_[node.targets], node.rule));
  }
  return *entries;
}

void Geometry::drop(int number) {
  maps_[number].entries.reset();
  maps_[number].tiles.reset();
}

std::optional<coords::cuda::EllProblem> Geometry::as_ell(const Operation& op, int number) const {
  const MapNode& node = graph_.maps[number];
  // Only a map with a reverse is sure to have no source twice.
  if (!op.device().is_cuda() || node.rule.offsets.empty() || node.is_pooled || node.reverse < 0) {
    return std::nullopt;
  }
  return ell_problem(levels_[node.sources], levels_[node.targets], node.rule);
}

void Geometry::build_tiles(const Operation& op, std::span<const int> numbers) {
  workspace_.next_part();
  int64_t identity_rows = 0;
  std::vector<std::optional<coords::cuda::EllProblem>> forms;
  for (const int number : numbers) {
    const MapNode& node = graph_.maps[number];
    const auto taps = static_cast<int>(std::ssize(node.rule.offsets) / graph_.axes);
    forms.push_back(as_ell(op, number));
    const bool lists_hits = uses_[number].weight_grad || uses_[number].input_grad;
    maps_[number].tiles = std::make_unique<conv::Tiles>(
        conv::allocate_tiles(op, max(taps, 1), rows(node.targets), lists_hits && !forms.back()));
    if (rows(node.sources) > conv::max_rows) {
      op.fail("a convolution can have at most ", conv::max_rows, " rows, got ", rows(node.sources));
    }
    if (taps == 0) identity_rows = max(identity_rows, rows(node.targets));
  }
  const Array identity = op.scratch(DType::int32, {identity_rows});
  PLAIT_ON_DEVICE(count_up, op, identity_rows, sink_of(identity));
  std::vector<conv::TileJob> jobs;
  std::vector<coords::cuda::EllProblem> problems;
  std::vector<Scratch<EllMap::Chunk>> chunks;
  for (size_t i = 0; i < numbers.size(); ++i) {
    const MapNode& node = graph_.maps[numbers[i]];
    const conv::TilesView& view = tiles(numbers[i]);
    workspace_.next_part();
    conv::TileJob job{{{}, view.taps, view.rows, rows(node.sources)}, view};
    if (const auto& form = forms[i]) {
      chunks.push_back(op.scratch<EllMap::Chunk>(EllMap::room(view.taps, view.rows)));
      job.map.chunks = chunks.back().data();
      problems.emplace_back(*form).map = job.ell();
    } else {
      job.map.entries = integers_of(node.rule.offsets.empty() ? identity : map(op, numbers[i]));
    }
    jobs.push_back(job);
  }
#if PLAIT_HAS_CUDA
  if (!problems.empty()) coords::cuda::build_ell_maps(op, problems);
#endif
  fill_and_list(op, numbers, std::move(jobs));
  for (const int number : numbers) {
    if (!graph_.maps[number].is_pooled) maps_[number].entries.reset();
  }
}

void Geometry::fill_and_list(const Operation& op, std::span<const int> numbers,
                             std::vector<conv::TileJob> jobs) {
  PLAIT_USING_SUBJECT(conv);
  std::vector<int> listed;
  std::vector<TileJob> lists;
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (!uses_[numbers[i]].weight_grad || needs_inverse(numbers[i])) continue;
    listed.push_back(numbers[i]);
    lists.push_back(jobs[i]);
  }
  if (!listed.empty()) {
    // A table's hits come from its tiles. The other tiles are filled after the wait, which gives a
    // GPU work while the host catches up.
    const auto is_table = [](const TileJob& job) { return job.map.chunks == nullptr; };
    std::vector<TileJob> tables;
    std::ranges::copy_if(jobs, std::back_inserter(tables), is_table);
    std::erase_if(jobs, is_table);
    workspace_.next_part();
    PLAIT_ON_DEVICE(fill_tiles, op, tables, false);
    workspace_.next_part();
    std::vector<HitsView> hits(listed.size());
    hit_lists_.push_back(PLAIT_ON_DEVICE(list_hits, op, lists, hits));
    for (size_t i = 0; i < listed.size(); ++i) maps_[listed[i]].hits = hits[i];
  }
  workspace_.next_part();
  PLAIT_ON_DEVICE(fill_tiles, op, jobs, false);
}

bool Geometry::awaits_tiles(int map) const {
  return uses_[map].tiles && !maps_[map].has_tiles && has_levels(graph_.maps[map]);
}

const conv::TilesView& Geometry::plan(const Operation& op, int map) {
  if (maps_[map].has_tiles) return tiles(map);
  // A CPU has no launches to save, and so holds one map at a time.
  const int64_t most = op.device().is_cuda() ? gpu_entries_at_once : 0;
  std::vector<int> numbers;
  int64_t entries = 0;
  for (int i = map; i < std::ssize(maps_); ++i) {
    if (!awaits_tiles(i)) continue;
    const MapNode& node = graph_.maps[i];
    entries += rows(node.targets) * max<int64_t>(std::ssize(node.rule.offsets) / graph_.axes, 1);
    if (i > map && entries >= most) break;
    numbers.push_back(i);
  }
  build_tiles(op, numbers);
  for (const int number : numbers) maps_[number].has_tiles = true;
  return tiles(map);
}

conv::Tiles Geometry::tiles_in_user_order(const Operation& op, int map, Integers order) const {
  conv::TilesView view = tiles(map);
  if (!graph_.maps[map].rule.offsets.empty()) {
    const int64_t count = view.tiles() * conv::tile_rows;
    Array rows = op.scratch(DType::int32, {count});
    PLAIT_ON_DEVICE(renumber_rows, op, order, view.order, count, rows.mutable_data<int32_t>());
    view.order = rows.mutable_data<int32_t>();
    return {std::move(rows), view};
  }
  // A linear layer gathers its inputs instead, since scattered writes of short rows cost more.
  conv::Tiles gathering = conv::allocate_tiles(op, 1, view.rows, false);
  const Array places = op.scratch(DType::int32, {view.rows});
  PLAIT_ON_DEVICE(invert_order, op, order, view.rows, sink_of(places));
  const conv::TileJob job{{integers_of(places), 1, view.rows, view.rows}, gathering.view};
  PLAIT_USING_SUBJECT(conv);
  PLAIT_ON_DEVICE(fill_tiles, op, {&job, 1}, false);
  return gathering;
}

void Geometry::plan_all(const Operation& op) {
  for (int i = 0; i < std::ssize(maps_); ++i) {
    workspace_.next_phase();
    if (awaits_tiles(i)) plan(op, i);
  }
}

void Geometry::invert_maps(const Operation& op) {
  PLAIT_USING_SUBJECT(conv);
  for (int i = 0; i < std::ssize(maps_); ++i) {
    Map& map = maps_[i];
    if (!map.has_tiles || map.inverse || !needs_inverse(i)) continue;
    workspace_.next_part();
    map.inverse = std::make_unique<Inverse>(
        PLAIT_ON_DEVICE(invert, op, tiles(i), rows(graph_.maps[i].sources)));
    map.hits = map.inverse->hits;
  }
}

ReverseTiles Geometry::reverse_tiles(int map) const {
  const std::unique_ptr<conv::Inverse>& inverse = maps_[map].inverse;
  if (!inverse) return {tiles(graph_.maps[map].reverse), graph_.maps[map].is_mirrored, nullptr};
  return {inverse->mirrored ? tiles(map) : inverse->tiles.view, inverse->mirrored,
          static_cast<const int32_t*>(inverse->next.data())};
}

}  // namespace plait::detail::network
