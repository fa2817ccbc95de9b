// The loops of graph_by_rounds, and the one that lists a graph's entries, on both devices.
#include "knn/graph/graph.hpp"
#include "primitives/loops.hpp"

namespace plait::detail::neighbors::PLAIT_BACKEND {
namespace {

template <class T>
void gather(const Operation& op, Rows<T> queries, const int64_t* rows, int64_t count, T* to) {
  for_each(
      op, count * queries.dims,
      PLAIT_LAMBDA(int64_t i) { to[i] = queries[rows[i / queries.dims]][i % queries.dims]; });
}

/// Calls visit(distance, index) for each neighbour in row i of a round. If the row may have more
/// than the search found, it visits none and returns false.
template <class T, class Visit>
PLAIT_INLINE bool visit_row(const Round& round, int64_t i, const Visit& visit) {
  const int64_t k = round.search.k;
  const T* const distances = static_cast<const T*>(round.search.distances) + i * k;
  const int32_t* const indices = static_cast<const int32_t*>(round.search.indices.data) + i * k;
  const double limit = round.limits[round.rows[i]];
  if (k < round.search.references.count() && distances[k - 1] <= limit) return false;
  const int64_t self = round.exclude_self ? round.rows[i] : -1;
  for (int64_t slot = 0; slot < k && distances[slot] <= limit; ++slot) {
    if (indices[slot] != self) visit(distances[slot], indices[slot]);
  }
  return true;
}

template <class T>
void measure(const Operation& op, const Round& round, int64_t* lengths) {
  for_each(
      op, round.search.queries.count(), PLAIT_LAMBDA(int64_t i) {
        int64_t length = 0;
        const bool whole = visit_row<T>(round, i, [&](T, int32_t) { ++length; });
        lengths[i] = whole ? length : -1;
      });
}

template <class T>
void copy(const Operation& op, const Round& round, Metric metric, const int64_t* offsets,
          IntegerSink indices, T* distances) {
  for_each(
      op, round.search.queries.count(), PLAIT_LAMBDA(int64_t i) {
        int64_t place = offsets[round.rows[i]];
        const int64_t end = offsets[round.rows[i] + 1];
        visit_row<T>(round, i, [&](T distance, int32_t index) {
          if (place == end) return;  // only if the points changed since the count
          distances[place] = reported(distance, metric);
          indices.set(place++, index);
        });
      });
}

}  // namespace

void gather_queries(const Operation& op, const Clouds& queries, const int64_t* rows, int64_t count,
                    void* to, int64_t* boundaries) {
  visit_points(queries.dtype, [&]<class T>(T) {
    gather(op, queries.rows<T>(), rows, count, static_cast<T*>(to));
  });
  for_each(
      op, queries.batches.clouds + 1, PLAIT_LAMBDA(int64_t cloud) {
        const int64_t first = queries.batches.begin(cloud);
        boundaries[cloud] = partition_point(0, count, [&](int64_t i) { return rows[i] < first; });
      });
}

void measure_rows(const Operation& op, const Round& round, int64_t* lengths) {
  visit_points(round.search.queries.dtype, [&]<class T>(T) { measure<T>(op, round, lengths); });
}

void copy_rows(const Operation& op, const Round& round, Metric metric, const RadiusGraph& graph) {
  visit_points(graph.distances.dtype(), [&]<class T>(T) {
    copy(op, round, metric, graph.offsets.data<int64_t>(), sink_of(graph.indices),
         graph.distances.mutable_data<T>());
  });
}

void list_entries(const Operation& op, const Batches& rows, Integers indices, IntegerSink entries) {
  for_each(
      op, rows.rows, PLAIT_LAMBDA(int64_t i) {
        entries.set(2 * i, rows.cloud_of(i));
        entries.set(2 * i + 1, indices[i]);
      });
}

}  // namespace plait::detail::neighbors::PLAIT_BACKEND
