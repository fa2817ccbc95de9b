// The row sort on the CPU: packs rows into items (keys.hpp), and radix-sorts those (radix.hpp).
//
// Each cloud is sorted by itself, with keys fitted to its own bounds. Where those are too long for
// an item, their leading bits go first, and rows that tie on them get keys of their own. So a far
// outlier, which lengthens every key, does not make every row pay for all its bits.
#include "primitives/sort/rows.hpp"

#include <algorithm>
#include <mutex>
#include <numeric>
#include <vector>

#include "primitives/cpu/box.hpp"
#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/parallel.hpp"
#include "primitives/sort/cpu/radix.hpp"
#include "primitives/sort/keys.hpp"

namespace plait::detail::cpu {
namespace {

constexpr int64_t grain = sort_tuning::cpu_task_rows;

/// Items that are sorted among themselves, and the threads that do it.
struct Run {
  int64_t begin;
  int64_t end;
  int threads;
  Counts* tables;

  int64_t size() const { return end - begin; }

  template <class Body>
  void for_each_range(const Body& body) const {
    if (size() <= grain) return body(begin, end);
    parallel_for(threads, size(), grain,
                 [&](int64_t first, int64_t last) { body(begin + first, begin + last); });
  }
};

/// Calls sort(part) on each part. end_of(i, limit) is where the part that holds item i ends, and
/// reads only items from i up to the limit.
template <class EndOf, class Sort>
void for_each_part(const Run& run, const EndOf& end_of, const Sort& sort) {
  // A task has whole parts. Only its last can be too large for one thread's share.
  const int64_t large = max(run.size() / run.threads / 2, 2 * grain);
  std::vector<Run> tasks;
  for (int64_t begin = run.begin; begin < run.end; begin = tasks.back().end) {
    tasks.push_back(
        {begin, end_of(min(begin + grain, run.end) - 1, run.end), run.threads, run.tables});
  }
  parallel_tasks(run.threads, std::ssize(tasks), [&](int64_t number, int) {
    Counts table;
    for (Run& left = tasks[number]; left.size() > 0;) {
      const Run part{left.begin, end_of(left.begin, left.end), 1, &table};
      if (part.size() > large) return;
      sort(part);
      left.begin = part.end;
    }
  });
  for (const Run& left : tasks) {
    if (left.size() > 0) sort(left);
  }
}

/// The most significant bits that fit an item.
KeySlice leading_slice(const KeyLayout& layout) {
  const int word = layout.num_words - 1;
  const int bits = min(layout.words[word].bits, 64 - layout.index_bits);
  return {word, layout.words[word].bits - bits, bits};
}

/// Sorts clouds whose coordinates have type T.
template <class T>
class Sorter {
 public:
  Sorter(const SortProblem& problem, uint64_t* items)
      : problem_(problem),
        all_{problem.clouds.data,
             problem.clouds.dtype,
             problem.clouds.dims,
             {{}, 1, problem.clouds.count()}},
        rows_(all_.rows<T>()),
        items_(items),
        index_mask_(low_bits(fit({}).index_bits)) {}

  void sort_cloud(const Run& run) const {
    if (run.size() <= sort_tuning::cpu_max_compared_rows) {
      std::iota(items_ + run.begin, items_ + run.end, run.begin);
      sort_by_rows(run);
    } else {
      sort_by_keys(run);
    }
    run.for_each_range([&](int64_t begin, int64_t end) {
      const IntegerSink order = problem_.order;
      const uint64_t mask = index_mask_;
      const uint64_t* items = items_;
      for (int64_t i = begin; i < end; ++i) order.set(i, static_cast<int64_t>(items[i] & mask));
    });
  }

 private:
  /// Sorts by the key's leading slice, and then breaks the ties that are left.
  void sort_by_keys(const Run& run) const {
    const auto box_of = [&](int64_t begin, int64_t end) {
      const Rows<T> part{rows_[begin], end - begin, rows_.dims};
      return visit_isa([&](auto isa) { return bounding_box(isa, part); });
    };
    const KeyLayout layout = fit(problem_.bounds ? *problem_.bounds : find_bounds(run, box_of));
    const KeySlice leading = leading_slice(layout);
    sort_by_slice(run, layout, leading, [](int64_t place) { return place; });
    if (leading.word == 0 && leading.shift == 0) return;
    const auto end_of_tie = [&](int64_t first, int64_t limit) {
      int64_t end = first + 1;
      while (end < limit && (items_[end] ^ items_[first]) <= index_mask_) ++end;
      return end;
    };
    for_each_part(run, end_of_tie, [&](const Run& tie) { break_tie(tie); });
  }

