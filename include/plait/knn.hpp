// Exact nearest neighbours.
//
// Queries are [N, D] and references [M, D], with M below 2^31. Both are float64, or else each is
// float32, float16 or bfloat16, and the working type is float32. The squared distance starts from
// s = 0 and takes s = fma(x[c] - y[c], x[c] - y[c], s) over the columns in order. A row of the
// result holds the k smallest pairs (distance, index) in ascending order, and is padded with
// (inf, -1). A reference whose distance is infinite or NaN is no neighbour. Every algorithm, device
// and instruction set gives the same bits.
//
// The inner product takes s = fma(x[c], y[c], s) instead. Its rows hold the k largest in descending
// order, and are padded with (-inf, -1).
#pragma once

#include <memory>
#include <optional>

#include "plait/array.hpp"

namespace plait {

namespace detail::neighbors {
struct KnnIndexState;
}

/// The distance that a search reports. The first two rank the neighbours alike.
enum class Metric : std::uint8_t {
  sqeuclidean,    ///< the squared Euclidean distance
  euclidean,      ///< its square root, which is taken after ranking
  cosine,         ///< 1 - cos, as half the squared distance of unit rows; 1 if either row is zero
  inner_product,  ///< the sum of the products, of which the largest is the nearest
};

/// The algorithm of a search, which affects speed only. Forcing one that cannot serve the shape
/// throws ValueError.
enum class KnnAlgorithm : std::uint8_t {
  automatic,  ///< the one with the least estimated time for the shape
  insertion,  ///< a sorted list for each query; any shape
  bitonic,    ///< sorting networks; k up to 256
  filter,     ///< a matrix product proposes candidates, and the direct distance ranks them
  spatial,    ///< a curve-ordered index; 1 to 3 dimensions, and no inner products
};

/// The result of a search: each query's neighbours, nearest first.
struct Neighbors {
  Array distances;  ///< [N, k], of the working type
  Array indices;    ///< [N, k], rows of the references
};

/// The options of knn and radius_neighbors.
struct KnnOptions {
  /// The distance to report.
  Metric metric = Metric::sqeuclidean;
  /// The algorithm to use.
  KnnAlgorithm algorithm = KnnAlgorithm::automatic;
  /// Whether query i skips reference i. Each cloud then needs as many queries as references.
  bool exclude_self = false;
  /// The B + 1 row boundaries of B clouds of queries. A query sees only the references of its own
  /// cloud.
  std::optional<View> query_batch_dims = {};
  /// The B + 1 row boundaries of the references' clouds. Give both boundaries or neither.
  std::optional<View> reference_batch_dims = {};
  /// The type of the result's indices: int32 or int64.
  DType index_dtype = DType::int64;
  /// Whether batch_dims that lie on a GPU are checked, which waits for it.
  bool validate = true;
  /// Which references may be neighbours: boolean, [M]. By default all may.
  std::optional<View> allowed = {};
};

/// Finds the k nearest references of each query.
/// @param context The device, stream and allocator.
/// @param queries [N, D], of a floating type.
/// @param references [M, D], of the queries' working type.
/// @param k The number of neighbours, at least 1. It may exceed M.
/// @param options The metric, algorithm, clouds and index type.
/// @return Distances and indices, each [N, k].
Neighbors knn(const Context& context, const View& queries, const View& references, std::int64_t k,
              const KnnOptions& options = {});

/// Finds the nearest references within a radius of each query.
/// @param context The device, stream and allocator.
/// @param queries [N, D], of a floating type.
/// @param references [M, D], of the queries' working type.
/// @param radius The largest distance to keep, rounded to the working type. It is a plain length
///   under either Euclidean metric, and a cosine distance under the cosine. Under the inner product
///   it is the least product to keep, and may be negative.
/// @param max_neighbors The most neighbours to keep for a query, at least 1.
/// @param options The metric, algorithm, clouds and index type.
/// @return Distances and indices, each [N, max_neighbors] and padded with (inf, -1).
Neighbors radius_neighbors(const Context& context, const View& queries, const View& references,
                           double radius, std::int64_t max_neighbors,
                           const KnnOptions& options = {});

/// The options of KnnIndex's constructor.
struct KnnIndexOptions {
  /// The B + 1 row boundaries of B clouds of references.
  std::optional<View> batch_dims = {};
  /// The algorithm that every search of the index uses.
  KnnAlgorithm algorithm = KnnAlgorithm::automatic;
  /// Whether batch_dims that lie on a GPU are checked, which waits for it.
  bool validate = true;
  /// The default metric of the index's searches. Only the two Euclidean metrics may replace each
  /// other there.
  Metric metric = Metric::sqeuclidean;
};

/// The options of a search of a KnnIndex.
struct KnnQueryOptions {
  /// The distance to report. By default it is the index's.
  std::optional<Metric> metric = {};
  /// Whether query i skips reference i. Each cloud then needs as many queries as references.
  bool exclude_self = false;
  /// The row boundaries of the queries' clouds. Give them if, and only if, the index has clouds.
  std::optional<View> query_batch_dims = {};
  /// The type of the result's indices: int32 or int64.
  DType index_dtype = DType::int64;
  /// Whether batch_dims that lie on a GPU are checked, which waits for it.
  bool validate = true;
  /// Which references may be neighbours: boolean, [M]. By default all may.
  std::optional<View> allowed = {};
};

/// References that are prepared once for many searches.
///
/// The index holds its own copy of them, drawn from the context's allocator. Searches may run from
/// several threads, on streams that are ordered after the one that built it.
class KnnIndex {
 public:
  /// Builds an index.
  /// @param context The device, stream and allocator.
  /// @param references [M, D], of a floating type.
  /// @param options The clouds, the algorithm and the metric.
  KnnIndex(const Context& context, const View& references, const KnnIndexOptions& options = {});
  /// Takes over the references of `other`, which can no longer be searched.
  KnnIndex(KnnIndex&& other) noexcept;
  /// Takes over the references of `other`, and returns this index.
  KnnIndex& operator=(KnnIndex&& other) noexcept;
  /// Returns the index's memory to its allocator.
  ~KnnIndex();

