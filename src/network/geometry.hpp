// The levels, kernel maps and convolution plans of one run.
#pragma once

#include "network/program.hpp"
#include "plait/convolution.hpp"

namespace plait::detail::network {

/// Levels are made first, since each waits for its number of cells, and would otherwise wait for
/// the layers before it too. Maps and plans are made on first use, and wait for nothing. The
/// level of a voxelize node, and those that follow from it, are made when that node runs.
class Geometry {
 public:
  Geometry(const Operation& op, const Program& program, const std::vector<Level>& given);

  const Level& level(int number) const { return levels_[number]; }
  /// Takes the level that a voxelize node has made.
  void add_voxels(const Operation& op, int number, OwnedLevel level);
  /// Whether both levels of a map are there.
  bool can_build(int map) const {
    return is_built_[graph_.maps[map].sources] && is_built_[graph_.maps[map].targets];
  }
  /// The rows of a node on `level`, which may be row_per_cloud or single_row.
  int64_t rows(int level) const;
  /// A level's boundaries, also if it is no batch.
  const View& boundaries(const Operation& op, int level);

  const View& map(const Operation& op, int number);
  const ConvPlan& plan(const Operation& op, int number);
  /// Frees a map and its plan.
  void drop(int number) { maps_[number] = {}; }

 private:
  struct Map {
    std::optional<Array> entries;
    std::optional<ConvPlan> plan;
  };

  void keep(size_t number, OwnedLevel level);
  /// Makes each level that is needed, and whose sources are there.
  void build_levels(const Operation& op);

  const Graph& graph_;
  const Schedule& schedule_;
  std::vector<Level> levels_;
  std::vector<bool> is_built_;
  std::vector<OwnedLevel> made_;
  std::vector<std::optional<Array>> whole_boundaries_;
  std::vector<Map> maps_;
};

}  // namespace plait::detail::network
