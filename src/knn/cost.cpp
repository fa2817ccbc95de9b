// The cost model that chooses a search's algorithm. Its terms are in tuning.hpp.
#include "knn/cost.hpp"

#include <cmath>

#include "knn/algorithms.hpp"
#include "knn/tuning.hpp"

namespace plait::detail::neighbors {
namespace {

using enum KnnAlgorithm;

struct Limits {
  int64_t dims = INT64_MAX;
  int64_t k = INT64_MAX;
};

Limits limits_of(KnnAlgorithm algorithm) {
  if (algorithm == bitonic) return {.k = max_bitonic_neighbors};
  if (algorithm == filter) return {.dims = max_filter_dims};
  if (algorithm == spatial) return {.dims = 3};
  return {};
}

/// The quantities of a search that the time estimates use.
struct Work {
  Work(KnnAlgorithm algorithm, const SearchShape& shape)
      : queries(static_cast<double>(shape.queries)),
        references(static_cast<double>(shape.references)),
        cloud_size(
            max(shape.cloud_size.value_or(references / static_cast<double>(shape.clouds)), 1.0)),
        dims(shape.dims),
        words(shape.dtype == DType::float64 ? 2 * dims : dims),
        terms(shape.dtype == DType::float64 ? max(shape.float64_ratio, 2) * dims : dims),
        k(min(static_cast<double>(shape.k), cloud_size)),
        entries(k * (1 + std::log(cloud_size / k))),
        unbuilt((algorithm == filter ? shape.has_filter : shape.has_spatial) ? 0 : 1) {}

