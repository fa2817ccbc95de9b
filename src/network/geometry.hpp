// The levels, kernel maps and convolution plans of one run.
#pragma once

#include "network/program.hpp"
#include "plait/convolution.hpp"

namespace plait::detail::network {

/// Levels are made first, since each waits for its number of cells, and would otherwise wait for
/// the layers before it too. Maps and plans are made on first use, and wait for nothing.
class Geometry {
 public:
  Geometry(const Operation& op, const Program& program, const std::vector<Level>& given);

  const Level& level(int number) const { return levels_[number]; }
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

  const Graph& graph_;
  std::vector<Level> levels_;
  std::vector<OwnedLevel> made_;
  std::vector<std::optional<Array>> whole_boundaries_;
  std::vector<Map> maps_;
};

}  // namespace plait::detail::network
