// The layouts and SIMD entry points of the CPU's brute-force search and filter.
#pragma once

#include "knn/algorithms.hpp"
#include "knn/cpu/long_list.hpp"
#include "knn/cpu/stored.hpp"
#include "knn/filter_bound.hpp"
#include "knn/tuning.hpp"

namespace plait::detail::neighbors::cpu {

/// The references in a panel. They are stored as [panels, columns, panel_size], with 256 bytes to a
/// column.
template <class T>
inline constexpr int panel_size = 256 / sizeof(T);

inline constexpr int max_task_queries = 128;
/// The queries in a register tile.
inline constexpr int tile_queries = 4;
/// A filter sums this many exact distances side by side, since each is one long chain of dependent
/// instructions.
inline constexpr int exact_batch = 8;

/// Some queries of one cloud, and the memory for their lists.
struct ScanTask {
  const int64_t* queries;
  int count;
  RowRange references;
  /// For each query, `list_capacity` distances and as many indices of the same width.
  void* lists;
};

PLAIT_INLINE int64_t list_capacity(const SearchProblem& problem) {
  const int64_t k = min(problem.k, problem.references.count());
  return ceil_div<int64_t>(k > max_sorted_neighbors ? long_list_capacity(k) : k, 16) * 16;
}

/// Returns how many exact distances a filter may take for a query before the brute-force search is
/// cheaper.
PLAIT_INLINE int64_t exact_budget(const SearchProblem& problem, const ScanTask& task) {
  return 16 * list_capacity(problem) + (task.references.end - task.references.begin) / 32;
}

template <class Isa, class T>
void scan_direct(Isa, const SearchProblem& problem, const T* panels, const ScanTask& task);

/// The longest rounded row for which no score overflows int32. A longer row is called wild: it gets
/// wild_norm, and is never filtered out.
inline constexpr int64_t max_rounded_norm = 23000;
inline constexpr int32_t wild_norm = INT32_MIN;

/// The references rounded to int16. A panel's column holds two coordinates of each reference.
template <class T>
struct RoundedPanels {
  /// The centre, and then the scale.
  const T* frame;
  int32_t* pairs;
  int32_t* norms;
};

/// Rounds one panel of references. `row` is scratch for one rounded row.
template <class Isa, class T>
void round_panel(Isa, const RowReader<T>& references, int64_t panel,
                 const RoundedPanels<T>& rounded, int32_t* row);

/// Runs the filter for a task. `rows` is scratch for its rounded queries. A query for which the
/// bound rejects too little is left unwritten, and marked in `unresolved`.
template <class Isa, class T>
void scan_rounded(Isa, const SearchProblem& problem, const RowReader<T>& references,
                  const RoundedPanels<T>& rounded, const ScanTask& task, int32_t* rows,
                  bool* unresolved);

}  // namespace plait::detail::neighbors::cpu
