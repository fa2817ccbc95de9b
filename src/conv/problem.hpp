// The two products behind a convolution and its gradients: the implicit GEMM, and wgrad.
#pragma once

#include <type_traits>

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

  PLAIT_INLINE int32_t input_after(int tap, int32_t row) const {
    return next != nullptr ? next[tap * input_rows + row] : -1;
  }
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

  PLAIT_INLINE int64_t tap_size() const { return channels.in * channels.all_out(); }
};

/// Computes a product, whose output must not be empty.
PLAIT_PER_DEVICE(void multiply(const Operation& op, const ImplicitGemm& product))
PLAIT_PER_DEVICE(void multiply(const Operation& op, const Wgrad& product))

}  // namespace plait::detail::conv
