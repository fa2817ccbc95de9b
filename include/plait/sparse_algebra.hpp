// Everyday algebra on sparse tensors of any format. docs/sparse-algebra.md has the rules.
//
// An entry is a stored element other than padding. Types promote as in NumPy. Every result but that
// of `transpose` owns its arrays, and has int64 indices if int32 would not hold them.
#pragma once

#include <complex>
#include <variant>

#include "plait/error.hpp"
#include "plait/sparse.hpp"

namespace plait::sparse {

/// Reorders the dimensions, and leaves the levels as they are, so that CSR becomes CSC.
/// @param context The device, stream and allocator to use.
/// @param a The tensor.
/// @param axes For each dimension of the result, the one of `a` that it is. A negative one counts
///   from the end.
/// @return A tensor that borrows the arrays of `a`. If a BATCH dimension moves, it is instead a
///   copy with DENSE levels in place of the BATCH levels.
Tensor transpose(const Context& context, const Tensor& a, const Dims& axes);
/// Returns the transpose of `a` that reverses its dimensions, made with `context`.
Tensor transpose(const Context& context, const Tensor& a);

/// The element that each slot of a tensor's `val` stands for.
struct SlotCoordinates {
  /// [nse, rank], of the tensor's index type. The row of a slot outside the tensor is 0.
  Array coordinates;
  /// [nse], bool. It is false for the slots of a padded format that lie outside the tensor.
  Array mask;
};
/// Returns the coordinates of the stored values of `a`, computed with `context`.
SlotCoordinates coordinates(const Context& context, const Tensor& a);

/// Returns `-a`, with the same pattern, computed with `context`.
Tensor negative(const Context& context, const Tensor& a);
/// Returns the magnitudes of `a`, which are real, with the same pattern, computed with `context`.
Tensor abs(const Context& context, const Tensor& a);
/// Returns the complex conjugate of `a`, with the same pattern, computed with `context`.
Tensor conj(const Context& context, const Tensor& a);

/// A plain number. Like one of Python in NumPy, it takes the precision of the tensor that it meets.
using Scalar = std::variant<std::int64_t, double, std::complex<double>>;

/// Returns `a` times the number `s`, with the same pattern, computed with `context`. Padding stays
/// 0 even if `s` is infinite or NaN.
Tensor multiply(const Context& context, const Tensor& a, const Scalar& s);
/// Returns `a` over the number `s`, with the same pattern, computed with `context`. Integers give
/// float64, and padding stays 0.
Tensor divide(const Context& context, const Tensor& a, const Scalar& s);

/// Multiplies each entry by the element of a dense array at its place.
/// @param context The device, stream and allocator to use.
/// @param a The tensor.
/// @param b An array that broadcasts to the shape of `a`. One of no axes may lie in host memory.
/// @return The products, with the pattern of `a`.
Tensor multiply(const Context& context, const Tensor& a, const View& b);
/// Divides each entry by the element of a dense array at its place.
/// @param context The device, stream and allocator to use.
/// @param a The tensor.
/// @param b An array that broadcasts to the shape of `a`. One of no axes may lie in host memory.
/// @return The quotients, with the pattern of `a`. Integers give float64.
Tensor divide(const Context& context, const Tensor& a, const View& b);

/// Adds two tensors.
/// @param context The device, stream and allocator to use.
/// @param a The first tensor, whose format the result has.
/// @param b A tensor of the same shape, in any format.
/// @return The sum, which has an entry wherever either has one, even if the two cancel.
Tensor add(const Context& context, const Tensor& a, const Tensor& b);
/// Subtracts one tensor from another.
/// @param context The device, stream and allocator to use.
/// @param a The first tensor, whose format the result has.
/// @param b A tensor of the same shape, in any format.
/// @return `a - b`, which has an entry wherever either has one, even if the two cancel.
Tensor subtract(const Context& context, const Tensor& a, const Tensor& b);
/// Multiplies two tensors element by element.
/// @param context The device, stream and allocator to use.
/// @param a The first tensor, whose format the result has.
/// @param b A tensor of the same shape, in any format.
/// @return The products, with an entry wherever both have one.
Tensor multiply(const Context& context, const Tensor& a, const Tensor& b);

/// Sums over some dimensions, in a fixed order. Floating values are added in float64.
/// @param context The device, stream and allocator to use.
/// @param a The tensor.
/// @param axis The dimensions to sum over. A negative one counts from the end.
/// @return A dense array with the other dimensions, of the type of `a`. Integers give int64.
Array sum(const Context& context, const Tensor& a, const Dims& axis);
/// Returns the sum of all the elements of `a` as an array of no axes, computed with `context`.
Array sum(const Context& context, const Tensor& a);

/// Reads a diagonal of a matrix, or of each matrix in the last two dimensions.
/// @param context The device, stream and allocator to use.
/// @param a A tensor of two or more dimensions.
/// @param k The diagonal, as its column less its row.
/// @return A dense array whose last axis runs along the diagonal.
Array diagonal(const Context& context, const Tensor& a, std::int64_t k = 0);
/// Keeps the lower triangle of a matrix, or of each matrix in the last two dimensions.
/// @param context The device, stream and allocator to use.
/// @param a A tensor of two or more dimensions.
/// @param k The highest diagonal to keep, as its column less its row.
/// @return The entries on and below it, in the format of `a`.
Tensor tril(const Context& context, const Tensor& a, std::int64_t k = 0);
/// Keeps the upper triangle of a matrix, or of each matrix in the last two dimensions.
/// @param context The device, stream and allocator to use.
/// @param a A tensor of two or more dimensions.
/// @param k The lowest diagonal to keep, as its column less its row.
/// @return The entries on and above it, in the format of `a`.
Tensor triu(const Context& context, const Tensor& a, std::int64_t k = 0);

/// Thrown when a subscript lies outside its dimension, or when there are too many.
class IndexError : public ValueError {
 public:
  using ValueError::ValueError;
};

/// Evenly spaced coordinates, as in Python. The default is the whole dimension.
struct Slice {
  /// The first coordinate. A negative one counts from the end.
  std::optional<std::int64_t> start = {};
  /// The coordinate before which the slice ends. A negative one counts from the end.
  std::optional<std::int64_t> stop = {};
  /// The distance between coordinates, which may be negative but not 0.
  std::int64_t step = 1;
};
/// Stands for all the dimensions that have no subscript of their own.
struct Ellipsis {};
/// What to take of one dimension: a coordinate, a slice, or a list of coordinates. A list is an
/// int32 or int64 vector, on the tensor's device or in host memory, and may have repeats.
using Subscript = std::variant<std::int64_t, Slice, View, Ellipsis>;

/// Takes a part of a tensor, by NumPy's rules of indexing.
/// @param context The device, stream and allocator to use.
/// @param a The tensor.
/// @param subscripts Those of the leading dimensions. At most one may be a list.
/// @return A copy of the part. It has the format of `a` if it has as many dimensions, and is
///   otherwise COO, or in the format Scalar if no dimension is left.
Tensor index(const Context& context, const Tensor& a, std::span<const Subscript> subscripts);

}  // namespace plait::sparse