  double queries;
  double references;
  /// The number of references in one query's cloud.
  double cloud_size;
  double dims;
  /// The 32-bit words of a row.
  double words;
  /// The arithmetic of one exact distance, counted in float32 terms.
  double terms;
  double k;
  /// How many references ever enter a list, if they come in no particular order.
  double entries;
  /// 1 if the algorithm must first build its index, and otherwise 0.
  double unbuilt;
};

double gpu_spatial_time(const Work& w) {
  using namespace gpu_spatial_cost;
  const double words_per_dim = w.words / w.dims;
  const double merged = min<double>(w.k, min_bucketed_neighbors);
  const double query = query_ns + w.k * (neighbor_ns + merged * squared_k_ns);
  const double full = w.k < min_bucketed_neighbors ? full_queries : bucketed_full_queries;
  return call_ns + w.unbuilt * (build_ns + w.references * build_reference_ns) +
         max(w.queries, full) * query * words_per_dim;
}

double gpu_filter_time(const Work& w, int64_t k) {
  using namespace gpu_filter_cost;
  const double score = w.dims <= max_narrow_dims ? narrow_pair_ns + w.dims * narrow_pair_dim_ns
                                                 : w.dims * wide_pair_dim_ns;
  const double list =
      list_ns + w.k * (k <= max_short_k ? short_neighbor_ns + w.k * short_squared_k_ns
                                        : long_neighbor_ns + w.k * long_squared_k_ns);
  return call_ns + w.unbuilt * w.references * w.words * build_word_ns +
         max(w.queries, scoring_full_queries) * w.cloud_size * score +
         max(w.queries, ranking_full_queries) *
             (query_ns + list + w.k * w.terms * neighbor_term_ns);
}

/// It is infinite for a shape that the bitmask filter does not serve.
double gpu_bitmask_time(const Work& w, const SearchShape& shape) {
  using namespace gpu_bitmask_cost;
  if (shape.dtype != DType::float32 || shape.products || shape.clouds > 1 ||
      shape.k > max_register_neighbors || shape.dims > cuda::max_bitmask_dims ||
      shape.references > cuda::max_bitmask_references || shape.references < min_references ||
      shape.queries < min_queries) {
    return infinity<double>;
  }
  const double passes = shape.k == 1 ? 1 : 2;
  const double scores = passes * w.references * (pair_ns + max(w.dims, 16.0) * pair_dim_ns);
  const double candidates = candidates_per_neighbor * w.k + extra_candidates;
  const double ranking = candidates * max(candidate_ns, w.dims * term_ns);
  return call_ns +
         max(w.queries, full_queries) * (query_ns + w.dims * query_dim_ns + scores + ranking);
}

double gpu_insertion_time(const Work& w, int64_t k) {
  using namespace gpu_insertion_cost;
  const int capacity = cuda::register_capacity(static_cast<int>(k));
  const double term = w.words <= max_narrow_words ? narrow_term_ns : wide_term_ns;
  const double list = w.entries * (capacity + entry_slots) * slot_ns;
  return call_ns +
         max(w.queries, full_queries) * (w.cloud_size * (w.terms + pair_terms) * term + list);
}

double gpu_warp_scan_time(const Work& w, int64_t k, KnnAlgorithm algorithm) {
  using namespace gpu_warp_scan_cost;
  const auto slices = static_cast<double>(cuda::slices_of(static_cast<int64_t>(w.cloud_size), k));
  const double padded = std::ceil(w.cloud_size / tile_references) * tile_references;
  const double passes = w.k > tile_references ? min(padded / tile_references, w.entries) : 0;
  const double list = algorithm == bitonic ? bitonic_query_ns + w.entries * bitonic_entry_ns
                                           : long_list_query_ns + w.entries * long_list_entry_ns +
                                                 passes * w.k * long_list_slot_ns;
  const double used_slices = min(slices, std::floor(full_queries / max(w.queries, 1.0)));
  const double merge = used_slices > 1 ? used_slices * w.k * merged_slot_ns : 0;
  return call_ns + w.references * w.words * transpose_word_ns + merge +
         max(w.queries, full_queries / slices) * (padded * (w.terms + pair_terms) * term_ns + list);
}

double time_on_gpu(KnnAlgorithm algorithm, const SearchShape& shape) {
  const Work w(algorithm, shape);
  if (algorithm == spatial) return gpu_spatial_time(w);
  if (algorithm == filter && shape.clouds > 1) return infinity<double>;
  if (algorithm == filter) return min(gpu_filter_time(w, shape.k), gpu_bitmask_time(w, shape));
  if (algorithm == insertion && shape.k <= max_register_neighbors) {
    return gpu_insertion_time(w, shape.k);
  }
  return gpu_warp_scan_time(w, shape.k, shape.products ? insertion : algorithm);  // in long lists
}

double cpu_spatial_time(const Work& w) {
  using namespace cpu_spatial_cost;
  return call_ns + w.unbuilt * w.references * build_reference_ns +
         w.queries * (query_ns + w.k * neighbor_ns);
}

/// The time of one query's list.
double cpu_list_time(const Work& w) {
  using namespace cpu_list_cost;
  return w.entries * (entry_ns + min<double>(w.k, max_sorted_neighbors) * slot_ns);
}

double cpu_filter_time(const Work& w) {
  using namespace cpu_filter_cost;
  return w.dims * call_dim_ns +
         w.unbuilt * w.references * (build_reference_ns + w.dims * build_reference_dim_ns) +
         w.queries * (w.cloud_size * (w.dims + pair_dims) * pair_dim_ns +
                      w.entries * (entry_ns + w.dims * entry_dim_ns) + cpu_list_time(w));
}

double cpu_direct_time(const Work& w) {
  using namespace cpu_direct_cost;
  return w.references * w.words * layout_word_ns +
         w.queries * (w.cloud_size * (w.words + pair_words) * pair_word_ns + cpu_list_time(w));
}

double time_on_cpu(KnnAlgorithm algorithm, const SearchShape& shape) {
  const Work w(algorithm, shape);
  if (algorithm == spatial) return cpu_spatial_time(w);
  return algorithm == filter ? cpu_filter_time(w) : cpu_direct_time(w);
}

}  // namespace

const char* name_of(KnnAlgorithm algorithm) {
  constexpr const char* names[] = {"auto", "insertion", "bitonic", "filter", "spatial"};
  return names[static_cast<int>(algorithm)];
}

void expect_served(const Operation& op, KnnAlgorithm algorithm, int dims, int64_t k) {
  if (algorithm > spatial) op.fail("algorithm is unknown, got ", static_cast<int>(algorithm));
  const Limits limits = limits_of(algorithm);
  if (dims > limits.dims) {
    op.fail("algorithm \"", name_of(algorithm), "\" serves 1 to ", limits.dims, " dimensions, got ",
            dims);
  }
  if (k > limits.k) {
    op.fail("algorithm \"", name_of(algorithm), "\" serves k up to ", limits.k, ", got ", k);
  }
}

bool prefers_bitmask_filter(const SearchShape& shape) {
  // With fewer queries both take the time of their launches, of which the bitmask filter has fewer.
  Work w(filter, shape);
  w.queries = max(w.queries, gpu_bitmask_cost::full_queries);
  return shape.on_gpu && gpu_bitmask_time(w, shape) < gpu_filter_time(w, shape.k);
}

bool prefers_filter_alone(const SearchShape& batch, int64_t queries, int64_t references) {
  using namespace gpu_filter_cost;
  const double share = static_cast<double>(queries) / static_cast<double>(batch.queries);
  const double terms = max(share * gpu_warp_scan_cost::full_queries, static_cast<double>(queries)) *
                       static_cast<double>(references) * batch.dims;
  if (terms < min_alone_terms || batch.dims > max_filter_dims) return false;
  SearchShape together = batch;
  together.cloud_size = references;
  SearchShape alone = together;
  alone.queries = queries;
  alone.references = references;
  alone.clouds = 1;
  return time_on_gpu(filter, alone) + alone_ns <
         share * time_on_gpu(choose_algorithm(together), together);
}

KnnAlgorithm choose_algorithm(const SearchShape& shape) {
  const auto time = shape.on_gpu ? time_on_gpu : time_on_cpu;
  KnnAlgorithm best = insertion;
  for (const KnnAlgorithm algorithm : {bitonic, filter, spatial}) {
    const Limits limits = limits_of(algorithm);
    if (shape.dims > limits.dims || shape.k > limits.k) continue;
    if (algorithm == spatial && shape.products) continue;
    if (time(algorithm, shape) < time(best, shape)) best = algorithm;
  }
  return best;
}

}  // namespace plait::detail::neighbors
