// The gradient of pooling over a kernel map. A counting sort lists the hits of each source. A
// thread then owns some lanes of one source, and adds up its hits in the order of their targets.
#include "pooling/accumulator.hpp"
#include "primitives/scan.hpp"

namespace plait::detail::pooling::PLAIT_BACKEND {
namespace {

/// The hits that a GPU thread loads at once.
constexpr int hit_batch = 4;

/// The hits of each source. A hit is its target times 2^32, plus its tap.
struct HitLists {
  /// [sources + 1]: where each source's hits begin.
  int64_t* starts;
  int64_t* hits;
  /// [targets]: the number of sources in each window.
  int32_t* window_sizes;
};

PLAIT_INLINE int64_t fetch_and_increment(int64_t* counter) {
#ifdef __CUDA_ARCH__
  return static_cast<int64_t>(atomicAdd(reinterpret_cast<unsigned long long*>(counter), 1ULL));
#else
  return __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
#endif
}

/// Shell's sort, with Knuth's gaps. Most lists are short enough to make it an insertion sort.
PLAIT_INLINE void shell_sort(int64_t* values, int64_t count) {
  int64_t gap = 1;
  while (gap * 9 < count) gap = 3 * gap + 1;
  for (; gap > 0; gap /= 3) {
    for (int64_t i = gap; i < count; ++i) {
      const int64_t value = values[i];
      int64_t hole = i;
      for (; hole >= gap && values[hole - gap] > value; hole -= gap) {
        values[hole] = values[hole - gap];
      }
      if (hole != i) values[hole] = value;
    }
  }
}

void list_hits(const Operation& op, Windows windows, HitLists lists) {
  const int64_t sources = windows.map.limit;
  // A source's counter ends where the next source's hits begin.
  int64_t* counters = lists.starts + 1;
  clear(op, lists.starts, (sources + 1) * int64_t{sizeof(int64_t)});
  const auto count_hits = PLAIT_LAMBDA(int64_t target) {
    int32_t size = 0;
    for (int32_t tap = 0; tap < windows.taps; ++tap) {
      const int32_t source = windows.map.data[tap * windows.targets + target];
      if (!windows.map.is_row(source)) continue;
      fetch_and_increment(counters + source);
      ++size;
    }
    lists.window_sizes[target] = size;
  };
  for_each(op, windows.targets, count_hits);
  exclusive_scan(op, counters, sources);
  const auto place_hits = PLAIT_LAMBDA(int64_t target) {
    for (int32_t tap = 0; tap < windows.taps; ++tap) {
      const int32_t source = windows.map.data[tap * windows.targets + target];
      if (!windows.map.is_row(source)) continue;
      lists.hits[fetch_and_increment(counters + source)] = target << 32 | tap;
    }
  };
  for_each(op, windows.targets, place_hits);
  // Threads arrive in any order, and a sum must not depend on it.
  const auto sort_hits = PLAIT_LAMBDA(int64_t source) {
    shell_sort(lists.hits + lists.starts[source], lists.starts[source + 1] - lists.starts[source]);
  };
  for_each(op, sources, sort_hits);
}

/// What a thread reads for one hit: the target's gradient, and what decides the source's share.
template <class Values, class Share>
struct Term {
  Values values;
  Share share;
};

/// The share of a sum or a mean is a factor, and that of a maximum depends on the tap in each lane.
template <class T, class L, bool Max>
struct AddHits {
  Operands operands;
  Windows windows;
  HitLists lists;
  const int32_t* argmax;

  PLAIT_INLINE auto load(const L& lanes, int64_t hit) const {
    const int64_t target = hit >> 32;
    const auto values = lanes.load(static_cast<const T*>(operands.input), target);
    using Values = std::remove_const_t<decltype(values)>;
    if constexpr (Max) {
      return Term<Values, decltype(lanes.load(argmax, 0))>{values, lanes.load(argmax, target)};
    } else {
      const auto* weights = static_cast<const Wide<T>*>(windows.weights);
      Wide<T> factor = 1;
      if (weights != nullptr) {
        factor = weights[static_cast<int32_t>(hit) * windows.targets + target];
      } else if (operands.reduce == Reduce::mean) {
        factor /= static_cast<Wide<T>>(lists.window_sizes[target]);
      }
      return Term<Values, Wide<T>>{values, factor};
    }
  }

  template <class Loaded>
  PLAIT_INLINE static Wide<T> part(const Loaded& term, int64_t hit, int lane) {
    const Wide<T> value = widen(term.values[lane]);
    if constexpr (Max) {
      // A mask, since the compiler would move the widening into a branch, and not vectorise it.
      using Bits = std::conditional_t<sizeof(value) == 8, int64_t, int32_t>;
      const Bits mask = -static_cast<Bits>(term.share[lane] == static_cast<int32_t>(hit));
      return same_bits<Wide<T>>(same_bits<Bits>(value) & mask);
    } else {
      return value * term.share;
    }
  }

  PLAIT_INLINE void operator()(int64_t source, L lanes) const {
    Accumulator<T, L, Keep::sum> accumulator(lanes);
    const int64_t begin = lists.starts[source];
    const int64_t end = lists.starts[source + 1];
    gather<hit_batch>(
        begin, end, [&](int64_t i) { return lists.hits[i]; }, [](int64_t) { return true; },
        [&](int64_t, int64_t hit) { return load(lanes, hit); },
        [&](int64_t, int64_t hit, const auto& term) {
          accumulator.add([&](int lane) { return part(term, hit, lane); }, [](int) { return 0; });
        });
    accumulator.finish(operands, nullptr, source, begin == end ? 0 : 1);
  }
};

}  // namespace

void pool_windows_grad(const Operation& op, const Operands& operands, const Windows& windows,
                       const int32_t* argmax) {
  const int64_t sources = windows.map.limit;
  if (sources == 0 || operands.channels == 0) return;
  const auto starts = op.scratch<int64_t>(sources + 1);
  const auto hits = op.scratch<int64_t>(windows.taps * windows.targets);
  const auto window_sizes = op.scratch<int32_t>(windows.targets);
  const HitLists lists{starts.data(), hits.data(), window_sizes.data()};
  list_hits(op, windows, lists);
  visit_operands(operands, argmax, [&]<class T, class L>(T, L) {
    const auto run = [&](const auto& body) {
      for_each_lanes<L>(op, sources, operands.channels, hit_batch, body);
    };
    if (operands.reduce == Reduce::max) {
      run(AddHits<T, L, true>{operands, windows, lists, argmax});
    } else {
      run(AddHits<T, L, false>{operands, windows, lists, argmax});
    }
  });
}

}  // namespace plait::detail::pooling::PLAIT_BACKEND
