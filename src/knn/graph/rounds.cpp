// Builds a radius graph from searches for k neighbours, on either device. The host keeps the lists
// of queries, so each round waits for the GPU.
#include <numeric>

#include "knn/graph/graph.hpp"
#include "knn/graph/tuning.hpp"
#include "knn/transfers.hpp"

namespace plait::detail::neighbors {
namespace {

/// Some queries, ascending, and the k with which to search for them.
struct Piece {
  std::vector<int64_t> rows;
  int64_t k;
};

/// A finished search, with the memory that its Round points into.
struct Found {
  Array rows;
  Array distances;
  Array indices;
  /// Of its search's queries only the number is still valid.
  Round round;
};

Found search_piece(const Operation& op, const GraphProblem& problem, const References& references,
                   const Piece& piece) {
  const Clouds& queries = problem.queries;
  const int64_t count = std::ssize(piece.rows);
  Found found{result_from(op, View(piece.rows.data(), {count})),
              op.scratch(queries.dtype, {count, piece.k}),
              op.scratch(DType::int32, {count, piece.k}),
              {}};
  const Array gathered = op.scratch(queries.dtype, {count, queries.dims});
  const auto boundaries = op.scratch<int64_t>(queries.batches.clouds + 1);
  PLAIT_ON_DEVICE(gather_queries, op, queries, found.rows.data<int64_t>(), count,
                  gathered.mutable_data(), boundaries.data());
  const Batches batches{{boundaries.data(), true}, queries.batches.clouds, count};
  const double farthest = problem.limits.each != nullptr ? DBL_MAX : problem.limits.same;
  const SearchProblem search{
      .queries = {gathered.data(), queries.dtype, queries.dims, batches},
      .references = problem.references,
      .k = piece.k,
      .distances = found.distances.mutable_data(),
      .indices = sink_of(found.indices),
      .squared_radius = references.products() ? farthest : max(farthest, 0.0),
      .products = references.products()};
  const bool too_long =
      references.algorithm() == KnnAlgorithm::bitonic && piece.k > max_bitonic_neighbors;
  references.search(op, search, too_long ? KnnAlgorithm::insertion : references.algorithm());
  found.round = {found.rows.data<int64_t>(), problem.limits, search, problem.exclude_self};
  return found;
}

/// Cuts rows into pieces whose searches have at most round_entries entries.
void add_pieces(const std::vector<int64_t>& rows, int64_t k, std::vector<Piece>& pieces) {
  const int64_t step = max<int64_t>(round_entries / k, 1);
  for (int64_t first = 0; first < std::ssize(rows); first += step) {
    const int64_t end = min<int64_t>(first + step, std::ssize(rows));
    pieces.push_back({{rows.begin() + first, rows.begin() + end}, k});
  }
}

}  // namespace

RadiusGraph graph_by_rounds(const Operation& op, const GraphProblem& problem,
                            References& references) {
  op.context().synchronize();  // which refuses a graph's capture before anything is queued
  if (problem.queries.count() >= min_queries_to_build_tree) references.prepare(op);
  const int64_t longest = problem.references.count();
  std::vector<int64_t> lengths(problem.queries.count());
  std::iota(lengths.begin(), lengths.end(), 0);
  std::vector<Piece> pending;
  add_pieces(lengths, min(first_round_k, longest), pending);
  lengths.push_back(0);

  EntryCount total(op, problem);
  std::vector<Found> kept;
  std::vector<Piece> dropped;
  int64_t kept_entries = 0;
  while (!pending.empty()) {
    const Piece piece = std::move(pending.back());
    pending.pop_back();
    Found found = search_piece(op, problem, references, piece);
    const int64_t count = std::ssize(piece.rows);
    const auto measured = op.scratch<int64_t>(count);
    PLAIT_ON_DEVICE(measure_rows, op, found.round, measured.data());
    std::vector<int64_t> own(count);
    op.read(own.data(), measured.data(), count * sizeof(int64_t));

    std::vector<int64_t> finished;
    std::vector<int64_t> full;
    int64_t entries = 0;
    for (int64_t i = 0; i < count; ++i) {
      lengths[piece.rows[i]] = own[i];
      entries += max<int64_t>(own[i], 0);
      if (own[i] != 0) (own[i] < 0 ? full : finished).push_back(piece.rows[i]);
    }
    total.add(entries);
    add_pieces(full, min(piece.k * round_growth, longest), pending);
    if (finished.empty()) continue;
    if (kept_entries + count * piece.k <= max_kept_entries) {
      kept_entries += count * piece.k;
      kept.push_back(std::move(found));
    } else {
      dropped.push_back({std::move(finished), piece.k});
    }
  }

  RadiusGraph graph = total.allocate(lengths);
  for (const Found& found : kept)
    PLAIT_ON_DEVICE(copy_rows, op, found.round, problem.metric, graph);
  kept.clear();
  for (const Piece& piece : dropped) {
    const Found found = search_piece(op, problem, references, piece);
    PLAIT_ON_DEVICE(copy_rows, op, found.round, problem.metric, graph);
  }
  if (references.products()) PLAIT_ON_DEVICE(negate_distances, op, graph.distances);
  return graph;
}

}  // namespace plait::detail::neighbors
