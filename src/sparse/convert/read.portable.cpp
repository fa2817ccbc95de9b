// Reading a tensor's levels into a table of entries: any format to COO.
#include <algorithm>

#include "primitives/select.hpp"
#include "sparse/convert/intervals.hpp"
#include "sparse/convert/parents.hpp"

namespace plait::detail::sparse_ops::PLAIT_BACKEND {
namespace {

using Kind = Expression::Kind;

/// Decodes a DELTA level's gaps into coordinates, with a prefix sum. Coordinates past the level's
/// extent, which only a bad tensor has, come out as the extent.
HeldColumn decode_gaps(const Operation& op, const View& crd, const Offsets& pos,
                       const Reader::Step& step) {
  const auto memory = op.scratch<int64_t>(crd.size() + 1);
  int64_t* cursors = memory.data();
  const Gaps gaps(crd);
  for_each(op, crd.size(), PLAIT_LAMBDA(int64_t q) { cursors[q] = gaps[q] + 1; });
  exclusive_scan(op, cursors, crd.size() + 1);
  HeldColumn result(op, index_type_for(step.extent), crd.size());
  const IntegerSink to = result.sink();
  for_each(
      op, crd.size(), PLAIT_LAMBDA(int64_t q) {
        const int64_t first = step.parent.data != nullptr ? pos[step.parent[q]] : 0;
        to.set(q, min(cursors[q + 1] - cursors[first] - 1, step.extent));
      });
  return result;
}

/// Lists the parent and the coordinate of each position of a level that has intervals, so that it
/// reads as a COMPRESSED level does. The levels before it must be open.
void open_intervals(const Operation& op, const Tensor& tensor, int at, OpenTensor& open) {
  const Level& level = tensor.tensor_format().levels()[at];
  Reader::Step& step = open.reader.steps[at];
  const Intervals stripes = level.compact ? find_stripes(op, tensor, open.reader, at) : Intervals{};
  const Offsets pos =
      level.compact ? Offsets(stripes.starts.data(), stripes.parents, count_positions(tensor, at))
                    : Offsets(tensor, at);
  const Integers lows = level.compact ? Integers{stripes.lows.data(), true} : step.crd;
  const int64_t offset = level.offset;
  const Integers parents = integers_of(open.parents[at] = parents_of(op, pos));
  const int64_t count = pos.batches * pos.children;
  const HeldColumn& decoded =
      open.decoded_intervals.emplace_back(op, index_type_for(step.extent), count);
  const IntegerSink to = decoded.sink();
  for_each(
      op, count, PLAIT_LAMBDA(int64_t q) {
        const int64_t p = parents[q];
        to.set(q, (lows.data != nullptr ? lows[p] : offset) + (q - pos[p]));
      });
  step.parent = parents;
  step.crd = integers_of(decoded);
}

/// Chooses the levels from which each dimension's coordinate is found: a plain level, or else its
/// blocks, or else its diagonal.
void choose_levels(const TensorFormat& format, Reader& reader) {
  const std::span steps(reader.steps, reader.num_levels);
  for (int d = 0; d < reader.rank; ++d) {
    const auto cost = [&](const Reader::Step& step) {
      const Expression& e = step.expression;
      if (!uses(e, d)) return 3;
      return e.is_diagonal() ? 2 : static_cast<int>(e.kind != Kind::plain);
    };
    const int min_cost = cost(*std::ranges::min_element(steps, {}, cost));
    for (Reader::Step& step : steps) step.finds = cost(step) == min_cost ? d : step.finds;
  }
  reader.has_strays = std::ranges::any_of(steps, [&](const Reader::Step& step) {
    const Expression& e = step.expression;
    const Level& level = format.levels()[&step - steps.data()];
    return step.finds < 0 || (level.format == LevelFormat::range && !level.compact) ||
           level.count > step.extent ||
           (e.kind == Kind::quotient && reader.shape[e.dimension] % e.operand != 0);
  });
}

Selection select_nonzero(const Operation& op, const TypedColumn& values, int64_t slots) {
  if (values.column.size != 4) {
    return select(op, slots, PLAIT_LAMBDA(int64_t slot) { return !values.is_zero(slot); });
  }
  const auto* words = static_cast<const uint32_t*>(values.column.data);
  const uint32_t mask = values.dtype == DType::float32 ? 0x7FFFFFFFU : ~0U;
  return select(
      op, slots, PLAIT_LAMBDA(int64_t slot)->uint32_t {
        const uint32_t word = words[slot];
        return (word & mask) != 0 ? word : 0;
      });
}

/// Returns whether any chosen slot is a stray, which stands for no element of the tensor.
bool includes_strays(const Operation& op, const Reader& reader, const Selection& chosen) {
  const auto memory = op.scratch<int>(1);
  int* found = memory.data();
  fill_bytes(op, found, sizeof(int));
  for_each_selected(
      op, chosen, PLAIT_LAMBDA(int64_t, int64_t slot) {
        if (reader.is_stray(slot)) *found = 1;
      });
  return op.read(found) != 0;
}

Selection select_slots(const Operation& op, const Reader& reader, const TypedColumn& values,
                       int64_t slots, Zeros zeros) {
  if (zeros == Zeros::drop) {
    // Slots outside the tensor hold zero unless it is a view, so look for them only afterwards.
    Selection nonzero = select_nonzero(op, values, slots);
    if (!reader.has_strays || !includes_strays(op, reader, nonzero)) return nonzero;
  }
  return select(
      op, slots, PLAIT_LAMBDA(int64_t slot) {
        return (zeros == Zeros::keep || !values.is_zero(slot)) && !reader.is_stray(slot);
      });
}

/// Uses the arrays that already hold one coordinate for each slot, as COO's and CSR's do.
void borrow_columns(const Tensor& tensor, OpenTensor& open, Entries& entries) {
  const std::vector<Level>& levels = tensor.tensor_format().levels();
  for (int at = tensor.num_levels() - 1; at >= 0 && lists_positions(levels[at]); --at) {
    const Expression& e = levels[at].expression;
    const Integers crd = open.reader.steps[at].crd;
    if (e.kind == Kind::plain && levels[at].format != LevelFormat::delta) {
      entries.columns[e.dimension] = {Column::packed(crd.data, tensor.index_type()),
                                      index_type_for(entries.shape[e.dimension])};
    }
    if (levels[at].format == LevelFormat::singleton) continue;
    if (at == 1 && !levels[0].has_crd() && levels[0].expression.kind == Kind::plain) {
      entries.columns[levels[0].expression.dimension] = std::move(open.parents[1]);
    }
    break;
  }
}

struct Sinks {
  IntegerSink of[max_levels];
};

}  // namespace

OpenTensor open_levels(const Operation& op, const Tensor& tensor, int count) {
  const TensorFormat& format = tensor.tensor_format();
  const Dims extents = tensor.levels();
  OpenTensor open;
  Reader& reader = open.reader;
  reader.num_levels = count;
  reader.rank = format.num_dimensions();
  std::ranges::copy(tensor.shape(), reader.shape);
  open.parents.resize(format.num_levels());
  for (int at = 0; at < count; ++at) {
    const Level& level = format.levels()[at];
    Reader::Step& step = reader.steps[at] = {level.expression, extents[at], {}, {}, -1};
    if (level.has_crd()) step.crd = integers_of(tensor.crd(at));
    if (has_intervals(level)) {
      open_intervals(op, tensor, at, open);
    } else if (level.has_pos() && at > 0) {
      step.parent = integers_of(open.parents[at] = parents_of(op, {tensor, at}));
    } else if (level.format == LevelFormat::structured && at > 0) {
      step.parent =
          integers_of(open.parents[at] = parents_of_slots(op, tensor.crd(at).size(), level.count));
    }
    if (level.format == LevelFormat::delta) {
      step.crd =
          integers_of(open.decoded_gaps = decode_gaps(op, tensor.crd(at), {tensor, at}, step));
    }
  }
  return open;
}

OpenTensor open_tensor(const Operation& op, const Tensor& tensor) {
  OpenTensor open = open_levels(op, tensor, tensor.num_levels());
  choose_levels(tensor.tensor_format(), open.reader);
  return open;
}

Entries read_entries(const Operation& op, const Tensor& tensor, Zeros zeros, int64_t max_entries) {
  OpenTensor open = open_tensor(op, tensor);
  const Reader& reader = open.reader;
  const TypedColumn values{Column::packed(tensor.val().data(), tensor.dtype()), tensor.dtype()};
  const bool filters =
      zeros == Zeros::drop || (reader.has_strays && is_padded(tensor.tensor_format()));
  const Selection chosen =
      filters ? select_slots(op, reader, values, tensor.nse(), zeros) : Selection{};
  Entries entries{tensor.shape(), filters ? chosen.count : tensor.nse()};
  if (entries.count > max_entries)
    expect_fits(op, "the number of entries", entries.count, DType::int32);
  entries.order = stored_order(tensor.tensor_format());
  entries.columns.resize(reader.rank + 1);
  const bool takes_all = entries.count == tensor.nse();
  if (takes_all) borrow_columns(tensor, open, entries);

  Sinks sinks{};
  bool complete = true;
  for (int d = 0; d < reader.rank; ++d) {
    if (entries.columns[d].data != nullptr) continue;
    entries.columns[d] = HeldColumn(op, index_type_for(entries.shape[d]), entries.count);
    sinks.of[d] = entries.columns[d].sink();
    complete = false;
  }
  const auto write = PLAIT_LAMBDA(int64_t entry, int64_t slot) {
    Reader::Element element;
    reader.locate(slot, element);
    for (int d = 0; d < reader.rank; ++d) {
      if (sinks.of[d].data != nullptr) sinks.of[d].set(entry, element[d]);
    }
  };
  if (takes_all) {
    entries.columns.back() = {values.column, values.dtype};
    if (!complete) for_each(op, entries.count, PLAIT_LAMBDA(int64_t slot) { write(slot, slot); });
    return entries;
  }
  void* kept =
      (entries.columns.back() = HeldColumn(op, values.dtype, entries.count)).mutable_data();
  const SelectionView tested = chosen.view;
  const auto copy = PLAIT_LAMBDA(int64_t entry, int64_t slot) {
    if (const uint32_t* word = tested.kept_at(entry, slot)) {
      static_cast<uint32_t*>(kept)[entry] = *word;
    } else {
      values.column.copy(slot, kept, entry);
    }
  };
  if (is_dense(tensor.tensor_format()) && reader.num_levels == 2 && reader.rank == 2) {
    const IntegerSink outer = sinks.of[reader.steps[0].finds];
    const IntegerSink inner = sinks.of[reader.steps[1].finds];
    const int64_t width = reader.steps[1].extent;
    for_each_selected(
        op, chosen, PLAIT_LAMBDA(int64_t entry, int64_t slot) {
          copy(entry, slot);
          outer.set(entry, slot / width);
          inner.set(entry, slot % width);
        });
    return entries;
  }
  for_each_selected(
      op, chosen, PLAIT_LAMBDA(int64_t entry, int64_t slot) {
        copy(entry, slot);
        write(entry, slot);
      });
  return entries;
}

}  // namespace plait::detail::sparse_ops::PLAIT_BACKEND
