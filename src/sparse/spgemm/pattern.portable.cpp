// The steps around the symbolic kernels of SpGEMM, which turn counts and marks into a pattern.
#include "sparse/spgemm/pattern.hpp"

#include "primitives/select.hpp"
#include "sparse/spgemm/tuning.hpp"

namespace plait::detail::sparse_ops::PLAIT_BACKEND {
namespace {

/// Turns the rows' counts into offsets, and returns their total.
int64_t total_of(const Operation& op, int64_t* counts, int64_t rows) {
  for_each(op, 1, PLAIT_LAMBDA(int64_t) { counts[rows] = 0; });
  exclusive_scan(op, counts, rows + 1);
  return op.read(counts + rows);
}

/// Returns a lower bound of the product's entries, without a visit to every term: a row is no
/// shorter than any row of b that it adds.
int64_t least_entries(const Operation& op, const SpgemmProblem& problem, int64_t* counts) {
  const BlockRows a = problem.a;
  const IndexArray b_pos = problem.b.pos;
  for_each(
      op, a.count, PLAIT_LAMBDA(int64_t row) {
        int64_t longest = 0;
        const int64_t end = a.pos[row + 1];
        const int64_t step = 1 + (end - a.pos[row]) / spgemm_sampled_entries;
        for (int64_t entry = a.pos[row]; entry < end; entry += step) {
          longest = max(longest, b_pos[a.crd[entry] + 1] - b_pos[a.crd[entry]]);
        }
        counts[row] = longest;
      });
  return total_of(op, counts, a.count);
}

}  // namespace

ProductPattern size_pattern(const Operation& op, const SpgemmProblem& problem,
                            const ProductStorage& storage) {
  const int64_t rows = problem.a.count;
  const auto memory = op.scratch<int64_t>(rows + 1);
  int64_t* offsets = memory.data();
  const double most = static_cast<double>(min(rows, problem.a.entries)) *
                      static_cast<double>(min(problem.columns, problem.b.entries));
  if (most > spgemm_unquestioned_entries) {
    storage.expect_room(op, least_entries(op, problem, offsets), "at least ");
  }
  count_columns(op, problem, offsets);
  ProductPattern pattern = storage.allocate(op, rows, total_of(op, offsets, rows));
  const IndexArray pos = index_array(pattern.pos);
  for_each(op, rows + 1, PLAIT_LAMBDA(int64_t row) { pos.set(row, offsets[row]); });
  return pattern;
}

ProductPattern masked_pattern(const Operation& op, const SpgemmProblem& problem,
                              const BlockRows& mask, const ProductStorage& storage) {
  const auto memory = op.scratch<uint8_t>(mask.entries);
  uint8_t* reached = memory.data();
  mark_reached(op, problem, mask, reached);
  const Selection kept =
      select(op, mask.entries, PLAIT_LAMBDA(int64_t i) { return reached[i] != 0; });
  ProductPattern pattern = storage.allocate(op, mask.count, kept.count);
  const BlockRows to = pattern.rows();
  const SelectionView ranks = kept.view;
  for_each(
      op, mask.count + 1,
      PLAIT_LAMBDA(int64_t row) { to.pos.set(row, ranks.rank(mask.pos[row])); });
  for_each_selected(
      op, kept, PLAIT_LAMBDA(int64_t rank, int64_t i) { to.crd.set(rank, mask.crd[i]); });
  return pattern;
}

}  // namespace plait::detail::sparse_ops::PLAIT_BACKEND
