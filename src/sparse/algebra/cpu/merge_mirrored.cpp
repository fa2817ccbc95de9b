// Elementwise algebra, on the CPU, of a matrix in compressed rows and one in compressed columns
// that has the same entries. That is the case of a + a.T for a mesh or an undirected graph. The
// result then has the pattern of both, and neither has to be transposed.
#include <algorithm>
#include <atomic>

#include "primitives/cpu/parallel.hpp"
#include "sparse/algebra/elementwise.hpp"
#include "sparse/algebra/tuning.hpp"

namespace plait::detail::sparse_ops::cpu {
namespace {

template <class Index>
struct Pattern {
  const Index* pos;
  const Index* crd;
  int64_t rows;

  explicit Pattern(const SortedRows& matrix)
      : pos(static_cast<const Index*>(matrix.pos.data)),
        crd(static_cast<const Index*>(matrix.crd.data)),
        rows(matrix.rows) {}

  int64_t entries() const { return pos[rows]; }
  int64_t row_of(int64_t entry) const { return std::upper_bound(pos, pos + rows, entry) - pos - 1; }

  /// Returns the entry at a row and a column, or -1.
  [[gnu::noinline]] int64_t find(int64_t row, int64_t column) const {
    const Index* found = std::lower_bound(crd + pos[row], crd + pos[row + 1], column);
    return found != crd + pos[row + 1] && *found == column ? found - crd : -1;
  }
};

/// Whether b has each of a sample of the entries of `a`.
template <class Index>
bool seem_mirrored(const Pattern<Index>& a, const Pattern<Index>& b) {
  const int64_t samples = min(a.entries(), algebra_tuning::mirror_samples);
  for (int64_t sample = 1; sample <= samples; ++sample) {
    const int64_t entry = sample * 2654435761 % a.entries();
    if (b.find(a.crd[entry], a.row_of(entry)) < 0) return false;
  }
  return true;
}

/// Calls write(entry of a, entry of b) on the rows [row, end_row) of `a`, and returns false if b
/// lacks an entry. `cursors` has, for each column, the entry of b that is expected next.
template <class Index, class Write>
bool pair_entries(Pattern<Index> a, Pattern<Index> b, int64_t row, int64_t end_row, Index* cursors,
                  Write write) {
  for (; row < end_row; ++row) {
    for (int64_t entry = a.pos[row], end = a.pos[row + 1]; entry < end; ++entry) {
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
  const Pattern<Index> a(left);
  const Pattern<Index> b(right);
  const int64_t entries = a.entries();
  if (entries != b.entries() || b.rows >= entries || !seem_mirrored(a, b)) return false;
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
      std::copy(a.crd + a.pos[row], a.crd + a.pos[end_row], crd + a.pos[row]);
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