  /// Sorts rows that tie on the leading slice, with keys fitted to their own bounds.
  void break_tie(const Run& run) const {
    if (run.size() <= sort_tuning::cpu_max_compared_rows) return sort_by_rows(run);
    const KeyLayout layout = fit(find_bounds(run, [&](int64_t begin, int64_t end) {
      Box box{};
      std::fill_n(box.low, rows_.dims, INT64_MAX);
      std::fill_n(box.high, rows_.dims, INT64_MIN);
      for (int64_t place = begin; place < end; ++place) {
        __builtin_prefetch(row_at(min(place + 32, end - 1)));
        widen(box, row_at(place), row_at(place));
      }
      return box;
    }));
    for (KeySlice slice = layout.first_slice(); slice.bits > 0; slice = layout.slice_after(slice)) {
      sort_by_slice(run, layout, slice, [&](int64_t place) { return items_[place] & index_mask_; });
    }
  }

  /// An insertion sort that compares whole rows, for very few of them.
  void sort_by_rows(const Run& run) const {
    for (int64_t next = run.begin + 1; next < run.end; ++next) {
      for (int64_t i = next;
           i > run.begin && compare_rows(row_at(i), row_at(i - 1), rows_.dims) < 0; --i) {
        std::swap(items_[i], items_[i - 1]);
      }
    }
  }

  /// Makes items of one slice of the key and sorts them. index_at(place) is the row at a place.
  template <class IndexAt>
  void sort_by_slice(const Run& run, const KeyLayout& layout, KeySlice slice,
                     const IndexAt& index_at) const {
    run.for_each_range([&](int64_t begin, int64_t end) {
      constexpr int batch = 8;
      uint64_t* items = items_;
      for (; begin < end; begin += batch) {
        uint64_t fresh[batch];
        for (int i = 0; i < batch; ++i) fresh[i] = index_at(min(begin + i, end - 1));
        layout.make_items<T>(all_, slice, fresh);
        for (int i = 0; i < batch; ++i) items[min(begin + i, end - 1)] = fresh[i];
      }
    });
    uint64_t* first = items_ + run.begin;
    const int low = layout.index_bits;
    sort_bucket({first, first + rows_.count, first, run.size(), low, low + slice.bits}, run.threads,
                run.tables);
  }

  template <class BoxOf>
  Box find_bounds(const Run& run, const BoxOf& box_of) const {
    if (run.size() <= grain) return box_of(run.begin, run.end);
    std::mutex mutex;
    Box all = box_of(run.begin, run.begin + 1);
    run.for_each_range([&](int64_t begin, int64_t end) {
      const Box box = box_of(begin, end);
      const std::scoped_lock lock(mutex);
      widen(all, box.low, box.high);
    });
    return all;
  }

  template <class Value>
  void widen(Box& box, const Value* low, const Value* high) const {
    for (int axis = 0; axis < rows_.dims; ++axis) {
      box.low[axis] = min<int64_t>(box.low[axis], low[axis]);
      box.high[axis] = max<int64_t>(box.high[axis], high[axis]);
    }
  }

  KeyLayout fit(const Box& box) const {
    KeyLayout layout{};
    layout.fit(box, all_, problem_.flatten);
    return layout;
  }

  const T* row_at(int64_t place) const { return rows_[items_[place] & index_mask_]; }

  const SortProblem& problem_;
  /// The rows as one cloud, so that keys have no digit for it.
  Clouds all_;
  Rows<T> rows_;
  /// One item for each row, followed by a spare buffer of as many.
  uint64_t* items_;
  uint64_t index_mask_;
};

}  // namespace

void sort_rows(const Operation& op, const SortProblem& problem) {
  const Batches& batches = problem.clouds.batches;
  if (batches.rows == 0) return;
  const auto items = op.scratch<uint64_t>(2 * batches.rows);
  const auto tables =
      op.scratch<Counts>(batches.rows > sort_tuning::cpu_cached_items ? op.threads() : 0);
  const Run all{0, batches.rows, op.threads(), tables.data()};
  visit_index(problem.clouds.dtype, [&]<class T>(T) {
    const Sorter<T> sorter(problem, items.data());
    if (batches.clouds == 1) return sorter.sort_cloud(all);
    const auto end_of_cloud = [&](int64_t row, int64_t limit) {
      return min(batches.begin(batches.cloud_of(row) + 1), limit);
    };
    for_each_part(all, end_of_cloud, [&](const Run& cloud) { sorter.sort_cloud(cloud); });
  });
}

}  // namespace plait::detail::cpu
