// Exact neighbours in 1 to 3 dimensions. References are sorted along a Hilbert curve and cut into
// leaves, under a complete tree of bounding boxes. The order only affects speed.
//
// A box's distance is that of its nearest point, by the same chain of operations as a reference's.
// Rounding is monotonic, so no reference in the box is nearer. With the least index in the box, it
// makes a pair that no reference in the box comes before: pruning is exact, ties included.
#pragma once

#include "core/operation.hpp"
#include "knn/spatial/order.hpp"
#include "knn/spatial/tree.hpp"

namespace plait::detail::neighbors {

struct SpatialIndex {
  /// Only compared, to recognise a search of the references among themselves.
  const void* source = nullptr;
  Array grid;
  CurveOrder references;
  TreeShape shape{};
  Array leaves;
  Array nodes;
};

/// With `keep`, the arrays are results and not scratch. Neither function waits for the GPU.
SpatialIndex build_spatial_index(const Operation& op, const Clouds& references, bool keep);

/// For one query or more, and one reference or more.
void search_spatial(const Operation& op, const SpatialIndex& index, const SearchProblem& problem);

/// `order` lists the references along the curve.
PLAIT_PER_DEVICE(void build_tree(const Operation& op, const Clouds& references,
                                 const int32_t* order, const Tree& tree))

PLAIT_PER_DEVICE(void search_tree(const Operation& op, const TreeSearch& search))

}  // namespace plait::detail::neighbors
