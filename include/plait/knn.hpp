// Exact nearest neighbours.
//
// Queries are [N, D] and references [M, D], both float32 or both float64, with M below 2^31. The
// squared distance is the chain s = fma(x[c] - y[c], x[c] - y[c], s) over the columns in order. A
// row of the result holds the k smallest pairs (distance, index) in ascending order, and is padded
// with (inf, -1). A distance that is infinite or NaN is no neighbour. Every algorithm, device and
// instruction set gives the same bits.
#pragma once

#include <memory>
#include <optional>

#include "plait/array.hpp"

namespace plait {

namespace detail::neighbors {
struct KnnIndexState;
}

enum class Metric : std::uint8_t {
  sqeuclidean,
  euclidean,  ///< the root is taken after ranking
};

/// It affects speed only. One that cannot serve a shape throws ValueError.
enum class KnnAlgorithm : std::uint8_t {
  automatic,
  insertion,  ///< a sorted list for each query; any shape
  bitonic,    ///< sorting networks; k up to 256
  filter,     ///< a matrix product proposes candidates, and the direct distance ranks them
  spatial,    ///< a curve-ordered index; 1 to 3 dimensions
};

struct Neighbors {
  Array distances;  ///< [N, k], of the queries' type
  Array indices;    ///< [N, k], rows of the references
};

struct KnnOptions {
  Metric metric = Metric::sqeuclidean;
  KnnAlgorithm algorithm = KnnAlgorithm::automatic;
  /// Drops the reference with the query's own row number. Each cloud needs equal counts.
  bool exclude_self = false;
  /// The B + 1 row boundaries of B clouds, both or neither. A query sees only its own cloud.
  std::optional<View> query_batch_dims = {};
  std::optional<View> reference_batch_dims = {};
  /// int32 or int64.
  DType index_dtype = DType::int64;
  /// Whether batch_dims that lie on a GPU are checked, which waits for it.
  bool validate = true;
};

Neighbors knn(const Context& context, const View& queries, const View& references, std::int64_t k,
              const KnnOptions& options = {});

/// The nearest `max_neighbors` whose Euclidean distance, as `knn` reports it, is at most `radius`.
/// `radius` is a plain length under either metric, and is rounded to the data's type.
Neighbors radius_neighbors(const Context& context, const View& queries, const View& references,
                           double radius, std::int64_t max_neighbors,
                           const KnnOptions& options = {});

struct KnnIndexOptions {
  std::optional<View> batch_dims = {};
  KnnAlgorithm algorithm = KnnAlgorithm::automatic;
  bool validate = true;
};

/// As the members of KnnOptions with these names.
struct KnnQueryOptions {
  Metric metric = Metric::sqeuclidean;
  bool exclude_self = false;
  std::optional<View> query_batch_dims = {};
  DType index_dtype = DType::int64;
  bool validate = true;
};

/// References prepared once for many searches. It holds its own copy, drawn from the context's
/// allocator. Searches may run from several threads, on streams ordered after the building one.
class KnnIndex {
 public:
  KnnIndex(const Context& context, const View& references, const KnnIndexOptions& options = {});
  KnnIndex(KnnIndex&& other) noexcept;
  KnnIndex& operator=(KnnIndex&& other) noexcept;
  ~KnnIndex();

  Neighbors query(const Context& context, const View& queries, std::int64_t k,
                  const KnnQueryOptions& options = {}) const;
  Neighbors radius(const Context& context, const View& queries, double radius,
                   std::int64_t max_neighbors, const KnnQueryOptions& options = {}) const;

 private:
  friend struct detail::neighbors::KnnIndexState;
  std::unique_ptr<detail::neighbors::KnnIndexState> state_;
};

}  // namespace plait