  /// Returns the index's copy of the references, [M, D]. The view is valid until the next `add`.
  View references() const;
  /// Appends references, which are numbered after the others. Later results are those of an index
  /// that was built at once. No search may run meanwhile, and it waits for the GPU.
  /// @param context A context on the index's device.
  /// @param rows [R, D], of the references' type. The index must have no batch_dims.
  void add(const Context& context, const View& rows);

  /// Finds the k nearest references of each query, as plait::knn does.
  /// @param context A context on the index's device.
  /// @param queries [N, D], of the references' working type.
  /// @param k The number of neighbours, at least 1.
  /// @param options The metric, clouds and index type.
  /// @return Distances and indices, each [N, k].
  Neighbors query(const Context& context, const View& queries, std::int64_t k,
                  const KnnQueryOptions& options = {}) const;
  /// Finds the nearest references within a radius, as plait::radius_neighbors does.
  /// @param context A context on the index's device.
  /// @param queries [N, D], of the references' working type.
  /// @param radius The largest distance, or the least inner product, to keep.
  /// @param max_neighbors The most neighbours to keep for a query, at least 1.
  /// @param options The metric, clouds and index type.
  /// @return Distances and indices, each [N, max_neighbors] and padded with (inf, -1).
  Neighbors radius(const Context& context, const View& queries, double radius,
                   std::int64_t max_neighbors, const KnnQueryOptions& options = {}) const;

 private:
  friend struct detail::neighbors::KnnIndexState;
  std::unique_ptr<detail::neighbors::KnnIndexState> state_;
};

}  // namespace plait
