// Builds the spatial index and starts its searches. Both first put their points in curve order.
#include "knn/spatial/spatial.hpp"

#include "curve/keys.hpp"
#include "knn/tuning.hpp"
#include "knn/working.hpp"
#include "primitives/copy.hpp"
#include "primitives/sort/rows.hpp"

namespace plait::detail::neighbors {
namespace {

Array allocate(const Operation& op, bool keep, DType dtype, const Dims& shape) {
  return keep ? op.result(dtype, shape) : op.scratch(dtype, shape);
}

Array keys_of(const Operation& op, const Clouds& points, const Array& grid, bool keep) {
  const auto* const fitted = static_cast<const CellGrid*>(grid.data());
  Array keys = allocate(op, keep, DType::int64, {points.count()});
  if (points.dims == 1) {
    PLAIT_ON_DEVICE(find_cells, op, points, fitted, sink_of(keys));
    return keys;
  }
  const Array cells = op.scratch(DType::int32, {points.count(), points.dims});
  PLAIT_ON_DEVICE(find_cells, op, points, fitted, sink_of(cells));
  const Clouds one{cells.data(), DType::int32, points.dims, {{}, 1, points.count()}};
  const int depth = CellGrid::depth_for(points.dims);
  PLAIT_USING_SUBJECT(curves);
  PLAIT_ON_DEVICE(encode_cells, op, {one, depth, Curve::hilbert, keys.mutable_data<int64_t>()},
                  false);
  return keys;
}

Array rows_by_key(const Operation& op, const Clouds& points, const Array& keys, bool keep) {
  const DType dtype = points.count() > INT32_MAX ? DType::int64 : DType::int32;
  Array rows = allocate(op, keep, dtype, {points.count()});
  Box bounds{};
  bounds.high[0] = static_cast<int64_t>(low_bits(points.dims * CellGrid::depth_for(points.dims)));
  const Clouds column{keys.data(), DType::int64, 1, points.batches};
  PLAIT_ON_DEVICE(sort_rows, op, {column, sink_of(rows), bounds});
  return rows;
}

}  // namespace

SpatialIndex build_spatial_index(const Operation& op, const Clouds& given, bool keep,
                                 const uint8_t* allowed) {
  SpatialIndex index;
  if (given.count() == 0) return index;
  // The grid is fitted to all rows, since a sample might hold none of the few that are allowed.
  index.grid = allocate(op, keep, DType::uint8, {sizeof(CellGrid)});
  PLAIT_ON_DEVICE(fit_grid, op, given, static_cast<CellGrid*>(index.grid.mutable_data()));
  Clouds references = given;
  Array masked;
  if (allowed == nullptr) {
    index.source = given.data;
  } else {
    masked = op.scratch(given.dtype, {given.count(), given.dims});
    PLAIT_ON_DEVICE(mask_rows, op, given, allowed, masked.mutable_data());
    references.data = masked.data();
  }
  auto& [keys, rows] = index.references;
  keys = keys_of(op, references, index.grid, keep);
  rows = rows_by_key(op, references, keys, keep);

  const TreeShape& shape = index.shape = TreeShape::of(references.count());
  const int nodes = shape.first_node[shape.levels];
  index.leaves = allocate(op, keep, references.dtype, {shape.leaves, Tree::leaf_values});
  index.nodes = allocate(op, keep, references.dtype, {nodes, Tree::node_values});
  PLAIT_ON_DEVICE(build_tree, op, references, rows.data<int32_t>(), index.tree());
  return index;
}

TreeSearch tree_search(const Operation& op, const SpatialIndex& index, const SearchProblem& problem,
                       CurveOrder& own) {
  const Clouds& queries = problem.queries;
  const auto* const rows = index.references.rows.data<int32_t>();
  const auto* const keys = index.references.keys.data<int64_t>();
  TreeSearch search{problem, index.tree(), {rows, false}, nullptr, keys, rows};
  if (queries.data != index.source || queries.count() != problem.references.count()) {
    own.keys = keys_of(op, queries, index.grid, false);
    search.query_keys = own.keys.data<int64_t>();
    search.order = {};
    if (min(queries.count(), problem.references.count()) >= min_points_to_sort_queries) {
      own.rows = rows_by_key(op, queries, own.keys, false);
      search.order = {own.rows.data(), own.rows.dtype() == DType::int64};
    }
  }
  return search;
}

void search_spatial(const Operation& op, const SpatialIndex& index, const SearchProblem& problem) {
  CurveOrder own;
  PLAIT_ON_DEVICE(search_tree, op, tree_search(op, index, problem, own));
}

}  // namespace plait::detail::neighbors
