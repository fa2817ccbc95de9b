// The numeric phase of SpGEMM on the CPU, a row at a time as in Gustavson's method. A row whose
// columns fit a window is summed in a dense array, and any other by a merge. Both add the same
// terms in the same order.
#include <array>
#include <bit>

#include "sparse/matmul/semirings.hpp"
#include "sparse/spgemm/cpu/repeated_rows.hpp"
#include "sparse/spgemm/cpu/workers.hpp"

namespace plait::detail::sparse_ops::cpu {
namespace {

template <class T>
PLAIT_INLINE bool has_bits_of(T x, T y) {
  using Bytes = std::array<char, sizeof(T)>;
  return __builtin_memcmp(std::bit_cast<Bytes>(x).data(), std::bit_cast<Bytes>(y).data(),
                          sizeof(T)) == 0;
}

/// Sums rows of the product in one worker's scratch.
template <class SemiringOps>
struct RowSums {
  using T = typename SemiringOps::Value;

  const RowWorkers& workers;
  const SpgemmProblem& problem;
  const RowWorker& worker;
  const BlockRows result;
  const TypedProduct<SemiringOps> product;

  /// Adds each term of a row to its place in the accumulator, and calls also(places, whether
  /// each held the semiring's zero).
  template <class Also>
  PLAIT_INLINE void accumulate(int64_t row, int64_t base, const WantedColumns& wanted,
                               const Also& also) const {
    T* sums = static_cast<T*>(worker.accumulator);
    const T* b = product.b_data();
    const SemiringOps ops = product.ops;
    workers.for_each_term(
        row, base, wanted, reinterpret_cast<const char*>(b), sizeof(T), [&](int64_t a_entry) {
          return [&, a = product.a_data()[a_entry]]<size_t Count>(
                     const std::array<uint32_t, Count>& places, int64_t b_entry)
                     __attribute__((always_inline)) {
                       std::array<T, Count> updated;
                       std::array<bool, Count> was_zero;
                       for (size_t i = 0; i < Count; ++i) {
                         was_zero[i] = has_bits_of(sums[places[i]], ops.zero());
                         updated[i] = ops.step(sums[places[i]], a, b[b_entry + i]);
                       }
                       for (size_t i = 0; i < Count; ++i) sums[places[i]] = updated[i];
                       also(places, was_zero);
                     };
        });
  }

  /// Sums a row whose columns are known, and leaves the semiring's zero in their places. If the
  /// result is `masked`, terms in other columns fall on places that nothing reads.
  [[gnu::noinline]] void sum_known(int64_t row, int64_t base, bool masked) const {
    T* sums = static_cast<T*>(worker.accumulator);
    const IndexArray crd = result.crd;
    const TypedProduct<SemiringOps> local = product;  // which the stores cannot alias
    const T zero = local.ops.zero();
    const int64_t begin = result.pos[row];
    const int64_t end = result.pos[row + 1];
    for (int64_t entry = begin; masked && entry < end; ++entry) sums[crd[entry] - base] = zero;
    accumulate(row, base, masked ? WantedColumns(result, row) : WantedColumns(),
               [](const auto&, const auto&) {});
    for (int64_t entry = begin; entry < end; ++entry) {
      local.c_data()[entry] = local.fresh(std::exchange(sums[crd[entry] - base], zero));
    }
  }

  /// Lists and sums a row. The accumulator holds the semiring's zero before and after.
  [[gnu::noinline]] void sum_unknown(int64_t row, int64_t base) const {
    T* sums = static_cast<T*>(worker.accumulator);
    ColumnSet columns(worker.column_set, workers.window());
    const T zero = product.ops.zero();
    accumulate(row, base, {},
               [&](const auto& places, const auto& was_zero) { columns.insert(places, was_zero); });
    const IndexArray crd = result.crd;
    const TypedProduct<SemiringOps> local = product;  // which the stores cannot alias
    int64_t entry = result.pos[row];
    columns.drain([&](int64_t place) {
      crd.set(entry, base + place);
      local.c_data()[entry++] = local.fresh(std::exchange(sums[place], zero));
    });
  }

  void sum_merged(int64_t row, bool lists) const {
    RowMerge merge(problem, row, worker.heap);
    for (int64_t entry = result.pos[row]; entry < result.pos[row + 1]; ++entry) {
      if (lists) result.crd.set(entry, merge.column());
      const int64_t column = result.crd[entry];
      T sum = product.ops.zero();
      for (merge.skip_to(column); !merge.empty() && merge.column() == column;) {
        const RowMerge::Term term = merge.take();
        sum = product.ops.step(sum, product.a_data()[term.a_entry], product.b_data()[term.b_entry]);
      }
      product.c_data()[entry] = product.fresh(sum);
    }
  }
};

/// With `repeated`, it lists the columns too.
void sum_rows(const Operation& op, const SpgemmProblem& problem, const BlockRows& result,
              const Product& product, bool masked, const RepeatedRows* repeated) {
  RowWorkers workers(op, problem, size_of(product.dtype));
  visit_semiring(product, [&]<class SemiringOps>(const TypedProduct<SemiringOps>& typed) {
    using T = typename SemiringOps::Value;
    workers.run([&](RowWorker& worker, int64_t begin, int64_t end) {
      if (!masked && std::exchange(worker.stamp, 1) == 0 && !equals_zero(typed.ops.zero())) {
        std::fill_n(static_cast<T*>(worker.accumulator), workers.window(), typed.ops.zero());
      }
      const RowSums<SemiringOps> sums{workers, problem, worker, result, typed};
      for (int64_t row = begin; row < end; ++row) {
        if (result.pos[row] == result.pos[row + 1]) continue;
        const int shift = repeated != nullptr && row > begin ? repeated->shift_of(row) : -1;
        if (shift >= 0) repeat_columns(result, row, shift);
        const bool lists = repeated != nullptr && shift < 0;
        const int64_t base = workers.window_of(row);
        if (base < 0) {
          sums.sum_merged(row, lists);
        } else if (lists) {
          sums.sum_unknown(row, base);
        } else {
          sums.sum_known(row, base, masked);
        }
      }
    });
  });
}

}  // namespace

void sum_terms(const Operation& op, const SpgemmProblem& problem, const BlockRows& result,
               bool masked, const Product& product) {
  sum_rows(op, problem, result, product, masked, nullptr);
}

void list_and_sum(const Operation& op, const SpgemmProblem& problem, const BlockRows& result,
                  const Product& product) {
  const RepeatedRows repeated(op, problem);
  sum_rows(op, problem, result, product, false, &repeated);
}

}  // namespace plait::detail::sparse_ops::cpu
