// A network as a graph: its levels, the kernel maps between them, and the nodes that compute
// features. Everything refers to earlier things by number, and -1 stands for "none".
// docs/network-format.md describes the text from which a graph is read.
#pragma once

#include <string_view>

#include "network/kernels/kernels.hpp"
#include "network/levels/levels.hpp"
#include "plait/voxels.hpp"

namespace plait::detail::network {

/// In place of a level's number, these say that a node has a row for each cloud, or only one row.
inline constexpr int row_per_cloud = -1;
inline constexpr int single_row = -2;

/// An array that the caller supplies at each run, such as a layer's weights.
struct Operand {
  std::vector<int64_t> shape;
  /// Whether it is a batch norm's int64 count of batches. All others are floating.
  bool is_count = false;
  /// Whether a run changes it.
  bool is_written = false;
};

/// A level that the caller supplies, if `from` is -1, or else one that is made from another.
struct LevelNode {
  int from;
  LevelRule rule;
  /// If this is not -1, the level is the union of the two, and has no rule.
  int other = -1;
  /// Whether a voxelize node makes the level, from points on the rows of `from`.
  bool is_voxels = false;
};

/// A kernel map. Without offsets it joins each row to itself, which serves a linear layer.
struct MapNode {
  int sources;
  int targets;
  MapRule rule;
  /// Whether a pool reads it. A convolution needs only its plan.
  bool is_pooled = false;
  /// The map that joins the same rows the other way round, as an input gradient does. It is -1 if a
  /// level may have a cell twice. With `is_mirrored`, that map has its taps in reverse order.
  int reverse = -1;
  bool is_mirrored = false;
};

enum class Op : std::uint8_t {
  features,
  constant,
  conv,
  batch_norm,
  layer_norm,
  instance_norm,
  activation,
  arithmetic,
  cat,
  slice,  ///< some channels, in any type
  dropout,
  detach,
  pool,
  global_pool,
  broadcast,        ///< gives each row of a level that of its cloud
  reduce_channels,  ///< a maximum passes no gradient
  dense,
  coordinates,  ///< a level's cells, as features
  voxelize,     ///< merges features by their points, and makes a level
  devoxelize,
  interpolate,
};

/// One operation and its result, [rows of `level`, channels]. Each kind uses a few of the members.
struct Node {
  Op op = Op::features;
  std::vector<int> inputs;
  int level = 0;
  int64_t channels = 0;
  DType dtype = DType::float32;

  int map = -1;
  /// Operands.
  int weight = -1;
  int bias = -1;
  int running_mean = -1;
  int running_variance = -1;
  int batches = -1;

  int64_t groups = 1;
  int64_t first_channel = 0;
  Activation activation;
  Arithmetic arithmetic = Arithmetic::add;
  Reduce reduce = Reduce::sum;
  double epsilon = 0;
  double momentum = 0;
  double probability = 0;
  /// Whether a batch norm uses the batch's statistics, and whether it turns to the running ones
  /// for fewer than two rows.
  bool training = false;
  bool falls_back = false;
  /// The dense grid. Without a shape it is the least that holds every row.
  Axes shape;
  Axes origin;
  Axes stride;
  bool channels_first = true;
  /// The grid of a node that reads points, which are its second input. It has a `stride` too.
  std::vector<double> voxel_size;

  /// The inputs that a gradient reaches. The cell that a point lies in has no derivative.
  std::span<const int> differentiable_inputs() const {
    return std::span(inputs).first(op == Op::voxelize || op == Op::devoxelize ? 1 : inputs.size());
  }
};

struct Graph {
  int axes = 0;
  /// What the coordinates of level 0 must satisfy. Node 0 is the features on that level.
  InputRule input;
  /// The number of clouds that the graph is right for, or 0 for any.
  int64_t clouds = 0;

  std::vector<Operand> operands;
  std::vector<LevelNode> levels;
  std::vector<MapNode> maps;
  std::vector<Node> nodes;
  /// The nodes, and the made levels, that a run returns.
  std::vector<int> results;
  std::vector<int> exported_levels;
};

/// Reads a graph, and checks every number and edge in it. Errors begin with `owner`. With a
/// `dtype`, every node has that type in place of its own.
Graph parse_graph(const char* owner, std::string_view text, std::optional<DType> dtype = {});

/// Gives each map its reverse, and adds those that the graph lacks.
Graph with_reverse_maps(Graph graph);

}  // namespace plait::detail::network
