// How the CPU's SpGEMM shares the rows among threads, and the scratch of each thread.
#pragma once

#include <array>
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

/// The columns of one row of a mask, or with no `crd`, every column.
struct WantedColumns {
  IndexArray crd{};
  int64_t begin = 0;
  int64_t end = 0;

  WantedColumns() = default;
  WantedColumns(const BlockRows& mask, int64_t row)
      : crd(mask.crd), begin(mask.pos[row]), end(mask.pos[row + 1]) {}

  /// The longest row of b that is read through, and not searched for these columns.
  int64_t max_read() const {
    return crd.data != nullptr ? spgemm_searched_ratio * (end - begin) : INT64_MAX;
  }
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

  /// Calls visit(a_entry)(places, b_entry) on the terms of a row, in ascending k. `places` is an
  /// array for a few terms from `b_entry` on, which has their columns less `base`, as window_of
  /// gave it. They all differ, so `visit` may read all before it writes any. Terms that are not
  /// `wanted` may be left out.
  template <class Visit>
  PLAIT_INLINE void for_each_term(int64_t row, int64_t base, const WantedColumns& wanted,
                                  const char* b_values, int value_bytes, const Visit& visit) const {
    if (problem_.b.crd.wide || problem_.a.crd.wide) {
      visit_terms(problem_.a.crd, problem_.b.pos, problem_.b.crd.wide ? 2 : 1, row, base, wanted,
                  b_values, value_bytes, visit);
    } else {
      visit_terms(static_cast<const int32_t*>(problem_.a.crd.data),
                  static_cast<const int32_t*>(problem_.b.pos.data), 1, row, base, wanted, b_values,
                  value_bytes, visit);
    }
  }

 private:
  /// The low half of a column tells its place, whatever the index type. `stride` separates those.
  template <class Indices, class Visit>
  PLAIT_INLINE void visit_terms(Indices a_crd, Indices b_pos, int64_t stride, int64_t row,
                                int64_t base, const WantedColumns& wanted, const char* b_values,
                                int value_bytes, const Visit& visit) const {
    const auto* b_pos_words = static_cast<const uint32_t*>(problem_.b.pos.data);
    const auto* b_crd = static_cast<const uint32_t*>(problem_.b.crd.data);
    const auto place_of = [=, first = static_cast<uint32_t>(base)](int64_t b_entry) {
      return b_crd[b_entry * stride] - first;
    };
    const int64_t row_end = problem_.a.pos[row + 1];
    const int64_t max_read = wanted.max_read();
    const bool looks_ahead = row_end + 2 * spgemm_prefetch_entries <= problem_.a.entries;
    for (int64_t entry = problem_.a.pos[row]; entry < row_end; ++entry) {
      if (looks_ahead) {
        __builtin_prefetch(b_pos_words + a_crd[entry + 2 * spgemm_prefetch_entries] * stride);
        const int64_t near = b_pos[a_crd[entry + spgemm_prefetch_entries]];
        __builtin_prefetch(b_crd + near * stride);
        if (value_bytes > 0) __builtin_prefetch(b_values + near * value_bytes);
      }
      const int64_t k = a_crd[entry];
      const auto terms = visit(entry);
      const int64_t end = b_pos[k + 1];
      int64_t at = b_pos[k];
      if (end - at > max_read) [[unlikely]] {
        for (int64_t next = wanted.begin; next < wanted.end && at < end; ++next) {
          at = problem_.b.crd.first_above(at, end, wanted.crd[next] - 1);
          if (at < end && problem_.b.crd[at] == wanted.crd[next])
            terms(std::array{place_of(at)}, at);
        }
        continue;
      }
      for (; at + 4 <= end; at += 4) {
        terms(std::array{place_of(at), place_of(at + 1), place_of(at + 2), place_of(at + 3)}, at);
      }
      if (at + 2 <= end) terms(std::array{place_of(at), place_of(at + 1)}, at);
      if ((end - at) % 2 != 0) terms(std::array{place_of(end - 1)}, end - 1);
    }
  }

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
