// Weighs the trials of k-means++ on the CPU. A task owns some blocks of the sample, which stay in
// the cache for all the trials.
#include <algorithm>

#include "embedsom/kmeans_start.hpp"
#include "knn/cpu/blocks.hpp"
#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/parallel.hpp"

namespace plait::detail::som::cpu {
namespace {

using neighbors::fan_out;

constexpr int64_t task_blocks = 16;

/// Adds the second half of some values to the first, until one is left.
template <int Count, class T>
double sum_by_halves(const T* values) {
  if constexpr (Count == 1) {
    return values[0];
  } else {
    double sums[Count / 2];
    for (int i = 0; i < Count / 2; ++i) {
      sums[i] = static_cast<double>(values[i]) + values[i + Count / 2];
    }
    return sum_by_halves<Count / 2>(sums);
  }
}

}  // namespace

template <class T>
void weigh_trials(const Operation& op, const Trials<T>& trials) {
  const Rows<T> sample = trials.sample;
  const T* const least = trials.least();
  parallel_for(op.threads(), trials.block_count, task_blocks, [&](int64_t begin, int64_t end) {
    const int64_t first = begin * fan_out;
    const int64_t last = min(end * fan_out, sample.count);
    for (int64_t trial = 0; trial < trials.count; ++trial) {
      T* const weights = trials.weights + trial * trials.padded_rows();
      visit_isa([&](auto isa) {
        neighbors::cpu::measure_blocks(isa, trials.blocks + first * sample.dims, end - begin,
                                       sample.dims, sample[trials.rows[trial]], weights + first);
      });
      for (int64_t row = first; row < last; ++row) {
        weights[row] = min(weights[row], least != nullptr ? least[row] : largest_finite<T>);
      }
      std::fill(weights + last, weights + end * fan_out, T{0});
      for (int64_t block = begin; block < end; ++block) {
        trials.sums[trial * trials.block_count + block] =
            sum_by_halves<fan_out>(weights + block * fan_out);
      }
    }
  });
}

template void weigh_trials(const Operation&, const Trials<float>&);
template void weigh_trials(const Operation&, const Trials<double>&);

}  // namespace plait::detail::som::cpu
