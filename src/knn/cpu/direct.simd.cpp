// The brute-force search on the CPU. A SIMD lane owns one reference, and sums its distance over the
// columns in order.
#include "knn/cpu/list.hpp"
#include "knn/products.hpp"
#include "primitives/cpu/isa.hpp"

namespace plait::detail::neighbors::cpu {
namespace {

/// Computes the distances, or the negated products, of tile_queries queries and `size` references.
template <bool Products, class T>
void compute_block(const T* const* queries, const T* panels, int64_t dims, int64_t size,
                   T (*distances)[max_block_size]) {
  constexpr int width = panel_size<T>;
  for (int64_t first = 0; first < size; first += tile_vectors * lanes<T>) {
    const T* column = panels + first / width * width * dims + first % width;
    Vector<T> sums[tile_queries][tile_vectors] = {};
    for (int64_t axis = 0; axis < dims; ++axis, column += width) {
#pragma GCC unroll 4
      for (int q = 0; q < tile_queries; ++q) {
#pragma GCC unroll 4
        for (int v = 0; v < tile_vectors; ++v) {
          const Vector<T> values = load(column + v * lanes<T>);
          if constexpr (Products) {
            // Subtracting zeros fills the lanes at no cost.
            sums[q][v] = add_product<T>(sums[q][v], queries[q][axis] - Vector<T>{}, values);
          } else {
            sums[q][v] = add_square<T>(sums[q][v], queries[q][axis] - values);
          }
        }
      }
    }
#pragma GCC unroll 4
    for (int q = 0; q < tile_queries; ++q) {
#pragma GCC unroll 4
      for (int v = 0; v < tile_vectors; ++v) {
        Vector<T> sum = sums[q][v];
        if constexpr (Products) sum = sum * 0 == 0 ? 0 - sum : broadcast(infinity<T>);
        store<T>(distances[q] + first + v * lanes<T>, sum);
      }
    }
  }
}

/// Bisects the bits of `size` distances, none of them negative, for a value that has at least k of
/// them below it. It returns `bound` if that is less.
template <class T>
PLAIT_INLINE T bisect(const IntegerLike<T>* words, int64_t size, int rounds, int64_t k, T bound) {
  using Word = IntegerLike<T>;
  Word low = std::numeric_limits<Word>::max();
  Word high = 0;
  for (int64_t i = 0; i < size; ++i) {
    low = min(low, words[i]);
    high = max(high, words[i]);
  }
  for (int round = 0; round < rounds; ++round) {
    const Word middle = low + (high - low) / 2;
    int count = 0;
    for (int64_t i = 0; i < size; i += lanes<T>) count += count_at_most(load(words + i), middle);
    const Word enough = -static_cast<Word>(count >= k);
    high += (middle - high) & enough;
    low += (middle - low) & ~enough;
  }
  ++high;
  const T past = __builtin_bit_cast(T, high);
  return past < bound ? past : bound;
}

/// Returns a value that has at least k of the distances below it, or `bound` if that is less. For a
/// small k it bisects only the minima of each place in a panel, which are the distances of distinct
/// references.
template <class T>
T first_bound(const T* distances, int64_t size, int64_t k, T bound) {
  if (k > panel_size<T> * 3 / 4) {
    IntegerLike<T> words[max_block_size];
    for (int64_t first = 0; first < size; first += lanes<T>) {
      const Vector<T> values = load(distances + first);
      const Vector<T> clipped = values < bound ? values : broadcast(bound);
      memcpy(words + first, &clipped, sizeof clipped);
    }
    return bisect(words, size, 12, k, bound);
  }
  constexpr int vectors = panel_size<T> / lanes<T>;
  Vector<T> minima[vectors];
  for (Vector<T>& minimum : minima) minimum = broadcast(bound);
  for (int64_t first = 0; first < size; first += panel_size<T>) {
    for (int v = 0; v < vectors; ++v) {
      const Vector<T> values = load(distances + first + v * lanes<T>);
      minima[v] = values < minima[v] ? values : minima[v];
    }
  }
  IntegerLike<T> words[panel_size<T>];
  memcpy(words, minima, sizeof words);
  return bisect(words, panel_size<T>, 7, k, bound);
}

template <class T>
void select(const T* distances, int64_t first, int64_t size, T bound, List<T> list) {
  for (int64_t panel = 0; panel < size; panel += panel_size<T>) {
    uint64_t near = panel_below(distances + panel, bound);
    if (near == 0) continue;
    for (; near != 0; near &= near - 1) {
      const int64_t place = panel + __builtin_ctzll(near);
      list.insert(distances[place], first + place);
    }
    bound = min(bound, list.bound());
  }
}

}  // namespace

template <class Isa, class T>
void scan_direct(Isa /*isa*/, const SearchProblem& problem, const T* panels, const ScanTask& task) {
  constexpr int64_t width = panel_size<T>;
  const int64_t dims = problem.queries.dims;
  const int64_t block = block_size_for<T>(dims);
  const int64_t start = task.references.begin / width * width;
  const auto compute = problem.products ? compute_block<true, T> : compute_block<false, T>;
  const T past = next_above(problem.limit<T>());
  for (int q = 0; q < task.count; ++q) List<T>(problem, task.lists, q).clear(past);

  alignas(64) T distances[tile_queries][max_block_size];
  for (int64_t first = start; first < task.references.end; first += block) {
    const int64_t size = min(block, ceil_div(task.references.end - first, width) * width);
    for (int group = 0; group < task.count; group += tile_queries) {
      const T* rows[tile_queries];
      for (int q = 0; q < tile_queries; ++q) {
        rows[q] = problem.queries.rows<T>()[task.queries[min(group + q, task.count - 1)]];
      }
      compute(rows, panels + first * dims, dims, size, distances);
      for (int q = 0; q < min(tile_queries, task.count - group); ++q) {
        const List<T> list(problem, task.lists, group + q);
        const int64_t self = problem.exclude_self ? task.queries[group + q] : -1;
        mask_excluded(distances[q], first, size, task.references, self, infinity<T>);
        T bound = list.bound();
        if (first == start && problem.k <= size && !problem.products) {
          bound = first_bound(distances[q], size, problem.k, bound);
        }
        select(distances[q], first, size, bound, list);
      }
    }
  }
  for (int q = 0; q < task.count; ++q)
    List<T>(problem, task.lists, q).finish(problem, task.queries[q]);
}

template void scan_direct(PLAIT_ISA, const SearchProblem&, const float*, const ScanTask&);
template void scan_direct(PLAIT_ISA, const SearchProblem&, const double*, const ScanTask&);

}  // namespace plait::detail::neighbors::cpu
