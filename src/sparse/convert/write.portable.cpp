// Writing sorted entries into a tensor's levels, outermost first: COO to any format.
#include "permute/permute.hpp"
#include "primitives/select.hpp"
#include "sparse/convert/intervals.hpp"

namespace plait::detail::sparse_ops::PLAIT_BACKEND {
namespace writing {

/// Gives each entry its position at the level reached so far: one at the last level with a crd,
/// refined by the dense levels since. A level that lists its entries' positions counts as a dense
/// level under the root, whose coordinate is that list.
struct Placer {
  enum class Base : std::uint8_t { root, entry, run };

  Coordinates coordinates;
  Expression expressions[max_levels];
  int64_t extents[max_levels];
  Base base;
  /// For Base::run, the entries that begin a position.
  SelectionView starts;
  int dense_begin;
  int dense_end;

  PLAIT_INLINE int64_t operator()(int64_t entry) const {
    int64_t position = base == Base::entry ? entry : 0;
    if (base == Base::run) position = starts.rank(entry + 1) - 1;
    for (int at = dense_begin; at < dense_end; ++at) {
      position = position * extents[at] + coordinates(expressions[at], entry);
    }
    return position;
  }
};

/// Gives the number of a new level's positions that come before an entry's position.
struct Ranks {
  SelectionView starts;
  const int64_t* listed;

  PLAIT_INLINE int64_t operator()(int64_t entry) const {
    if (listed != nullptr) return listed[entry];
    return starts.words != nullptr ? starts.rank(entry) : entry;
  }
};

/// Writes the `pos` of a level whose parents are an ascending column, by binary search, as COO to
/// CSR does. Where there are many parents, every 256th is found first, which keeps the other
/// searches short.
inline void find_rows(const Operation& op, const Column rows, int64_t count, int64_t parents,
                      const Ranks& ranks, const IntegerSink pos) {
  constexpr int64_t spacing = 256;
  const auto first_of = PLAIT_LAMBDA(int64_t parent, int64_t begin, int64_t end) {
    int64_t size = end - begin;
    for (; size > 1; size -= size / 2) begin += rows[begin + size / 2] < parent ? size / 2 : 0;
    return size > 0 && rows[begin] < parent ? begin + 1 : begin;
  };
  if (parents < spacing * spacing) {
    for_each(
        op, parents + 1, PLAIT_LAMBDA(int64_t p) { pos.set(p, ranks(first_of(p, 0, count))); });
    return;
  }
  const auto memory = op.scratch<int64_t>(parents / spacing + 2);
  int64_t* marks = memory.data();
  for_each(
      op, parents / spacing + 2,
      PLAIT_LAMBDA(int64_t m) { marks[m] = first_of(m * spacing, 0, count); });
  for_each(
      op, parents + 1, PLAIT_LAMBDA(int64_t p) {
        pos.set(p, ranks(first_of(p, marks[p / spacing], marks[p / spacing + 1])));
      });
}

// Writes the levels one after another. Its members are public because nvcc allows no device lambda
// in a private function.
struct Writer : Draft {
  Placer placer{};
  Selection runs{};
  /// The last level on which the entries of a run agree.
  int runs_through = -1;
  /// Each entry's position at the last level that listed them.
  HeldColumn placed{};

  /// Gives the tensor a column's memory as an array, if it is exactly the array wanted.
  bool adopt(int array, HeldColumn& column, DType dtype) const {
    if (!column.owner || column.owner->dtype() != dtype) return false;
    TensorAccess::own(tensor, array, std::move(*column.owner));
    column.owner.reset();
    return true;
  }

  bool copy_packed(const Column& column, DType dtype, void* to) const {
    if (!column.is_packed() || column.size != size_of(dtype)) return false;
    copy_elements(op, View(column.data, dtype, {entries.count}, {1}, op.device()),
                  View(to, dtype, {entries.count}, {1}, op.device()));
    return true;
  }

  void find_runs(int through) {
    if (through == runs_through) return;
    runs_through = through;
    const Placer keys = placer;
    runs = select(
        op, entries.count, PLAIT_LAMBDA(int64_t e) {
          bool differs = e == 0;
          for (int at = through; at >= 0 && !differs; --at) {
            differs = keys.coordinates(keys.expressions[at], e) !=
                      keys.coordinates(keys.expressions[at], e - 1);
          }
          return differs;
        });
  }

  void expect_equal_batches(const Ranks& ranks, int64_t children) const {
    const Placer parent_of = placer;
    const int64_t count = entries.count;
    const int64_t parents = positions;
    const int64_t each = children / batches;
    const Fault fault = first_fault(
        op, batches, PLAIT_LAMBDA(int64_t batch)->int {
          const auto before = [&](int64_t e) { return parent_of(e) < (batch + 1) * parents; };
          return ranks(partition_point(0, count, before)) != (batch + 1) * each ? 1 : 0;
        });
    if (fault) refuse_unequal(fault.place(), children);
  }

