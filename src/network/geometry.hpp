// The levels, kernel maps and convolution plans of one run.
#pragma once

#include "conv/inverse.hpp"
#include "network/program.hpp"

namespace plait::detail::network {

/// What a run's convolutions need of a map.
struct MapUse {
  /// Whether a product reads its tiles, as the map of a convolution or as the reverse of one.
  bool tiles = false;
  bool weight_grad = false;
  bool input_grad = false;
};

/// A map from its targets back to its sources, as the input gradient reads it.
struct ReverseTiles {
  conv::TilesView tiles;
  /// Whether the taps are in reverse order.
  bool mirrored;
  /// As in conv::ImplicitGemm.
  const int32_t* next;
};

/// Levels are made first, since each waits for its number of cells, and would otherwise wait for
/// the layers before it too. The level of a voxelize node, and those that follow from it, are made
/// when that node runs. Plans are made on first use, and on a GPU several at a time.
class Geometry {
 public:
  Geometry(const Operation& op, const Program& program, const std::vector<Level>& given,
           Workspace& workspace);

  const Level& level(int number) const { return levels_[number]; }
  /// Takes the level that a voxelize node has made.
  void add_voxels(const Operation& op, int number, OwnedLevel level);
  /// The rows of a node on `level`, which may be row_per_cloud or single_row.
  int64_t rows(int level) const;
  /// A level's boundaries, also if it is no batch.
  const View& boundaries(const Operation& op, int level);

  /// Says what the run needs of each map.
  void set_uses(std::vector<MapUse> uses) { uses_ = std::move(uses); }
  /// Makes the tiles of each map whose levels are there.
  void plan_all(const Operation& op);
  /// Inverts the maps whose input gradient has no reverse to run on, unless that has been done. It
  /// waits if there are any.
  void invert_maps(const Operation& op);
  /// Makes a map's tiles if it has none yet, and with them those of the next few maps.
  const conv::TilesView& plan(const Operation& op, int map);
  /// A planned map's tiles, for a product that writes its rows in the user's order. `order` gives
  /// the user's row for each target. The result may point into the map's own tiles.
  conv::Tiles tiles_in_user_order(const Operation& op, int map, Integers order) const;
  const conv::HitsView& hits(int map) const { return maps_[map].hits; }
  ReverseTiles reverse_tiles(int map) const;
  /// A map as a pool reads it. It is made on first use.
  const View& map(const Operation& op, int number);
  /// Frees a map and its plan.
  void drop(int number);

 private:
  struct Map {
    std::unique_ptr<Array> entries;
    std::unique_ptr<conv::Tiles> tiles;
    conv::HitsView hits{};
    /// Only a map that has no reverse is inverted.
    std::unique_ptr<conv::Inverse> inverse;
    bool has_tiles = false;
  };

  void keep(size_t number, OwnedLevel level);
  /// Makes each level that is needed, and whose sources are there.
  void build_levels(const Operation& op);
  /// Makes a downsampled level, and with it any that follow from it in a row.
  void build_coarse_levels(const Operation& op, size_t first);
  /// The same for the outputs of a window.
  void build_window_levels(const Operation& op, size_t first);
  /// Whether a level is needed, and a rule makes it from an earlier one.
  bool follows(size_t level, size_t earlier) const;
  bool has_levels(const MapNode& map) const {
    return map.sources < 0 || (is_built_[map.sources] && is_built_[map.targets]);
  }
  const conv::TilesView& tiles(int map) const { return maps_[map].tiles->view; }
  /// Whether a map's tiles are needed, and can be made.
  bool awaits_tiles(int map) const;
  void build_tiles(const Operation& op, std::span<const int> numbers);
  /// The problem of a map that a GPU can build in ELL form.
  std::optional<coords::cuda::EllProblem> as_ell(const Operation& op, int number) const;
  /// Fills the tiles of some maps, and lists the hits that weight gradients need. That list waits.
  void fill_and_list(const Operation& op, std::span<const int> numbers,
                     std::vector<conv::TileJob> jobs);
  bool needs_inverse(int map) const {
    return uses_[map].input_grad && graph_.maps[map].reverse < 0;
  }

  const Graph& graph_;
  const Schedule& schedule_;
  Workspace& workspace_;
  std::vector<Level> levels_;
  std::vector<bool> is_built_;
  std::vector<OwnedLevel> made_;
  std::vector<std::optional<Array>> whole_boundaries_;
  std::vector<MapUse> uses_;
  std::vector<Map> maps_;
  std::vector<conv::HitLists> hit_lists_;
};

}  // namespace plait::detail::network
