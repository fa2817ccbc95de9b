// The spatial index, for exact neighbours in 1 to 3 dimensions. It is a bounding volume hierarchy
// (BVH): references are sorted along a Hilbert curve and cut into leaves, under a complete tree of
// boxes. The order affects speed only.
//
// A box's distance is that of its nearest point, by the same operations as a reference's. Rounding
// is monotonic, so no reference in the box is nearer. With the least index in the box, that
// distance makes a pair that no reference in the box comes before. So pruning is exact, ties
// included.
#pragma once

#include "core/operation.hpp"
#include "knn/spatial/grid.hpp"
#include "knn/spatial/tree.hpp"

namespace plait::detail::neighbors {

/// Points in the order of a Hilbert curve.
struct CurveOrder {
  /// Each row's int64 key.
  Array keys;
  /// The rows of each cloud, sorted by key. They are int32 where they fit.
  Array rows;
};

struct SpatialIndex {
  /// The references' address. It is only compared, to recognise a search of the references among
  /// themselves.
  const void* source = nullptr;
  Array grid;
  CurveOrder references;
  TreeShape shape{};
  Array leaves;
  Array nodes;

  Tree tree() const { return {shape, leaves.mutable_data(), nodes.mutable_data()}; }
};

/// Builds the index. With `keep` it may outlive the operation. It leaves out the references that
/// are not `allowed`, unless that is null. It does not wait for the GPU.
SpatialIndex build_spatial_index(const Operation& op, const Clouds& given, bool keep,
                                 const uint8_t* allowed = nullptr);

/// Puts a problem's queries in order. `own` gets the memory that this takes.
TreeSearch tree_search(const Operation& op, const SpatialIndex& index, const SearchProblem& problem,
                       CurveOrder& own);

/// Searches for one query or more, among one reference or more. It does not wait for the GPU.
void search_spatial(const Operation& op, const SpatialIndex& index, const SearchProblem& problem);

/// Fills the leaves and boxes. `order` lists the references along the curve.
PLAIT_PER_DEVICE(void build_tree(const Operation& op, const Clouds& references,
                                 const int32_t* order, const Tree& tree))

PLAIT_PER_DEVICE(void search_tree(const Operation& op, const TreeSearch& search))

}  // namespace plait::detail::neighbors
