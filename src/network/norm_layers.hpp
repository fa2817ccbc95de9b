// A batch norm or an instance norm by itself, on the engine's kernels, for layers that are not
// compiled.
#pragma once

#include <optional>

#include "network/kernels/kernels.hpp"

namespace plait::detail::network {

/// A batch norm's contiguous arrays, which may each be absent. The vectors are [C].
struct NormOperands {
  std::optional<View> weight;
  std::optional<View> bias;
  std::optional<View> running_mean;
  std::optional<View> running_variance;
  /// The int64 count of batches.
  std::optional<View> batches;
};

struct NormOptions {
  /// Whether the rows' own statistics are used. The running ones and the count are then updated.
  bool batch_statistics;
  double epsilon;
  /// As in BatchNorm. A plain average needs the count.
  double momentum;
  /// Whether a backward pass will need the coefficients.
  bool keep;
  /// Whether a ReLU follows, in the same pass.
  bool relu = false;
};

struct Normalized {
  Array values;
  /// [4, C], whose rows `Coefficient` names.
  std::optional<Array> coefficients;
};

/// Normalises each channel of `features`, [N, C]. The result has their type.
Normalized normalize_batch(const Operation& op, const View& features, const NormOperands& operands,
                           const NormOptions& options);

/// Which gradients to compute.
struct NormWanted {
  bool features;
  bool weight;
  bool bias;
};

/// Those of the weight and the bias have the type of the coefficients.
struct NormGradients {
  std::optional<Array> features;
  std::optional<Array> weight;
  std::optional<Array> bias;
};

/// The backward pass, from the features and the coefficients of normalize_batch.
NormGradients normalize_batch_grad(const Operation& op, const View& output_grad,
                                   const View& features, const View& coefficients,
                                   bool batch_statistics, NormWanted wanted, bool relu = false);

/// Features in clouds, and the weight of their instance norm. The B + 1 `boundaries` and any
/// `order` are as in segment_reduce, leave out no row, and are trusted.
struct Instances {
  View features;
  View boundaries;
  std::optional<View> order;
  std::optional<View> weight;
};

/// Normalises each channel of each cloud. The coefficients are the moments of an InstanceNorm.
Normalized normalize_instances(const Operation& op, const Instances& instances,
                               const std::optional<View>& bias, double epsilon);
NormGradients normalize_instances_grad(const Operation& op, const View& output_grad,
                                       const Instances& instances, const View& moments,
                                       NormWanted wanted);

}  // namespace plait::detail::network
