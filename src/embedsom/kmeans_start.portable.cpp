// The steps of k-means++ that both devices share: the upper levels of the tree of sums, the choice
// among the trials, and the draws. None waits for the GPU.
#include "embedsom/kmeans_start.hpp"

#include "knn/algorithms.hpp"
#include "knn/cpu/blocks.hpp"
#include "primitives/loops.hpp"

namespace plait::detail::som::PLAIT_BACKEND {
namespace {

using neighbors::fan_out;

/// Each trial's sums. The lowest level has one for each block, and the highest only the total.
struct SumTree {
  neighbors::TreeShape shape;
  int trials;
  double* sums;

  PLAIT_INLINE int size(int level) const { return shape.boxes_at(level); }
  PLAIT_INLINE double* at(int level, int64_t trial) const {
    const int64_t below = level == 0 ? 0 : shape.leaves + shape.first_node[level - 1];
    return sums + below * trials + trial * size(level);
  }

  /// Adds up one node's children, which lie on `level`.
  PLAIT_INLINE double total(int level, int64_t trial, int node) const {
    const double* const children = at(level, trial) + node * fan_out;
    const int count = min(fan_out, size(level) - node * fan_out);
    double sum = 0;
    PLAIT_UNROLL
    for (int i = 0; i < fan_out; ++i) sum += i < count ? children[i] : 0;
    return sum;
  }
};

/// Returns the child whose share of the sum holds `drawn`, and leaves there the place within that
/// share. Past the end it is the last child that has any weight, or else the first.
template <class T>
PLAIT_INLINE int descend(const T* weights, int count, double& drawn) {
  const double place = drawn;
  double before = 0;
  int child = 0;
  PLAIT_UNROLL
  for (int i = 0; i < fan_out; ++i) {
    const double weight = i < count ? weights[i] : 0;
    const bool reached = weight > 0 && before <= place;
    child = reached ? i : child;
    drawn = reached ? place - before : drawn;
    before += weight;
  }
  return child;
}

/// Returns the number at one place of a seed's sequence, from 0 up to 1, by SplitMix64.
PLAIT_INLINE double uniform(uint64_t seed, uint64_t place) {
  uint64_t bits = seed + (place + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return static_cast<double>((bits ^ bits >> 31) >> 11) * 0x1p-53;
}

void sum_level(const Operation& op, const SumTree& tree, int trials, int level) {
  const int nodes = tree.size(level);
  for_each(
      op, int64_t{trials} * nodes, PLAIT_LAMBDA(int64_t i) {
        tree.at(level, 0)[i] = tree.total(level - 1, i / nodes, static_cast<int>(i % nodes));
      });
}

/// Where one centre's choice is written, with the rows of the next trials.
struct Choice {
  int64_t* pick;
  int* best;
  int64_t* next_rows;
};

/// Picks the trial that leaves the least total, and draws the next trials by its weights.
template <class T>
void choose(const Operation& op, const Trials<T>& trials, const SumTree& tree, Choice choice,
            uint64_t seed, int center) {
  for_each(
      op, tree.trials, PLAIT_LAMBDA(int64_t next) {
        const double* const totals = tree.at(tree.shape.levels, 0);
        int best = 0;
        double least = totals[0];
        PLAIT_UNROLL_BY_8
        for (int trial = 1; trial < trials.count; ++trial) {
          best = totals[trial] < least ? trial : best;
          least = min(least, totals[trial]);
        }
        if (next == 0) {
          *choice.pick = trials.rows[best];
          *choice.best = best;
        }
        double drawn = uniform(seed, int64_t{center} * tree.trials + next) * least;
        int node = 0;
        for (int level = tree.shape.levels - 1; level >= 0; --level) {
          const int first = node * fan_out;
          node = first + descend(tree.at(level, best) + first, tree.size(level) - first, drawn);
        }
        const int64_t first = int64_t{node} * fan_out;
        choice.next_rows[next] =
            first + descend(trials.weights + best * trials.padded_rows() + first, fan_out, drawn);
      });
}

Array blocks_of(const Operation& op, const Clouds& sample) {
#ifdef __CUDACC__
  neighbors::SearchProblem problem{};
  problem.references = sample;
  return neighbors::cuda::transpose_references(op, problem, neighbors::fan_bits);
#else
  return neighbors::cpu::in_blocks(op, sample);
#endif
}

template <class T>
void pick(const Operation& op, const Clouds& sample, int k, uint64_t seed, int64_t* picks) {
  const int count = 2 + bit_length(k) * 2 / 3;  // about 2 + ln k
  const auto shape = neighbors::TreeShape::of(sample.count());
  const int64_t weight_count = int64_t{count} * shape.leaves * fan_out;
  const Array blocks = blocks_of(op, sample);
  const auto sums =
      op.scratch<double>(int64_t{count} * (shape.leaves + shape.first_node[shape.levels]));
  const auto best = op.scratch<int>(1);
  // A centre's trials take one half of these two, and the next centre's the other.
  const auto weights = op.scratch<T>(2 * weight_count);
  const auto rows = op.scratch<int64_t>(int64_t{2} * count);
  int64_t* const first_row = rows.data();
  for_each(op, 1, PLAIT_LAMBDA(int64_t) { *first_row = 0; });

  const SumTree tree{shape, count, sums.data()};
  for (int center = 0; center < k; ++center) {
    const int64_t own = center % 2;
    const Trials<T> trials{.sample = sample.rows<T>(),
                           .blocks = blocks.data<T>(),
                           .block_count = shape.leaves,
                           .count = center == 0 ? 1 : count,
                           .rows = rows.data() + own * count,
                           .earlier_weights = weights.data() + (1 - own) * weight_count,
                           .earlier_best = center == 0 ? nullptr : best.data(),
                           .weights = weights.data() + own * weight_count,
                           .sums = sums.data()};
    weigh_trials(op, trials);
    for (int level = 1; level <= shape.levels; ++level) sum_level(op, tree, trials.count, level);
    choose(op, trials, tree, {picks + center, best.data(), rows.data() + (1 - own) * count}, seed,
           center);
  }
}

}  // namespace

void pick_centers(const Operation& op, const Clouds& sample, int k, uint64_t seed, int64_t* picks) {
  (sample.dtype == DType::float32 ? pick<float> : pick<double>)(op, sample, k, seed, picks);
}

}  // namespace plait::detail::som::PLAIT_BACKEND
