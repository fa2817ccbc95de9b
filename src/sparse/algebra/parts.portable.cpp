// The loops that take a part of a tensor, on either device.
#include "sparse/algebra/parts.hpp"

#include "primitives/copy.hpp"
#include "primitives/select.hpp"
#include "sparse/algebra/spans.hpp"

namespace plait::detail::sparse_ops::PLAIT_BACKEND {
namespace {

/// The inverse of a list: the places at which it has each coordinate.
struct InverseList {
  /// The list's coordinates, sorted, and the place that each had.
  Column sorted;
  Column places;
  int64_t count;
  /// What `first` gives for each coordinate, or null if the dimension is too long for a table.
  const int64_t* firsts;

  /// Returns how many of the list's coordinates are below this one.
  PLAIT_INLINE int64_t first(int64_t coordinate) const {
    if (firsts != nullptr) return firsts[coordinate];
    return partition_point(0, count, [&](int64_t at) { return sorted[at] < coordinate; });
  }
  PLAIT_INLINE int64_t matches(int64_t coordinate) const {
    return first(coordinate + 1) - first(coordinate);
  }
};

/// An InverseList together with its memory.
struct HeldInverse {
  InverseList view{};
  std::vector<HeldColumn> columns;
  Scratch<int64_t> firsts;
};

HeldInverse invert(const Operation& op, const CoordinateList& list, int64_t extent,
                   int64_t lookups) {
  HeldInverse held;
  held.columns.emplace_back(list.coordinates, index_type_for(extent));
  const IntegerSink places =
      held.columns.emplace_back(op, index_type_for(list.count), list.count).sink();
  for_each(op, list.count, PLAIT_LAMBDA(int64_t at) { places.set(at, at); });
  if (!list.ascends) sort_columns(op, list.count, held.columns, 2, {{0, 0, bit_length(extent)}});
  const InverseList searched = held.view = {held.columns[0], held.columns[1], list.count, nullptr};
  if (extent > algebra_tuning::max_table_per_entry * (lookups + list.count)) return held;
  held.firsts = op.scratch<int64_t>(extent + 1);
  int64_t* firsts = held.firsts.data();
  for_each_span(
      op, extent + 1, PLAIT_LAMBDA(int64_t begin, int64_t end) {
        int64_t at = searched.first(begin);
        for (int64_t coordinate = begin; coordinate < end; ++coordinate) {
          while (at < searched.count && searched.sorted[at] < coordinate) ++at;
          firsts[coordinate] = at;
        }
      });
  held.view.firsts = firsts;
  return held;
}

/// The test of whether an entry lies in a part. It has only the conditions that can fail.
struct PartTest {
  int num_ranges;
  Progression ranges[max_levels];
  Column columns[max_levels];
  /// Without data there is no band, or no list.
  Column band_rows;
  Column band_columns;
  DiagonalBand band;
  Column listed;
  InverseList inverse;

  PLAIT_INLINE bool operator()(int64_t entry) const {
    bool inside = true;
    for (int at = 0; at < num_ranges; ++at) inside &= ranges[at].place_of(columns[at][entry]) >= 0;
    if (band_rows.data != nullptr) {
      const int64_t diagonal = band_columns[entry] - band_rows[entry];
      inside &= diagonal >= band.lowest;
      inside &= diagonal <= band.highest;
    }
    if (listed.data != nullptr) inside &= inverse.matches(listed[entry]) > 0;
    return inside;
  }
};

/// Copies an entry that lies in a part to the result.
struct PartWriter {
  Coordinates from;
  Column values;
  Progression ranges[max_levels];
  /// The list's dimension, or -1.
  int listed;
  InverseList inverse;
  IntegerSink to[max_levels];
  void* to_values;

