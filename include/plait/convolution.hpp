// Sparse convolution over a kernel map, and its gradients.
//
// Features are [rows, channels] and weights [K, C_in / groups, C_out], all of one type: float16,
// bfloat16, float32 or float64. The 16-bit types are summed in float32. Results repeat bit for bit.
#pragma once

#include <optional>

#include "plait/array.hpp"

namespace plait {

namespace detail::conv {
class ConvTables;
}

struct ConvPlanOptions {
  /// Checking waits for the stream. Unchecked, an entry out of range counts as -1.
  bool validate = true;
};

/// A kernel map, checked and arranged for convolution. It serves any channels and types on its
/// device, from any thread. It keeps no reference to the map; the allocator must outlive it.
class ConvPlan {
 public:
  /// `kernel_map` is [K, targets], int32 or int64: a source row, or -1 for none.
  ConvPlan(const Context& context, const View& kernel_map, std::int64_t num_sources,
           const ConvPlanOptions& options = {});
  ConvPlan(ConvPlan&& other) noexcept = default;
  ConvPlan& operator=(ConvPlan&& other) noexcept;
  ~ConvPlan();

  std::int64_t kernel_volume() const;
  std::int64_t num_sources() const;
  std::int64_t num_targets() const;
  Device device() const;

  /// Inverts the map, once, and waits for the stream. The first gradient does so by itself.
  void prepare_gradients(const Context& context) const;

 private:
  friend class detail::conv::ConvTables;
  Array tables_;
};

struct ConvOptions {
  /// [C_out], of the features' type.
  std::optional<View> bias = {};
  std::int64_t groups = 1;
  /// Lets a GPU round float32 operands to TF32's 10 bits of mantissa.
  bool tf32 = false;
};

struct ConvGradOptions {
  std::int64_t groups = 1;
  bool tf32 = false;
};

/// [targets, C_out]: row j is bias + the sum over k of features[kernel_map[k, j]] times weights[k].
Array sparse_conv(const Context& context, const View& features, const View& weights,
                  const ConvPlan& plan, const ConvOptions& options = {});

/// The gradient of the features, [sources, C_in], from that of the output, [targets, C_out].
Array sparse_conv_input_grad(const Context& context, const View& output_grad, const View& weights,
                             const ConvPlan& plan, const ConvGradOptions& options = {});

/// The gradient of the weights, [K, C_in / groups, C_out].
Array sparse_conv_weight_grad(const Context& context, const View& features, const View& output_grad,
                              const ConvPlan& plan, const ConvGradOptions& options = {});

}  // namespace plait
