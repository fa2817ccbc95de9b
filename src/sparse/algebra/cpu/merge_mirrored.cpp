// Elementwise algebra, on the CPU, of a matrix in compressed rows and one in compressed columns
// that has the same entries. That is the case of a + a.T for a mesh or a band. The
// result then has the pattern of both, and neither has to be transposed.
#include <algorithm>
#include <atomic>

#include "primitives/cpu/parallel.hpp"
#include "sparse/algebra/elementwise.hpp"
#include "sparse/algebra/tuning.hpp"

namespace plait::detail::sparse_ops::cpu {
namespace {

template <class Index>
struct Matrix {
  const Index* pos;
  const Index* crd;
  Column values;
  int64_t rows;

  explicit Matrix(const SortedRows& matrix)
      : pos(static_cast<const Index*>(matrix.pos.data)),
        crd(static_cast<const Index*>(matrix.crd.data)),
        values(matrix.values.column),
        rows(matrix.rows) {}

  int64_t entries() const { return pos[rows]; }
  int64_t row_of(int64_t entry) const { return std::upper_bound(pos, pos + rows, entry) - pos - 1; }

  /// Prefetches the columns and values at an entry, and a cache line of indices before it.
  PLAIT_INLINE void prefetch(int64_t entry) const {
    for (const int64_t near : {entry, max<int64_t>(entry - 16, 0)}) {
      __builtin_prefetch(crd + near);
      __builtin_prefetch(static_cast<const char*>(values.data) + near * values.size);
    }
  }

  /// Whether a row has a column within a few of this one.
  bool has_near(int64_t row, int64_t column) const {
    constexpr int64_t few = 4;
    const Index* found = std::lower_bound(crd + pos[row], crd + pos[row + 1], column - few);
    return found != crd + pos[row + 1] && *found - column <= few;
  }

  /// Returns the entry at a row and a column, or -1.
  [[gnu::noinline]] int64_t find(int64_t row, int64_t column) const {
    const Index* found = std::lower_bound(crd + pos[row], crd + pos[row + 1], column);
    return found != crd + pos[row + 1] && *found == column ? found - crd : -1;
  }
};

/// Whether b has each of a sample of the entries of `a`, and most of them have a neighbour in the
/// row before. Where columns are scattered, pairing takes three times as long as a transposition.
template <class Index>
bool is_worth_pairing(const Matrix<Index>& a, const Matrix<Index>& b) {
  const int64_t samples = min(a.entries(), algebra_tuning::mirror_samples);
  int64_t lonely = 0;
  for (int64_t sample = 1; sample <= samples; ++sample) {
    const int64_t entry = sample * 2654435761 % a.entries();
    const int64_t row = a.row_of(entry);
    if (b.find(a.crd[entry], row) < 0) return false;
    lonely += row > 0 && !a.has_near(row - 1, a.crd[entry]) ? 1 : 0;
  }
  return lonely <= samples / 2;
}

/// Calls write(entry of a, entry of b) on the rows [row, end_row) of `a`, and returns false if b
/// lacks an entry. `cursors` has, for each column, the entry of b that is expected next.
template <class Index, class Write>
bool pair_entries(Matrix<Index> a, Matrix<Index> b, int64_t row, int64_t end_row, Index* cursors,
                  Write write) {
  const int64_t last = b.entries() - 1;
  for (; row < end_row; ++row) {
    const int64_t end = a.pos[row + 1];
    if (a.pos[row] == end) continue;
    // In a mesh, the last column is the one that no earlier row has read, and the next ones follow.
    b.prefetch(min(cursors[a.crd[end - 1]] + algebra_tuning::mirror_prefetch_entries, last));
    for (int64_t entry = a.pos[row]; entry < end; ++entry) {
      const Index column = a.crd[entry];
      int64_t other = cursors[column];
      if (other >= b.pos[column + 1] || b.crd[other] != row) [[unlikely]] {
        other = b.find(column, row);
        if (other < 0) return false;
      }
      cursors[column] = static_cast<Index>(other + 1);
      write(entry, other);
    }
  }
  return true;
}

/// Each thread owns a range of rows, and has its own cursor for every column.
template <class Index>
bool merge(const Operation& op, const SortedRows& left, const SortedRows& right, Arithmetic what,
           DType dtype, Tensor& result) {
  const Matrix<Index> a(left);
  const Matrix<Index> b(right);
  const int64_t entries = a.entries();
  if (entries != b.entries() || b.rows >= entries || !is_worth_pairing(a, b)) return false;
  const auto parts =  // the cursors take no more memory than the indices
      clamp<int64_t>(entries / max(b.rows, algebra_tuning::task_entries), 1, op.threads());
  const auto memory = op.scratch<Index>(parts * b.rows);
  const auto indices = [&](int array, int64_t count) {
    return static_cast<Index*>(allocate_indices(op, result, array, count).data);
  };
  std::copy_n(a.pos, a.rows + 1, indices(TensorAccess::pos(1), a.rows + 1));
  Index* crd = indices(TensorAccess::crd(1), entries);
  void* val = allocate_array(op, result, TensorAccess::val(result), dtype, entries);
  const auto first_row = [&](int64_t part) {
    return std::lower_bound(a.pos, a.pos + a.rows, entries * part / parts) - a.pos;
  };
  std::atomic<bool> are_mirrored = true;
  const bool one_type = left.values.dtype == dtype && right.values.dtype == dtype;
  visit_value_type(dtype, one_type, [&]<class T>(T) {
    parallel_tasks(op.threads(), parts, [&](int64_t part, int) {
      const int64_t row = first_row(part);
      const int64_t end_row = first_row(part + 1);
      Index* cursors = memory.data() + part * b.rows;
      std::copy_n(b.pos, b.rows, cursors);
      const auto merge_by = [&](auto known) {
        const auto write = [=, x = left.values, y = right.values](int64_t entry, int64_t other) {
          crd[entry] = a.crd[entry];
          Formula{known, dtype, val}.write<T>(entry, number_at<T>(x, entry),
                                              number_at<T>(y, other));
        };
        if (!pair_entries(a, b, row, end_row, cursors, write)) are_mirrored = false;
      };
      if (what == Arithmetic::add) {
        merge_by(std::integral_constant<Arithmetic, Arithmetic::add>{});
      } else {
        merge_by(what);
      }
    });
  });
  return are_mirrored;
}

}  // namespace

bool merge_mirrored(const Operation& op, const SortedRows& a, const SortedRows& b, Arithmetic what,
                    DType dtype, Tensor& result) {
  return a.pos.wide ? merge<int64_t>(op, a, b, what, dtype, result)
                    : merge<int32_t>(op, a, b, what, dtype, result);
}

}  // namespace plait::detail::sparse_ops::cpu
