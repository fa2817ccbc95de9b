// Sums of all values, of each row, and by key, on the CPU.
#include "sparse/algebra/sums.hpp"

#include <algorithm>
#include <numeric>

#include "sparse/algebra/cpu/row_tasks.hpp"

namespace plait::detail::sparse_ops::cpu {
namespace {

using algebra_tuning::task_entries;

/// The type in which values are added. Integers wrap.
template <class T>
using TotalOf = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

/// Calls visit(values, result) with both as typed pointers.
template <class Visit>
void visit_sum(const TypedColumn& values, void* result, const Visit& visit) {
  const auto typed = [&]<class T>(T) {
    using Result = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    visit(static_cast<const T*>(values.column.data), static_cast<Result*>(result));
  };
  if (is_index(values.dtype)) return visit_index(values.dtype, typed);
  if (values.dtype == DType::float32) return typed(float{});
  typed(double{});
}

/// Adds values in several lanes, so that one addition need not wait for the last.
template <int Lanes, class T>
PLAIT_INLINE TotalOf<T> total_of(const T* values, int64_t count) {
  TotalOf<T> lanes[Lanes] = {};
  int64_t i = 0;
  for (; i + Lanes <= count; i += Lanes) {
    for (int lane = 0; lane < Lanes; ++lane) lanes[lane] += values[i + lane];
  }
  TotalOf<T> total = 0;
  for (const auto lane : lanes) total += lane;
  for (; i < count; ++i) total += values[i];
  return total;
}

}  // namespace

void sum_all(const Operation& op, const TypedColumn& values, int64_t count, void* result) {
  visit_sum(values, result, [&]<class T, class Result>(const T* from, Result* to) {
    const int64_t tasks = ceil_div(count, task_entries);
    const auto totals = op.scratch<TotalOf<T>>(tasks);
    parallel_for(op.threads(), count, task_entries, [&](int64_t begin, int64_t end) {
      totals.data()[begin / task_entries] = total_of<8>(from + begin, end - begin);
    });
    *to = static_cast<Result>(std::accumulate(totals.data(), totals.data() + tasks, TotalOf<T>{}));
  });
}

void sum_each_row(const Operation& op, const SortedRows& matrix, void* result) {
  const Integers pos = matrix.pos;
  visit_sum(matrix.values, result, [&]<class T, class Result>(const T* from, Result* to) {
    RowTasks(matrix).run(op, [&](int64_t, int64_t row, int64_t end_row) {
      for (; row < end_row; ++row) {
        to[row] = static_cast<Result>(total_of<4>(from + pos[row], pos[row + 1] - pos[row]));
      }
    });
  });
}

// A task owns a range of the values, and scatters them into its own copy of the totals.
void sum_by_key(const Operation& op, const Integers& keys, const TypedColumn& values, int64_t count,
                int64_t extent, void* result) {
  constexpr int64_t ahead = 64;
  const int64_t min_terms = max(extent * algebra_tuning::min_terms_per_total, task_entries);
  const int64_t copies = clamp<int64_t>(count / min_terms, 1, algebra_tuning::max_sum_copies);
  visit_sum(values, result, [&]<class T, class Result>(const T* from, Result* to) {
    const auto memory = op.scratch<TotalOf<T>>(copies * extent);
    parallel_tasks(op.threads(), copies, [&](int64_t copy, int) {
      TotalOf<T>* totals = memory.data() + copy * extent;
      std::fill_n(totals, extent, 0);
      const Integers key = keys;
      const int64_t end = count * (copy + 1) / copies;
      int64_t i = count * copy / copies;
      for (; i + ahead < end; ++i) {
        __builtin_prefetch(totals + key[i + ahead], 1);
        totals[key[i]] += from[i];
      }
      for (; i < end; ++i) totals[key[i]] += from[i];
    });
    parallel_for(op.threads(), extent, task_entries, [&](int64_t begin, int64_t end) {
      TotalOf<T>* totals = memory.data();
      for (int64_t copy = 1; copy < copies; ++copy) {
        for (int64_t key = begin; key < end; ++key) totals[key] += totals[copy * extent + key];
      }
      for (int64_t key = begin; key < end; ++key) to[key] = static_cast<Result>(totals[key]);
    });
  });
}

}  // namespace plait::detail::sparse_ops::cpu
