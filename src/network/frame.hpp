// One run of a network, with what its backward pass needs.
#pragma once

#include <map>

#include "network/geometry.hpp"
#include "network/points/points.hpp"
#include "plait/pooling.hpp"

namespace plait::detail::network {

/// A node's rows, in the sorted order of its level. Nodes and gradients that are equal share one.
using Value = SharedArray;

/// The gradients of the features and of each operand. One that was not wanted, or that no result
/// depends on, is null.
struct Gradients {
  Value features;
  std::vector<Value> operands;
};

/// For some operands, the shape of the packed array whose values they hold in another order or
/// shape. Their gradients have that array's shape and order.
using StoredShapes = std::map<int, Dims>;

/// What one step keeps for the backward pass.
struct Saved {
  /// The step's inputs. Those that are not needed, or that can be restored, are null.
  std::vector<Value> inputs;
  /// The value that a chain's epilogue was applied to.
  Value raw;
  /// The result of a chain that adds a residual and ends in a ReLU. The next layer needs it anyway.
  Value output;
  /// A norm's coefficients or moments, or the places of a pool's maxima.
  Value extra;
  bool batch_statistics = false;
  /// Where a node's points lie.
  std::shared_ptr<const VoxelRows> voxel_rows;
  std::shared_ptr<const InterpolationMap> point_map;
};

/// The program and the slabs must outlive it. One thread uses it at a time.
class Frame {
 public:
  /// Checks the inputs, and builds the levels.
  Frame(const Operation& op, const Program& program, SlabCache& slabs, const Inputs& inputs);

  /// Runs once, on the inputs that the constructor had.
  Outputs forward(const Operation& op, const Inputs& inputs);

  /// Whether a node depends on anything whose gradient is wanted.
  bool is_differentiable(int node) const { return differentiable_[node]; }

  /// Takes the gradient of each result, where an absent one is 0. It reads only the schedule's
  /// `backward_operands`. Unless it is told to `keep` the saved values, it frees them, and cannot
  /// run again.
  Gradients backward(const Operation& op, std::span<const View> operands,
                     std::span<const std::optional<View>> result_grads, bool keep,
                     const StoredShapes& stored = {});

 private:
  friend class ForwardPass;
  friend class BackwardPass;

  bool has_backward() const { return !wants_gradient_.empty(); }
  bool wants(int operand) const { return operand >= 0 && wants_gradient_[1 + operand]; }
  void find_differentiable();

  /// The operation, with the workspace as its allocator.
  Operation inner(const Operation& op) {
    return {op.context().with_allocator(workspace_), op.name()};
  }

  Shape shape_of(const Node& node) const { return {geometry_.rows(node.level), node.channels}; }
  Value allocate(const Operation& op, const Node& node) const;
  /// The user's row for each of a node's rows, if they differ.
  Integers order_of(const Node& node) const;
  /// The value of an input of arithmetic, spread over the rows and channels of its result.
  Matrix spread(int input, const Value& value, const Node& result) const;
  /// Where a dense node's grid lies.
  DenseOptions dense_options(const Node& node) const;
  uint64_t seed_of(int node) const { return seed_ + node; }

  const Program& program_;
  const Graph& graph_;
  std::vector<bool> wants_gradient_;
  std::vector<bool> differentiable_;
  DType features_type_;
  std::vector<DType> operand_types_;
  uint64_t seed_;
  bool tf32_;
  /// Everything below holds memory of the workspace, and so must be destroyed before it.
  Workspace workspace_;
  Geometry geometry_;
  /// One for each step, or none if no backward pass can run.
  std::vector<Saved> saved_;
};

}  // namespace plait::detail::network