  /// Writes the pos of a level that has `children` positions in all, and moves down to it.
  void write_pos(int at, const Ranks& ranks, int64_t children) {
    if (batches > 1) expect_equal_batches(ranks, children);
    const int64_t parents = positions;
    const int64_t each = batches > 0 ? children / batches : 0;
    make_room("the number of entries", each);
    const IntegerSink pos =
        allocate_indices(TensorAccess::pos(at), min<int64_t>(parents, INT64_MAX - 1) + 1);
    const int64_t count = entries.count;
    const Placer parent_of = placer;
    const Expression& outer = placer.expressions[0];
    if (at == 1 && placer.base == Placer::Base::root && outer.kind == Expression::Kind::plain) {
      find_rows(op, placer.coordinates.columns[outer.dimension], count, parents, ranks, pos);
    } else {
      for_each(
          op, batches * (parents + 1), PLAIT_LAMBDA(int64_t i) {
            const int64_t batch = i / (parents + 1);
            const auto before = [&](int64_t e) { return parent_of(e) < i - batch; };
            pos.set(i, ranks(partition_point(0, count, before)) - batch * each);
          });
    }
    positions = each;
  }

  void write_compressed(int at, int through) {
    const Selection parent_runs = through != runs_through ? std::move(runs) : Selection{};
    const bool own_positions = through + 1 == tensor.num_levels();
    if (!own_positions) find_runs(through);
    write_pos(at, {own_positions ? SelectionView{} : runs.view, nullptr},
              own_positions ? entries.count : runs.count);
    placer.base = own_positions ? Placer::Base::entry : Placer::Base::run;
    placer.starts = runs.view;
  }

  void write_crd(int at) const {
    const Expression expression = placer.expressions[at];
    const DType index_type = tensor.index_type();
    HeldColumn& column = entries.columns[expression.dimension];
    const bool is_column =
        placer.base == Placer::Base::entry && expression.kind == Expression::Kind::plain;
    if (is_column && batch_shape.size() == 0 && adopt(TensorAccess::crd(at), column, index_type))
      return;
    const IntegerSink crd = allocate_indices(TensorAccess::crd(at), positions);
    if (is_column && copy_packed(column, index_type, crd.data)) return;
    const Coordinates coordinates = placer.coordinates;
    if (placer.base == Placer::Base::entry) {
      for_each(
          op, entries.count, PLAIT_LAMBDA(int64_t e) { crd.set(e, coordinates(expression, e)); });
    } else {
      for_each_selected(
          op, runs, PLAIT_LAMBDA(int64_t q, int64_t e) { crd.set(q, coordinates(expression, e)); });
    }
  }

  /// Writes a level that is STRUCTURED or has intervals, and goes on from its entries' positions.
  void write_placed(int at) {
    const Placer parent_of = placer;
    const Expression expression = placer.expressions[at];
    const auto column_of = [&](const Expression& e) {
      return HeldColumn(placer.coordinates.columns[e.dimension], DType::int64);
    };
    const Expression& above = placer.expressions[placer.dense_begin];
    const bool has_parents = placer.base == Placer::Base::root && placer.dense_begin + 1 == at &&
                             above.kind == Expression::Kind::plain;
    const bool has_coordinates = expression.kind == Expression::Kind::plain;
    const HeldColumn parents = has_parents
                                   ? column_of(above)
                                   : HeldColumn(op, index_type_for(count_parents()), entries.count);
    const HeldColumn coordinates =
        has_coordinates ? column_of(expression)
                        : HeldColumn(op, index_type_for(placer.extents[at]), entries.count);
    if (!has_parents) {
      const IntegerSink to = parents.sink();
      for_each(op, entries.count, PLAIT_LAMBDA(int64_t e) { to.set(e, parent_of(e)); });
    }
    if (!has_coordinates) {
      const IntegerSink to = coordinates.sink();
      const Coordinates all = placer.coordinates;
      for_each(op, entries.count, PLAIT_LAMBDA(int64_t e) { to.set(e, all(expression, e)); });
    }
    const Children children{parents, coordinates, entries.count};
    placed = has_intervals(levels()[at]) ? write_intervals(op, *this, at, children)
                                         : write_structured(op, *this, at, children);
    // At the highest rank no column is spare, but then no later level reads this level's dimension.
    const int spare =
        entries.shape.size() < max_levels ? entries.shape.size() : expression.dimension;
    placer.coordinates.columns[spare] = placed;
    placer.expressions[at] = Expression::plain(spare);
    placer.base = Placer::Base::root;
    placer.dense_begin = at;
  }

