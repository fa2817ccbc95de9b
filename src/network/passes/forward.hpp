// The forward pass: it runs a program's steps in order, and frees each value after its last reader.
#pragma once

#include "network/chain.hpp"
#include "network/frame.hpp"

namespace plait::detail::network {

class ForwardPass {
 public:
  ForwardPass(const Operation& op, Frame& frame, const Inputs& inputs);
  Outputs run();

 private:
  void free_after(const Step& step);
  const ChainConstants& constants_of(size_t step) const;
  std::vector<MapUse> map_uses() const;
  /// Queues index work, which a GPU then does while the host looks at the operands.
  void plan_first_layers(const std::vector<Step>& steps);
  const Array& input(const Step& step, int place = 0) const { return *values_[step.inputs[place]]; }
  void save_input(const Step& step, Saved& saved, int place = 0) const;
  static Value shared(Array array) { return std::make_shared<Array>(std::move(array)); }
  /// A node's memory. That of a `cat` may hold some of its parts already, which then have no value.
  const Value& room_for(int number);
  Array export_node(int number);
  std::vector<OwnedLevel> export_levels() const;

  // Fused chains, in forward_chains.cpp
  /// Whether the backward pass can get a node's value from what other steps keep, by one pass.
  bool is_restorable(int node) const;
  /// Whether a value is so small that the launch which restores it would cost more than its memory.
  bool is_worth_keeping(const Array& value) const;
  bool is_restorable_chain(int node) const;
  bool uses_batch_statistics(const Node& norm) const;
  /// The columns of its `cat` that a chain writes, in place of a value of its own.
  Matrix place_in_cat(const Step& step);
  /// Runs a convolution whose result is that of `step` if it `is_final`. That may go straight to
  /// the caller, or into a `cat`, and is then null.
  Value convolve(const Node& conv, const Array& input, const ChainConstants& constants,
                 const Step& step, const Epilogue& epilogue, bool is_final,
                 const conv::Shortcut& shortcut = {});
  /// Runs two partners as one product.
  Value run_joined(size_t first, size_t second);
  Value run_chain(size_t number, const Step& step, Saved& saved);

  // The other nodes, in forward_nodes.cpp
  static Value kept(Pooled pooled, Saved& saved);
  /// The least grid that holds every row of a dense node. It waits for the cells.
  Dims least_grid(const Node& node) const;
  const Level& level_of_input(const Step& step, int place) const;
  Value merge_points(const Step& step, Saved& saved);
  Value read_at_points(const Step& step, Saved& saved);
  /// The nodes whose function allocates their result.
  Value run_node(const Step& step, Saved& saved);
  void fill_node(const Step& step, Saved& saved, Matrix output);

  /// The first allocates from the caller's allocator, and the second from the workspace.
  const Operation& outer_;
  const Operation op_;
  Frame& frame_;
  const Graph& graph_;
  Geometry& geometry_;
  const Inputs& inputs_;
  std::span<const View> operands_;
  Convolver convolver_;
  /// What the run has made of the operands itself, for each step.
  std::vector<ChainConstants> own_constants_;
  std::vector<Value> values_;
  /// Whether each value is a result already, in the caller's memory and the user's order.
  std::vector<bool> is_exported_;
  std::vector<Saved> saved_;
  /// Whether the backward pass will visit the current step.
  bool keeps_ = false;
};

}  // namespace plait::detail::network
