// New values on a tensor's pattern: given ones, the sampled product (SDDMM), and softmax.
// docs/sparse-gradients.md has the rules.
#pragma once

#include "plait/sparse.hpp"

namespace plait::sparse {

/// Puts other values on a tensor's pattern. It reads and copies nothing.
/// @param a The tensor whose format and indices to use.
/// @param values A packed array of `a.nse()` values on the device of `a`, in the order of `val`.
/// @return A tensor that borrows `values` and the indices of `a`, which must outlive it.
Tensor with_values(const Tensor& a, const View& values);

/// Computes the elements of `x` times the transpose of `y` for which a tensor has slots. Repeating
/// the call gives the same bits.
/// @param context The device, stream and allocator to use.
/// @param a A tensor of shape [..., m, n], in any format.
/// @param x A dense array, [..., m, d]. Its batch axes broadcast to those of `a`.
/// @param y A dense array, [..., n, d]. Its batch axes broadcast to those of `a`.
/// @return For each slot of `a.val()`, the sum over k of x[i, k] * y[j, k]. Slots outside the
/// tensor
///   and the fillers of a DELTA level get 0. The type is that of `x` times `y` in NumPy.
Array sddmm(const Context& context, const Tensor& a, const View& x, const View& y);

/// Computes the softmax of each row's entries. Padding takes no part, and stays 0.
/// @param context The device, stream and allocator to use.
/// @param a A tensor of real values in any format, which does not repeat a coordinate.
/// @param axis The axis along which a row runs. A negative one counts from the end.
/// @return A tensor that borrows the indices of `a`, which must outlive it. Integers give float64.
Tensor softmax(const Context& context, const Tensor& a, int axis = -1);

}  // namespace plait::sparse
