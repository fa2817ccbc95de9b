// Sorts the long rows of a radius graph with the row sort, which the whole GPU shares. A batch of
// them is copied out as clouds of pairs (key, index), and copied back in order.
#include "knn/graph/cuda/rows.cuh"
#include "primitives/cuda/loops.cuh"
#include "primitives/sort/rows.hpp"

namespace plait::detail::neighbors::cuda {
namespace {

/// `boundaries` divides the entries among the graph's `rows`.
template <class T>
void sort_batch(const Operation& op, const GraphMemory& graph, Metric metric,
                const std::vector<int64_t>& rows, const std::vector<int64_t>& boundaries) {
  using Key = KeyOf<T>;
  using Column = std::make_signed_t<Key>;
  const Packed listed(op, View(rows.data(), {std::ssize(rows)}));
  const Packed divided(op, View(boundaries.data(), {std::ssize(boundaries)}));
  const auto* const numbers = static_cast<const int64_t*>(listed.data());
  const Batches batches{{divided.data(), true}, std::ssize(rows), boundaries.back()};
  const auto pair_memory = op.scratch<Pack<Column, 2>>(batches.rows);
  const auto order_memory = op.scratch<int32_t>(batches.rows);
  Pack<Column, 2>* const pairs = pair_memory.data();
  int32_t* const order = order_memory.data();

  for_each(op, batches.rows, [=] __device__(int64_t i) {
    const int64_t own = batches.cloud_of(i);
    const auto entry = RowMemory<T>(graph, numbers[own]).at(i - batches.begin(own));
    pairs[i] = {static_cast<Column>(entry.distance ^ top_bit<Key>),
                static_cast<Column>(entry.index)};
  });
  sort_rows(op,
            {{pairs, sizeof(Column) == 4 ? DType::int32 : DType::int64, 2, batches}, {order, 4}});
  for_each(op, batches.rows, [=] __device__(int64_t i) {
    const int64_t own = batches.cloud_of(i);
    const Pack<Column, 2> pair = pairs[order[i]];
    const Key bits = reported_bits<T>(static_cast<Key>(pair.values[0]) ^ top_bit<Key>, metric);
    RowMemory<T>(graph, numbers[own])
        .set(i - batches.begin(own), {static_cast<uint32_t>(pair.values[1]), bits});
  });
}

}  // namespace

void sort_long_rows(const Operation& op, const RadiusGraph& graph, Metric metric) {
  std::vector<int64_t> offsets(graph.offsets.size());
  op.read(offsets.data(), graph.offsets.data(), offsets.size() * sizeof(int64_t));
  const auto sort =
      graph.distances.dtype() == DType::float64 ? sort_batch<double> : sort_batch<float>;
  std::vector<int64_t> rows;
  std::vector<int64_t> boundaries{0};
  const auto flush = [&] {
    if (!rows.empty()) sort(op, memory_of(graph), metric, rows, boundaries);
    rows.clear();
    boundaries.resize(1);
  };
  for (int64_t row = 0; row + 1 < std::ssize(offsets); ++row) {
    const int64_t length = offsets[row + 1] - offsets[row];
    if (length <= long_row) continue;
    if (boundaries.back() + length > long_row_batch) flush();
    rows.push_back(row);
    boundaries.push_back(boundaries.back() + length);
  }
  flush();
}

}  // namespace plait::detail::neighbors::cuda
