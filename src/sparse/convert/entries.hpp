// The general conversion, which goes through a table of entries: it reads the source's levels,
// sorts the entries, and writes the target's levels.
#pragma once

#include "primitives/selection.hpp"
#include "sparse/format/format.hpp"
#include "sparse/tensor/values.hpp"

namespace plait::detail::sparse_ops {

/// An expression's value, given a way to get each dimension's coordinate.
template <class Coordinate>
PLAIT_INLINE int64_t evaluate(const Expression& e, const Coordinate& coordinate) {
  const int64_t first = coordinate(e.dimension);
  switch (e.kind) {
    case Expression::Kind::plain: return first;
    case Expression::Kind::quotient: return first / e.operand;
    case Expression::Kind::remainder: return first % e.operand;
    case Expression::Kind::sum: return first + coordinate(static_cast<int>(e.operand));
    default: return first - coordinate(static_cast<int>(e.operand));
  }
}

/// Returns the narrower index type that holds `largest`.
inline DType index_type_for(int64_t largest) {
  return largest > INT32_MAX ? DType::int64 : DType::int32;
}

/// The entries' coordinates, for kernels.
struct Coordinates {
  Column columns[max_levels];
  int rank;

  PLAIT_INLINE int64_t operator()(const Expression& expression, int64_t entry) const {
    return evaluate(expression, [&](int dimension) { return columns[dimension][entry]; });
  }
};

/// A table of a tensor's entries, as in COO. `order` is how they are known to be sorted.
struct Entries {
  Dims shape;
  int64_t count = 0;
  /// A column of coordinates for each dimension, and then the column of values.
  std::vector<HeldColumn> columns = {};
  Order order = {};

  TypedColumn values() const { return {columns.back(), columns.back().dtype}; }
  Coordinates coordinates() const {
    Coordinates result{{}, shape.size()};
    for (int d = 0; d < shape.size(); ++d) result.columns[d] = columns[d];
    return result;
  }
};

/// Reads one entry's coordinates, for a message. It waits.
Dims coordinates_of(const Operation& op, const Entries& entries, int64_t entry);

/// What becomes of slots that hold zero.
enum class Zeros : std::uint8_t { keep, drop };

/// Lists the elements in a tensor's slots, in their stored order. Columns may borrow from the
/// tensor. More than `max_entries` of them are refused as an overflow of int32. It waits if zeros
/// are dropped.
PLAIT_PER_DEVICE(Entries read_entries(const Operation& op, const Tensor& tensor, Zeros zeros,
                                      int64_t max_entries))

/// Checks the contents of a tensor's arrays, whose sizes agree. It waits.
PLAIT_PER_DEVICE(void check_levels(const Operation& op, const Tensor& tensor))

/// Copies a DELTA level's gaps from an index type into their own, and checks them. It waits.
PLAIT_PER_DEVICE(void narrow_gaps(const Operation& op, const Column& from, int bits,
                                  const Array& to))

/// Refuses a coordinate outside the shape. It waits.
PLAIT_PER_DEVICE(void check_coordinates(const Operation& op, const Entries& entries))

/// Lists the entries (row, column, index) of a packed table of indices, in which a negative index
/// stands for none. Their values are those at the same places in `values`, or else float32 ones. It
/// waits.
PLAIT_PER_DEVICE(Entries entries_of_table(const Operation& op, const Column& indices,
                                          const Dims& shape, const TypedColumn* values,
                                          bool validate))

/// Sorts the entries into the order `wanted`, using only the keys that it needs. It never waits.
PLAIT_PER_DEVICE(void sort_entries(const Operation& op, Entries& entries, const Order& wanted))

/// Returns the keys that sort_entries would sort by, and adds the columns that they need. The
/// entries' `order` is then the one after that sort.
PLAIT_PER_DEVICE(std::vector<SortKey> keys_for_order(const Operation& op, Entries& entries,
                                                     const Order& wanted))

/// Sorts the entries into an order that tells all coordinates apart, and makes one entry of those
/// whose coordinates are equal. Sums have a fixed order. It waits.
PLAIT_PER_DEVICE(void merge_duplicates(const Operation& op, Entries& entries, const Order& order,
                                       Duplicates which))

/// Keeps the coordinates of the chosen entries, and gives them these values.
PLAIT_PER_DEVICE(void keep_selected(const Operation& op, Entries& entries, const Selection& chosen,
                                    HeldColumn values))

/// Removes the entries whose value is zero. It waits.
PLAIT_PER_DEVICE(void drop_zeros(const Operation& op, Entries& entries))

/// Builds a tensor from distinct entries that are in the format's `needed_order`. The tensor takes
/// over the columns that it can. It waits unless the entries' count gives the size of every array.
/// A count that overflows `index_type` makes the indices int64, or without `may_widen` is refused.
PLAIT_PER_DEVICE(Tensor write_levels(const Operation& op, Entries entries,
                                     const TensorFormat& format, DType index_type,
                                     bool may_widen = true))

/// Builds a tensor from entries in any order: it sorts them, sums them if they may repeat, casts
/// the values and writes the levels. `validate` checks the cast. Zeros take no slot of a STRUCTURED
/// level in a padded format, whatever `zeros` says.
Tensor assemble(const Operation& op, Entries entries, bool repeats, const TensorFormat& format,
                DType index_type, Zeros zeros, DType dtype, bool validate = true,
                bool may_widen = true);

/// Refuses a count that the index type cannot hold.
void expect_fits(const Operation& op, const char* what, int64_t count, DType index_type);
/// Refuses a level's extent that the index type cannot hold, if the format has index arrays.
void expect_extents_fit(const Operation& op, const TensorFormat& format, const Dims& shape,
                        DType index_type);
/// Refuses a result that would have at least `slots` values.
[[noreturn]] void refuse_slots(const Operation& op, double slots, DType dtype);
/// Returns parents * extent, the size of a dense level, and refuses a size that overflows.
int64_t count_slots(const Operation& op, int64_t parents, int64_t extent, DType dtype);

}  // namespace plait::detail::sparse_ops
