// The order in which a graph runs: which nodes are fused, and when each buffer can be reused.
#pragma once

#include "network/graph/graph.hpp"

namespace plait::detail::network {

/// One node, or a fused chain of them: a convolution, a batch norm, an addition and an activation,
/// in that order, of which any may be missing.
struct Step {
  /// The last node, whose value the step makes.
  int output;
  /// The nodes whose values it reads. A chain's are its source and then any residual.
  std::vector<int> inputs;

  bool is_chain = false;
  int conv = -1;
  int norm = -1;
  Activation activation = {};
  /// If a `cat` is the only reader of a convolution's chain, that node and the chain's first
  /// channel in it. The chain's value is then written in its place.
  int cat = -1;
  int64_t cat_channel = 0;
  /// Whether the value is one of the graph's results, and has no other reader.
  bool is_only_result = false;

  /// In a residual block with a projection, two chains have a convolution and a norm, and the first
  /// is only the residual of the second. Each then names the other's step, and a GPU may run both
  /// at once.
  int partner = -1;

  /// The values and the maps that no later step reads.
  std::vector<int> finished_values = {};
  std::vector<int> finished_maps = {};

  int residual() const { return is_chain && inputs.size() > 1 ? inputs[1] : -1; }
  /// The node that holds the step's map, if it has one.
  int first() const { return conv >= 0 ? conv : output; }
};

struct Schedule {
  std::vector<Step> steps;
  /// For each node, the step whose output it is, or -1.
  std::vector<int> step_of;
  /// Whether each level is needed.
  std::vector<bool> builds_level;
  /// The operands that a backward pass reads. One may be listed several times.
  std::vector<int> backward_operands = {};
};

/// Leaves out the nodes that affect neither a result nor a running statistic.
Schedule schedule_graph(const Graph& graph);

}  // namespace plait::detail::network
