// Writing a STRUCTURED level, in which every parent has n slots.
//
// Spare slots take the lowest unused coordinates. Every coordinate below a spare one is therefore
// present, and so a spare slot's coordinate is its own number, from 0 to n - 1. A child likewise
// has the slot that its coordinate names, unless it must come earlier to leave room for its later
// siblings. So each child finds its slot by counting those, and no step is serial.
#include "primitives/select.hpp"
#include "sparse/convert/draft.hpp"

namespace plait::detail::sparse_ops::PLAIT_BACKEND {
namespace {

/// The first entry after `e` that has another parent, found by doubling steps.
PLAIT_INLINE int64_t end_of_siblings(const Children& children, int64_t e) {
  const int64_t parent = children.parents[e];
  const auto is_sibling = [&](int64_t other) { return children.parents[other] == parent; };
  int64_t step = 1;
  while (e + step < children.count && is_sibling(e + step)) step *= 2;
  return partition_point(e + step / 2 + 1, min(e + step, children.count), is_sibling);
}

/// Selects the first of the entries that share a child, which they may above the last level.
Selection select_children(const Operation& op, const Children children) {
  return select(
      op, children.count, PLAIT_LAMBDA(int64_t e) {
        return e == 0 || children.coordinates[e] != children.coordinates[e - 1] ||
               children.parents[e] != children.parents[e - 1];
      });
}

}  // namespace

HeldColumn write_structured(const Operation& op, Draft& draft, int at, const Children& children) {
  const int64_t n = draft.levels()[at].count;
  const bool is_last = at + 1 == draft.tensor.num_levels();
  draft.positions = count_slots(op, draft.positions, n, draft.entries.values().dtype);
  const int64_t slots = draft.count_parents();
  const Selection distinct = is_last ? Selection{} : select_children(op, children);
  const SelectionView firsts = distinct.view;
  HeldColumn positions(op, index_type_for(slots), children.count);
  const IntegerSink to = positions.sink();
  const Fault fault = first_fault(
      op, children.count, PLAIT_LAMBDA(int64_t e)->int {
        const int64_t end = end_of_siblings(children, e);
        const int64_t later = is_last ? end - (e + 1) : firsts.rank(end) - firsts.rank(e + 1);
        if (later >= n) return 1;
        to.set(e, children.parents[e] * n + min(children.coordinates[e], n - 1 - later));
        return 0;
      });
  if (fault) {
    op.fail("level ", at, " is STRUCTURED and has room for ", n,
            is_last ? " non-zeros" : " coordinates",
            " under each parent, but the parent of the entry at ",
            coordinates_of(op, draft.entries, fault.place()), " has too many");
  }

  const IntegerSink crd = draft.allocate_indices(TensorAccess::crd(at), draft.positions);
  for_each(op, slots, PLAIT_LAMBDA(int64_t q) { crd.set(q, q % n); });
  const Column slot_of = positions;
  for_each(
      op, children.count, PLAIT_LAMBDA(int64_t e) {
        if (is_last || firsts.has(e)) crd.set(slot_of[e], children.coordinates[e]);
      });
  return positions;
}

}  // namespace plait::detail::sparse_ops::PLAIT_BACKEND
