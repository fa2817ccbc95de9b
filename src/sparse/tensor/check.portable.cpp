// The checks of level arrays that a user brings.
#include <algorithm>

#include "primitives/copy.hpp"
#include "primitives/loops.hpp"
#include "sparse/convert/intervals.hpp"

namespace plait::detail::sparse_ops::PLAIT_BACKEND {
namespace {

void check_pos(const Operation& op, const Tensor& tensor, int level) {
  const Offsets pos(tensor, level);
  const Fault fault = first_fault(
      op, tensor.pos(level).size(), PLAIT_LAMBDA(int64_t i)->int {
        const int64_t parent = pos.batches == 1 ? i : i % (pos.parents + 1);
        if (parent == 0 && pos.raw[i] != 0) return 1;
        if (parent > 0 && pos.raw[i] < pos.raw[i - 1]) return 2;
        return parent == pos.parents && pos.raw[i] != pos.children ? 3 : 0;
      });
  if (!fault) return;
  const char* rules[] = {"", "start at 0", "never descend",
                         is_offset(tensor.tensor_format().levels()[level])
                             ? "end at the number of slots that the next array has"
                             : "end at the length of crd"};
  op.fail("pos of level ", level, " must ", rules[fault.kind()], " (", pos.children,
          " entries), but does not at place ", fault.place());
}

enum CrdFault : std::uint8_t { fine, descends, repeats };

[[noreturn]] void report(const Operation& op, int level, int kind, int64_t place) {
  if (kind == descends) {
    op.fail("crd of level ", level, " must be sorted under each parent, but descends at place ",
            place, "; from_coo takes entries in any order");
  }
  op.fail("crd of level ", level, " must be unique under each parent, but has a duplicate",
          place >= 0 ? " at place " + std::to_string(place) : "", "; from_coo sums duplicates");
}

[[noreturn]] void report_gap(const Operation& op, int64_t place, int bits) {
  op.fail("the gaps in crd must fit ", bits, " bits, but the one at place ", place, " does not");
}

void check_range(const Operation& op, const Tensor& tensor, const Reader::Step& step, int level) {
  const Expression& e = step.expression;
  const int64_t low =
      e.kind == Expression::Kind::difference ? 1 - tensor.shape()[static_cast<int>(e.operand)] : 0;
  // A STRUCTURED level with more children than coordinates has spare slots past its extent.
  const int64_t high = low + max(step.extent, tensor.tensor_format().levels()[level].count) - 1;
  const Integers crd = step.crd;
  const int bits = tensor.tensor_format().levels()[level].bits;
  const Gaps gaps(tensor.crd(level));
  const Fault fault = first_fault(
      op, tensor.crd(level).size(), PLAIT_LAMBDA(int64_t q)->int {
        if (crd[q] < low || crd[q] > high) return 1;
        if (bits == 0) return 0;
        return gaps[q] >> bits != 0 ? 2 : 0;
      });
  if (!fault) return;
  if (fault.kind() == 2) report_gap(op, fault.place(), bits);
  op.fail("crd of level ", level, " must give coordinates from ", low, " to ", high,
          ", but is out of range at place ", fault.place());
}

/// Checks that each parent's interval in an offset level lies within the level's extent.
void check_offsets(const Operation& op, const Tensor& tensor, int at) {
  const Level& level = tensor.tensor_format().levels()[at];
  const Offsets pos(tensor, at);
  const Integers lows = level.has_crd() ? integers_of(tensor.crd(at)) : Integers{};
  const int64_t offset = level.offset;
  const int64_t extent = tensor.levels()[at];
  const Fault fault = first_fault(
      op, pos.batches * pos.parents, PLAIT_LAMBDA(int64_t p)->int {
        const int64_t length = pos[p + 1] - pos[p];
        const int64_t low = lows.data != nullptr ? lows[p] : offset;
        return length > 0 && (low < 0 || low > extent - length) ? 1 : 0;
      });
  if (!fault) return;
  op.fail(level.has_crd() ? "pos and crd" : "pos", " of level ", at, " must give coordinates from ",
          offset, " to ", extent - 1, ", but those of parent ", fault.place(), " are out of range");
}

/// Checks that the pos of a compact RANGE lays its stripes end to end, over all of its positions.
void check_stripes(const Operation& op, const Tensor& tensor, int at) {
  const OpenTensor above = open_levels(op, tensor, at);
  const int diagonal = diagonal_of(tensor.tensor_format(), at);
  check_range(op, tensor, above.reader.steps[diagonal], diagonal);
  const Intervals stripes = find_stripes(op, tensor, above.reader, at);
  const int64_t* starts = stripes.starts.data();
  const int64_t total = op.read(starts + stripes.parents);
  const int64_t given = count_positions(tensor, at);
  const bool is_empty = given == 0 && std::ranges::count(tensor.shape(), 0) > 0;
  if ((total != given && !is_empty) || total >= stripes.max_length) {
    op.fail("the stripes of level ", at, " have ", total,
            total >= stripes.max_length ? " or more" : "", " slots inside the shape ",
            tensor.shape(), ", but the next array has ", given);
  }
  if (stripes.parents == 0) return;
  const View& view = tensor.pos(at);
  const Integers pos = integers_of(view);
  const int64_t* lows = stripes.lows.data();
  const int64_t per_batch = view.shape()[view.rank() - 1];
  const int64_t each = total / (stripes.parents / per_batch);
  const Fault fault = first_fault(
      op, stripes.parents, PLAIT_LAMBDA(int64_t p)->int {
        const int64_t batch = p / per_batch;
        const int64_t start = starts[p] - batch * each;
        const bool ends_batch = (p + 1) % per_batch == 0;
        if (ends_batch && starts[p + 1] != (batch + 1) * each) return 1;
        return pos[p] != start - lows[p] ? 2 : 0;
      });
  if (!fault) return;
  if (fault.kind() == 1)
    op.fail("the stripes of level ", at, " must have as many slots in every batch");
  op.fail("pos of level ", at,
          " must be each stripe's start less its first coordinate, with the "
          "stripes end to end, but is not at place ",
          fault.place());
}

/// Finds the first position that descends from the one before it, or repeats it if they must be
/// `distinct`. It compares the first `width` columns: the parent, and then the coordinates.
Fault compare_neighbours(const Operation& op, const Coordinates& tuples, int width, int64_t count,
                         bool distinct) {
  return first_fault(
      op, count, PLAIT_LAMBDA(int64_t q)->int {
        if (q == 0) return fine;
        for (int c = 0; c < width; ++c) {
          const int64_t value = tuples.columns[c][q];
          const int64_t previous = tuples.columns[c][q - 1];
          if (value != previous) return value < previous ? descends : fine;
        }
        return distinct ? repeats : fine;
      });
}

void check_order(const Operation& op, const Tensor& tensor, const OpenTensor& open,
                 const Chain& chain) {
  Entries table{{}, tensor.crd(chain.first).size()};
  if (chain.first > 0) {
    table.columns.emplace_back(open.parents[chain.first], open.parents[chain.first].dtype);
    table.shape.push_back(tensor.pos(chain.first).size());
  }
  const int ordered = table.shape.size() + chain.ordered_end - chain.first;
  for (int at = chain.first; at < chain.end; ++at) {
    table.columns.emplace_back(Column::packed(tensor.crd(at).data(), tensor.index_type()),
                               tensor.index_type());
    table.shape.push_back(open.reader.steps[at].extent);
  }
  const int width = table.shape.size();
  if (const Fault fault = compare_neighbours(op, table.coordinates(), ordered, table.count,
                                             chain.distinct && ordered == width)) {
    report(op, chain.first, fault.kind(), fault.place());
  }
  if (ordered == width || !chain.distinct) return;

  // The low bits tell a level's coordinates apart, negative ones too.
  std::vector<SortKey> keys(width);
  for (int c = 0; c < width; ++c) keys[c] = {c, 0, bit_length(max<int64_t>(table.shape[c] - 1, 0))};
  sort_columns(op, table.count, table.columns, width, keys);
  const Coordinates sorted = table.coordinates();
  const auto equals_last = PLAIT_LAMBDA(int64_t q)->int {
    bool equal = q > 0;
    for (int c = 0; equal && c < width; ++c)
      equal = sorted.columns[c][q] == sorted.columns[c][q - 1];
    return equal ? 1 : 0;
  };
  if (first_fault(op, table.count, equals_last)) report(op, chain.first, repeats, -1);
}

}  // namespace

void narrow_gaps(const Operation& op, const Column& from, int bits, const Array& to) {
  const IntegerSink gaps = sink_of(to);
  const Fault fault = first_fault(
      op, to.size(), PLAIT_LAMBDA(int64_t q)->int {
        gaps.set(q, from[q]);
        return static_cast<uint64_t>(from[q]) >> bits != 0 ? 1 : 0;
      });
  if (fault) report_gap(op, fault.place(), bits);
}

void check_levels(const Operation& op, const Tensor& tensor) {
  const TensorFormat& format = tensor.tensor_format();
  for (int at = 0; at < format.num_levels(); ++at) {
    const Level& level = format.levels()[at];
    if (level.compact) {
      check_stripes(op, tensor, at);
    } else if (level.has_pos()) {
      check_pos(op, tensor, at);
    }
    if (is_offset(level)) check_offsets(op, tensor, at);
  }
  const OpenTensor open = open_tensor(op, tensor);
  const Reader& reader = open.reader;
  for (int at = 0; at < format.num_levels(); ++at) {
    if (lists_positions(format.levels()[at])) check_range(op, tensor, reader.steps[at], at);
  }
  for (int at = 0; at < format.num_levels(); ++at) {
    const LevelFormat kind = format.levels()[at].format;
    if (kind != LevelFormat::compressed && kind != LevelFormat::structured) continue;
    check_order(op, tensor, open, chain_at(format, at));
  }
  if (is_padded(format) || !reader.has_strays) return;
  const auto is_stray = PLAIT_LAMBDA(int64_t slot)->int { return reader.is_stray(slot) ? 1 : 0; };
  if (const Fault fault = first_fault(op, tensor.nse(), is_stray)) {
    op.fail("the levels must give an element of the shape ", tensor.shape(),
            ", but are out of range or disagree for value ", fault.place());
  }
}

}  // namespace plait::detail::sparse_ops::PLAIT_BACKEND
