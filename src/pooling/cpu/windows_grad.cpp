// The gradient of pooling over a kernel map, on the CPU. Two stable counting sorts bring the hits
// from the order of their targets to that of their sources. First a task owns some targets, and
// sorts their hits into buckets of neighbouring sources. Then a task owns a bucket, sorts it by
// source, and adds up the hits of each, which are still in the order of their targets.
#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include "pooling/cpu/windows.hpp"
#include "primitives/cpu/isa.hpp"

namespace plait::detail::pooling::cpu {
namespace {

/// The most tasks of either step.
constexpr int64_t max_tasks = 256;

struct Hit {
  int32_t source;
  int32_t target;
  int32_t tap;
};

/// The hits of some targets, bucket by bucket.
struct Buckets {
  std::vector<Hit> hits;
  std::vector<int64_t> starts;

  std::span<const Hit> operator[](int64_t bucket) const {
    return {hits.data() + starts[bucket], hits.data() + starts[bucket + 1]};
  }
};

/// Sorts the `count` hits of the targets from `first` on into buckets of 2^bits sources.
Buckets into_buckets(const TargetHits& found, int64_t count, int64_t first, int bits,
                     int64_t buckets) {
  Buckets sorted{std::vector<Hit>(count), std::vector<int64_t>(buckets + 2)};
  for (int64_t hit = 0; hit < count; ++hit) ++sorted.starts[(found.sources[hit] >> bits) + 2];
  std::partial_sum(sorted.starts.begin(), sorted.starts.end(), sorted.starts.begin());
  int64_t* const cursors = sorted.starts.data() + 1;  // each ends where the next bucket begins
  for (int64_t i = 0, hit = 0; hit < count; ++i) {
    for (const int64_t end = hit + found.sizes[i]; hit < end; ++hit) {
      const int32_t source = found.sources[hit];
      sorted.hits[cursors[source >> bits]++] = {source, static_cast<int32_t>(first + i),
                                                found.taps[hit]};
    }
  }
  return sorted;
}

/// Writes the gradient of a bucket, which has the sources [first, first + count).
void add_bucket(const Operands& operands, const Windows& windows, const int32_t* argmax,
                int32_t* window_sizes, const std::vector<Buckets>& parts, int64_t bucket,
                int64_t first, int64_t count) {
  std::vector<int64_t> starts(count + 2);
  for (const Buckets& part : parts) {
    for (const Hit& hit : part[bucket]) ++starts[hit.source - first + 2];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<int64_t> hits(starts.back());
  for (const Buckets& part : parts) {
    for (const Hit& hit : part[bucket]) {
      hits[starts[hit.source - first + 1]++] = int64_t{hit.target} << 32 | hit.tap;
    }
  }
  const HitLists lists{starts.data(), hits.data(), window_sizes, nullptr, nullptr, nullptr};
  visit_isa([&](auto isa) { add_hits(isa, operands, windows, lists, argmax, first, count); });
}

}  // namespace

void pool_windows_grad(const Operation& op, const Operands& operands, const Windows& windows,
                       const int32_t* argmax) {
  const int64_t sources = windows.map.limit;
  if (sources == 0 || operands.channels == 0) return;
  const int64_t entries = windows.taps * windows.targets;
  const int64_t rows_per_task = max<int64_t>(8 * loop_grain / operands.channels, 1);
  const int64_t wanted = clamp<int64_t>(max(sources, entries / 4) / rows_per_task, 1, max_tasks);
  const int bits = bit_length(ceil_div(sources, wanted) - 1);
  const int64_t buckets = ((sources - 1) >> bits) + 1;

  const int64_t runs = clamp<int64_t>(entries / (4 * loop_grain), 1, max_tasks);
  const int64_t grain = max<int64_t>(ceil_div(windows.targets, runs), 1);
  std::vector<Buckets> parts(ceil_div(windows.targets, grain));
  const auto window_sizes = op.scratch<int32_t>(windows.targets);
  const int threads = op.threads();
  const WorkerHits memory(op, min<int64_t>(threads, std::ssize(parts)), grain, windows.taps);
  parallel_tasks(threads, std::ssize(parts), [&](int64_t task, int worker) {
    const int64_t begin = task * grain;
    const int64_t end = min(begin + grain, windows.targets);
    TargetHits found = memory[worker];
    found.sizes = window_sizes.data() + begin;
    const int64_t count =
        visit_isa([&](auto isa) { return find_hits(isa, windows, begin, end, found); });
    parts[task] = into_buckets(found, count, begin, bits, buckets);
  });

  parallel_for(threads, sources, int64_t{1} << bits, [&](int64_t begin, int64_t end) {
    add_bucket(operands, windows, argmax, window_sizes.data(), parts, begin >> bits, begin,
               end - begin);
  });
}

}  // namespace plait::detail::pooling::cpu
