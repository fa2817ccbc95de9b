// Builds the kernel maps and convolution plans of one run.
#include <algorithm>
#include <iterator>

#include "network/geometry.hpp"
#include "network/levels/cells.hpp"
#include "network/tuning.hpp"
#include "primitives/copy.hpp"

namespace plait::detail::network {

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
