// The two products behind a convolution and its gradients: the implicit GEMM, and wgrad.
#pragma once

#include <optional>
#include <type_traits>
#include <vector>

#include "conv/inverse.hpp"

namespace plait::detail::conv {

/// The type in which values of T are summed.
template <class T>
using SumOf = std::conditional_t<std::is_same_v<T, double>, double, float>;

constexpr DType sum_type(DType dtype) { return dtype == DType::float64 ? dtype : DType::float32; }

struct Channels {
  int groups;
  /// The input and output channels of one group.
  int in;
  int out;

  PLAIT_INLINE int64_t all_in() const { return int64_t{groups} * in; }
  PLAIT_INLINE int64_t all_out() const { return int64_t{groups} * out; }
  PLAIT_INLINE bool depthwise() const { return in == 1 && out == 1; }
};

/// A view of the weights: an [in, out] matrix for each tap and group. The strides can transpose the
/// matrices and reverse the taps.
struct Weights {
  const void* data;
  int64_t tap_stride;
  int64_t group_stride;
  int64_t in_stride;
  int64_t out_stride;

  template <class T>
  PLAIT_INLINE T at(int64_t tap, int64_t group, int64_t in, int64_t out) const {
    return static_cast<const T*>(
        data)[tap * tap_stride + group * group_stride + in * in_stride + out * out_stride];
  }
};

/// A view of [K, C_in / groups, C_out] as weights.
Weights weights_of(const View& weights, const Channels& channels);
/// The same as the weights of the input gradient. `mirrored` also reverses the taps.
Weights transposed_weights_of(const View& weights, const Channels& channels, bool mirrored);
/// Checks that `groups` divides both counts, and that they are not too large.
Channels channels_of(const Operation& op, int64_t in, int64_t out, int64_t groups);

/// What a GPU's tiled kernels can do to the sums after the bias: `sum * scale + shift + residual`,
/// and then a ReLU. The arrays are aligned to 16 bytes, and each may be null.
struct FusedEpilogue {
  /// [groups * out], in the type of the sums. Both are there, or neither.
  const void* scale = nullptr;
  const void* shift = nullptr;
  /// Packed rows like the output's, but apart from them.
  const void* residual = nullptr;
  bool relu = false;

  PLAIT_INLINE bool is_empty() const { return scale == nullptr && residual == nullptr && !relu; }
};

/// A second input, with a row for each output row, whose product with one matrix is added to the
/// sums. That is the projection in a residual block. Its rows are packed, and whole 16-byte pieces.
struct Shortcut {
  const void* input = nullptr;
  int channels = 0;
  const void* packed_weights = nullptr;
  /// Two float32 vectors, [out], that are added too.
  const float* shifts[2] = {};
};

/// An implicit GEMM: each output row is the bias plus, for each tap, its input row times the tap's
/// weights. That is the convolution and, over the inverse map, its input gradient.
struct ImplicitGemm {
  TilesView tiles;
  /// [taps, input_rows]: the next input that the same output row has under the tap, or -1. It is
  /// null if no row has several, which only an inverse map can cause.
  const int32_t* next;
  DType dtype;
  bool tf32;
  Channels channels;
  const void* input;
  int64_t input_rows;
  Weights weights;
  /// [groups * out], or null for no bias.
  const void* bias;
  void* output;
  /// The values between the end of an output row and the next row.
  int64_t output_gap = 0;

  // Only a GPU takes these. See conv/cuda/kernels.hpp.
  /// Whether the weights are float32, and are rounded to a 16-bit `dtype` as they are packed.
  bool rounds_weights = false;
  FusedEpilogue epilogue = {};
  /// With one, the epilogue can only be a ReLU.
  Shortcut shortcut = {};
  /// The result of pack_weights, in place of `weights`.
  const void* packed_weights = nullptr;
  /// With packed weights, a word that is 0, and that nothing uses until the product has run. It is
  /// then 0 again.
  uint32_t* tickets = nullptr;

  PLAIT_INLINE int64_t output_stride() const { return channels.all_out() + output_gap; }
  PLAIT_INLINE int32_t input_after(int tap, int32_t row) const {
    return next != nullptr ? next[tap * input_rows + row] : -1;
  }
};

struct OutputStrides {
  int64_t tap;
  int64_t in;
  int64_t out;
};

/// How a weight gradient's work is divided. See conv/split_k.hpp.
struct PlannedSplit {
  /// The `starts` of its hits.
  const int64_t* hits;
  int waves;
  int slots;
  Scratch<int64_t> memory;
};

/// The weight gradient: for each tap, the sum over its hits of the outer product of a feature row
/// and a gradient row.
struct Wgrad {
  HitsView hits;
  DType dtype;
  Channels channels;
  const void* features;
  int64_t sources;
  const void* gradient;
  int64_t targets;
  /// [taps, in, groups * out]
  void* output;
  /// Whether the output has the type of the sums, and not `dtype`.
  bool keeps_sums = false;
  /// The output's strides, if it is not packed. It then has the same values in another order.
  std::optional<OutputStrides> strides = {};
  /// Splits that earlier products on this stream have planned. This one may add its own.
  std::vector<PlannedSplit>* splits = nullptr;

  OutputStrides output_strides() const {
    return strides.value_or(OutputStrides{tap_size(), channels.all_out(), 1});
  }
  DType output_type() const { return keeps_sums ? sum_type(dtype) : dtype; }
  PLAIT_INLINE int64_t tap_size() const { return channels.in * channels.all_out(); }
};

/// Computes a product, whose output must not be empty.
PLAIT_PER_DEVICE(void multiply(const Operation& op, const ImplicitGemm& product))
PLAIT_PER_DEVICE(void multiply(const Operation& op, const Wgrad& product))

}  // namespace plait::detail::conv
