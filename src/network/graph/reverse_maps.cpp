// Finds each map's reverse, which leads from its targets back to its sources.
#include <algorithm>
#include <map>
#include <tuple>

#include "network/graph/graph.hpp"

namespace plait::detail::network {
namespace {

using MapKey = std::tuple<int, int, std::vector<int64_t>, Axes, Axes>;

MapKey key_of(const MapNode& map) {
  const auto plain = [](const Axes& scale) {
    return std::ranges::all_of(scale, [](int64_t value) { return value == 1; }) ? Axes{} : scale;
  };
  return {map.sources, map.targets, map.rule.offsets, plain(map.rule.source_scale),
          plain(map.rule.target_scale)};
}

MapNode reversed(const MapNode& map) {
  MapNode reverse{
      map.targets, map.sources, {map.rule.offsets, map.rule.target_scale, map.rule.source_scale}};
  for (int64_t& offset : reverse.rule.offsets) offset = -offset;
  return reverse;
}

MapNode with_taps_reversed(MapNode map, int axes) {
  std::vector<int64_t>& offsets = map.rule.offsets;
  std::ranges::reverse(offsets);
  for (auto tap = offsets.begin(); tap != offsets.end(); tap += axes) std::reverse(tap, tap + axes);
  return map;
}

/// Whether each level is sure to have no cell twice.
std::vector<bool> distinct_levels(const Graph& graph) {
  std::vector<bool> distinct;
  for (const LevelNode& level : graph.levels) {
    if (level.from < 0) {
      distinct.push_back(distinct.empty() && !graph.input.allows_duplicates);
    } else {
      distinct.push_back(level.other < 0 || (distinct[level.from] && distinct[level.other]));
    }
  }
  return distinct;
}

}  // namespace

Graph with_reverse_maps(Graph graph) {
  const std::vector<bool> distinct = distinct_levels(graph);
  const auto count = static_cast<int>(graph.maps.size());
  std::map<MapKey, int> known;
  for (int i = 0; i < count; ++i) known.emplace(key_of(graph.maps[i]), i);
  for (int i = 0; i < count; ++i) {
    MapNode& map = graph.maps[i];
    if (!map.rule.offsets.empty() && !(distinct[map.sources] && distinct[map.targets])) continue;
    MapNode reverse = reversed(map);
    if (const auto same = known.find(key_of(reverse)); same != known.end()) {
      map.reverse = same->second;
    } else if (const auto mirror = known.find(key_of(with_taps_reversed(reverse, graph.axes)));
               mirror != known.end()) {
      map.reverse = mirror->second;
      map.is_mirrored = true;
    } else {
      map.reverse = static_cast<int>(graph.maps.size());
      reverse.reverse = i;
      graph.maps.push_back(std::move(reverse));
    }
  }
  return graph;
}

}  // namespace plait::detail::network
