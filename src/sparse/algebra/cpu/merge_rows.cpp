// The union and the intersection of two matrices in compressed rows, on the CPU. A task owns a
// range of rows. It counts their entries in a first pass, so that the second writes the result in
// place.
#include <algorithm>
#include <numeric>

#include "primitives/cpu/parallel.hpp"
#include "sparse/algebra/elementwise.hpp"
#include "sparse/algebra/tuning.hpp"

namespace plait::detail::sparse_ops::cpu {
namespace {

/// The arrays of one operand, and the entries [at, end) of a row that are still to be merged.
template <class Index>
struct Cursor {
  const Index* pos;
  const Index* crd;
  TypedColumn values;
  int64_t at = 0;
  int64_t end = 0;

  explicit Cursor(const SortedRows& matrix)
      : pos(static_cast<const Index*>(matrix.pos.data)),
        crd(static_cast<const Index*>(matrix.crd.data)),
        values(matrix.values) {}

  void start(int64_t row) {
    at = pos[row];
    end = pos[row + 1];
  }
  int64_t left() const { return end - at; }
};

/// Counts the columns that two rows share.
template <class Index>
int64_t count_common(Cursor<Index> a, Cursor<Index> b) {
  if (std::equal(a.crd + a.at, a.crd + a.end, b.crd + b.at, b.crd + b.end)) return a.left();
  int64_t common = 0;
  while (a.at < a.end && b.at < b.end) {
    const Index x = a.crd[a.at];
    const Index y = b.crd[b.at];
    common += static_cast<int64_t>(x == y);
    a.at += static_cast<int64_t>(x <= y);
    b.at += static_cast<int64_t>(y <= x);
  }
  return common;
}

/// Writes the merge of two rows to the places [place, end) of the result.
template <class T, class Index>
void merge_row(Cursor<Index> a, Cursor<Index> b, const Formula formula, Index* crd, int64_t place,
               int64_t end) {
  if (a.left() == end - place && b.left() == end - place) {  // the rows have the same columns
    std::copy_n(a.crd + a.at, a.left(), crd + place);
    for (int64_t q = 0; q < end - place; ++q) {
      formula.write<T>(place + q, number_at<T>(a.values, a.at + q),
                       number_at<T>(b.values, b.at + q));
    }
    return;
  }
  const bool intersects = formula.what == Arithmetic::multiply;
  while (place < end && a.at < a.end && b.at < b.end) {
    const Index x = a.crd[a.at];
    const Index y = b.crd[b.at];
    crd[place] = min(x, y);
    formula.write<T>(place, number_at<T>(a.values, a.at, x <= y),
                     number_at<T>(b.values, b.at, y <= x));
    place += static_cast<int64_t>(x == y) | static_cast<int64_t>(!intersects);
    a.at += static_cast<int64_t>(x <= y);
    b.at += static_cast<int64_t>(y <= x);
  }
  const bool in_a = a.at < a.end;
  for (Cursor<Index> rest = in_a ? a : b; place < end; ++place, ++rest.at) {
    crd[place] = rest.crd[rest.at];
    formula.write<T>(place, number_at<T>(rest.values, rest.at, in_a),
                     number_at<T>(rest.values, rest.at, !in_a));
  }
}

template <class Index>
void merge(const Operation& op, const SortedRows& left, const SortedRows& right, Arithmetic what,
           DType dtype, Tensor& result) {
  const int64_t rows = left.rows;
  const auto work_before = [&](int64_t row) { return left.pos[row] + right.pos[row] + row; };
  const int64_t tasks = ceil_div(work_before(rows), algebra_tuning::task_entries);
  const auto for_rows_of = [&](int64_t task, const auto& body) {
    const auto first_row = [&](int64_t t) {
      return partition_point(
          0, rows, [&](int64_t r) { return work_before(r) < t * algebra_tuning::task_entries; });
    };
    Cursor<Index> a(left);
    Cursor<Index> b(right);
    for (int64_t row = first_row(task), end = first_row(task + 1); row < end; ++row) {
      a.start(row);
      b.start(row);
      body(row, a, b);
    }
  };

  // Between the passes, pos has each row's count in place of its end.
  auto* pos =
      static_cast<Index*>(allocate_indices(op, result, TensorAccess::pos(1), rows + 1).data);
  pos[0] = 0;
  std::vector<int64_t> starts(tasks + 1);
  parallel_tasks(op.threads(), tasks, [&](int64_t task, int) {
    int64_t total = 0;
    for_rows_of(task, [&](int64_t row, const Cursor<Index>& a, const Cursor<Index>& b) {
      const int64_t common = count_common(a, b);
      const int64_t count = what == Arithmetic::multiply ? common : a.left() + b.left() - common;
      pos[row + 1] = static_cast<Index>(count);
      total += count;
    });
    starts[task] = total;
  });
  std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), int64_t{0});

  const int64_t count = starts.back();
  auto* crd = static_cast<Index*>(allocate_indices(op, result, TensorAccess::crd(1), count).data);
  const Formula formula{what, dtype,
                        allocate_array(op, result, TensorAccess::val(result), dtype, count)};
  const bool one_type = left.values.dtype == dtype && right.values.dtype == dtype;
  visit_value_type(dtype, one_type, [&]<class T>(T) {
    parallel_tasks(op.threads(), tasks, [&](int64_t task, int) {
      int64_t place = starts[task];
      for_rows_of(task, [&](int64_t row, const Cursor<Index>& a, const Cursor<Index>& b) {
        const int64_t end = place + pos[row + 1];
        merge_row<T>(a, b, formula, crd, place, end);
        pos[row + 1] = static_cast<Index>(place = end);
      });
    });
  });
}

}  // namespace

void merge_rows(const Operation& op, const SortedRows& a, const SortedRows& b, Arithmetic what,
                DType dtype, Tensor& result) {
  visit_index(result.index_type(),
              [&]<class Index>(Index) { merge<Index>(op, a, b, what, dtype, result); });
}

}  // namespace plait::detail::sparse_ops::cpu
