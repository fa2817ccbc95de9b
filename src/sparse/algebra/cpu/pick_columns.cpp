// Picking distinct columns of a matrix in compressed rows, on the CPU. A table gives each column's
// place in the result, and each row is sorted by itself.
#include <algorithm>
#include <utility>

#include "sparse/algebra/cpu/row_tasks.hpp"
#include "sparse/algebra/parts.hpp"

namespace plait::detail::sparse_ops::cpu {
namespace {

using algebra_tuning::max_ranked;

/// Copies one row's picked entries. `places` has each column's place, or -1.
template <class Index>
struct RowPicker {
  const Index* pos;
  const Index* crd;
  Column values;
  const Index* places;
  Index* to_crd;
  void* to_val;

  void in_order(int64_t row, int64_t place, int64_t end) const {
    for (int64_t q = pos[row]; place < end; ++q) {  // an entry that is not picked is overwritten
      const Index column = to_crd[place] = places[crd[q]];
      values.copy(q, to_val, place);
      place += static_cast<int64_t>(column >= 0);
    }
  }

  void by_ranks(int64_t row, int64_t begin, int count) const {
    Index columns[max_ranked];
    int64_t sources[max_ranked];
    int found = 0;
    for (int64_t q = pos[row]; found < count; ++q) {
      sources[found] = q;
      columns[found] = places[crd[q]];
      found += static_cast<int>(columns[found] >= 0);
    }
    for (int i = 0; i < count; ++i) {
      int rank = 0;
      for (int j = 0; j < count; ++j) rank += static_cast<int>(columns[j] < columns[i]);
      to_crd[begin + rank] = columns[i];
      values.copy(sources[i], to_val, begin + rank);
    }
  }

  void by_sort(int64_t row, int64_t begin, int64_t end) const {
    in_order(row, begin, end);
    std::sort(to_crd + begin, to_crd + end);
    for (int64_t q = pos[row]; q < pos[row + 1]; ++q) {
      const Index column = places[crd[q]];
      if (column < 0) continue;
      values.copy(q, to_val,
                  last_where(begin, end - 1, [&](int64_t at) { return to_crd[at] <= column; }));
    }
  }
};

/// Returns whether so many entries lie in rows too long to rank that a radix sort of all is faster.
bool has_long_rows(const SortedRows& matrix) {
  int64_t entries = 0;
  for (int64_t row = 0; row < matrix.rows; ++row) {
    const int64_t length = matrix.pos[row + 1] - matrix.pos[row];
    entries += length > max_ranked ? length : 0;
  }
  return 4 * entries > matrix.pos[matrix.rows];
}

template <class Index>
bool pick(const Operation& op, const SortedRows& matrix, int64_t extent, const TensorPart& part,
          bool ascends, Tensor& result) {
  const Progression& range = part.ranges[1 - matrix.row_dimension];
  const auto* listed =
      part.list ? static_cast<const int64_t*>(part.list->coordinates.data) : nullptr;
  const auto table = op.scratch<Index>(extent);
  Index* places = table.data();
  std::fill_n(places, extent, -1);
  for (int64_t at = 0; at < result.shape()[1 - matrix.row_dimension]; ++at) {
    Index& place = places[listed != nullptr ? listed[at] : range[at]];
    if (place >= 0) return false;
    place = static_cast<Index>(at);
  }

  const auto* pos = static_cast<const Index*>(matrix.pos.data);
  const auto* crd = static_cast<const Index*>(matrix.crd.data);
  const RowTasks tasks(matrix);
  const RowBuilder<Index> builder(op, tasks, matrix.values.dtype, result, [&](int64_t row) {
    return std::count_if(crd + pos[row], crd + pos[row + 1],
                         [&](Index column) { return places[column] >= 0; });
  });
  builder.write([&](int64_t row, int64_t begin, int64_t end) {
    const RowPicker<Index> picker{pos, crd, matrix.values.column, places, builder.crd, builder.val};
    if (ascends) return picker.in_order(row, begin, end);
    if (end - begin > max_ranked) return picker.by_sort(row, begin, end);
    picker.by_ranks(row, begin, static_cast<int>(end - begin));
  });
  return true;
}

}  // namespace

std::optional<Tensor> pick_columns(const Operation& op, const Tensor& tensor,
                                   const TensorPart& part) {
  const SortedRows matrix = *SortedRows::of(tensor);
  const int d = 1 - matrix.row_dimension;
  Dims shape = tensor.shape();
  const int64_t extent =
      std::exchange(shape[d], part.list ? part.list->count : part.ranges[d].count);
  if (extent > algebra_tuning::max_table_per_entry * tensor.nse()) return std::nullopt;
  const bool ascends = part.list ? part.list->ascends : part.ranges[d].step > 0;
  if (!ascends && 4 * shape[d] > extent && has_long_rows(matrix)) return std::nullopt;
  Tensor result =
      TensorAccess::blank(tensor.tensor_format(), shape, tensor.index_type(), op.device());
  const bool distinct = visit_index(tensor.index_type(), [&]<class Index>(Index) {
    return pick<Index>(op, matrix, extent, part, ascends, result);
  });
  return distinct ? std::optional(std::move(result)) : std::nullopt;
}

}  // namespace plait::detail::sparse_ops::cpu
