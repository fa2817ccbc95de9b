// The CPU's shortcuts from CSR. That to CSC is a counting sort, in which each task owns a range of
// rows and has its own cursor for every column.
#include "sparse/convert/csr.hpp"

#include <algorithm>
#include <utility>

#include "primitives/cpu/parallel.hpp"
#include "sparse/convert/cpu/bucket_transpose.hpp"

namespace plait::detail::sparse_ops::cpu {
namespace {

template <class Index, class Value>
void transpose(const Operation& op, const CsrView& source, int parts, Index* pos, Index* crd,
               Value* val) {
  const auto* from_pos = static_cast<const Index*>(source.pos.data);
  const auto* from_crd = static_cast<const Index*>(source.crd.data);
  const auto* from_val = static_cast<const Value*>(source.val);
  const auto first_row = [&](int64_t part) {
    return std::lower_bound(from_pos, from_pos + source.rows, source.count * part / parts) -
           from_pos;
  };
  const int64_t columns = source.columns;
  const auto memory = op.scratch<int32_t>(parts * columns);
  parallel_tasks(op.threads(), parts, [&](int64_t part, int) {
    int32_t* counts = memory.data() + part * columns;
    std::fill_n(counts, columns, 0);
    const int64_t end = from_pos[first_row(part + 1)];
    for (int64_t q = from_pos[first_row(part)]; q < end; ++q) ++counts[from_crd[q]];
  });
  int32_t total = 0;
  for (int64_t column = 0; column < columns; ++column) {
    pos[column] = total;
    for (int part = 0; part < parts; ++part) {
      total += std::exchange(memory.data()[part * columns + column], total);
    }
  }
  pos[columns] = total;
  parallel_tasks(op.threads(), parts, [&](int64_t part, int) {
    constexpr int64_t ahead = 16;
    int32_t* cursors = memory.data() + part * columns;
    const int64_t end_row = first_row(part + 1);
    const int64_t last = source.count - 1;
    for (int64_t row = first_row(part); row < end_row; ++row) {
      const int64_t end = from_pos[row + 1];
      for (int64_t q = from_pos[row]; q < end; ++q) {
        const int32_t soon = cursors[from_crd[min(q + ahead, last)]];
        __builtin_prefetch(crd + soon, 1);
        __builtin_prefetch(val + soon, 1);
        const int32_t place = cursors[from_crd[q]]++;
        crd[place] = static_cast<Index>(row);
        val[place] = from_val[q];
      }
    }
  });
}

/// Clears a row and fills it while it is in the cache.
template <class Value>
void expand(const Operation& op, const CsrView& source, Value* dense) {
  const int64_t grain = ceil_div(1 << 16, source.columns);
  parallel_for(op.threads(), source.rows, grain, [source, dense](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      Value* to = dense + row * source.columns;
      std::fill_n(to, source.columns, Value{});
      for (int64_t q = source.pos[row], last = source.pos[row + 1]; q < last; ++q) {
        to[source.crd[q]] = static_cast<const Value*>(source.val)[q];
      }
    }
  });
}

}  // namespace

bool convert_csr(const Operation& op, const CsrView& source, int row_dimension, Tensor& target) {
  if (has_levels(target.tensor_format(),
                 {{Expression::plain(row_dimension), LevelFormat::dense},
                  {Expression::plain(1 - row_dimension), LevelFormat::dense}})) {
    void* dense = allocate_array(op, target, TensorAccess::val(target), source.dtype,
                                 int64_t{source.rows} * source.columns);
    visit_size(source.dtype,
               [&]<class Value>(Value) { expand(op, source, static_cast<Value*>(dense)); });
    return true;
  }
  if (!has_levels(target.tensor_format(),
                  {{Expression::plain(1 - row_dimension), LevelFormat::dense},
                   {Expression::plain(row_dimension), LevelFormat::compressed}}) ||
      source.pos.wide != (target.index_type() == DType::int64) || source.columns > source.count) {
    return false;
  }
  // The cursors take at most 4 bytes an entry.
  const int parts = clamp(source.count / max(source.columns, 1 << 14), 1, op.threads());
  void* pos = allocate_indices(op, target, TensorAccess::pos(1), source.columns + 1).data;
  void* crd = allocate_indices(op, target, TensorAccess::crd(1), source.count).data;
  void* val = allocate_array(op, target, TensorAccess::val(target), source.dtype, source.count);
  if (transpose_in_buckets(op, source, pos, crd, val)) return true;
  visit_index(target.index_type(), [&]<class Index>(Index) {
    visit_size(source.dtype, [&]<class Value>(Value) {
      transpose(op, source, parts, static_cast<Index*>(pos), static_cast<Index*>(crd),
                static_cast<Value*>(val));
    });
  });
  return true;
}

}  // namespace plait::detail::sparse_ops::cpu
