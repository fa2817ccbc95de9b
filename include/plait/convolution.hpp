// Sparse convolution over a kernel map, and its gradients.
//
// Features are [rows, channels] and weights [K, C_in / groups, C_out], where K is the number of
// kernel offsets. All have one type: float16, bfloat16, float32 or float64. The 16-bit types are
// summed in float32. Results repeat bit for bit.
#pragma once

#include <optional>

#include "plait/array.hpp"

namespace plait {

namespace detail::conv {
class ConvTables;
}

/// The options of ConvPlan's constructor.
struct ConvPlanOptions {
  /// Whether the map's entries are checked, which waits for the stream. Without the check, an entry
  /// out of range counts as -1.
  bool validate = true;
};

/// A kernel map, checked and arranged for convolution.
///
/// One plan serves any channels and types on its device, from any thread. It keeps no reference to
/// the map, but the context's allocator must outlive it.
class ConvPlan {
 public:
  /// Builds the plan of a kernel map.
  /// @param context The device, stream and allocator.
  /// @param kernel_map [K, targets], int32 or int64: the source row that each target reads at each
  ///   kernel offset, or -1 for none.
  /// @param num_sources The number of rows that the features will have.
  /// @param options Whether to check the entries.
  ConvPlan(const Context& context, const View& kernel_map, std::int64_t num_sources,
           const ConvPlanOptions& options = {});
  /// Takes over the tables of `other`, which can no longer be used.
  ConvPlan(ConvPlan&& other) noexcept = default;
  /// Takes over the tables of `other`, and returns this plan.
  ConvPlan& operator=(ConvPlan&& other) noexcept;
  /// Returns the plan's memory to its allocator.
  ~ConvPlan();

  /// Returns K, the number of kernel offsets.
  std::int64_t kernel_volume() const;
  /// Returns the number of input rows.
  std::int64_t num_sources() const;
  /// Returns the number of output rows.
  std::int64_t num_targets() const;
  /// Returns the device that holds the plan.
  Device device() const;

  /// Inverts the map for the gradients, once, and waits for the stream. The first gradient does so
  /// by itself, so call this only to do the waiting earlier, such as before a graph capture.
  /// @param context A context on the plan's device.
  void prepare_gradients(const Context& context) const;

 private:
  friend class detail::conv::ConvTables;
  Array tables_;
};

/// The options of sparse_conv.
struct ConvOptions {
  /// A bias to add to every output row: [C_out], of the features' type.
  std::optional<View> bias = {};
  /// The number of channel groups. It must divide C_in and C_out.
  std::int64_t groups = 1;
  /// Whether a GPU may round float32 operands to TF32's 10 bits of mantissa.
  bool tf32 = false;
};

/// The options of the two gradients.
struct ConvGradOptions {
  /// The number of channel groups, as in the convolution.
  std::int64_t groups = 1;
  /// Whether a GPU may round float32 operands to TF32. Only the input gradient does so.
  bool tf32 = false;
};

/// Convolves features over a kernel map.
/// @param context The device, stream and allocator.
/// @param features [sources, C_in].
/// @param weights [K, C_in / groups, C_out].
/// @param plan The kernel map.
/// @param options The bias, groups and precision.
/// @return [targets, C_out]. Row j is the bias plus the sum over k of `features[kernel_map[k, j]]`
///   times `weights[k]`.
Array sparse_conv(const Context& context, const View& features, const View& weights,
                  const ConvPlan& plan, const ConvOptions& options = {});

/// Computes the gradient of sparse_conv with respect to its features.
/// @param context The device, stream and allocator.
/// @param output_grad The gradient of the output, [targets, C_out].
/// @param weights The convolution's weights, [K, C_in / groups, C_out].
/// @param plan The convolution's plan.
/// @param options The groups and precision.
/// @return [sources, C_in].
Array sparse_conv_input_grad(const Context& context, const View& output_grad, const View& weights,
                             const ConvPlan& plan, const ConvGradOptions& options = {});

/// Computes the gradient of sparse_conv with respect to its weights.
/// @param context The device, stream and allocator.
/// @param features The convolution's features, [sources, C_in].
/// @param output_grad The gradient of the output, [targets, C_out].
/// @param plan The convolution's plan.
/// @param options The groups.
/// @return [K, C_in / groups, C_out].
Array sparse_conv_weight_grad(const Context& context, const View& features, const View& output_grad,
                              const ConvPlan& plan, const ConvGradOptions& options = {});

}  // namespace plait
