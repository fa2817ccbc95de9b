// Loops over the rows of a matrix on the CPU, in tasks of about equal work.
#pragma once

#include <numeric>

#include "primitives/cpu/parallel.hpp"
#include "sparse/algebra/operands.hpp"
#include "sparse/algebra/tuning.hpp"

namespace plait::detail::sparse_ops::cpu {

/// Divides the rows of one matrix, or of two that are read side by side, among tasks. A row counts
/// as one entry more than it has.
class RowTasks {
 public:
  explicit RowTasks(const SortedRows& a, const SortedRows* b = nullptr) : a_(a), b_(b) {}

  int64_t rows() const { return a_.rows; }
  int64_t count() const { return ceil_div(work_before(rows()), algebra_tuning::task_entries); }

  /// Calls body(task, first_row, end_row) for each task.
  template <class Body>
  void run(const Operation& op, const Body& body) const {
    parallel_tasks(op.threads(), count(),
                   [&](int64_t task, int) { body(task, first_row(task), first_row(task + 1)); });
  }

 private:
  int64_t work_before(int64_t row) const {
    return row + a_.pos[row] + (b_ != nullptr ? b_->pos[row] : 0);
  }
  int64_t first_row(int64_t task) const {
    const int64_t work = task * algebra_tuning::task_entries;
    return partition_point(0, rows(), [&](int64_t row) { return work_before(row) < work; });
  }

  const SortedRows& a_;
  const SortedRows* b_;
};

/// Builds a matrix in compressed rows by two passes: one counts each row's entries, and the other
/// writes them in place. In between, `pos` has each row's count in place of its end.
template <class Index>
class RowBuilder {
 public:
  /// Gives `result` its arrays, for rows of count_row(row) entries. Index must hold their sum.
  template <class CountRow>
  RowBuilder(const Operation& op, const RowTasks& tasks, DType dtype, Tensor& result,
             const CountRow& count_row)
      : op_(op), tasks_(tasks), starts_(tasks.count() + 1) {
    const auto indices = [&](int array, int64_t count) {
      return static_cast<Index*>(allocate_indices(op, result, array, count).data);
    };
    pos_ = indices(TensorAccess::pos(1), tasks.rows() + 1);
    pos_[0] = 0;
    tasks.run(op, [&](int64_t task, int64_t row, int64_t end_row) {
      int64_t total = 0;
      for (; row < end_row; ++row) total += pos_[row + 1] = static_cast<Index>(count_row(row));
      starts_[task] = total;
    });
    std::exclusive_scan(starts_.begin(), starts_.end(), starts_.begin(), int64_t{0});
    crd = indices(TensorAccess::crd(1), starts_.back());
    val = allocate_array(op, result, TensorAccess::val(result), dtype, starts_.back());
  }

  /// Calls write_row(row, begin, end) with the places of each row that has entries.
  template <class WriteRow>
  void write(const WriteRow& write_row) const {
    tasks_.run(op_, [&](int64_t task, int64_t row, int64_t end_row) {
      for (int64_t begin = starts_[task]; row < end_row; ++row) {
        const int64_t end = begin + pos_[row + 1];
        if (begin < end) write_row(row, begin, end);
        pos_[row + 1] = static_cast<Index>(begin = end);
      }
    });
  }

  Index* crd;
  void* val;

 private:
  const Operation& op_;
  const RowTasks& tasks_;
  std::vector<int64_t> starts_;
  Index* pos_;
};

}  // namespace plait::detail::sparse_ops::cpu
