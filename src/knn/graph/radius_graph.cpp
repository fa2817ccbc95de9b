// The entry points of radius_graph: they check the radii, and choose how to find the graph.
#include <numeric>

#include "knn/cost.hpp"
#include "knn/cpu/stored.hpp"
#include "knn/graph/graph.hpp"
#include "knn/graph/tuning.hpp"
#include "knn/radius.hpp"
#include "knn/transfers.hpp"

namespace plait {
namespace detail::neighbors {
namespace {

/// `each` gets the memory of the limits, if they are several.
SquareLimits limits_of(const Operation& op, const Radius& radius, bool inclusive, Metric metric,
                       const Clouds& queries, Array& each) {
  const View* radii = std::get_if<View>(&radius);
  if (radii == nullptr) {
    expect_radius(op, std::get<double>(radius), metric);
    return {nullptr,
            largest_square_within(std::get<double>(radius), inclusive, metric, queries.dtype)};
  }
  const int64_t count = queries.count();
  if (!is_real(radii->dtype())) op.fail<TypeError>("radius must be real, got ", radii->dtype());
  op.expect_on_device_or_host("radius", *radii);
  if (radii->shape() != Dims{count}) {
    op.fail("radius must be one number, or one for each of the ", count, " queries, got shape ",
            radii->shape());
  }
  each = op.scratch(DType::float64, {count});
  PLAIT_ON_DEVICE(convert_reals, op, Packed(op, *radii).data(), radii->dtype(), each);
  auto* const limits = each.mutable_data<double>();
  const int64_t bad = PLAIT_ON_DEVICE(find_bad_radius, op, limits, count, metric);
  if (bad >= 0) expect_radius(op, op.read(limits + bad), metric);
  PLAIT_ON_DEVICE(square_radii, op, limits, count, inclusive, metric, queries.dtype);
  return {limits, 0};
}

/// Whether the graph comes from the spatial index.
bool suits_tree(const Operation& op, const GraphProblem& problem, const References& references) {
  if (references.algorithm() != KnnAlgorithm::automatic) {
    return references.algorithm() == KnnAlgorithm::spatial;
  }
  return !references.products() && problem.queries.dims <= tree_axes &&
         (op.device().is_cuda() || references.spatial_index() != nullptr ||
          problem.queries.count() >= min_queries_to_build_tree);
}

/// Whether a sample of the pairs says that many are neighbours. The points lie in host memory.
template <class T>
bool is_dense(const Operation& op, const GraphProblem& problem) {
  const StoredRows stored{problem.references, problem.lengths};
  const Rows<T> queries = problem.queries.rows<T>();
  const cpu::RowReaders<T> readers(op, stored, 1);
  const int64_t samples = min(dense_sample_pairs, max(queries.count, stored.rows.count() / 64));
  int64_t hits = 0;
  for (int64_t i = 0; i < samples; ++i) {
    const int64_t query = i * queries.count / samples;
    const int64_t cloud = problem.queries.batches.cloud_of(query);
    const int64_t begin = problem.references.batches.begin(cloud);
    const int64_t size = problem.references.batches.begin(cloud + 1) - begin;
    if (size == 0) continue;
    const int64_t row = begin + (size * (static_cast<uint32_t>(i + 1) * 0x9E3779B9U) >> 32);
    const T distance = squared_distance(queries[query], readers[0].read(row), queries.dims);
    hits += distance <= problem.limits[query] ? 1 : 0;
  }
  return hits * dense_pairs_per_neighbor >= samples;
}

bool cpu_scans(const Operation& op, const GraphProblem& problem, KnnAlgorithm algorithm) {
  if (problem.metric == Metric::inner_product) return false;
  if (algorithm != KnnAlgorithm::automatic) return algorithm != KnnAlgorithm::filter;
  const auto dense = problem.queries.dtype == DType::float32 ? is_dense<float> : is_dense<double>;
  return problem.queries.dims <= tree_axes || dense(op, problem);
}

#if PLAIT_HAS_CUDA
/// Chooses the clouds that get the filter.
std::vector<cuda::GraphPart> gpu_parts(const CloudSizes& sizes, int dims, KnnAlgorithm algorithm) {
  const double idleness =
      max(static_cast<double>(full_scan_warps) / static_cast<double>(sizes.queries.rows), 1.0);
  const auto filters = [&](int64_t queries, int64_t references) {
    if (algorithm != KnnAlgorithm::automatic) return algorithm == KnnAlgorithm::filter;
    const double terms =
        idleness * static_cast<double>(queries) * static_cast<double>(references) * dims;
    return dims <= max_filter_dims && references >= min_references_to_filter &&
           (sizes.queries.clouds == 1 || terms >= min_terms_to_filter_alone);
  };
  std::vector<cuda::GraphPart> parts;
  for (const auto& [begin, end, alone] : split_off_large(sizes, filters)) {
    parts.push_back({sizes.queries_of(begin, end), sizes.references_of(begin, end), alone});
  }
  return parts;
}
#endif

RadiusGraph solve(const Operation& op, const GraphProblem& problem, References& references,
                  [[maybe_unused]] const std::optional<CloudSizes>& sizes) {
  if (problem.queries.count() == 0 || problem.references.count() == 0) {
    std::vector<int64_t> lengths(problem.queries.count() + 1);
    return EntryCount(op, problem).allocate(lengths);
  }
  if (problem.metric == Metric::cosine && PLAIT_ON_DEVICE(reaches_zero_rows, op, problem)) {
    return graph_by_rounds(op, problem, references);
  }
  if (suits_tree(op, problem, references)) {
    const SpatialIndex* index = references.spatial_index();
    SpatialIndex built;
    if (index == nullptr)
      built = build_spatial_index(op, problem.references, false, problem.allowed);
    return PLAIT_ON_DEVICE(graph_by_tree, op, problem, index != nullptr ? *index : built);
  }
#if PLAIT_HAS_CUDA
  if (op.device().is_cuda()) {
    const int dims = problem.queries.dims;
    const std::vector<cuda::GraphPart> parts =
        sizes ? gpu_parts(*sizes, dims, references.algorithm())
              : std::vector<cuda::GraphPart>{
                    {{0, problem.queries.count()}, {0, problem.references.count()}, false}};
    return cuda::graph_by_parts(op, problem, parts, references.filter_index());
  }
#endif
  if (cpu_scans(op, problem, references.algorithm())) return cpu::graph_by_scan(op, problem);
  return graph_by_rounds(op, problem, references);
}

RadiusGraph find(const Operation& op, const View& given, References& references,
                 const Radius& radius, const KnnQueryOptions& options, bool inclusive) {
  const Queries queries(op, given, references, options);
  expect_served(op, references.algorithm(), references.points().dims, 1);
  const Metric metric = references.metric();
  Array each;
  const GraphProblem problem{queries.points(),
                             references.points(),
                             limits_of(op, radius, inclusive, metric, queries.points(), each),
                             options.exclude_self,
                             metric,
                             options.index_dtype,
                             references.stored().lengths,
                             references.allowed()};
  return with_host_lists(op, [&] { return solve(op, problem, references, queries.sizes()); });
}

}  // namespace

void EntryCount::refuse(bool counted_all) const {
  const double each = size_of(problem_.queries.dtype) + size_of(problem_.index_dtype);
  op_.fail<MemoryError>("the graph has ", counted_all ? "" : "at least ", total_,
                        " entries, which need ", Bytes{static_cast<double>(total_) * each},
                        " and do not fit in the memory of ", op_.device());
}

void EntryCount::expect_room(int64_t entries, bool counted_all) const {
  const int64_t each = size_of(problem_.queries.dtype) + size_of(problem_.index_dtype);
  if (entries < min_entries_to_check) return;
  try {
    op_.scratch(DType::uint8, {entries, each});
  } catch (const MemoryError&) {
    refuse(counted_all);
  }
}

void EntryCount::add(int64_t entries) {
  total_ += entries;
  if (total_ < 2 * checked_) return;
  checked_ = total_;
  expect_room(total_ / overcount_factor, false);
}

RadiusGraph EntryCount::allocate(std::vector<int64_t>& lengths) {
  std::exclusive_scan(lengths.begin(), lengths.end(), lengths.begin(), int64_t{0});
  return allocate(result_from(op_, View(lengths.data(), {std::ssize(lengths)})), total_, true);
}

RadiusGraph EntryCount::allocate(Array offsets, int64_t total, bool counted_all) {
  total_ = total;
  if (!counted_all) refuse(false);
  expect_room(total, true);
  return {std::move(offsets), op_.result(problem_.index_dtype, {total}),
          op_.result(problem_.queries.dtype, {total})};
}

Array entries_of(const Operation& op, const View& offsets, const View& indices) {
  op.expect_index_type("indices", indices.dtype());
  op.expect_rank("indices", indices, 1, "[E]");
  op.expect_on_device("indices", indices);
  const DType dtype = offsets.size() > INT32_MAX ? DType::int64 : indices.dtype();
  if (offsets.size() == 1 && indices.size() == 0) return op.result(dtype, {0, 2});
  const BatchArgument rows(op, "offsets", offsets, indices.size());
  rows.check(op);
  const Packed columns(op, indices);
  Array entries = op.result(dtype, {indices.size(), 2});
  PLAIT_ON_DEVICE(list_entries, op, rows.batches(),
                  {columns.data(), indices.dtype() == DType::int64}, sink_of(entries));
  return entries;
}

}  // namespace detail::neighbors

RadiusGraph radius_graph(const Context& context, const View& queries, const View& references,
                         const Radius& radius, const KnnOptions& options, bool inclusive) {
  PLAIT_USING_SUBJECT(neighbors);
  const Operation op(context, "radius_graph");
  References searched(op, references, options);
  return find(op, queries, searched, radius, query_options_of(options), inclusive);
}

RadiusGraph radius_graph(const Context& context, const View& queries, const KnnIndex& index,
                         const Radius& radius, const KnnQueryOptions& options, bool inclusive) {
  PLAIT_USING_SUBJECT(neighbors);
  const Operation op(context, "KnnIndex.radius_graph");
  References searched(op, index, options);
  return find(op, queries, searched, radius, options, inclusive);
}

}  // namespace plait
