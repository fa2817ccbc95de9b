// A checked radius graph, and the ways to find it. Each counts the rows, allocates the graph, and
// then fills it.
#pragma once

#include <vector>

#include "knn/arguments.hpp"
#include "plait/radius_graph.hpp"

namespace plait::detail::neighbors {

/// For each query, the largest squared distance that is kept, or -1. For inner products it is the
/// largest negated one.
struct SquareLimits {
  /// One for each query, or null if all have the largest.
  const double* each;
  double largest;

  PLAIT_INLINE double operator[](int64_t query) const {
    return each != nullptr ? each[query] : largest;
  }
};

struct GraphProblem {
  Clouds queries;
  Clouds references;
  /// In host memory.
  SquareLimits limits;
  bool exclude_self;
  Metric metric;
  DType index_dtype;

  /// Returns the points and options as those of a search, which has no k and no result.
  SearchProblem search() const {
    return {.queries = queries,
            .references = references,
            .k = 0,
            .distances = nullptr,
            .indices = {},
            .exclude_self = exclude_self,
            .products = metric == Metric::inner_product};
  }
};

/// Adds up the lengths of a graph's rows, and stops the count once the graph is far too large.
class EntryCount {
 public:
  EntryCount(const Operation& op, const GraphProblem& problem) : op_(op), problem_(problem) {}

  void add(int64_t entries);
  /// Returns the graph with its offsets set. `lengths` holds the rows' lengths and one more value,
  /// and becomes the offsets.
  RadiusGraph allocate(std::vector<int64_t>& lengths);
  /// Returns the graph that has these offsets, whose last value is `total`. A count that was
  /// stopped early is refused.
  RadiusGraph allocate(Array offsets, int64_t total, bool counted_all);

 private:
  [[noreturn]] void refuse(bool counted_all) const;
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

namespace cuda {

// These three wait once, and do not see the cosine's zero rows. They build an index that is null.
// `search` is that of the problem, with the references' lengths and mask.

RadiusGraph graph_by_tree(const Operation& op, const GraphProblem& problem,
                          const SpatialIndex* index);
RadiusGraph graph_by_scan(const Operation& op, const GraphProblem& problem,
                          const SearchProblem& search);
/// The references must be one cloud.
RadiusGraph graph_by_filter(const Operation& op, const GraphProblem& problem,
                            const SearchProblem& search, const FilterIndex* index);

}  // namespace cuda
}  // namespace plait::detail::neighbors
