// The checked arguments that the searches share, as working rows.
#pragma once

#include "knn/search.hpp"
#include "knn/working.hpp"
#include "primitives/clouds.hpp"

namespace plait::detail::neighbors {

/// Checks that an argument is [N, D] of a floating type, on the operation's device.
void expect_points(const Operation& op, const char* name, const View& points);
/// Checks the same, and that the rows are few enough to be numbered in int32.
void expect_references(const Operation& op, const char* name, const View& references);
void expect_metric(const Operation& op, Metric metric);

/// The working rows of a checked argument. They are its own memory if that qualifies.
class WorkingRows {
 public:
  WorkingRows() = default;
  WorkingRows(const Operation& op, const View& rows, const Batches& batches, bool unit);

  const Clouds& points() const { return points_; }

 private:
  Packed packed_;
  Array converted_;
  Clouds points_{};
};

/// The references of one call, whether they came as an array or in a KnnIndex.
class References {
 public:
  References(const Operation& op, const View& references, const KnnOptions& options);
  References(const Operation& op, const KnnIndex& index, const KnnQueryOptions& options);
  References(const References&) = delete;
  References& operator=(const References&) = delete;
  ~References() = default;

  const Clouds& points() const { return points_; }
  Metric metric() const { return metric_; }
  KnnAlgorithm algorithm() const { return algorithm_; }
  /// Returns the spatial index of all the references, or null if there is none.
  const SpatialIndex* spatial_index() const;

  /// Builds an index if there is none, ahead of several searches.
  void prepare(const Operation& op);
  /// Solves a problem whose references are `points()`. Cosine distances are left doubled.
  void search(const Operation& op, const SearchProblem& problem, KnnAlgorithm algorithm) const;

 private:
  friend class Queries;

  void keep_allowed(const Operation& op, const View& allowed);
  void count_zeros(const Operation& op);
  void search_in_two_parts(const Operation& op, const SearchProblem& problem,
                           KnnAlgorithm algorithm) const;

  Clouds points_{};
  Metric metric_{};
  KnnAlgorithm algorithm_{};
  DType given_type_{};
  /// The name of the argument that holds the batch_dims, and whether it was given.
  const char* batch_name_;
  bool batched_ = false;
  /// The index, which covers the first `indexed_` rows.
  const ReferenceIndex* index_ = &own_index_;
  int64_t indexed_ = 0;
  /// Under the cosine, the result of count_zero_rows.
  const int64_t* zeros_before_ = nullptr;

  // What the call itself holds, where no KnnIndex does.
  const View* given_ = nullptr;
  std::optional<BatchArgument> batch_;
  WorkingRows rows_;
  Array masked_;
  Scratch<int64_t> own_zeros_;
  ReferenceIndex own_index_;
};

/// The queries of one call, checked against its references.
class Queries {
 public:
  Queries(const Operation& op, const View& queries, const References& references,
          const KnnQueryOptions& options);

  const Clouds& points() const { return points_; }

 private:
  std::optional<BatchArgument> batch_;
  WorkingRows rows_;
  Clouds points_{};
};

/// Returns the options of a search that concern its queries.
KnnQueryOptions query_options_of(const KnnOptions& options);

/// Returns the largest squared distance that is within `radius`, or -1 if none is. It compares the
/// radius, rounded to `dtype`, with the Euclidean or cosine distance as a search would report it.
double largest_square_within(double radius, bool inclusive, Metric metric, DType dtype);
void expect_radius(const Operation& op, double radius);

}  // namespace plait::detail::neighbors
