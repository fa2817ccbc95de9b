// What follows from a format's levels: the order of its entries, and where they may repeat.
#pragma once

#include <array>

#include "sparse/tensor/tensor.hpp"

namespace plait::detail::sparse_ops {

inline constexpr std::array level_format_names{"DENSE",      "BATCH",        "COMPRESSED",
                                               "SINGLETON",  "RANGE",        "DELTA",
                                               "STRUCTURED", "CONST_OFFSET", "VAR_OFFSET"};
inline constexpr std::array level_property_names{"UNIQUE", "NONUNIQUE", "ORDERED", "UNORDERED"};

inline bool uses(const Expression& expression, int64_t dimension) {
  return expression.dimension == dimension ||
         (expression.is_diagonal() && expression.operand == dimension);
}

inline bool is_offset(const Level& level) {
  return level.format == LevelFormat::const_offset || level.format == LevelFormat::var_offset;
}
/// Whether each parent has an interval of coordinates, of a length of its own.
inline bool has_intervals(const Level& level) { return is_offset(level) || level.compact; }
/// Whether the level's `crd` has an element for each of its positions.
inline bool lists_positions(const Level& level) { return level.has_crd() && !is_offset(level); }

/// The + or - level that the RANGE level `at` belongs to.
int diagonal_of(const TensorFormat& format, int at);

/// A sort order: entries ascend by the first expression, then by the second, and so on.
using Order = std::vector<Expression>;

/// A COMPRESSED or DELTA level and the SINGLETON levels after it, which all share their positions.
struct Chain {
  int first;
  int end;
  /// The end of the chain's leading levels by which one parent's coordinates are sorted. Diagonals
  /// never count as sorted, because SciPy's need not be.
  int ordered_end;
  /// Whether no combination of the chain's coordinates repeats under one parent.
  bool distinct;
};

/// Returns the chain that begins at level `first`.
Chain chain_at(const TensorFormat& format, int first);

/// The order that the slots of a tensor in this format are known to have.
Order stored_order(const TensorFormat& format);
/// Whether two slots may hold the same element.
bool may_repeat(const TensorFormat& format);
/// The order in which entries must come to be written: by the levels down to the last whose
/// positions depend on the entries.
Order needed_order(const TensorFormat& format);
/// The leading keys of `wanted` that a stable sort must use, on entries that have the order `have`.
Order keys_to_sort(const Order& have, const Order& wanted);

int num_batch_levels(const TensorFormat& format);

}  // namespace plait::detail::sparse_ops
