// The entry points of radius_graph: they check the radii, and choose how to find the graph.
#include <algorithm>
#include <numeric>

#include "knn/cost.hpp"
#include "knn/cpu/stored.hpp"
#include "knn/graph/graph.hpp"
#include "knn/graph/tuning.hpp"

namespace plait {
namespace detail::neighbors {
namespace {

std::vector<double> read_radii(const Operation& op, const View& radii, int64_t count) {
  if (!is_real(radii.dtype())) op.fail<TypeError>("radius must be real, got ", radii.dtype());
  op.expect_on_device_or_host("radius", radii);
  if (radii.shape() != Dims{count}) {
    op.fail("radius must be one number, or one for each of the ", count, " queries, got shape ",
            radii.shape());
  }
  const Array host = radii.device().is_cuda() ? to_host(op.context(), radii)
                                              : Array::copy_of(Context::cpu(), radii);
  std::vector<double> values(count);
  visit_real(host.dtype(), [&]<class T>(T) {
    std::copy_n(static_cast<const T*>(host.data()), count, values.begin());
  });
  return values;
}

/// `each` gets the memory of the limits, if they are several.
SquareLimits limits_of(const Operation& op, const Radius& radius, bool inclusive, Metric metric,
                       const Clouds& queries, std::vector<double>& each) {
  const auto limit_of = [&](double length) {
    expect_radius(op, length, metric);
    return largest_square_within(length, inclusive, metric, queries.dtype);
  };
  const View* radii = std::get_if<View>(&radius);
  if (radii == nullptr) return {nullptr, limit_of(std::get<double>(radius))};
  each = read_radii(op, *radii, queries.count());
  std::ranges::transform(each, each.begin(), limit_of);
  return {each.data(), each.empty() ? 0 : std::ranges::max(each)};
}

/// Whether the cosine's zero rows, if there are any, would be in the graph.
bool reaches_right_angle(const GraphProblem& problem) {
  return problem.metric == Metric::cosine && problem.limits.largest >= right_angle_square;
}

/// Whether the graph comes from the spatial index.
bool suits_tree(const GraphProblem& problem, KnnAlgorithm algorithm) {
  return algorithm == KnnAlgorithm::spatial ||
         (algorithm == KnnAlgorithm::automatic && problem.queries.dims <= tree_axes);
}

/// Gives a problem the working rows of its references.
void widen(const Operation& op, GraphProblem& problem, References& references) {
  references.widen(op);
  problem.references = references.points();
}

/// Whether a sample of the pairs says that many are neighbours. The points lie in host memory.
template <class T>
bool is_dense(const Operation& op, const GraphProblem& problem, const StoredRows& stored) {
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

/// Whether a zero row may be in the graph of a cosine search. The points lie in host memory.
bool reaches_zero_rows(const GraphProblem& problem, const StoredRows& stored) {
  const auto has_zero_row = [](const Clouds& rows) {
    for (int64_t row = 0; row < rows.count(); ++row) {
      if (mark_of(rows, row) == infinity<double>) return true;
    }
    return false;
  };
  return reaches_right_angle(problem) &&
         (has_zero_row(problem.queries) || has_zero_row(stored.marks()));
}

RadiusGraph find_on_cpu(const Operation& op, GraphProblem problem, References& references) {
  using enum KnnAlgorithm;
  const KnnAlgorithm algorithm = references.algorithm();
  const bool chooses = algorithm == automatic;
  if (suits_tree(problem, algorithm)) {
    widen(op, problem, references);
    if (const SpatialIndex* index = references.spatial_index()) {
      return cpu::graph_by_scans(op, problem, index);
    }
    if (chooses && problem.queries.count() < min_queries_to_build_tree) {
      return cpu::graph_by_scans(op, problem, nullptr);
    }
    const SpatialIndex built = build_spatial_index(op, problem.references, false);
    return cpu::graph_by_scans(op, problem, &built);
  }
  const auto dense = problem.queries.dtype == DType::float32 ? is_dense<float> : is_dense<double>;
  if (algorithm == filter || (chooses && !dense(op, problem, references.stored()))) {
    return graph_by_rounds(op, problem, references);
  }
  widen(op, problem, references);
  return cpu::graph_by_scans(op, problem, nullptr);
}

#if PLAIT_HAS_CUDA
RadiusGraph find_on_gpu(const Operation& op, GraphProblem problem, References& references) {
  using enum KnnAlgorithm;
  if (reaches_right_angle(problem)) return graph_by_rounds(op, problem, references);
  const KnnAlgorithm algorithm = references.algorithm();
  if (!references.products() && suits_tree(problem, algorithm)) {
    widen(op, problem, references);
    return cuda::graph_by_tree(op, problem, references.spatial_index());
  }
  SearchProblem search = problem.search();
  search.lengths = references.stored().lengths;
  search.allowed = references.allowed();
  const Clouds& rows = problem.references;
  const bool filters =
      algorithm == filter || (algorithm == automatic && rows.dims <= max_filter_dims &&
                              rows.count() >= min_references_to_filter);
  if (!filters || rows.batches.clouds > 1) return cuda::graph_by_scan(op, problem, search);
  return cuda::graph_by_filter(op, problem, search, references.filter_index());
}
#endif

RadiusGraph find(const Operation& op, const View& given, References& references,
                 const Radius& radius, const KnnQueryOptions& options, bool inclusive) {
  const Queries queries(op, given, references, options);
  expect_served(op, references.algorithm(), references.points().dims, 1);
  const Metric metric = references.metric();
  std::vector<double> each;
  const GraphProblem problem{queries.points(),
                             references.points(),
                             limits_of(op, radius, inclusive, metric, queries.points(), each),
                             options.exclude_self,
                             metric,
                             options.index_dtype};
  if (problem.queries.count() == 0 || problem.references.count() == 0) {
    std::vector<int64_t> lengths(problem.queries.count() + 1);
    return EntryCount(op, problem).allocate(lengths);
  }
#if PLAIT_HAS_CUDA
  if (op.device().is_cuda()) return find_on_gpu(op, problem, references);
#endif
  if (references.products() || reaches_zero_rows(problem, references.stored())) {
    return graph_by_rounds(op, problem, references);
  }
  return find_on_cpu(op, problem, references);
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
  return allocate(Array::copy_of(op_.context(), View(lengths.data(), {std::ssize(lengths)})),
                  total_, true);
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
