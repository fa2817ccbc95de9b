// How the CPU's searches hand runs of queries to threads.
#pragma once

#include "knn/cpu/scan.hpp"
#include "primitives/cpu/parallel.hpp"

namespace plait::detail::neighbors::cpu {

/// The extra values that let an array start on a cache line.
inline constexpr int64_t line_slack = 16;

template <class T>
T* on_cache_line(const Array& array) {
  const auto address = reinterpret_cast<uintptr_t>(array.data());
  return reinterpret_cast<T*>(ceil_div<uintptr_t>(address, 64) * 64);
}

/// The queries of a search, in runs of whole register tiles.
class QueryRuns {
 public:
  QueryRuns(const Operation& op, const SearchProblem& problem, int tile)
      : op_(op),
        problem_(problem),
        count_(problem.queries.count()),
        grain_(tile * min<int64_t>(max_task_queries / tile,
                                   ceil_div(count_, int64_t{2} * tile * op.threads()))) {}

  int64_t workers() const { return min<int64_t>(op_.threads(), ceil_div(count_, grain_)); }
  /// Returns the most queries of a task.
  int64_t longest() const { return min(grain_, count_); }

  /// Calls scan(task, worker) on the queries, or on those that are `chosen`.
  template <class T, class Scan>
  void for_each(const bool* chosen, const Scan& scan) const {
    const int64_t each = 2 * longest() * list_capacity(problem_);
    const Array lists = op_.scratch(dtype_of<T>(), {workers() * each + line_slack});
    parallel_tasks(op_.threads(), ceil_div(count_, grain_), [&](int64_t number, int worker) {
      const Batches& batches = problem_.queries.batches;
      const int64_t end = min(count_, (number + 1) * grain_);
      for (int64_t query = number * grain_; query < end;) {
        int64_t rows[max_task_queries];
        ScanTask task{rows, 0, references_of(problem_, query),
                      on_cache_line<T>(lists) + worker * each};
        const int64_t stop = min(end, batches.begin(batches.cloud_of(query) + 1));
        for (; query < stop; ++query) {
          if (chosen == nullptr || chosen[query]) rows[task.count++] = query;
        }
        if (task.count > 0) scan(task, worker);
      }
    });
  }

 private:
  const Operation& op_;
  const SearchProblem& problem_;
  int64_t count_;
  int64_t grain_;
};

}  // namespace plait::detail::neighbors::cpu
