// Simplifies a permutation: drops axes of extent 1, fuses neighbours and widens the elements.
#include "permute/problem.hpp"

#include <algorithm>
#include <utility>

#include "permute/operators.hpp"

namespace plait::detail::permutation {
namespace {

int alignment_at(const void* address) { return alignment_of(reinterpret_cast<uintptr_t>(address)); }

/// Sorts the axes by output stride, and fuses neighbours that are evenly spaced on both sides.
void sort_and_fuse(Layout& layout) {
  std::sort(layout.axes, layout.axes + layout.rank,
            [](const Axis& a, const Axis& b) { return a.to < b.to; });
  int kept = 0;
  for (int k = 0; k < layout.rank; ++k) {
    const Axis axis = std::exchange(layout.axes[k], {});
    if (axis.extent == 1) continue;
    Axis& last = layout.axes[max(kept - 1, 0)];
    if (kept > 0 && axis.from == last.from * last.extent && axis.to == last.to * last.extent) {
      last.extent *= axis.extent;
    } else {
      layout.axes[kept++] = axis;
    }
  }
  if (kept == 0) layout.axes[kept++] = {1, 1, 1};
  layout.rank = kept;
}

/// Gives a plain move the widest elements that it allows. It makes the bytes of an element an axis,
/// fuses again, and takes up to 16 bytes of the fastest axis as the new element.
void widen(Layout& layout, bool reads) {
  const int64_t size = layout.to_size;
  for (Axis& axis : std::span(layout.axes, layout.rank)) {
    axis = {axis.extent, axis.from * size, axis.to * size};
  }
  layout.axes[layout.rank++] = {size, reads ? 1 : 0, 1};
  sort_and_fuse(layout);

  Axis& first = layout.axes[0];
  const std::span others(layout.axes + 1, layout.rank - 1);
  const bool kept = first.to == 1 && (first.from == 1 || !reads);
  uint64_t bits = (kept ? first.extent : 1) | 16 | layout.from_alignment | layout.to_alignment;
  for (const Axis& axis : others) bits |= axis.from | axis.to;
  const int width = alignment_of(bits);
  first.extent /= width;
  for (Axis& axis : others) axis = {axis.extent, axis.from / width, axis.to / width};
  layout.from_size = layout.to_size = width;
  sort_and_fuse(layout);
}

}  // namespace

int64_t Layout::count() const {
  int64_t product = 1;
  for (int k = 0; k < rank; ++k) product *= axes[k].extent;
  return product;
}

Problem problem_of(const View& from, const View& to, UnaryOp op, std::complex<double> alpha,
                   std::complex<double> beta) {
  if (op == UnaryOp::conj && from.dtype() < DType::complex64) op = UnaryOp::identity;
  const bool reads = alpha != 0.0;
  const bool moves = op == UnaryOp::identity && alpha == 1.0 && from.dtype() == to.dtype();

  Problem problem;
  if (!reads) {
    // The first term is then -0, the one number that changes nothing to which it is added.
    op = UnaryOp::identity;
    alpha = -0.0;
  }
  const bool plain = beta == 0.0 && (moves || !reads);
  problem.transform = {plain,        from.dtype(), to.dtype(),  op,
                       alpha.real(), alpha.imag(), beta.real(), beta.imag()};
  problem.from = reads ? static_cast<const char*>(from.data()) : nullptr;
  problem.to = static_cast<char*>(to.mutable_data());
  Layout& layout = problem.layout;
  layout.disjoint = beta != 0.0 || (!plain && to.device().is_cuda() &&
                                    !has_typed_kernels(from.dtype(), to.dtype()));
  layout.from_size = size_of(from.dtype());
  layout.to_size = size_of(to.dtype());
  for (int k = 0; k < to.rank(); ++k) {
    Axis axis{to.shape()[k], reads ? from.strides()[k] : 0, to.strides()[k]};
    if (axis.extent == 1) continue;
    if (axis.to < 0) {
      problem.from += (axis.extent - 1) * axis.from * layout.from_size;
      problem.to += (axis.extent - 1) * axis.to * layout.to_size;
      axis = {axis.extent, -axis.from, -axis.to};
    }
    layout.axes[layout.rank++] = axis;
  }
  layout.from_alignment = alignment_at(problem.from);
  layout.to_alignment = alignment_at(problem.to);
  if (problem.transform.plain) {
    widen(layout, reads);
  } else {
    sort_and_fuse(layout);
  }
  return problem;
}

}  // namespace plait::detail::permutation
