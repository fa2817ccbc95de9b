// A permutation reduced to what kernels need: a few strided axes, two pointers and a transform.
#pragma once

#include "core/portable.hpp"
#include "plait/permute.hpp"

namespace plait::detail::permutation {

/// The most axes in a layout. Those of extent 1 are dropped, which leaves at most 62, and one more
/// is needed for the bytes of an element.
inline constexpr int max_axes = 64;

/// An axis, with its strides in the input (`from`) and in the output (`to`), counted in elements.
struct Axis {
  int64_t extent;
  int64_t from;
  int64_t to;
  friend bool operator==(const Axis&, const Axis&) = default;
};

/// The axes, element sizes and alignments of a permutation, which are all that a plan depends on.
/// Axes are sorted by their output stride, which is positive, and neighbours that are evenly spaced
/// on both sides are fused. There is at least one.
struct Layout {
  int rank = 0;
  int from_size = 1;
  int to_size = 1;
  /// The largest power of two, up to `max_alignment`, that divides each address.
  int from_alignment = 1;
  int to_alignment = 1;
  /// Whether the plan must write each element once, although its tiles overlap.
  bool disjoint = false;
  Axis axes[max_axes] = {};

  static constexpr int max_alignment = 128;
  int64_t count() const;
  friend bool operator==(const Layout&, const Layout&) = default;
};

/// What is done to each element. `real` and `imaginary` are the parts of alpha.
struct Transform {
  /// Whether bits are only moved, in elements of the layout's size. The other members then do not
  /// matter.
  bool plain = true;
  DType from = DType::uint8;
  DType to = DType::uint8;
  UnaryOp op = UnaryOp::identity;
  double real = 1;
  double imaginary = 0;
  double beta_real = 0;
  double beta_imaginary = 0;

  PLAIT_INLINE bool accumulates() const { return beta_real != 0 || beta_imaginary != 0; }
};

/// One call of a permutation.
struct Problem {
  Layout layout;
  Transform transform;
  /// Null if the input is not read, and counts as zeros.
  const char* from = nullptr;
  char* to = nullptr;
};

/// Returns the problem for two checked views of one shape, which is not empty. A plain move gets
/// the widest elements, up to 16 bytes, that its strides and addresses allow.
Problem problem_of(const View& from, const View& to, UnaryOp op, std::complex<double> alpha,
                   std::complex<double> beta = 0);

/// The largest power of two that divides `bits`, up to Layout::max_alignment.
PLAIT_INLINE int alignment_of(uint64_t bits) {
  bits |= Layout::max_alignment;
  return static_cast<int>(bits & (0 - bits));
}

}  // namespace plait::detail::permutation
