// The network engine. A Program is a graph that is ready to run, and a Frame is one run of it.
#pragma once

#include <functional>
#include <memory>

#include "network/graph/schedule.hpp"
#include "network/workspace.hpp"

namespace plait::detail::network {

/// An operand in the type that a kernel wants: the caller's own array, or a converted copy.
struct Converted {
  View view;
  Array copy = {};
};

/// An array, or null. It keeps lists of mostly absent arrays small.
using SharedArray = std::shared_ptr<Array>;

/// A convolution's weights as its kernel reads them: packed for a GPU's tiled kernels, and
/// otherwise in the convolution's type.
struct ReadyWeights {
  std::unique_ptr<Converted> plain = {};
  SharedArray packed = {};
};

/// What a chain needs of its operands. What it does not need is null.
struct ChainConstants {
  ReadyWeights weights;
  /// The bias in the convolution's type, and its memory if that is not the operand's.
  const void* bias = nullptr;
  SharedArray bias_copy;
  /// Those of the running statistics, unless the run may change them or not use them.
  SharedArray coefficients;
  /// Whether the step runs as one product with its partner. The weights of each then hold its
  /// norm's scale, and one of the two is the other's shortcut.
  bool is_joined = false;
  bool is_shortcut = false;
};

/// The arguments of a run. The arrays must stay as they are until it ends, the levels also for a
/// backward pass.
struct Inputs {
  /// [N, C], of any floating type, with the rows in the user's order.
  View features;
  /// The graph's input level, and then each of its given levels.
  std::vector<Level> levels;
  std::span<const View> operands;
  /// What Program::prepare made of those operands, for a run with no backward pass. Without it, the
  /// run does that work itself.
  std::span<const ChainConstants> constants = {};
  /// For the features and then each operand, whether a backward pass will want its gradient. It is
  /// empty if there will be none.
  std::vector<bool> wants_gradient = {};
  /// Seeds dropout.
  uint64_t seed = 0;
  bool tf32 = false;
  /// How many copies of each exported level to make. They follow each other in the outputs.
  int level_copies = 1;
  /// If there is one, it gives the operands. The run calls it once the index work is queued, so
  /// that a GPU has that to do meanwhile.
  std::function<std::span<const View>()> describe_operands = {};
};

/// The graph's results, with their rows in the user's order, and its exported levels.
struct Outputs {
  std::vector<Array> results;
  std::vector<OwnedLevel> levels;
};

/// A checked graph with its schedule. It holds no array, and serves any device and thread.
class Program {
 public:
  explicit Program(Graph graph)
      : graph_(with_reverse_maps(std::move(graph))), schedule_(schedule_graph(graph_)) {}

  const Graph& graph() const { return graph_; }
  const Schedule& schedule() const { return schedule_; }

  /// Checks the number, shapes, types and device of the operands.
  void check_operands(const Operation& op, std::span<const View> operands) const;
  void check_operand(const Operation& op, size_t place, const View& given) const;
  /// For operands that never change, packs the weights and folds the running statistics once.
  /// The result may point into the operands.
  std::vector<ChainConstants> prepare(const Operation& op, std::span<const View> operands,
                                      bool tf32) const;

  /// Runs the graph, with no backward pass. Only the outputs, and on a GPU one slab, come from the
  /// operation's allocator.
  Outputs run(const Operation& op, SlabCache& slabs, const Inputs& inputs) const;

  /// What the runs with, or without, a backward pass have needed.
  Footprint& footprint(bool with_backward) const { return footprints_[with_backward ? 1 : 0]; }

 private:
  Graph graph_;
  Schedule schedule_;
  mutable Footprint footprints_[2];
};

}  // namespace plait::detail::network
