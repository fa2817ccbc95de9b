// The checked arguments that the searches share, as working rows.
#pragma once

#include "knn/search.hpp"
#include "knn/working.hpp"

namespace plait::detail::neighbors {

/// Checks that an argument is [N, D] of a floating type, on the operation's device.
void expect_points(const Operation& op, const char* name, const View& points);
/// Checks the same, and that the rows are few enough to be numbered in int32.
void expect_references(const Operation& op, const char* name, const View& references);
/// Checks a metric, and that the algorithm serves it.
void expect_metric(const Operation& op, Metric metric, KnnAlgorithm algorithm);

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

  /// Returns the rows, which may have 16 bits as StoredRows describes.
  const Clouds& points() const { return points_; }
  StoredRows stored() const { return {points_, lengths_}; }
  DType dtype() const { return working_type(points_.dtype); }
  Metric metric() const { return metric_; }
  bool products() const { return metric_ == Metric::inner_product; }
  KnnAlgorithm algorithm() const { return algorithm_; }
  /// Returns a flag for each row, or null if all are allowed.
  const uint8_t* allowed() const { return allowed_; }
  /// These return an index of all the references, or null if none serves.
  const SpatialIndex* spatial_index() const;
  const FilterIndex* filter_index() const;

  /// Builds an index if there is none, ahead of several searches.
  void prepare(const Operation& op);
  /// Solves a problem whose references are `points()`. Cosine distances are left doubled, and
  /// inner products negated.
  void search(const Operation& op, SearchProblem problem, KnnAlgorithm algorithm,
              const std::optional<CloudSizes>& sizes = {}) const;

 private:
  friend class Queries;

  void keep_allowed(const Operation& op, const View& allowed);
  void count_zeros(const Operation& op);
  void search_in_two_parts(const Operation& op, const SearchProblem& problem,
                           KnnAlgorithm algorithm) const;

  Clouds points_{};
  const double* lengths_ = nullptr;
  const uint8_t* allowed_ = nullptr;
  Metric metric_{};
  KnnAlgorithm algorithm_{};
  DType given_type_{};
  /// The name of the argument that holds the batch_dims, and whether it was given.
  const char* batch_name_;
  bool batched_ = false;
  /// The boundaries in host memory, or null if they are not known.
  const Batches* on_host_ = nullptr;
  /// The index, which covers the first `indexed_` rows.
  const ReferenceIndex* index_ = &own_index_;
  int64_t indexed_ = 0;
  /// Under the cosine, the rows that mark_of reads, and the result of count_zero_rows.
  Clouds marks_{};
  const int64_t* zeros_before_ = nullptr;

  // What the call itself holds, where no KnnIndex does.
  const View* given_ = nullptr;
  std::optional<Boundaries> boundaries_;
  Packed packed_;
  WorkingRows rows_;
  Packed flags_;
  Scratch<double> own_marks_;
  Scratch<int64_t> own_zeros_;
  ReferenceIndex own_index_;
};

/// The queries of one call, checked against its references.
class Queries {
 public:
  Queries(const Operation& op, const View& queries, const References& references,
          const KnnQueryOptions& options);

  const Clouds& points() const { return points_; }
  /// Returns the sizes of the queries' and the references' clouds, if the host knows them and
  /// they may matter.
  const std::optional<CloudSizes>& sizes() const { return sizes_; }

 private:
  std::optional<Boundaries> boundaries_;
  std::optional<HostBoundaries> read_[2];
  std::optional<CloudSizes> sizes_;
  WorkingRows rows_;
  Clouds points_{};
};

/// Returns the options of a search that concern its queries.
KnnQueryOptions query_options_of(const KnnOptions& options);

/// Checks a radius, which under the inner product is the least product.
void expect_radius(const Operation& op, double radius, Metric metric);

}  // namespace plait::detail::neighbors
