// Finds a radius graph on the GPU in parts, each by the filter or by a scan. All parts are counted,
// and then all are filled.
#include <algorithm>
#include <span>

#include "knn/graph/cuda/filter.cuh"
#include "knn/graph/cuda/scan.cuh"

namespace plait::detail::neighbors::cuda {
namespace {

/// The queries of a part that go through at once.
struct Chunk {
  const GraphPart* part;
  RowRange queries;
  FilterPlan plan;
  /// The number under which the GraphBuilder knows it, which those of a retry share.
  int64_t number;
};

/// Cuts some of a part's queries into chunks, with `room` for each query's proposals or more.
void add_chunks(const GraphPart& part, RowRange queries, int dims, int64_t room, int64_t number,
                std::vector<Chunk>& chunks) {
  const FilterPlan plan =
      part.filters ? plan_radius_filter(part.queries.size(), part.references.size(), dims, room)
                   : FilterPlan{.chunk = queries.size()};
  for (int64_t first = queries.begin; first < queries.end; first += plan.chunk) {
    chunks.push_back({&part, {first, min(first + plan.chunk, queries.end)}, plan, number});
  }
}

/// Makes the walkers of the chunks. It holds the filter of one part at a time.
template <class T, bool Together>
class Walkers {
 public:
  Walkers(const Operation& op, const GraphProblem& problem, const FilterIndex* index)
      : op_(op), problem_(problem), search_(problem.search()), index_(index) {}

  /// Calls use(walker). One that `walks` no query only copies the rows that were kept.
  template <class Use>
  void visit(const Chunk& chunk, bool walks, const RowCounts& counts, const Use& use) {
    if (chunk.part->filters) return use(by_filter(chunk, walks, counts));
    if (tiles_.data() == nullptr) {
      tiles_ = transpose_references(op_, search_, bit_length(ScanWalker<T>::tile_size) - 1);
    }
    const int64_t queries = chunk.queries.size();
    use(ScanWalker<T>{search_, static_cast<const Pack<T>*>(tiles_.data()), problem_.limits,
                      chunk.queries.begin, queries,
                      layers_for(queries, chunk.part->references.size())});
  }

  /// Whether enough of a chunk's queries would gain from more room. It may wait for the GPU.
  bool needs_room(const Chunk& chunk, const RowCounts& counts) {
    const int64_t references = chunk.part->references.size();
    const int64_t capacity = chunk.plan.capacity;
    if (!chunk.part->filters || references < min_references_to_retry ||
        capacity >= min(references, roomy_capacity)) {
      return false;
    }
    std::vector<uint32_t> proposed(chunk.queries.size());
    op_.read(proposed.data(), by_filter(chunk, true, counts).proposals.counts,
             proposed.size() * sizeof(uint32_t));
    const int64_t gainers = std::ranges::count_if(proposed, [&](int64_t count) {
      return count > capacity && count <= min(references / 2, roomy_capacity);
    });
    return gainers * queries_per_overflow >= chunk.queries.size();
  }

 private:
  ProposalWalker<T, Together> by_filter(const Chunk& chunk, bool walks, const RowCounts& counts) {
    const GraphPart& part = *chunk.part;
    const int64_t references = part.references.size();
    const int64_t turns = chunk.queries.size();
    // Every query gets the layers, and most leave them at once, so these slices are longer.
    const int64_t crowded = min(references / (4 * references_per_slice), crowded_slices);
    ProposalWalker<T, Together> walker{
        .problem = among(search_, part.references.begin, part.references.end),
        .first_reference = part.references.begin,
        .proposals = {},
        .order = strided_order(references),
        .limits = problem_.limits,
        .first = chunk.queries.begin,
        .turns = turns,
        .layers = max(layers_for(turns, references), crowded)};
    if (!walks) return walker;
    if (proposed_.part != &part) {
      SearchProblem own = walker.problem;
      own.queries = slice(own.queries, part.queries.begin, part.queries.end);
      filter_.emplace(op_, own, index_);
    } else if (proposed_.queries.begin == chunk.queries.begin &&
               proposed_.plan.capacity == chunk.plan.capacity) {
      walker.proposals = filter_->proposals();
      return walker;
    }
    filter_->propose(chunk.plan, walker, counts);
    proposed_ = chunk;
    return walker;
  }

  const Operation& op_;
  const GraphProblem& problem_;
  SearchProblem search_;
  const FilterIndex* index_;
  Array tiles_;
  std::optional<CloudFilter<T>> filter_;
  /// The chunk whose proposals the filter holds.
  Chunk proposed_{};
};

template <class T, bool Together>
RadiusGraph find_graph(const Operation& op, const GraphProblem& problem,
                       const std::vector<Chunk>& planned, const FilterIndex* index) {
  GraphBuilder builder(op, problem, std::ssize(planned), true);
  Walkers<T, Together> walkers(op, problem, index);
  std::vector<Chunk> chunks;
  for (int64_t i = 0; i < std::ssize(planned); ++i) {
    const int64_t counted = std::ssize(chunks);
    const int64_t room = walkers.needs_room(planned[i], builder.counts(i)) ? roomy_capacity : 0;
    add_chunks(*planned[i].part, planned[i].queries, problem.queries.dims, room, i, chunks);
    for (const Chunk& chunk : std::span(chunks).subspan(counted)) {
      walkers.visit(chunk, true, builder.counts(i),
                    [&](const auto& walker) { builder.count(walker, i); });
    }
  }
  builder.allocate();
  for (; !chunks.empty(); chunks.pop_back()) {  // the last one's proposals are still there
    const int64_t i = chunks.back().number;
    walkers.visit(chunks.back(), builder.walks_again(i), builder.counts(i),
                  [&](const auto& walker) { builder.fill(walker, i); });
  }
  return builder.finish();
}

}  // namespace

RadiusGraph graph_by_parts(const Operation& op, const GraphProblem& problem,
                           const std::vector<GraphPart>& parts, const FilterIndex* index) {
  std::vector<Chunk> chunks;
  for (const GraphPart& part : parts)
    add_chunks(part, part.queries, problem.queries.dims, 0, 0, chunks);
  const auto find = problem.queries.dtype == DType::float64 ? find_graph<double, false>
                    : measures_together(problem.search())   ? find_graph<float, true>
                                                            : find_graph<float, false>;
  return find(op, problem, chunks, index);
}

}  // namespace plait::detail::neighbors::cuda
