// SpMV and SpMM on the CPU: how the work is divided into tasks. A task owns an equal stretch of the
// merge path through the entries and the rows' ends, as in Merrill and Garland's merge-based SpMV.
// The tasks follow from the sizes alone, so the number of threads changes no bit.
#include "sparse/matmul/kernels.hpp"

#include <algorithm>
#include <bit>
#include <vector>

#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/parallel.hpp"
#include "sparse/matmul/cpu/spmm.hpp"
#include "sparse/matmul/semirings.hpp"

#include "sparse/tuning.hpp"

namespace plait::detail::sparse_ops::cpu {
namespace {

int64_t steps_of(const BlockRows& rows) { return rows.count + rows.entries; }

/// Returns the point that the merge path reaches after `step` steps.
RowCursor cursor_at(const BlockRows& rows, int64_t step) {
  const int64_t row =
      partition_point(0, rows.count, [&](int64_t i) { return rows.pos[i + 1] + i < step; });
  return {row, step - row};
}

/// Finishes the rows that cross tasks, by adding the earlier tasks' tails to each task's head.
template <class SemiringOps, class T = typename SemiringOps::Value>
void finish_heads(const TypedProduct<SemiringOps>& product, int64_t span, const RowCursor* cursors,
                  int64_t tasks, T* heads, const T* tails) {
  for (int64_t task = 0, open = 0; task < tasks; ++task) {
    const int64_t row = cursors[task].row;
    if (cursors[task + 1].row == row) continue;
    const int64_t count = std::min(span, product.rows * product.columns - row * span);
    for (int64_t slot = 0; slot < count; ++slot) {
      T sum = heads[task * span + slot];
      for (int64_t i = open; i < task; ++i) sum = product.ops.add(sum, tails[i * span + slot]);
      product.finish(row * span + slot, sum);
    }
    open = task;
  }
}

/// Adds the terms of the entries between the cursors to `sums`, which are laid out as c is.
template <class SemiringOps, class Index, class T = typename SemiringOps::Value>
void scatter(const TypedProduct<SemiringOps> product, IndexArray pos, const Index* crd,
             RowCursor from, RowCursor to, T* sums) {
  const int64_t width = product.columns;
  std::fill_n(sums, product.rows * width, product.ops.zero());
  const T* a = product.a_data();
  for (int64_t column = from.row, entry = from.entry; entry < to.entry; ++column) {
    const int64_t end = std::min(pos[column + 1], to.entry);
    const T* gathered = product.b_data() + column * width;
    if (width == 1) {
      for (const T only = *gathered; entry < end; ++entry) {
        sums[crd[entry]] = product.ops.step(sums[crd[entry]], a[entry], only);
      }
    }
    for (; entry < end; ++entry) {
      T* row = sums + crd[entry] * width;
      for (int64_t i = 0; i < width; ++i) row[i] = product.ops.step(row[i], a[entry], gathered[i]);
    }
  }
}

}  // namespace

RowPlan plan_rows(const Operation& op, const Product& product, const BlockRows& rows) {
  const int64_t span = rows.height * product.columns;
  RowPlan plan;
  plan.tile = std::max(
      {min_task_steps, min_task_terms / span / rows.width, ceil_div(steps_of(rows), max_tasks)});
  const int64_t tasks = ceil_div(steps_of(rows), plan.tile);
  plan.memory = op.result(product.dtype, {2, tasks, span});
  plan.heads = plan.memory.mutable_data();
  plan.tails = static_cast<char*>(plan.heads) + tasks * span * size_of(product.dtype);
  return plan;
}

void multiply_rows(const Operation& op, const Product& product, const BlockRows& rows,
                   const RowPlan& plan) {
  const int64_t span = rows.height * product.columns;
  const int64_t part_bytes = span * size_of(product.dtype);
  const int64_t tasks = ceil_div(steps_of(rows), plan.tile);
  RowCursor cursors[max_tasks + 1];
  for (int64_t task = 0; task <= tasks; ++task) {
    cursors[task] = cursor_at(rows, std::min(task * plan.tile, steps_of(rows)));
  }
  const auto part = visit_isa([]<class Isa>(Isa) { return multiply_row_part<Isa>; });
  parallel_tasks(op.threads(), tasks, [&](int64_t task, int) {
    part(product, rows, cursors[task], cursors[task + 1],
         static_cast<char*>(plan.heads) + task * part_bytes,
         static_cast<char*>(plan.tails) + task * part_bytes);
  });
  visit_semiring(product, [&]<class SemiringOps>(const TypedProduct<SemiringOps>& typed) {
    using T = typename SemiringOps::Value;
    finish_heads(typed, span, cursors, tasks, static_cast<T*>(plan.heads),
                 static_cast<const T*>(plan.tails));
  });
}

void multiply_diagonals(const Operation& op, const Product& product, const Diagonals& diagonals) {
  multiply_stripes(op, product, diagonals, {});
}

void multiply_stripes(const Operation& op, const Product& product, const Diagonals& diagonals,
                      Integers origins) {
  const int64_t stripe = diagonals.by_row ? product.rows : product.inner;
  std::vector<int64_t> listed(diagonals.count);
  for (int64_t i = 0; i < diagonals.count; ++i)
    listed[i] = origins.data != nullptr ? origins[i] : i * stripe;
  const auto part = visit_isa([]<class Isa>(Isa) { return multiply_diagonal_part<Isa>; });
  const int64_t grain = std::max<int64_t>(1, diagonal_part_rows / product.columns);
  parallel_for(op.threads(), product.rows, grain, [&](int64_t begin, int64_t end) {
    part(product, diagonals, listed.data(), begin, end);
  });
}

void multiply_columns(const Operation& op, const Product& product, const BlockRows& columns) {
  // Each part clears and adds a copy of c, which a few entries for each row must pay for.
  const uint64_t worthwhile = columns.entries / std::max(min_task_terms, 6 * product.rows);
  const auto parts = std::clamp<int64_t>(std::bit_floor(worthwhile), 1, max_scattered_parts);
  const int64_t size = product.rows * product.columns;
  const Array memory = op.scratch(product.dtype, {parts, size});
  visit_semiring(product, [&]<class SemiringOps>(const TypedProduct<SemiringOps>& typed) {
    auto* sums = static_cast<typename SemiringOps::Value*>(memory.mutable_data());
    parallel_tasks(op.threads(), parts, [&](int64_t part, int) {
      const RowCursor from = cursor_at(columns, steps_of(columns) * part / parts);
      const RowCursor to = cursor_at(columns, steps_of(columns) * (part + 1) / parts);
      visit_index(columns.crd.wide ? DType::int64 : DType::int32, [&]<class Index>(Index) {
        const auto* crd = static_cast<const Index*>(columns.crd.data);
        scatter(typed, columns.pos, crd, from, to, sums + part * size);
      });
    });
    parallel_for(op.threads(), size, min_task_terms, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        auto sum = sums[i];
        for (int64_t part = 1; part < parts; ++part)
          sum = typed.ops.add(sum, sums[part * size + i]);
        typed.finish(i, sum);
      }
    });
  });
}

}  // namespace plait::detail::sparse_ops::cpu
