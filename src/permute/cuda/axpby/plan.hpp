// The plans of the GPU's axpby kernels, which write each element once and so can accumulate.
#pragma once

#include "permute/cuda/choose_plan.hpp"

namespace plait::detail::permutation {

/// The plan of a tiled transpose in which each element belongs to one tile.
struct DisjointPlan {
  TiledPlan tiled;
  Overlaps overlaps;
  /// The most lines that a packed output row touches.
  FastDivmod lines;
};

/// The same for the unaligned transpose.
struct DisjointRunsPlan {
  UnalignedPlan unaligned;
  /// The most lines that an output run touches, and the chunks in the most sectors that it does.
  FastDivmod lines;
  FastDivmod chunks;
};

using AxpbyPlan = std::variant<DirectPlan, DisjointPlan, DisjointRunsPlan>;

/// Whether there is a kernel with vector stores. Wider elements need them less.
constexpr bool has_vector_axpby(int from_size, int to_size) { return max(from_size, to_size) <= 4; }

/// Plans a disjoint layout's tile, if tiled_plan can. A kind of store that has no kernel becomes a
/// store of one element.
std::optional<DisjointPlan> disjoint_plan(const Layout& layout, const Tile& tile,
                                          TiledOptions options);
/// Completes an unaligned plan of a disjoint layout.
DisjointRunsPlan disjoint_runs_plan(const UnalignedPlan& plan);
/// Plans the kernel that is expected to be fastest for a disjoint layout.
AxpbyPlan choose_axpby_plan(const Layout& layout);

}  // namespace plait::detail::permutation
