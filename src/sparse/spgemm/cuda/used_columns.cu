// The columns that b uses are numbered by a sort of its entries.
#include "sparse/spgemm/cuda/used_columns.hpp"

#include "primitives/select.hpp"
#include "sparse/convert/entries.hpp"
#include "sparse/spgemm/tuning.hpp"

namespace plait::detail::sparse_ops::cuda {
namespace {

/// Gives each entry of b the number of its column, and returns the number of columns.
int64_t number_columns(const Operation& op, const SpgemmProblem& problem, const IntegerSink numbers,
                       HeldColumn& used) {
  const BlockRows& b = problem.b;
  const DType dtype = b.crd.wide ? DType::int64 : DType::int32;
  std::vector<HeldColumn> table;
  table.emplace_back(Column::packed(b.crd.data, dtype), dtype);
  const IntegerSink unsorted = table.emplace_back(op, index_type_for(b.entries), b.entries).sink();
  for_each(op, b.entries, PLAIT_LAMBDA(int64_t entry) { unsorted.set(entry, entry); });
  sort_columns(op, b.entries, table, 2, {{0, 0, bit_length(problem.columns - 1)}});

  const Column columns = table[0];
  const Column entries = table[1];
  const Selection firsts = select(
      op, b.entries, PLAIT_LAMBDA(int64_t i) { return i == 0 || columns[i] != columns[i - 1]; });
  const SelectionView starts = firsts.view;
  const IntegerSink to = (used = HeldColumn(op, dtype, firsts.count)).sink();
  for_each(
      op, b.entries, PLAIT_LAMBDA(int64_t i) {
        const int64_t number = starts.rank(i + 1) - 1;
        numbers.set(entries[i], number);
        if (starts.has(i)) to.set(number, columns[i]);
      });
  return firsts.count;
}

}  // namespace

bool UsedColumns::are_few(const SpgemmProblem& problem) {
  return problem.columns > max(spgemm_plain_columns, spgemm_plain_spread * problem.b.entries);
}

UsedColumns::UsedColumns(const Operation& op, const SpgemmProblem& problem)
    : numbers_(op, index_type_for(problem.b.entries), problem.b.entries),
      count_(number_columns(op, problem, numbers_.sink(), columns_)) {}

SpgemmProblem UsedColumns::numbered(SpgemmProblem problem) const {
  problem.b.crd = {{numbers_.data, numbers_.size == 8}};
  problem.columns = max<int64_t>(count_, 1);
  return problem;
}

BlockRows UsedColumns::numbered(const Operation& op, BlockRows result, Array& memory) const {
  memory = op.scratch(numbers_.dtype, {result.entries});
  const IndexArray columns{{columns_.data, columns_.size == 8}};
  const IndexArray from = result.crd;
  const IndexArray to = result.crd = {{memory.data(), numbers_.size == 8}};
  const int64_t count = count_;
  for_each(
      op, result.entries, PLAIT_LAMBDA(int64_t entry) {
        to.set(entry, columns.first_above(0, count, from[entry] - 1));
      });
  return result;
}

void UsedColumns::restore(const Operation& op, const BlockRows& result) const {
  const Column columns = columns_;
  const IndexArray crd = result.crd;
  for_each(
      op, result.entries, PLAIT_LAMBDA(int64_t entry) { crd.set(entry, columns[crd[entry]]); });
}

}  // namespace plait::detail::sparse_ops::cuda
