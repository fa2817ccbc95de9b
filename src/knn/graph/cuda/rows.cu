// The host side of rows.cuh.
#include "knn/graph/cuda/rows.cuh"
#include "primitives/scan.hpp"

namespace plait::detail::neighbors::cuda {
namespace {

template <class T>
void clear(const Operation& op, T* values, int64_t count) {
  check(op.name(), cudaMemsetAsync(values, 0, count * sizeof(T), op.stream()));
}

}  // namespace

GraphBuilder::GraphBuilder(const Operation& op, const GraphProblem& problem, int64_t parts,
                           bool keeps)
    : op_(op), problem_(problem), summary_(parts + 2) {
  expect_waitable(op.name(), op.stream());
  const int64_t rows = problem.queries.count();
  graph_.offsets = op.result(DType::int64, {rows + 1});
  if (keeps && rows * warp_size <= max_kept_entries) {
    kept_ = op.scratch(problem.queries.dtype, {rows, warp_size, 2});
  }
  device_summary_ = op.scratch<int64_t>(parts + 2);
  clear(op, device_summary_.data(), parts + 2);
  clear(op, graph_.offsets.mutable_data<int64_t>(), rows + 1);
}

void GraphBuilder::prepare_sharing() {
  if (filled_.data() != nullptr) return;
  filled_ = op_.scratch<uint32_t>(problem_.queries.count());
  clear(op_, filled_.data(), problem_.queries.count());
}

RowCounts GraphBuilder::counts(int64_t part) const {
  return {graph_.offsets.mutable_data<int64_t>(),
          reinterpret_cast<unsigned long long*>(device_summary_.data()), kept_.block().data,
          filled_.data(), device_summary_.data() + 2 + part};
}

void GraphBuilder::allocate() {
  const int64_t rows = problem_.queries.count();
  int64_t* const offsets = graph_.offsets.mutable_data<int64_t>();
  exclusive_scan(op_, offsets, rows + 1);
  check(op_.name(), cudaMemcpyAsync(device_summary_.data() + 1, offsets + rows, sizeof(int64_t),
                                    cudaMemcpyDeviceToDevice, op_.stream()));
  op_.read(summary_.data(), device_summary_.data(), summary_.size() * sizeof(int64_t));
  const int64_t total = summary_[1];
  graph_ = EntryCount(op_, problem_)
               .allocate(std::move(graph_.offsets), total, total < max_counted_entries);
}

RadiusGraph GraphBuilder::finish() {
  sort_short_rows(op_, graph_, problem_.metric);
  if (summary_[0] > 0) sort_long_rows(op_, graph_, problem_.metric);
  return std::move(graph_);
}

}  // namespace plait::detail::neighbors::cuda
