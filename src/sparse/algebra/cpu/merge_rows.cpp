// The union and the intersection of two matrices in compressed rows, on the CPU.
//
// Each step of a merge must wait for the one before, so both passes take four entries at a time
// where they can.
#include <algorithm>

#include "sparse/algebra/cpu/row_tasks.hpp"
#include "sparse/algebra/elementwise.hpp"

namespace plait::detail::sparse_ops::cpu {
namespace {

/// The entries [at, end) of one row that are still to be merged.
template <class Index>
struct Cursor {
  const Index* crd;
  TypedColumn values;
  int64_t at;
  int64_t end;

  Cursor(const SortedRows& matrix, int64_t row)
      : crd(static_cast<const Index*>(matrix.crd.data)),
        values(matrix.values),
        at(static_cast<const Index*>(matrix.pos.data)[row]),
        end(static_cast<const Index*>(matrix.pos.data)[row + 1]) {}

  int64_t left() const { return end - at; }
  Index operator[](int64_t ahead) const { return crd[at + ahead]; }
};

/// Counts the columns that two rows share, by comparing four of each with four of the other.
template <class Index>
int64_t count_common(Cursor<Index> a, Cursor<Index> b) {
  if (a.left() == 0 || b.left() == 0) return 0;
  if (a[0] == b[0] && std::equal(a.crd + a.at, a.crd + a.end, b.crd + b.at, b.crd + b.end)) {
    return a.left();
  }
  using Four [[gnu::vector_size(4 * sizeof(Index))]] = Index;
  Four found{};
  while (a.left() >= 4 && b.left() >= 4) {
    const Four x{a[0], a[1], a[2], a[3]};
    const Index last = b[3];
    found -= (x == b[0]) | (x == b[1]) | (x == b[2]) | (x == last);
    b.at += 4 * static_cast<int64_t>(last <= a[3]);
    a.at += 4 * static_cast<int64_t>(a[3] <= last);
  }
  int64_t common = found[0] + found[1] + found[2] + found[3];
  while (a.left() > 0 && b.left() > 0) {
    const Index x = a[0];
    const Index y = b[0];
    common += static_cast<int64_t>(x == y);
    a.at += static_cast<int64_t>(x <= y);
    b.at += static_cast<int64_t>(y <= x);
  }
  return common;
}

/// Writes the merge of two rows to the places [place, end) of the result, which is not empty.
template <class T, class Index>
struct RowMerge {
  Cursor<Index> a;
  Cursor<Index> b;
  Formula formula;
  Index* crd;
  int64_t place;
  int64_t end;

  PLAIT_INLINE void run() {
    if (a.left() == end - place && b.left() == end - place) return write_same_columns();
    if (formula.what == Arithmetic::multiply) {
      while (place < end) step(true);
      return;
    }
    // For other types the arithmetic takes longer than the waits.
    while (!std::is_same_v<T, AnyValueType> && a.left() >= 4 && b.left() >= 4) {
      if (a[3] < b[0]) {
        take(a, true, 4);
      } else if (b[3] < a[0]) {
        take(b, false, 4);
      } else {
        for (int i = 0; i < 4; ++i) step(false);
      }
    }
    while (a.left() > 0 && b.left() > 0) step(false);
    take(a, true, a.left());
    take(b, false, b.left());
  }

 private:
  PLAIT_INLINE void write_same_columns() const {
    std::copy_n(a.crd + a.at, a.left(), crd + place);
    for (int64_t i = 0; i < a.left(); ++i) {
      formula.write<T>(place + i, number_at<T>(a.values, a.at + i),
                       number_at<T>(b.values, b.at + i));
    }
  }

  /// Takes the lesser column, with no branch. An intersection overwrites one that is not shared.
  PLAIT_INLINE void step(bool intersects) {
    const Index x = a[0];
    const Index y = b[0];
    crd[place] = min(x, y);
    formula.write<T>(place, number_at<T>(a.values, a.at, x <= y),
                     number_at<T>(b.values, b.at, y <= x));
    place += intersects ? static_cast<int64_t>(x == y) : 1;
    a.at += static_cast<int64_t>(x <= y);
    b.at += static_cast<int64_t>(y <= x);
  }

  /// Takes entries that the other row lacks.
  PLAIT_INLINE void take(Cursor<Index>& from, bool is_a, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      crd[place + i] = from[i];
      formula.write<T>(place + i, number_at<T>(from.values, from.at + i, is_a),
                       number_at<T>(from.values, from.at + i, !is_a));
    }
    from.at += count;
    place += count;
  }
};

template <class Index>
void merge(const Operation& op, const SortedRows& a, const SortedRows& b, Arithmetic what,
           DType dtype, Tensor& result) {
  const RowTasks tasks(a, &b);
  const RowBuilder<Index> builder(op, tasks, dtype, result, [&](int64_t row) {
    const Cursor<Index> x(a, row);
    const Cursor<Index> y(b, row);
    const int64_t common = count_common(x, y);
    return what == Arithmetic::multiply ? common : x.left() + y.left() - common;
  });
  const bool one_type = a.values.dtype == dtype && b.values.dtype == dtype;
  visit_value_type(dtype, one_type, [&]<class T>(T) {
    builder.write([&](int64_t row, int64_t begin, int64_t end) {
      const auto merge_by = [&](Arithmetic known) __attribute__((always_inline)) {
        RowMerge<T, Index>{{a, row}, {b, row}, {known, dtype, builder.val}, builder.crd, begin, end}
            .run();
      };
      if (std::is_same_v<T, AnyValueType>) return merge_by(what);
      if (what == Arithmetic::add) return merge_by(Arithmetic::add);
      if (what == Arithmetic::subtract) return merge_by(Arithmetic::subtract);
      merge_by(Arithmetic::multiply);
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
