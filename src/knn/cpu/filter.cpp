// The CPU's two filters, for distances and for inner products: they round the references, and hand
// runs of queries to threads.
#include <algorithm>
#include <array>
#include <cmath>

#include "knn/cpu/products.hpp"
#include "knn/cpu/tasks.hpp"
#include "knn/products.hpp"
#include "primitives/cpu/isa.hpp"

namespace plait::detail::neighbors::cpu {
namespace {

/// Chooses the centre and scale for rounding. The centre is each column's median in a sample. The
/// scale leaves rows room to be about three times as long as the second longest of the sample.
template <class T>
void find_frame(const Operation& op, const StoredRows& references, T* frame) {
  const RowReaders<T> readers(op, references, frame_samples);
  std::array<const T*, frame_samples> sample{};
  for (int i = 0; i < frame_samples; ++i) {
    sample[i] = readers[0].read(frame_sample(i, references.rows.count()), i);
  }
  std::array<double, frame_samples> norms{};
  for (int axis = 0; axis < references.rows.dims; ++axis) {
    std::array<T, frame_samples> values{};
    for (int i = 0; i < frame_samples; ++i) {
      values[i] = std::isfinite(sample[i][axis]) ? sample[i][axis] : 0;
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
  frame[references.rows.dims] = scale_for<T>(std::sqrt(norms[frame_samples - 2]), 8192);
}

/// Views an index as RoundedPanels or WeightedPanels, whose value for each row is a Norm.
template <template <class> class Panels, class T, class Norm>
Panels<T> panels_of(const FilterIndex& index) {
  return {index.frame.data<T>(), on_cache_line<int32_t>(index.operands),
          on_cache_line<Norm>(index.norms)};
}

template <template <class> class Panels, class Norm>
FilterIndex build(const Operation& op, const StoredRows& references, bool keep) {
  const auto make = [&](DType dtype, int64_t count) {
    return keep ? op.result(dtype, {count}) : op.scratch(dtype, {count});
  };
  constexpr int64_t width = panel_size<int32_t>;
  constexpr int64_t grain = 64;
  const int64_t panels = ceil_div(references.rows.count(), width);
  const int64_t columns = ceil_div(references.rows.dims, 2);
  FilterIndex index{make(working_type(references.rows.dtype), references.rows.dims + 1),
                    make(DType::int32, panels * width * columns + line_slack),
                    make(dtype_of<Norm>(), panels * width + line_slack)};
  const int64_t stride = columns + line_slack;
  const auto rows = op.scratch<int32_t>(op.threads() * stride);
  visit_points(index.frame.dtype(), [&]<class T>(T) {
    find_frame(op, references, index.frame.mutable_data<T>());
    const Panels<T> rounded = panels_of<Panels, T, Norm>(index);
    const RowReaders<T> readers(op, references, 1);
    parallel_tasks(op.threads(), ceil_div(panels, grain), [&](int64_t task, int worker) {
      for (int64_t panel = task * grain; panel < min(panels, (task + 1) * grain); ++panel) {
        visit_isa([&](auto isa) {
          round_panel(isa, readers[worker], panel, rounded, rows.data() + worker * stride);
        });
      }
    });
  });
  return index;
}

}  // namespace

FilterIndex build_filter_index(const Operation& op, const StoredRows& references, bool keep) {
  return build<RoundedPanels, int32_t>(op, references, keep);
}

FilterIndex build_product_index(const Operation& op, const Clouds& references, bool keep) {
  return build<WeightedPanels, float>(op, {references}, keep);
}

void search_filter(const Operation& op, const FilterIndex& index, const SearchProblem& problem) {
  const QueryRuns runs(op, problem, tile_queries);
  const auto unresolved = op.scratch<bool>(problem.queries.count());
  const int64_t stride = runs.longest() * ceil_div(problem.queries.dims, 2);
  const auto rows = op.scratch<int32_t>(runs.workers() * stride);
  visit_points(problem.queries.dtype, [&]<class T>(T) {
    const auto rounded = panels_of<RoundedPanels, T, int32_t>(index);
    const RowReaders<T> readers(op, stored_references(problem), exact_batch);
    runs.for_each<T>(nullptr, [&](const ScanTask& task, int worker) {
      visit_isa([&](auto isa) {
        scan_rounded(isa, problem, readers[worker], rounded, task, rows.data() + worker * stride,
                     unresolved.data());
      });
    });
  });
  search_direct(op, problem, unresolved.data());
}

void filter_products(const Operation& op, const FilterIndex& index, const SearchProblem& problem) {
  const QueryRuns runs(op, problem, product_tile_queries);
  const auto unresolved = op.scratch<bool>(problem.queries.count());
  const int64_t columns = ceil_div(problem.queries.dims, 2);
  const int64_t list_values = 2 * list_capacity(problem);
  const int64_t at_once = runs.workers() * runs.longest();
  const auto rows = op.scratch<int32_t>(at_once * columns);
  const auto lists = op.scratch<float>(at_once * list_values);
  const auto contenders = op.scratch<Contender>(at_once * contender_capacity(problem));
  visit_points(problem.queries.dtype, [&]<class T>(T) {
    const auto rounded = panels_of<WeightedPanels, T, float>(index);
    const RowReaders<T> readers(op, {problem.references}, exact_batch);
    runs.for_each<T>(nullptr, [&](const ScanTask& task, int worker) {
      const int64_t first = worker * runs.longest();
      const ProductScratch scratch{rows.data() + first * columns,
                                   lists.data() + first * list_values,
                                   contenders.data() + first * contender_capacity(problem)};
      visit_isa([&](auto isa) {
        scan_weighted(isa, problem, readers[worker], rounded, task, scratch, unresolved.data());
      });
    });
  });
  search_direct(op, problem, unresolved.data());
}

}  // namespace plait::detail::neighbors::cpu
