// The shape of the spatial index, and one search of it.
#pragma once

#include "knn/problem.hpp"

namespace plait::detail::neighbors {

/// Points of fewer dimensions are padded with zeros, which leave a distance's bits alone.
inline constexpr int tree_axes = 3;
/// A leaf has fan_out references, and a node has fan_out boxes.
inline constexpr int fan_bits = 5;
inline constexpr int fan_out = 1 << fan_bits;
/// No reference has this index.
inline constexpr int32_t no_index = INT32_MAX;

/// The levels of the tree. Box i of level 0 bounds leaf i, and box i of a higher level bounds node
/// i of the level below. All clouds share the tree, so a box at a cloud's end also covers the next
/// cloud's beginning.
struct TreeShape {
  static constexpr int max_levels = 6;

  int leaves;
  int levels;
  /// Each level's first node, and then the number of nodes.
  int first_node[max_levels + 1];

  static TreeShape of(int64_t references) {
    TreeShape shape{static_cast<int>(ceil_div<int64_t>(references, fan_out)), 0, {}};
    int count = shape.leaves;
    do {
      count = ceil_div(count, fan_out);
      shape.first_node[shape.levels + 1] = shape.first_node[shape.levels] + count;
      ++shape.levels;
    } while (count > 1);
    return shape;
  }

  PLAIT_INLINE int nodes_at(int level) const { return first_node[level + 1] - first_node[level]; }
  /// The boxes of a level that bound something. The rest of its last node is empty.
  PLAIT_INLINE int boxes_at(int level) const { return level == 0 ? leaves : nodes_at(level - 1); }
};

/// The tree's memory. Each device has its own layout, with 4 * fan_out values in a leaf and twice
/// as many in a node. A reference that is not finite, or pads the last leaf, is stored as NaN and
/// lies in no box.
struct Tree {
  static constexpr int leaf_values = 4 * fan_out;
  static constexpr int node_values = 8 * fan_out;

  TreeShape shape;
  void* leaves;
  void* nodes;
};

/// Reads a row, padded to tree_axes, and says whether it is finite.
template <class T>
PLAIT_INLINE bool read_point(const Clouds& points, int64_t row, T (&point)[tree_axes]) {
  const T* const values = points.rows<T>()[row];
  bool finite = true;
  PLAIT_UNROLL
  for (int axis = 0; axis < tree_axes; ++axis) {
    point[axis] = axis < points.dims ? values[axis] : 0;
    finite &= point[axis] * 0 == 0;
  }
  return finite;
}

/// A query, and where in the sorted references its search begins.
template <class T>
struct TreeQuery {
  T point[tree_axes];
  /// The range of its cloud in the sorted references. It is empty if the query is not finite.
  int32_t begin;
  int32_t end;
  /// The place in that range where the search starts, near the query along the curve.
  int32_t home;
  /// The reference that it may not have, or no_index.
  int32_t self;
  int64_t row;
};

struct TreeSearch {
  SearchProblem problem;
  Tree tree;
  /// The order in which to serve the queries; a turn is a place in it. If it has no data, they are
  /// served in row order.
  Integers order;
  /// The curve keys of the queries and of the references, by row. If `query_keys` is null, the
  /// queries are the references, and a query's turn is its home.
  const int64_t* query_keys;
  const int64_t* reference_keys;
  const int32_t* reference_order;

  template <class T>
  PLAIT_INLINE TreeQuery<T> query(int64_t turn) const {
    TreeQuery<T> query;
    query.row = order.data != nullptr ? order[turn] : turn;
    const bool finite = read_point(problem.queries, query.row, query.point);
    const int64_t cloud = problem.queries.batches.cloud_of(query.row);
    query.begin = static_cast<int32_t>(problem.references.batches.begin(cloud));
    query.end = finite ? static_cast<int32_t>(problem.references.batches.begin(cloud + 1)) : 0;
    int64_t home = turn;
    if (query_keys != nullptr) {
      const int64_t key = query_keys[query.row];
      home = partition_point(query.begin, query.end, [&](int64_t place) {
        return reference_keys[reference_order[place]] < key;
      });
    }
    query.home = static_cast<int32_t>(clamp<int64_t>(home, query.begin, query.end - 1));
    query.self = problem.exclude_self ? static_cast<int32_t>(query.row) : no_index;
    return query;
  }
};

namespace cpu {

/// Fills node `node` of a level, and at level 0 the leaves under it.
template <class Isa, class T>
void build_node(Isa, const Clouds& references, const int32_t* order, const Tree& tree, int level,
                int node);

/// Serves the turns [begin, end). `list` has room for 2 * list_capacity values.
template <class Isa, class T>
void search_turns(Isa, const TreeSearch& search, int64_t begin, int64_t end, T* list);

}  // namespace cpu
}  // namespace plait::detail::neighbors
