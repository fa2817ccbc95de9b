// The CPU's radius graph. It scans each query's ball once to count, and again to list and sort.
#include "knn/graph/graph.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <utility>

#include "knn/cpu/blocks.hpp"
#include "knn/cpu/stored.hpp"
#include "knn/graph/cpu/scan.hpp"
#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/parallel.hpp"

namespace plait::detail::neighbors::cpu {
namespace {

/// The queries in one task.
constexpr int64_t grain = 64;
/// Without a tree, all of a task's queries scan this many bytes of references before it moves on.
constexpr int64_t window_bytes = 1 << 17;

/// A neighbour as one integer, whose order is that of (distance, index).
template <class T>
struct Entry {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  using Key = std::conditional_t<sizeof(T) == 4, uint64_t, __uint128_t>;

  static Key of(T distance, int32_t index) {
    return Key{same_bits<Bits>(distance)} << 32 | static_cast<uint32_t>(index);
  }
  static T distance(Key key) { return same_bits<T>(static_cast<Bits>(key >> 32)); }
  static int32_t index(Key key) { return static_cast<int32_t>(key); }
};

/// A worker's memory for one row.
template <class T>
class RowSorter {
  using Key = typename Entry<T>::Key;
  /// With this many buckets for each entry, few entries share one.
  static constexpr int64_t spread = 2;
  /// A bucket with more entries than this is too long for an insertion sort.
  static constexpr uint32_t crowded = 32;

 public:
  RowSorter(const Operation& op, int64_t longest)
      : buckets_(op.scratch<uint32_t>(longest)),
        places_(op.scratch<uint32_t>(spread * longest + 1)),
        keys_(op.scratch<Key>(longest + 1)) {}

  /// Sorts the listed hits: by a counting sort of their distances, and then within each bucket.
  const Key* sorted(const Hits<T>& hits) const {
    const T* const distances = hits.distances;
    const int64_t count = hits.room;
    uint32_t* const buckets = buckets_.data();
    uint32_t* const places = places_.data();
    Key* const keys = keys_.data() + 1;
    using Word = std::make_signed_t<typename Entry<T>::Bits>;
    Word farthest = 0;
    for (int64_t i = 0; i < count; ++i) farthest = max(farthest, same_bits<Word>(distances[i]));
    const auto last = static_cast<int32_t>(min<int64_t>(spread * count, 1 << 22) - 1);
    const T scale = min(static_cast<T>(last) / same_bits<T>(farthest), largest_finite<T>);
    for (int64_t i = 0; i < count; ++i) {
      buckets[i] = min(static_cast<int32_t>(distances[i] * scale), last);
    }

    std::fill_n(places, last + 1, 0);
    for (int64_t i = 0; i < count; ++i) ++places[buckets[i]];
    uint32_t total = 0;
    uint32_t largest = 0;
    for (int32_t bucket = 0; bucket <= last; ++bucket) {
      largest = max(largest, places[bucket]);
      total += std::exchange(places[bucket], total);
    }
    for (int64_t i = 0; i < count; ++i) {
      keys[places[buckets[i]]++] = Entry<T>::of(distances[i], hits.indices[i]);
    }

    for (uint32_t bucket = 0, begin = 0; largest > crowded && begin < total; ++bucket) {
      if (places[bucket] - begin > crowded) std::sort(keys + begin, keys + places[bucket]);
      begin = places[bucket];
    }
    // An insertion sort, whose first step takes no branch since it is often the only one.
    keys[-1] = 0;
    Key greatest = keys[0];
    for (int64_t i = 1; i < count; ++i) {
      const Key lesser = min(greatest, keys[i]);
      greatest = max(greatest, keys[i]);
      int64_t place = i - 1;
      for (; lesser < keys[place - 1]; --place) keys[place] = keys[place - 1];
      keys[place] = lesser;
    }
    keys[count - 1] = greatest;
    return keys;
  }

