// CSR to a dense matrix on the GPU, in which a warp owns a span of one row, and the choice among
// the GPU's conversions from CSR.
#include "sparse/convert/cuda/csr.cuh"

#include "sparse/tuning.hpp"

namespace plait::detail::sparse_ops::cuda {
namespace {

constexpr int warps = 8;

/// A warp owns `span` columns of a row. It clears them a piece at a time, and drops in the entries.
template <class Value>
__global__ void __launch_bounds__(warps* warp_size)
    fill_dense(CsrView source, int span, int spans, Value* out) {
  constexpr int piece = dense_piece_bytes / sizeof(Value);
  const int64_t task = int64_t{blockIdx.x} * warps + warp_id();
  const auto row = static_cast<int>(task / spans);
  if (row >= source.rows) return;
  int cleared = static_cast<int>(task % spans) * span;
  const int last = min(cleared + span, source.columns);
  const int end = index_at(source.pos, row + 1);
  int next = index_at(source.pos, row);
  for (int left = cleared > 0 ? end - next : 0; left > 0;) {  // a search with 32 probes a step
    const int step = ceil_div(left, warp_size);
    const int probe = (lane_id() + 1) * step - 1;
    const bool before = probe < left && index_at(source.crd, next + probe) < cleared;
    const int passed = __popc(__ballot_sync(all_lanes, before)) * step;
    next += passed;
    left = min(left - passed, step - 1);
  }
  Value* cells = out + int64_t{row} * source.columns;
  for (bool more = true; more; next += 2 * warp_size) {
    int columns[2];
    Value values[2] = {};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int q = next + i * warp_size + lane_id();
      columns[i] = q < end ? index_at(source.crd, q) : last;
      if (q < end) values[i] = static_cast<const Value*>(source.val)[q];
    }
    const int reached = __shfl_sync(all_lanes, columns[1], warp_size - 1);
    more = reached < last;
    const int needed = min((reached / piece + 1) * piece, last);
    clear(cells + cleared, needed - cleared);
    cleared = needed;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      if (columns[i] < last) cells[columns[i]] = values[i];
    }
  }
}

bool csr_to_dense(const Operation& op, const CsrView& source, Tensor& target) {
  constexpr int span = dense_warp_columns;
  if (source.columns < 4 * warp_size) return false;
  void* out = allocate_array(op, target, TensorAccess::val(target), source.dtype,
                             int64_t{source.rows} * source.columns);
  const int spans = ceil_div(source.columns, span);
  visit_value(source.dtype, [&]<class Value>(Value) {
    launch(op, fill_dense<Value>,
           {ceil_div<int64_t>(int64_t{source.rows} * spans, warps), warps * warp_size}, source,
           span, spans, static_cast<Value*>(out));
  });
  return true;
}

}  // namespace

bool convert_csr(const Operation& op, const CsrView& source, int row, Tensor& target) {
  using enum LevelFormat;
  const TensorFormat& format = target.tensor_format();
  const std::vector<Level>& levels = format.levels();
  const int column = 1 - row;
  if (has_levels(format, {{Expression::plain(row), dense}, {Expression::plain(column), dense}})) {
    return csr_to_dense(op, source, target);
  }
  if (has_levels(format,
                 {{Expression::plain(column), dense}, {Expression::plain(row), compressed}})) {
    return csr_to_csc(op, source, target);
  }
  if (levels.size() == 2 && levels[0].expression.is_diagonal() && levels[0].is_unique() &&
      !levels[1].compact) {
    return csr_to_dia(op, source, row, target);
  }
  if (levels.size() != 4) return false;
  const bool is_blocked =
      has_levels(format, {{Expression::quotient(row, levels[0].expression.operand), dense},
                          {Expression::quotient(column, levels[1].expression.operand), compressed},
                          {levels[2].expression, dense},
                          {levels[3].expression, dense}});
  return is_blocked && csr_to_bsr(op, source, row, target);
}

}  // namespace plait::detail::sparse_ops::cuda
