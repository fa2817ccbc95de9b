// Writing the pos and crd that jagged and structured rows leave implicit. The values stay in place.
#include "sparse/convert/listed_rows.hpp"

#include <algorithm>

#include "primitives/loops.hpp"
#include "sparse/convert/csr.hpp"

namespace plait::detail::sparse_ops::PLAIT_BACKEND {
namespace {

/// Returns whether list_rows takes this tensor.
bool has_implicit_rows(const Tensor& tensor) {
  const std::vector<Level>& levels = tensor.tensor_format().levels();
  const int rank = tensor.num_dimensions();
  if (rank == 0 || (!is_offset(levels.back()) && levels.back().count == 0)) return false;
  const Expression& last = levels.back().expression;
  const int64_t width = tensor.shape()[last.dimension];
  if (tensor.nse() == 0 || max(width, tensor.nse()) > largest_integer(tensor.index_type()))
    return false;
  const auto is_whole = [](const Level& level) {
    return level.format == LevelFormat::dense && level.expression.kind == Expression::Kind::plain;
  };
  if (!std::all_of(levels.begin(), levels.begin() + rank - 1, is_whole)) return false;
  if (tensor.num_levels() == rank) return levels.back().count <= width;
  return tensor.num_levels() == rank + 1 && levels.back().count > 0 &&
         last.kind == Expression::Kind::remainder && width % last.operand == 0 &&
         levels[rank - 1].format == LevelFormat::dense;
}

/// Writes the coordinate of each slot of an offset level. One search for its row serves a run of
/// slots.
void list_intervals(const Operation& op, const Tensor& tensor, int at, const IntegerSink crd) {
  constexpr int64_t run = 64;
  const Level& level = tensor.tensor_format().levels()[at];
  const Integers pos = integers_of(tensor.pos(at));
  const Integers lows = level.has_crd() ? integers_of(tensor.crd(at)) : Integers{};
  const int64_t offset = level.offset;
  const int64_t last_row = tensor.pos(at).size() - 2;
  const int64_t slots = tensor.nse();
  for_each(
      op, ceil_div(slots, run), PLAIT_LAMBDA(int64_t task) {
        const int64_t end = min((task + 1) * run, slots);
        int64_t row = 0;
        for (int64_t q = task * run; q < end; ++row) {
          if (pos[row + 1] <= q)
            row = last_where(row, last_row, [&](int64_t later) { return pos[later] <= q; });
          const int64_t shift = (lows.data != nullptr ? lows[row] : offset) - pos[row];
          for (const int64_t stop = min(pos[row + 1], end); q < stop; ++q) crd.set(q, q + shift);
        }
      });
}

/// Writes the coordinate of each slot of a STRUCTURED level, from its place in its strip.
void list_strips(const Operation& op, const Tensor& tensor, int at, const IntegerSink crd) {
  const Level& level = tensor.tensor_format().levels()[at];
  const Integers places = integers_of(tensor.crd(at));
  const int64_t n = level.count;
  const int64_t length = level.expression.operand;
  const int64_t per_row = tensor.levels()[at - 1];
  for_each(
      op, tensor.nse() / n, PLAIT_LAMBDA(int64_t strip) {
        const int64_t first = strip % per_row * length;
        for (int64_t q = strip * n; q < (strip + 1) * n; ++q) crd.set(q, first + places[q]);
      });
}

}  // namespace

std::optional<Tensor> list_rows(const Operation& op, const Tensor& tensor) {
  if (!has_implicit_rows(tensor)) return std::nullopt;
  const TensorFormat& format = tensor.tensor_format();
  const int from = format.num_levels() - 1;
  const int to = format.num_dimensions() - 1;
  const Level& last = format.levels()[from];
  std::vector<Level> levels(format.levels().begin(), format.levels().begin() + to);
  levels.push_back({Expression::plain(last.expression.dimension), LevelFormat::compressed});
  Tensor rows = TensorAccess::blank({format.dimensions(), levels, format.name()}, tensor.shape(),
                                    tensor.index_type(), op.device());
  TensorAccess::borrow(rows, TensorAccess::val(rows), tensor.val());
  const auto new_crd = [&] {
    return allocate_indices(op, rows, TensorAccess::crd(to), tensor.nse());
  };
  if (is_offset(last)) {
    TensorAccess::borrow(rows, TensorAccess::pos(to), tensor.pos(from));
    list_intervals(op, tensor, from, new_crd());
    return rows;
  }
  const int64_t per_row = last.count * (from > to ? tensor.levels()[to] : 1);
  const int64_t ends = tensor.nse() / per_row + 1;
  const IntegerSink pos = allocate_indices(op, rows, TensorAccess::pos(to), ends);
  for_each(op, ends, PLAIT_LAMBDA(int64_t row) { pos.set(row, row * per_row); });
  if (from > to) {
    list_strips(op, tensor, from, new_crd());
  } else {
    TensorAccess::borrow(rows, TensorAccess::crd(to), tensor.crd(from));
  }
  return rows;
}

}  // namespace plait::detail::sparse_ops::PLAIT_BACKEND