 private:
  Scratch<uint32_t> buckets_;
  Scratch<uint32_t> places_;
  Scratch<Key> keys_;
};

/// Scans the balls of a task's queries, and adds their sizes to `counts`. `hits_of(query)` says
/// where to list a ball.
template <class T, class HitsOf>
void scan(const GraphProblem& problem, const Scanned<T>& references, RowRange queries,
          int64_t* counts, const HitsOf& hits_of) {
  const SearchProblem search = problem.search();
  RowRange clouds[grain];
  for (int64_t i = 0; i < queries.size(); ++i) clouds[i] = references_of(search, queries.begin + i);
  const int64_t window =
      references.blocks == nullptr
          ? max_references
          : ceil_div<int64_t>(window_bytes / sizeof(T), int64_t{references.dims} * fan_out) *
                fan_out;
  for (int64_t first = clouds[0].begin / window * window; first < clouds[queries.size() - 1].end;
       first += window) {
    for (int64_t i = 0; i < queries.size(); ++i) {
      const int64_t query = queries.begin + i;
      const Ball<T> ball{problem.queries.rows<T>()[query], static_cast<T>(problem.limits[query]),
                         static_cast<int32_t>(max(clouds[i].begin, first)),
                         static_cast<int32_t>(min(clouds[i].end, first + window)),
                         problem.exclude_self ? static_cast<int32_t>(query) : no_index};
      const std::optional<Hits<T>> hits = hits_of(query);
      if (!hits) continue;
      const int64_t listed = min(counts[i], hits->room);
      const Hits<T> rest{hits->distances + listed, hits->indices + listed, hits->room - listed};
      counts[i] += visit_isa([&](auto isa) { return scan_ball(isa, references, ball, rest); });
    }
  }
}

template <class T>
void write_row(const typename Entry<T>::Key* keys, int64_t count, Metric metric, T* distances,
               IntegerSink indices, int64_t first) {
  for (int64_t i = 0; i < count; ++i) {
    distances[first + i] = reported(Entry<T>::distance(keys[i]), metric);
    indices.set(first + i, Entry<T>::index(keys[i]));
  }
}

template <class T>
RadiusGraph find(const Operation& op, const GraphProblem& problem, const Scanned<T>& references) {
  const int64_t count = problem.queries.count();
  std::vector<int64_t> offsets(count + 1);
  EntryCount total(op, problem);
  // Between batches, the count can stop for a graph that is far too large.
  const int64_t batch = max((int64_t{1} << 31) / problem.references.count(), grain * op.threads());
  for (int64_t first = 0; first < count; first += batch) {
    std::atomic<int64_t> entries = 0;
    parallel_for(op.threads(), min(batch, count - first), grain, [&](int64_t begin, int64_t end) {
      int64_t* const counts = offsets.data() + first + begin;
      scan(problem, references, {first + begin, first + end}, counts,
           [](int64_t) { return Hits<T>{}; });
      entries += std::reduce(counts, counts + (end - begin));
    });
    total.add(entries);
  }
  const int64_t longest = std::ranges::max(offsets);
  RadiusGraph graph = total.allocate(offsets);

  const int64_t tasks = ceil_div(count, grain);
  std::vector<RowSorter<T>> sorters;
  while (std::ssize(sorters) < min<int64_t>(op.threads(), tasks)) sorters.emplace_back(op, longest);
  T* const distances = graph.distances.mutable_data<T>();
  const IntegerSink indices = sink_of(graph.indices);
  // A row is listed in its own memory, with int32 indices, and then sorted.
  const auto hits_of = [&](int64_t query) -> std::optional<Hits<T>> {
    const int64_t begin = offsets[query];
    if (offsets[query + 1] == begin) return {};
    return Hits<T>{distances + begin,
                   static_cast<int32_t*>(indices.data) + begin * (indices.size / 4),
                   offsets[query + 1] - begin};
  };
  parallel_tasks(op.threads(), tasks, [&](int64_t task, int worker) {
    const RowRange queries{task * grain, min(count, (task + 1) * grain)};
    int64_t counts[grain] = {};
    scan(problem, references, queries, counts, hits_of);
    for (int64_t query = queries.begin; query < queries.end; ++query) {
      const std::optional<Hits<T>> hits = hits_of(query);
      // The lengths differ only if another thread has changed the points since the count.
      if (!hits || hits->room != counts[query - queries.begin]) continue;
      write_row(sorters[worker].sorted(*hits), hits->room, problem.metric, distances, indices,
                offsets[query]);
    }
  });
  return graph;
}

}  // namespace

RadiusGraph graph_by_tree(const Operation& op, const GraphProblem& problem,
                          const SpatialIndex& index) {
  return visit_points(problem.queries.dtype, [&]<class T>(T) {
    return find<T>(op, problem, {index.tree(), nullptr, problem.queries.dims});
  });
}

RadiusGraph graph_by_scan(const Operation& op, const GraphProblem& problem) {
  Array memory;
  const Array blocks = in_blocks(
      op, working_rows(op, {problem.references, problem.lengths}, problem.allowed, memory));
  return visit_points(problem.queries.dtype, [&]<class T>(T) {
    return find<T>(op, problem, {{}, blocks.data<T>(), problem.queries.dims});
  });
}

}  // namespace plait::detail::neighbors::cpu
