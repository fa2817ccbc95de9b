// The mapping between a format's dimensions and its levels, for extents and for coordinates.
#include <algorithm>

#include "sparse/convert/entries.hpp"

namespace plait::detail::sparse_ops {

Dims level_extents(const TensorFormat& format, const Dims& shape) {
  if (shape.size() != format.num_dimensions() ||
      std::ranges::any_of(shape, [](auto n) { return n < 0; })) {
    fail("TensorFormat", "the format ", format.name(), " needs a shape of ",
         format.num_dimensions(), " extents, none negative, got ", shape);
  }
  Dims extents;
  for (const Level& level : format.levels()) {
    const Expression& e = level.expression;
    int64_t extent = shape[e.dimension];
    if (e.kind == Expression::Kind::quotient)
      extent = extent / e.operand + (extent % e.operand != 0 ? 1 : 0);
    if (e.kind == Expression::Kind::remainder) extent = e.operand;
    if (e.is_diagonal() &&
        __builtin_add_overflow(extent - 1, shape[static_cast<int>(e.operand)], &extent)) {
      fail("TensorFormat", "the diagonals of the shape ", shape, " overflow int64");
    }
    extents.push_back(std::max<int64_t>(extent, 0));
  }
  return extents;
}

}  // namespace plait::detail::sparse_ops

namespace plait::sparse {

PLAIT_USING_SUBJECT(sparse_ops);
using Kind = Expression::Kind;

Dims TensorFormat::dim2lvl(const Dims& indices, bool as_size) const {
  const char* operation = "TensorFormat.dim2lvl";
  if (indices.size() != num_dimensions() ||
      std::ranges::any_of(indices, [](auto n) { return n < 0; })) {
    fail(operation, "indices must be ", num_dimensions(),
         " integers, one for each dimension and none negative, got ", indices);
  }
  if (as_size) return level_extents(*this, indices);
  Dims result;
  for (const Level& level : levels()) {
    const Expression& e = level.expression;
    if (e.kind == Kind::sum &&
        indices[e.dimension] > INT64_MAX - indices[static_cast<int>(e.operand)])
      fail(operation, "the diagonal of ", indices, " overflows int64");
    result.push_back(evaluate(e, [&](int d) { return indices[d]; }));
  }
  return result;
}

Dims TensorFormat::lvl2dim(const Dims& indices) const {
  const char* operation = "TensorFormat.lvl2dim";
  if (indices.size() != num_levels()) {
    fail(operation, "indices must be ", num_levels(), " integers, one for each level, got ",
         indices);
  }
  for (int at = 0; at < num_levels(); ++at) {
    const Expression& e = levels()[at].expression;
    if ((indices[at] < 0 && e.kind != Kind::difference) ||
        (e.kind == Kind::remainder && indices[at] >= e.operand)) {
      fail(operation, "indices must be coordinates that the levels can have, but ", indices,
           " is out of range at level ", at);
    }
  }
  Dims result;
  for (int d = 0; d < num_dimensions(); ++d) result.push_back(0);
  bool overflows = false;
  for (int at = 0; at < num_levels(); ++at) {
    const Expression& e = levels()[at].expression;
    if (e.kind == Kind::plain) result[e.dimension] = indices[at];
    if (e.kind == Kind::remainder) {
      const auto block = std::ranges::find(levels(), Expression::quotient(e.dimension, e.operand),
                                           &Level::expression) -
                         levels().begin();
      int64_t first = 0;
      overflows |= __builtin_mul_overflow(indices[static_cast<int>(block)], e.operand, &first);
      overflows |= __builtin_add_overflow(first, indices[at], &result[e.dimension]);
    }
    if (levels()[at].format != LevelFormat::range) continue;
    const int above = diagonal_of(*this, at);
    const Expression& diagonal = levels()[above].expression;
    const int other = diagonal.dimension + static_cast<int>(diagonal.operand) - e.dimension;
    if (diagonal.kind == Kind::sum) {
      result[other] = indices[above] - indices[at];
    } else if (other == diagonal.dimension) {
      overflows |= __builtin_add_overflow(indices[at], indices[above], &result[other]);
    } else {
      overflows |= __builtin_sub_overflow(indices[at], indices[above], &result[other]);
    }
  }
  if (overflows) fail(operation, "the coordinates of ", indices, " overflow int64");
  return result;
}

}  // namespace plait::sparse
