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
  /// One for each query, on the device, or null if all have the same.
  const double* each;
  double same;

  PLAIT_INLINE double operator[](int64_t query) const {
    return each != nullptr ? each[query] : same;
  }
};

struct GraphProblem {
  Clouds queries;
  Clouds references;
  SquareLimits limits;
  bool exclude_self;
  Metric metric;
  DType index_dtype;
  /// As in a SearchProblem.
  const double* lengths;
  const uint8_t* allowed;

  /// Returns the points and options as those of a search, which has no k and no result.
  SearchProblem search() const {
    return {.queries = queries,
            .references = references,
            .k = 0,
            .distances = nullptr,
            .indices = {},
            .exclude_self = exclude_self,
            .products = metric == Metric::inner_product,
            .lengths = lengths,
            .allowed = allowed};
  }
};

/// Returns the place of the first radius that is not valid, or -1. It waits for the GPU.
PLAIT_PER_DEVICE(int64_t find_bad_radius(const Operation& op, const double* radii, int64_t count,
                                         Metric metric))
/// Replaces each radius by its largest_square_within.
PLAIT_PER_DEVICE(void square_radii(const Operation& op, double* radii, int64_t count,
                                   bool inclusive, Metric metric, DType dtype))
/// Whether a zero row may be in the graph of a cosine search. It waits for the GPU.
PLAIT_PER_DEVICE(bool reaches_zero_rows(const Operation& op, const GraphProblem& problem))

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
  /// The queries' numbers, ascending.
  const int64_t* rows;
  SquareLimits limits;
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

/// Finds the graph with the spatial index. A GPU waits once. It does not see the cosine's zero
/// rows.
PLAIT_PER_DEVICE(RadiusGraph graph_by_tree(const Operation& op, const GraphProblem& problem,
                                           const SpatialIndex& index))

namespace cpu {

/// Does the same by scanning all references.
RadiusGraph graph_by_scan(const Operation& op, const GraphProblem& problem);

}  // namespace cpu

namespace cuda {

/// Some queries. If it `filters`, they belong to one cloud, which has these references.
struct GraphPart {
  RowRange queries;
  RowRange references;
  bool filters;
};

/// Does the same by the filter or by a scan, for each part. `index` may hold all the references, if
/// they are one cloud.
RadiusGraph graph_by_parts(const Operation& op, const GraphProblem& problem,
                           const std::vector<GraphPart>& parts, const FilterIndex* index);

}  // namespace cuda
}  // namespace plait::detail::neighbors
