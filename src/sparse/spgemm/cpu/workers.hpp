// How the CPU's SpGEMM shares the rows among threads, and the scratch of each thread.
#pragma once

#include <vector>

#include "primitives/cpu/parallel.hpp"
#include "sparse/spgemm/cpu/column_set.hpp"
#include "sparse/spgemm/cpu/row_merge.hpp"
#include "sparse/spgemm/tuning.hpp"

namespace plait::detail::sparse_ops::cpu {

/// One thread's scratch. The accumulator has a place for each column in a window.
struct RowWorker {
  void* accumulator = nullptr;
  uint64_t* column_set = nullptr;
  RowMerge::Term* heap = nullptr;
  /// What marks the current row's columns in an accumulator of stamps. It is 0 until a first row.
  uint16_t stamp = 0;
  bool is_cleared = false;
};

/// The threads of one pass over the rows of a product.
class RowWorkers {
 public:
  /// `bytes_each` is the size of one place in an accumulator.
  RowWorkers(const Operation& op, const SpgemmProblem& problem, int bytes_each);

  /// Calls body(worker, begin, end) on ranges that cover the rows. A worker's accumulator and
  /// column set start as zeros.
  template <class Body>
  void run(const Body& body) {
    parallel_tasks(threads_, tasks_, [&](int64_t task, int number) {
      RowWorker worker = ready(number);  // a copy, which shares no cache line
      body(worker, first_row(task), first_row(task + 1));
      workers_[number] = worker;
    });
  }

  /// The columns in a window.
  int64_t window() const { return window_; }
  /// Returns the first column of a window that holds all the terms of a row, or -1 if none does.
  int64_t window_of(int64_t row) const { return window_ >= problem_.columns ? 0 : fit_window(row); }

  /// Calls visit(a_entry)(place, b_entry) on each term of a row, in ascending k. `place` is the
  /// term's column less `base`, which is what window_of gave.
  template <class Visit>
  PLAIT_INLINE void for_each_term(int64_t row, int64_t base, const char* b_values, int value_bytes,
                                  const Visit& visit) const {
    const BlockRows a = problem_.a;
    const IndexArray b_pos = problem_.b.pos;
    // The low half of a column tells its place, whatever the index type.
    const auto* b_crd = static_cast<const uint32_t*>(problem_.b.crd.data);
    const int64_t stride = problem_.b.crd.wide ? 2 : 1;
    const auto first = static_cast<uint32_t>(base);
    for (int64_t entry = a.pos[row], row_end = a.pos[row + 1]; entry < row_end; ++entry) {
      if (entry + 2 * spgemm_prefetch_entries < a.entries) {
        const int64_t far = a.crd[entry + 2 * spgemm_prefetch_entries];
        __builtin_prefetch(static_cast<const char*>(b_pos.data) + (b_pos.wide ? 8 : 4) * far);
        const int64_t near = b_pos[a.crd[entry + spgemm_prefetch_entries]];
        __builtin_prefetch(b_crd + near * stride);
        if (b_values != nullptr) __builtin_prefetch(b_values + near * value_bytes);
      }
      const int64_t k = a.crd[entry];
      const auto term = visit(entry);
      for (int64_t b_entry = b_pos[k], end = b_pos[k + 1]; b_entry < end; ++b_entry) {
        term(b_crd[b_entry * stride] - first, b_entry);
      }
    }
  }

 private:
  int64_t first_row(int64_t task) const;
  int64_t fit_window(int64_t row) const;
  RowWorker ready(int number);

  SpgemmProblem problem_;
  /// The rows and entries of `a` in a task.
  int64_t task_steps_;
  int64_t tasks_;
  int threads_;
  int64_t window_;
  /// The bytes at the start of a worker's scratch that it clears.
  int64_t cleared_bytes_;
  Array memory_;
  std::vector<RowWorker> workers_;
};

}  // namespace plait::detail::sparse_ops::cpu