  void* allocate_zeros() const {
    const DType dtype = entries.values().dtype;
    const int64_t slots = count_slots(op, batches, positions, dtype);
    void* val = TensorAccess::own(tensor, TensorAccess::val(tensor), op.result(dtype, {slots}));
    fill_bytes(op, val, slots * size_of(dtype));
    return val;
  }

  /// Writes a DELTA level and the values. A gap too wide for the bits is bridged by filler entries,
  /// which have the widest gap and the value 0.
  void write_gaps(int at) {
    const int bits = levels()[at].bits;
    const Placer parent_of = placer;
    const auto gap_of = PLAIT_LAMBDA(int64_t e) {
      const Expression& expression = parent_of.expressions[at];
      const bool follows = e > 0 && parent_of(e - 1) == parent_of(e);
      return parent_of.coordinates(expression, e) -
             (follows ? parent_of.coordinates(expression, e - 1) + 1 : 0);
    };
    const auto memory = op.scratch<int64_t>(entries.count + 1);
    int64_t* firsts = memory.data();
    // No memory holds this many slots, and a sum of such cannot wrap.
    const int64_t too_many = INT64_MAX / (entries.count + 1);
    for_each(
        op, entries.count,
        PLAIT_LAMBDA(int64_t e) { firsts[e] = min((gap_of(e) >> bits) + 1, too_many); });
    exclusive_scan(op, firsts, entries.count + 1);
    const int64_t slots = op.read(firsts + entries.count);
    if (slots >= too_many)
      op.fail<MemoryError>("the gaps need at least ", slots, " slots, which is too many");
    write_pos(at, {{}, firsts}, slots);
    const IntegerSink crd{allocate(TensorAccess::crd(at), gap_type(bits), positions),
                          size_of(gap_type(bits))};
    void* val = allocate_zeros();
    const auto widest = static_cast<int64_t>(low_bits(bits));
    if (slots > entries.count) for_each(op, slots, PLAIT_LAMBDA(int64_t q) { crd.set(q, widest); });
    const Column values = entries.values().column;
    for_each(
        op, entries.count, PLAIT_LAMBDA(int64_t e) {
          crd.set(firsts[e + 1] - 1, gap_of(e) & widest);
          values.copy(e, val, firsts[e + 1] - 1);
        });
  }

  void write_values() const {
    const TypedColumn values = entries.values();
    const int array = TensorAccess::val(tensor);
    if (is_padded(tensor.tensor_format())) {
      void* val = allocate_zeros();
      const Placer slot_of = placer;
      for_each(
          op, entries.count, PLAIT_LAMBDA(int64_t e) { values.column.copy(e, val, slot_of(e)); });
    } else if (!adopt(array, entries.columns.back(), values.dtype)) {
      void* val = TensorAccess::own(tensor, array, op.result(values.dtype, {entries.count}));
      if (!copy_packed(values.column, values.dtype, val))
        cast_values(op, values, entries.count, values.dtype, val);
    }
  }

  void write() {
    const Dims extents = tensor.levels();
    const DType dtype = entries.values().dtype;
    placer.coordinates = entries.coordinates();
    for (int at = 0; at < extents.size(); ++at) {
      placer.expressions[at] = levels()[at].expression;
      placer.extents[at] = extents[at];
    }
    const int last_stored = static_cast<int>(needed_order(tensor.tensor_format()).size()) - 1;
    bool repeats = false;
    for (int at = 0; at < extents.size(); placer.dense_end = ++at) {
      const Level& level = levels()[at];
      if (level.format == LevelFormat::batch) {
        batch_shape.push_back(extents[at]);
        batches = count_slots(op, batches, extents[at], dtype);
      } else if (level.format == LevelFormat::delta) {
        write_gaps(at);
        return;
      } else if (level.format == LevelFormat::structured || has_intervals(level)) {
        write_placed(at);
      } else if (level.has_crd()) {
        repeats = repeats || !level.is_unique();
        if (level.has_pos()) write_compressed(at, repeats ? last_stored : at);
        write_crd(at);
        placer.dense_begin = at + 1;
      } else {
        positions = count_slots(op, positions, extents[at], dtype);
      }
    }
    write_values();
  }
};

}  // namespace writing

Tensor write_levels(const Operation& op, Entries entries, const TensorFormat& format,
                    DType index_type, bool may_widen) {
  Tensor tensor = TensorAccess::blank(format, entries.shape, index_type, op.device());
  writing::Writer{{op, entries, tensor, may_widen}}.write();
  return tensor;
}

}  // namespace plait::detail::sparse_ops::PLAIT_BACKEND