  /// Writes the entry for the `repeat`-th place at which the list names it.
  PLAIT_INLINE void operator()(int64_t place, int64_t entry, int64_t repeat = 0) const {
    for (int d = 0; d < from.rank; ++d) {
      const int64_t coordinate = from.columns[d][entry];
      to[d].set(place, d == listed ? inverse.places[inverse.first(coordinate) + repeat]
                                   : ranges[d].place_of(coordinate));
    }
    values.copy(entry, to_values, place);
  }
};

/// Copies `count` neighbouring elements of a packed column.
PLAIT_INLINE void copy_run(const Column& from, int64_t first, void* to, int64_t place,
                           int64_t count) {
#ifdef __CUDA_ARCH__
  for (int64_t i = 0; i < count; ++i) from.copy(first + i, to, place + i);
#else
  std::memcpy(static_cast<char*>(to) + place * from.size,
              static_cast<const char*>(from.data) + first * from.size, count * from.size);
#endif
}

/// Returns the first entry of [begin, end) whose column is not `before`. Most windows take all of a
/// row or none, so it tries the two ends first.
template <class Before>
PLAIT_INLINE int64_t find_column(const Integers& crd, int64_t begin, int64_t end,
                                 const Before& before) {
  if (begin == end || !before(crd[begin])) return begin;
  if (before(crd[end - 1])) return end;
  if (end - begin <= algebra_tuning::max_scanned) {  // loads that need not wait for one another
    int64_t found = begin;
    for (int64_t q = begin; q < end; ++q) found += before(crd[q]) ? 1 : 0;
    return found;
  }
  return last_where(begin, end - 2, [&](int64_t q) { return before(crd[q]); }) + 1;
}

}  // namespace

CoordinateList checked_list(const Operation& op, const View& list, int dimension, int64_t extent) {
  const Packed packed(op, list);
  const Integers given{packed.data(), list.dtype() == DType::int64};
  CoordinateList result{dimension, list.size(), {op, DType::int64, list.size()}, true};
  auto* to = static_cast<int64_t*>(result.coordinates.mutable_data());
  const Fault fault = first_fault(
      op, list.size(), PLAIT_LAMBDA(int64_t at)->int {
        const int64_t coordinate = to[at] = given[at] + (given[at] < 0 ? extent : 0);
        return coordinate < 0 || coordinate >= extent ? 1 : 0;
      });
  if (fault) {
    const int64_t found = op.read(to + fault.place());
    refuse_subscript(op, found < 0 ? found - extent : found, dimension, extent);
  }
  const auto falls = PLAIT_LAMBDA(int64_t at) { return at > 0 && to[at] <= to[at - 1]; };
  result.ascends = select(op, list.size(), falls).count == 0;
  return result;
}

Entries pick_entries(const Operation& op, const Entries& entries, const TensorPart& part) {
  const int rank = entries.shape.size();
  PartTest test{};
  PartWriter write{entries.coordinates(), entries.values().column, {}, -1, {}, {}, nullptr};
  Entries picked;
  for (int d = 0; d < rank; ++d) {
    write.ranges[d] = part.ranges[d];
    picked.shape.push_back(part.ranges[d].count);
    if (part.ranges[d].count == entries.shape[d]) continue;
    test.ranges[test.num_ranges] = part.ranges[d];
    test.columns[test.num_ranges++] = entries.columns[d];
  }
  if (!part.band.is_whole()) {
    test.band_rows = entries.columns[rank - 2];
    test.band_columns = entries.columns[rank - 1];
    test.band = part.band;
  }
  HeldInverse inverse;
  if (part.list) {
    const int d = write.listed = part.list->dimension;
    inverse = invert(op, *part.list, entries.shape[d], entries.count);
    test.listed = entries.columns[d];
    test.inverse = write.inverse = inverse.view;
    picked.shape[d] = part.list->count;
  }
  const auto allocate = [&](int64_t count) {
    picked.count = count;
    for (int d = 0; d < rank; ++d) {
      write.to[d] = picked.columns.emplace_back(op, index_type_for(picked.shape[d]), count).sink();
    }
    write.to_values = picked.columns.emplace_back(op, entries.values().dtype, count).mutable_data();
  };

  const Selection chosen = select(op, entries.count, test);
  if (!part.list || part.list->ascends) {
    allocate(chosen.count);
    for_each_selected(op, chosen, write);
    return picked;
  }
  const auto memory = op.scratch<int64_t>(2 * chosen.count + 1);
  int64_t* sources = memory.data();
  int64_t* starts = sources + chosen.count;
  const InverseList lookup = inverse.view;
  const Column listed = test.listed;
  for_each_selected(
      op, chosen, PLAIT_LAMBDA(int64_t at, int64_t entry) {
        sources[at] = entry;
        starts[at] = lookup.matches(listed[entry]);
      });
  exclusive_scan(op, starts, chosen.count + 1);
  allocate(op.read(starts + chosen.count));
  if (picked.count == chosen.count) {  // no entry is named twice
    for_each_selected(op, chosen, write);
    return picked;
  }
  for_each_segment(
      op, {starts, true}, chosen.count, picked.count,
      PLAIT_LAMBDA(int64_t at, int64_t begin, int64_t end) {
        for (int64_t place = begin; place < end; ++place) {
          write(place, sources[at], place - starts[at]);
        }
      });
  return picked;
}

Tensor cut_window(const Operation& op, const Tensor& tensor, const SortedRows& matrix,
                  const RowWindow& window) {
  const int64_t rows = window.rows.count;
  const bool whole_rows =
      window.band.is_whole() && window.columns == tensor.shape()[1 - matrix.row_dimension];
  const auto memory = op.scratch<int64_t>(2 * rows + 1);
  int64_t* sources = memory.data();
  int64_t* starts = sources + rows;
  for_each(
      op, rows, PLAIT_LAMBDA(int64_t at) {
        const int64_t row = window.listed != nullptr ? window.listed[at] : window.rows[at];
        int64_t begin = matrix.pos[row];
        int64_t end = matrix.pos[row + 1];
        if (!whole_rows) {
          begin = find_column(matrix.crd, begin, end, [&](int64_t column) {
            return column < window.first_column || column - row < window.band.lowest;
          });
          end = find_column(matrix.crd, begin, end, [&](int64_t column) {
            return column - window.first_column < window.columns &&
                   column - row <= window.band.highest;
          });
        }
        sources[at] = begin;
        starts[at] = end - begin;
      });
  exclusive_scan(op, starts, rows + 1);
  const int64_t count = op.read(starts + rows);

  const Dims shape =
      matrix.row_dimension == 0 ? Dims{rows, window.columns} : Dims{window.columns, rows};
  const DType index_type = max(count, rows) > INT32_MAX ? DType::int64 : tensor.index_type();
  Tensor result = TensorAccess::blank(tensor.tensor_format(), shape, index_type, op.device());
  const IntegerSink crd = allocate_indices(op, result, TensorAccess::crd(1), count);
  void* val = allocate_array(op, result, TensorAccess::val(result), tensor.dtype(), count);
  const IntegerSink pos = allocate_indices(op, result, TensorAccess::pos(1), rows + 1);
  for_each(op, rows + 1, PLAIT_LAMBDA(int64_t at) { pos.set(at, starts[at]); });
  const Column columns = Column::packed(matrix.crd.data, tensor.index_type());
  const Column values = matrix.values.column;
  const int64_t shift = window.first_column;
  for_each_segment(
      op, {starts, true}, rows, count, PLAIT_LAMBDA(int64_t at, int64_t begin, int64_t end) {
        const int64_t offset = sources[at] - starts[at];
        copy_run(values, begin + offset, val, begin, end - begin);
        if (shift == 0 && columns.size == crd.size) {
          copy_run(columns, begin + offset, crd.data, begin, end - begin);
        } else {
          for (int64_t q = begin; q < end; ++q) crd.set(q, columns[q + offset] - shift);
        }
      });
  return result;
}

void find_diagonal(const Operation& op, const SortedRows& matrix, int64_t k, int64_t count,
                   void* result) {
  for_each(
      op, count, PLAIT_LAMBDA(int64_t at) {
        const int64_t row = k < 0 ? at - k : at;
        const int64_t end = matrix.pos[row + 1];
        const int64_t q = find_column(matrix.crd, matrix.pos[row], end,
                                      [&](int64_t column) { return column < row + k; });
        if (q < end && matrix.crd[q] == row + k) {
          matrix.values.column.copy(q, result, at);
        } else {
          Number{}.store(matrix.values.dtype, result, at);
        }
      });
}

}  // namespace plait::detail::sparse_ops::PLAIT_BACKEND
