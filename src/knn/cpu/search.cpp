// The CPU's brute-force search and filter: they lay out the references, and hand runs of queries to
// threads.
#include <algorithm>
#include <array>
#include <cmath>

#include "knn/cpu/blocks.hpp"
#include "knn/cpu/scan.hpp"
#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/parallel.hpp"

namespace plait::detail::neighbors::cpu {
namespace {

/// The extra values that let an array start on a cache line.
constexpr int64_t line_slack = 16;

template <class T>
T* on_cache_line(const Array& array) {
  const auto address = reinterpret_cast<uintptr_t>(array.data());
  return reinterpret_cast<T*>(ceil_div<uintptr_t>(address, 64) * 64);
}

/// Calls scan(task, worker) on the queries, or on those that are `chosen`.
template <class T, class Scan>
void for_each_task(const Operation& op, const SearchProblem& problem, const bool* chosen,
                   const Scan& scan) {
  const int64_t count = problem.queries.count();
  const int threads = op.threads();
  const int64_t grain =
      min<int64_t>(max_task_queries, 4 * ceil_div<int64_t>(count, int64_t{8} * threads));
  const int64_t tasks = ceil_div(count, grain);
  const int64_t each = 2 * min(grain, count) * list_capacity(problem);
  const Array lists =
      op.scratch(problem.queries.dtype, {min<int64_t>(threads, tasks) * each + line_slack});
  parallel_tasks(threads, tasks, [&](int64_t number, int worker) {
    const Batches& batches = problem.queries.batches;
    const int64_t end = min(count, (number + 1) * grain);
    for (int64_t query = number * grain; query < end;) {
      int64_t rows[max_task_queries];
      ScanTask task{rows, 0, references_of(problem, query),
                    on_cache_line<T>(lists) + worker * each};
      for (const int64_t stop = min(end, batches.begin(batches.cloud_of(query) + 1)); query < stop;
           ++query) {
        if (chosen == nullptr || chosen[query]) rows[task.count++] = query;
      }
      if (task.count > 0) scan(task, worker);
    }
  });
}

template <class T>
void search_direct(const Operation& op, const SearchProblem& problem, const bool* chosen) {
  constexpr int64_t width = panel_size<T>;
  const Rows<T> references = problem.references.rows<T>();
  const int64_t count = ceil_div(references.count, width);
  const Array memory = op.scratch(dtype_of<T>(), {count * width * references.dims + line_slack});
  T* panels = on_cache_line<T>(memory);
  parallel_for(op.threads(), count, 64, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin * width; row < end * width; ++row) {
      const T* from = references[min(row, references.count - 1)];
      T* to = panels + row / width * width * references.dims + row % width;
      for (int64_t axis = 0; axis < references.dims; ++axis) to[axis * width] = from[axis];
    }
  });
  for_each_task<T>(op, problem, chosen, [&](const ScanTask& task, int) {
    visit_isa([&](auto isa) { scan_direct(isa, problem, panels, task); });
  });
}

/// Chooses the centre and scale for rounding. The centre is each column's median in a sample. The
/// scale leaves rows room to be about three times as long as the second longest of the sample.
template <class T>
void find_frame(Rows<T> references, T* frame) {
  std::array<double, frame_samples> norms{};
  for (int axis = 0; axis < references.dims; ++axis) {
    std::array<T, frame_samples> values{};
    for (int i = 0; i < frame_samples; ++i) {
      const T value = references[frame_sample(i, references.count)][axis];
      values[i] = std::isfinite(value) ? value : 0;
    }
    auto ordered = values;
    std::ranges::nth_element(ordered, ordered.begin() + frame_samples / 2);
    frame[axis] = ordered[frame_samples / 2];
    for (int i = 0; i < frame_samples; ++i) {
      const double offset = static_cast<double>(values[i]) - frame[axis];
      norms[i] += offset * offset;
    }
  }
  std::ranges::sort(norms);
  frame[references.dims] = scale_for<T>(std::sqrt(norms[frame_samples - 2]), 8192);
}

template <class T>
RoundedPanels<T> panels_of(const FilterIndex& index) {
  return {index.frame.data<T>(), on_cache_line<int32_t>(index.operands),
          on_cache_line<int32_t>(index.norms)};
}

}  // namespace

Array in_blocks(const Operation& op, const Clouds& rows) {
  Array blocks = op.scratch(rows.dtype, {blocks_for(rows.count()), rows.dims, fan_out});
  visit_points(rows.dtype, [&]<class T>(T) {
    T* const to = blocks.mutable_data<T>();
    parallel_for(op.threads(), blocks.shape()[0], 128,
                 [&](int64_t begin, int64_t end) { fill_blocks(rows.rows<T>(), begin, end, to); });
  });
  return blocks;
}

void search_insertion(const Operation& op, const SearchProblem& problem) {
  visit_points(problem.queries.dtype, [&]<class T>(T) { search_direct<T>(op, problem, nullptr); });
}

FilterIndex build_filter_index(const Operation& op, const Clouds& references, bool keep) {
  const auto make = [&](DType dtype, int64_t count) {
    return keep ? op.result(dtype, {count}) : op.scratch(dtype, {count});
  };
  constexpr int64_t width = panel_size<int32_t>;
  constexpr int64_t grain = 64;
  const int64_t panels = ceil_div(references.count(), width);
  const int64_t columns = ceil_div(references.dims, 2);
  FilterIndex index{make(references.dtype, references.dims + 1),
                    make(DType::int32, panels * width * columns + line_slack),
                    make(DType::int32, panels * width + line_slack)};
  const int64_t stride = columns + line_slack;
  const auto rows = op.scratch<int32_t>(op.threads() * stride);
  visit_points(references.dtype, [&]<class T>(T) {
    find_frame(references.rows<T>(), index.frame.mutable_data<T>());
    const RoundedPanels<T> rounded = panels_of<T>(index);
    parallel_tasks(op.threads(), ceil_div(panels, grain), [&](int64_t task, int worker) {
      for (int64_t panel = task * grain; panel < min(panels, (task + 1) * grain); ++panel) {
        visit_isa([&](auto isa) {
          round_panel(isa, references.rows<T>(), panel, rounded, rows.data() + worker * stride);
        });
      }
    });
  });
  return index;
}

void search_filter(const Operation& op, const FilterIndex& index, const SearchProblem& problem) {
  const int64_t count = problem.queries.count();
  const auto unresolved = op.scratch<bool>(count);
  const int64_t stride = min<int64_t>(count, max_task_queries) * ceil_div(problem.queries.dims, 2);
  const auto rows = op.scratch<int32_t>(op.threads() * stride);
  visit_points(problem.queries.dtype, [&]<class T>(T) {
    const RoundedPanels<T> rounded = panels_of<T>(index);
    for_each_task<T>(op, problem, nullptr, [&](const ScanTask& task, int worker) {
      visit_isa([&](auto isa) {
        scan_rounded(isa, problem, rounded, task, rows.data() + worker * stride, unresolved.data());
      });
    });
    if (std::count(unresolved.data(), unresolved.data() + count, true) > 0) {
      search_direct<T>(op, problem, unresolved.data());
    }
  });
}

}  // namespace plait::detail::neighbors::cpu
