// The host side of rows.cuh.
#include "knn/graph/cuda/rows.cuh"
#include "primitives/scan.hpp"

namespace plait::detail::neighbors::cuda {

GraphBuilder::GraphBuilder(const Operation& op, const GraphProblem& problem, int64_t parts,
                           bool keeps)
    : op_(op), problem_(problem), limits_(problem.limits), summary_(parts + 1) {
  expect_waitable(op.name(), op.stream());
  const int64_t rows = problem.queries.count();
  if (limits_.each != nullptr) {
    each_limit_ = Packed(op, View(limits_.each, {rows}));
    limits_.each = static_cast<const double*>(each_limit_.data());
  }
  graph_.offsets = op.result(DType::int64, {rows + 1});
  if (keeps && rows * warp_size <= max_kept_entries) {
    kept_ = op.scratch(problem.queries.dtype, {rows, warp_size, 2});
  }
  device_summary_ = op.scratch<int64_t>(parts + 1);
  check(op.name(),
        cudaMemsetAsync(device_summary_.data(), 0, summary_.size() * sizeof(int64_t), op.stream()));
}

RowCounts GraphBuilder::counts(int64_t part) const {
  return {graph_.offsets.mutable_data<int64_t>(),
          reinterpret_cast<unsigned long long*>(device_summary_.data()), kept_.block().data,
          device_summary_.data() + 1 + part};
}

void GraphBuilder::allocate() {
  const int64_t rows = problem_.queries.count();
  int64_t* const offsets = graph_.offsets.mutable_data<int64_t>();
  check(op_.name(), cudaMemsetAsync(offsets + rows, 0, sizeof(int64_t), op_.stream()));
  exclusive_scan(op_, offsets, rows + 1);
  check(op_.name(), cudaMemcpyAsync(device_summary_.data(), offsets + rows, sizeof(int64_t),
                                    cudaMemcpyDeviceToDevice, op_.stream()));
  op_.read(summary_.data(), device_summary_.data(), summary_.size() * sizeof(int64_t));
  const int64_t total = summary_[0];
  graph_ = EntryCount(op_, problem_)
               .allocate(std::move(graph_.offsets), total, total < max_counted_entries);
}

RadiusGraph GraphBuilder::finish() {
  sort_graph_rows(op_, graph_, problem_.metric);
  return std::move(graph_);
}

}  // namespace plait::detail::neighbors::cuda
