// A checked radius graph, and the two ways to find it. Both count each row, allocate the graph, and
// then fill it.
#pragma once

#include <vector>

#include "knn/arguments.hpp"
#include "plait/radius_graph.hpp"

namespace plait::detail::neighbors {

struct GraphProblem {
  Clouds queries;
  Clouds references;
  /// For each query, in host memory, the largest squared distance that is kept, or -1. For
  /// inner products it is the largest negated one.
  const double* limits;
  bool exclude_self;
  Metric metric;
  DType index_dtype;
};

/// Adds up the lengths of a graph's rows, and stops the count once the graph is far too large.
class EntryCount {
 public:
  EntryCount(const Operation& op, const GraphProblem& problem) : op_(op), problem_(problem) {}

  void add(int64_t entries);
  /// Returns the graph with its offsets set. `lengths` holds the rows' lengths and one more value,
  /// and becomes the offsets.
  RadiusGraph allocate(std::vector<int64_t>& lengths) const;

 private:
  void expect_room(int64_t entries, bool counted_all) const;

  const Operation& op_;
  const GraphProblem& problem_;
  int64_t total_ = 0;
  int64_t checked_ = 0;
};

/// Finds the graph by searches for k neighbours, with a larger k for the rows that come back full.
RadiusGraph graph_by_rounds(const Operation& op, const GraphProblem& problem,
                            References& references);

/// One search of graph_by_rounds, for some of the queries. All of it lies on the device.
struct Round {
  /// The queries' numbers, ascending, and their limits.
  const int64_t* rows;
  const double* limits;
  /// Its distances are squared, its indices are int32, and it excludes nothing.
  SearchProblem search;
  bool exclude_self;
};

/// Copies the listed queries, and finds the B + 1 boundaries of their clouds.
PLAIT_PER_DEVICE(void gather_queries(const Operation& op, const Clouds& queries,
                                     const int64_t* rows, int64_t count, void* to,
                                     int64_t* boundaries))
/// Writes the length of each row in the graph, or -1 if the search may have cut the row short.
PLAIT_PER_DEVICE(void measure_rows(const Operation& op, const Round& round, int64_t* lengths))
/// Copies the rows that were not cut short into the graph.
PLAIT_PER_DEVICE(void copy_rows(const Operation& op, const Round& round, Metric metric,
                                const RadiusGraph& graph))

/// Returns the pair (query, reference) of each entry of a graph, [E, 2], in the indices' type.
Array entries_of(const Operation& op, const View& offsets, const View& indices);
PLAIT_PER_DEVICE(void list_entries(const Operation& op, const Batches& rows, Integers indices,
                                   IntegerSink entries))

namespace cpu {

/// Finds the graph by scanning the spatial index or, if that is null, all references. It does not
/// see the cosine's zero rows.
RadiusGraph graph_by_scans(const Operation& op, const GraphProblem& problem,
                           const SpatialIndex* index);

}  // namespace cpu
}  // namespace plait::detail::neighbors
