// The operators, as the GPU's kernels apply them.
#pragma once

#include "permute/operators.hpp"

namespace plait::detail::permutation {

/// Applies any operator. It is not inlined, so that all kernels share one copy of the 26 formulas.
template <class T>
static __device__ __noinline__ T apply(UnaryOp op, T value) {
  visit_operator<T>(op, [&](auto function) { value = function(value); });
  return value;
}

/// Applies an operator to each value. The operators that cost less than a call are inlined.
template <class T, int Width>
__device__ __forceinline__ void apply_to_all(UnaryOp op, T (&values)[Width]) {
  const auto each = [&](auto function) {
#pragma unroll
    for (T& value : values) value = function(value);
  };
  if (op == UnaryOp::identity) return;
  if (op == UnaryOp::relu) return visit_operator<T>(UnaryOp::relu, each);
  if (op == UnaryOp::abs) return visit_operator<T>(UnaryOp::abs, each);
  if (op == UnaryOp::neg) return visit_operator<T>(UnaryOp::neg, each);
  if constexpr (std::is_same_v<T, float>) {
    if (op == UnaryOp::exp) return visit_operator<T>(UnaryOp::exp, each);
  }
  each([&](T value) { return apply(op, value); });
}

}  // namespace plait::detail::permutation
