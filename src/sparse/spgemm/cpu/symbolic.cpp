// The symbolic phase of SpGEMM on the CPU, a row at a time as in Gustavson's method. A row whose
// columns fit a window is collected in a dense array, and any other by a merge.
#include <cstring>

#include "sparse/spgemm/cpu/repeated_rows.hpp"
#include "sparse/spgemm/cpu/workers.hpp"

namespace plait::detail::sparse_ops::cpu {
namespace {

/// Gives a row's columns a new stamp in the worker's accumulator, and calls visit(places, whether
/// each is new) on its terms.
template <class Visit>
PLAIT_INLINE void stamp_columns(const RowWorkers& workers, RowWorker& worker, int64_t row,
                                int64_t base, const WantedColumns& wanted, const Visit& visit) {
  auto* stamps = static_cast<uint16_t*>(worker.accumulator);
  if (++worker.stamp == 0) {
    std::memset(stamps, 0, workers.window() * sizeof *stamps);
    worker.stamp = 1;
  }
  const uint16_t stamp = worker.stamp;
  workers.for_each_term(row, base, wanted, nullptr, 0, [&](int64_t) {
    return [&]<size_t Count>(const std::array<uint32_t, Count>& places, int64_t) {
      std::array<bool, Count> is_new;
      for (size_t i = 0; i < Count; ++i) is_new[i] = stamps[places[i]] != stamp;
      for (const uint32_t place : places) stamps[place] = stamp;
      visit(places, is_new);
    };
  });
}

[[gnu::noinline]] int64_t count_stamped(const RowWorkers& workers, RowWorker& worker, int64_t row,
                                        int64_t base) {
  int64_t count = 0;
  stamp_columns(workers, worker, row, base, {}, [&](const auto&, const auto& are_new) {
    for (const bool is_new : are_new) count += is_new ? 1 : 0;
  });
  return count;
}

/// Calls visit(column) on each column of a row, in ascending order.
template <class Visit>
void merge_columns(const SpgemmProblem& problem, RowWorker& worker, int64_t row,
                   const Visit& visit) {
  for (RowMerge merge(problem, row, worker.heap); !merge.empty();) {
    visit(merge.column());
    merge.skip_to(merge.column() + 1);
  }
}

}  // namespace

void count_columns(const Operation& op, const SpgemmProblem& problem, int64_t* counts) {
  RowWorkers workers(op, problem, sizeof(uint16_t));
  const RepeatedRows repeated(op, problem);
  workers.run([&](RowWorker& worker, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      int64_t count = 0;
      if (row > begin && repeated.shift_of(row) >= 0) {
        count = counts[row - 1];
      } else if (const int64_t base = workers.window_of(row); base >= 0) {
        count = count_stamped(workers, worker, row, base);
      } else {
        merge_columns(problem, worker, row, [&](int64_t) { ++count; });
      }
      counts[row] = count;
    }
  });
}

void list_columns(const Operation& op, const SpgemmProblem& problem, const BlockRows& result) {
  RowWorkers workers(op, problem, sizeof(uint16_t));
  const RepeatedRows repeated(op, problem);
  workers.run([&](RowWorker& worker, int64_t begin, int64_t end) {
    ColumnSet columns(worker.column_set, workers.window());
    const IndexArray crd = result.crd;
    for (int64_t row = begin; row < end; ++row) {
      int64_t entry = result.pos[row];
      if (entry == result.pos[row + 1]) continue;
      if (const int shift = row > begin ? repeated.shift_of(row) : -1; shift >= 0) {
        repeat_columns(result, row, shift);
        continue;
      }
      const int64_t base = workers.window_of(row);
      if (base < 0) {
        merge_columns(problem, worker, row, [&](int64_t column) { crd.set(entry++, column); });
        continue;
      }
      stamp_columns(workers, worker, row, base, {}, [&](const auto& places, const auto& is_new) {
        columns.insert(places, is_new);
      });
      columns.drain([&](int64_t place) { crd.set(entry++, base + place); });
    }
  });
}

void mark_reached(const Operation& op, const SpgemmProblem& problem, const BlockRows& mask,
                  uint8_t* reached) {
  RowWorkers workers(op, problem, sizeof(uint16_t));
  workers.run([&](RowWorker& worker, int64_t begin, int64_t end) {
    const auto* stamps = static_cast<const uint16_t*>(worker.accumulator);
    for (int64_t row = begin; row < end; ++row) {
      const int64_t first = mask.pos[row];
      const int64_t last = mask.pos[row + 1];
      if (first == last) continue;
      if (const int64_t base = workers.window_of(row); base >= 0) {
        stamp_columns(workers, worker, row, base, {mask, row}, [](const auto&, const auto&) {});
        for (int64_t entry = first; entry < last; ++entry) {
          const int64_t place = mask.crd[entry] - base;
          reached[entry] = place >= 0 && place < workers.window() && stamps[place] == worker.stamp;
        }
        continue;
      }
      RowMerge merge(problem, row, worker.heap);
      for (int64_t entry = first; entry < last; ++entry) {
        merge.skip_to(mask.crd[entry]);
        reached[entry] = !merge.empty() && merge.column() == mask.crd[entry];
      }
    }
  });
}

}  // namespace plait::detail::sparse_ops::cpu
