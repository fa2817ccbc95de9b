// Finding and writing the intervals of a level. Each parent gets its first coordinate and a length,
// and a prefix sum of the lengths lays the intervals end to end.
#include "sparse/convert/intervals.hpp"

#include "primitives/loops.hpp"
#include "primitives/scan.hpp"

namespace plait::detail::sparse_ops::PLAIT_BACKEND {
namespace {

Intervals allocate_intervals(const Operation& op, int64_t parents, int64_t extent) {
  const int64_t ends = min<int64_t>(parents, INT64_MAX - 1) + 1;
  return {parents, op.scratch<int64_t>(ends), op.scratch<int64_t>(parents),
          extent < INT64_MAX / ends ? INT64_MAX : INT64_MAX / ends};
}

/// Finds the intervals of an offset level, which end at each parent's last child.
Intervals find_rows(const Operation& op, const Draft& draft, int at, const Children children) {
  const Level& level = draft.levels()[at];
  Intervals rows = allocate_intervals(op, draft.count_parents(), draft.tensor.levels()[at]);
  int64_t* lengths = rows.starts.data();
  int64_t* lows = rows.lows.data();
  const int64_t offset = level.offset;
  const bool varies = level.has_crd();
  for_each(
      op, rows.parents, PLAIT_LAMBDA(int64_t p) {
        lows[p] = offset;
        lengths[p] = offset;
      });
  // A parent's last child leaves the interval's end in `lengths`.
  const Fault fault = first_fault(
      op, children.count, PLAIT_LAMBDA(int64_t e)->int {
        const int64_t p = children.parents[e];
        const int64_t coordinate = children.coordinates[e];
        if (varies && (e == 0 || children.parents[e - 1] != p)) lows[p] = coordinate;
        if (e + 1 == children.count || children.parents[e + 1] != p) lengths[p] = coordinate + 1;
        return coordinate < offset ? 1 : 0;
      });
  if (fault) {
    op.fail("level ", at, " is CONST_OFFSET and begins at the coordinate ", offset,
            ", but the entry at ", coordinates_of(op, draft.entries, fault.place()),
            " lies before that");
  }
  const int64_t parents = rows.parents;
  const int64_t max_length = rows.max_length;
  for_each(
      op, parents + 1, PLAIT_LAMBDA(int64_t p) {
        lengths[p] = p < parents ? min(lengths[p] - lows[p], max_length) : 0;
      });
  exclusive_scan(op, lengths, parents + 1);
  return rows;
}

/// Finds the stripes of a level that is yet to be written.
Intervals find_new_stripes(const Operation& op, const Draft& draft, int at) {
  // The size of this pos tells the reader how many positions the earlier levels have.
  draft.allocate_indices(TensorAccess::pos(at), draft.positions);
  return find_stripes(op, draft.tensor, open_levels(op, draft.tensor, at).reader, at);
}

/// Writes the level's arrays, given that each batch has `each` children.
void write_arrays(const Operation& op, const Draft& draft, int at, const Intervals& intervals,
                  int64_t each) {
  const Level& level = draft.levels()[at];
  const int64_t* starts = intervals.starts.data();
  const int64_t* lows = intervals.lows.data();
  const int64_t parents = draft.positions;
  const bool compact = level.compact;
  const int64_t width = compact ? parents : parents + 1;
  const IntegerSink pos = draft.allocate_indices(TensorAccess::pos(at), width);
  for_each(
      op, draft.batches * width, PLAIT_LAMBDA(int64_t i) {
        const int64_t batch = i < width ? 0 : i / width;
        pos.set(i, (compact ? starts[i] - lows[i] : starts[i - batch]) - batch * each);
      });
  if (!level.has_crd()) return;
  const IntegerSink crd = draft.allocate_indices(TensorAccess::crd(at), parents);
  for_each(op, intervals.parents, PLAIT_LAMBDA(int64_t p) { crd.set(p, lows[p]); });
}

}  // namespace

Intervals find_stripes(const Operation& op, const Tensor& tensor, const Reader& reader, int at) {
  const TensorFormat& format = tensor.tensor_format();
  const int diagonal = diagonal_of(format, at);
  const Expression& e = format.levels()[diagonal].expression;
  const int along = format.levels()[at].expression.dimension;
  const int64_t extent = tensor.shape()[along];
  const int64_t across = tensor.shape()[e.dimension + static_cast<int>(e.operand) - along];
  // On diagonal d, the other dimension is in range for `across` coordinates from sign * d + shift.
  const bool is_sum = e.kind == Expression::Kind::sum;
  const int64_t sign = is_sum || along == e.dimension ? 1 : -1;
  const int64_t shift = is_sum ? 1 - across : 0;

  Intervals stripes = allocate_intervals(op, tensor.pos(at).size(), extent);
  int64_t* lengths = stripes.starts.data();
  int64_t* lows = stripes.lows.data();
  const int64_t parents = stripes.parents;
  const int64_t max_length = stripes.max_length;
  Reader above = reader;
  above.num_levels = at;
  for_each(
      op, parents + 1, PLAIT_LAMBDA(int64_t p) {
        lengths[p] = 0;
        if (p == parents) return;
        int level = at;
        int64_t first = 0;
        above.walk(p, [&](const Reader::Step&, int64_t coordinate) {
          if (--level == diagonal) first = sign * coordinate + shift;
        });
        lows[p] = max<int64_t>(first, 0);
        lengths[p] = clamp<int64_t>(min(first + across, extent) - lows[p], 0, max_length);
      });
  exclusive_scan(op, lengths, parents + 1);
  return stripes;
}

HeldColumn write_intervals(const Operation& op, Draft& draft, int at, const Children& children) {
  const Intervals intervals = draft.levels()[at].compact ? find_new_stripes(op, draft, at)
                                                         : find_rows(op, draft, at, children);
  const int64_t* starts = intervals.starts.data();
  const int64_t* lows = intervals.lows.data();
  const int64_t total = op.read(starts + intervals.parents);
  if (total >= intervals.max_length)
    refuse_slots(op, static_cast<double>(total), draft.entries.values().dtype);
  const int64_t parents = draft.positions;
  const int64_t each = draft.batches > 0 ? total / draft.batches : 0;
  const auto is_unequal = PLAIT_LAMBDA(int64_t batch)->int {
    return starts[(batch + 1) * parents] != (batch + 1) * each ? 1 : 0;
  };
  if (const Fault fault = draft.batches > 1 ? first_fault(op, draft.batches, is_unequal) : Fault{})
    draft.refuse_unequal(fault.place(), total);
  draft.make_room("the number of slots", each);
  write_arrays(op, draft, at, intervals, each);
  draft.positions = each;

  HeldColumn positions(op, index_type_for(total), children.count);
  const IntegerSink to = positions.sink();
  for_each(
      op, children.count, PLAIT_LAMBDA(int64_t e) {
        const int64_t p = children.parents[e];
        to.set(e, starts[p] + (children.coordinates[e] - lows[p]));
      });
  return positions;
}

}  // namespace plait::detail::sparse_ops::PLAIT_BACKEND
