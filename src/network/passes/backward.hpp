// The backward pass: it visits a program's steps in reverse. A node's gradient has the node's own
// shape and type, and its terms are added in a fixed order.
#pragma once

#include "network/chain.hpp"
#include "network/frame.hpp"

namespace plait::detail::network {

class BackwardPass {
 public:
  BackwardPass(const Operation& op, Frame& frame, std::span<const View> operands,
               const StoredShapes& stored, std::vector<Saved>& saved);
  Gradients run(std::span<const std::optional<View>> result_grads, bool keep);

 private:
  static Value shared(Array array) { return std::make_shared<Array>(std::move(array)); }
  static Matrix matrix_of(const Value& value) { return value ? Matrix::of(*value) : Matrix{}; }
  bool flows_to(int node) const { return node >= 0 && frame_.is_differentiable(node); }
  void add_grad(int number, Value term);
  /// Room for a term of an operand's gradient, or nothing if that is not wanted.
  Value operand_term(int operand) const;
  Dims grad_shape(int operand) const;
  static Shape flat_shape(const View& array);
  void add_operand_term(int operand, const Value& term);
  void copy_to_operand(int operand, const View& grad);
  void import_grad(int number, const View& grad);
  /// Copies rows into a new gradient of `node`.
  Value copied(const Node& node, Matrix from) const;
  /// Adds a term that may have another type, more rows or more channels than the node.
  void add_reduced(int number, Value term);

  // Fused chains, in backward_chains.cpp
  ConvProduct input_product(const Node& conv) const;
  void prepare_weights(const std::vector<Step>& steps);
  /// Whether a chain's gradient is that of a whole `cat`, of which its epilogue reads some
  /// channels.
  bool reads_in_cat(int node) const;
  void run_chain(const Step& step, Saved& saved, Value grad, bool keep);
  /// Writes the value of a chain, from what it has kept.
  void restore_chain(int number, Matrix to) const;
  /// A value that the forward pass did not keep, since it is a chain's or the `cat` of chains'.
  Value restored(int number) const;
  void add_weight_grad(const Node& conv, const Array& features, const Array& grad);
  void run_conv(const Step& step, const Saved& saved, const Array& grad);

  // The other nodes, in backward_nodes.cpp
  void run_arithmetic(const Step& step, const Saved& saved, const Value& grad);
  void run_norm(const Step& step, const Saved& saved, const Value& grad);
  void run_at_points(const Step& step, const Saved& saved, const Array& grad);
  /// The gradient of the only differentiable input of a node that has no operands.
  Value input_grad(int number, const Saved& saved, const Value& grad);
  void run_node(const Step& step, const Saved& saved, const Value& grad);

  /// The first allocates from the caller's allocator, and the second from the workspace.
  const Operation& outer_;
  const Operation op_;
  Frame& frame_;
  const Graph& graph_;
  Geometry& geometry_;
  std::span<const View> operands_;
  const StoredShapes& stored_;
  std::vector<Saved>& saved_;
  Convolver convolver_;
  std::vector<Value> grads_;
  /// For each convolution, the weights of its input gradient.
  std::vector<ReadyWeights> weights_;
  std::vector<conv::PlannedSplit> splits_;
  Gradients gradients_;
};

}  // namespace plait::detail::network
