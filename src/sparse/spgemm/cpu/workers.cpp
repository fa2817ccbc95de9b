// The sizes of the tasks and of the scratch in the CPU's SpGEMM.
#include "sparse/spgemm/cpu/workers.hpp"

#include <cstring>

namespace plait::detail::sparse_ops::cpu {
namespace {

int64_t in_whole_lines(int64_t bytes) { return ceil_div<int64_t>(bytes, 64) * 64; }

int64_t longest_row(const BlockRows& rows) {
  int64_t longest = 0;
  for (int64_t row = 0; row < rows.count; ++row) {
    longest = max(longest, rows.pos[row + 1] - rows.pos[row]);
  }
  return longest;
}

}  // namespace

RowWorkers::RowWorkers(const Operation& op, const SpgemmProblem& problem, int bytes_each)
    : problem_(problem),
      task_steps_(
          ceil_div(spgemm_task_terms, 1 + problem.b.entries / max<int64_t>(1, problem.b.count))),
      tasks_(ceil_div(problem.a.count + problem.a.entries, task_steps_)),
      threads_(static_cast<int>(clamp<int64_t>(tasks_, 1, op.threads()))),
      window_(std::min({problem.columns, ColumnSet::max_columns,
                        spgemm_accumulator_bytes / threads_ / (bytes_each + 1),
                        spgemm_free_columns +
                            spgemm_columns_per_entry * (problem.a.entries + problem.b.entries)})),
      workers_(threads_) {
  const int64_t accumulator_bytes = in_whole_lines(window_ * bytes_each);
  cleared_bytes_ = accumulator_bytes + in_whole_lines(8 * ColumnSet::words_for(window_));
  const int64_t heap_terms = window_ < problem.columns ? longest_row(problem.a) : 0;
  const int64_t bytes =
      cleared_bytes_ + in_whole_lines(heap_terms * static_cast<int64_t>(sizeof(RowMerge::Term)));
  memory_ = op.scratch(DType::uint8, {threads_, bytes});
  for (auto* next = memory_.mutable_data<uint8_t>(); RowWorker& worker : workers_) {
    worker.accumulator = next;
    worker.column_set = reinterpret_cast<uint64_t*>(next + accumulator_bytes);
    worker.heap = reinterpret_cast<RowMerge::Term*>(next + cleared_bytes_);
    next += bytes;
  }
}

int64_t RowWorkers::first_row(int64_t task) const {
  const BlockRows& a = problem_.a;
  return partition_point(0, a.count,
                         [&](int64_t row) { return a.pos[row] + row < task * task_steps_; });
}

int64_t RowWorkers::fit_window(int64_t row) const {
  const BlockRows& a = problem_.a;
  const BlockRows& b = problem_.b;
  int64_t low = problem_.columns - 1;
  int64_t high = 0;
  for (int64_t entry = a.pos[row]; entry < a.pos[row + 1]; ++entry) {
    const int64_t begin = b.pos[a.crd[entry]];
    const int64_t end = b.pos[a.crd[entry] + 1];
    if (begin == end) continue;
    low = min(low, b.crd[begin]);
    high = max(high, b.crd[end - 1]);
  }
  return high - low < window_ ? low : -1;
}

RowWorker RowWorkers::ready(int number) {
  RowWorker worker = workers_[number];
  if (!worker.is_cleared) std::memset(worker.accumulator, 0, cleared_bytes_);
  worker.is_cleared = true;
  return worker;
}

}  // namespace plait::detail::sparse_ops::cpu
