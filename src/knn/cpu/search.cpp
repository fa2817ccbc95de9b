// The CPU's brute-force search, which lays out the references for each call.
#include <algorithm>

#include "knn/cpu/blocks.hpp"
#include "knn/cpu/tasks.hpp"
#include "primitives/cpu/isa.hpp"

namespace plait::detail::neighbors::cpu {
namespace {

template <class T>
Array in_panels(const Operation& op, const StoredRows& references, const uint8_t* allowed) {
  constexpr int64_t width = panel_size<T>;
  constexpr int64_t grain = 64 * width;
  const int64_t count = references.rows.count();
  const int64_t dims = references.rows.dims;
  const int64_t padded = ceil_div(count, width) * width;
  Array memory = op.scratch(dtype_of<T>(), {padded * dims + line_slack});
  T* const panels = on_cache_line<T>(memory);
  const RowReaders<T> readers(op, references, 1);
  parallel_tasks(op.threads(), ceil_div(padded, grain), [&](int64_t task, int worker) {
    const RowReader<T> reader = readers[worker];
    for (int64_t row = task * grain; row < min(padded, (task + 1) * grain); ++row) {
      const T* const from = reader.read(min(row, count - 1));
      T* const to = panels + row / width * width * dims + row % width;
      for (int64_t axis = 0; axis < dims; ++axis) to[axis * width] = from[axis];
      if (allowed != nullptr && row < count && allowed[row] == 0) to[0] = not_a_number<T>();
    }
  });
  return memory;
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

void search_direct(const Operation& op, const SearchProblem& problem, const bool* chosen) {
  if (chosen != nullptr && std::count(chosen, chosen + problem.queries.count(), true) == 0) return;
  visit_points(problem.queries.dtype, [&]<class T>(T) {
    const Array panels = in_panels<T>(op, stored_references(problem), problem.allowed);
    QueryRuns(op, problem, tile_queries).for_each<T>(chosen, [&](const ScanTask& task, int) {
      visit_isa([&](auto isa) { scan_direct(isa, problem, on_cache_line<T>(panels), task); });
    });
  });
}

}  // namespace plait::detail::neighbors::cpu
