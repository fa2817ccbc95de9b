// The split-K reduction on the CPU. A task adds up a run of one tap's partial sums, in slot order.
#include "conv/split_k.hpp"
#include "primitives/cpu/parallel.hpp"

namespace plait::detail::conv::cpu {
namespace {

template <class T>
void add_typed(const Operation& op, const Wgrad& product, const PartialsView& partials) {
  constexpr int64_t run = 1024;
  const int64_t size = product.tap_size();
  const int64_t runs = ceil_div(size, run);
  const int taps = product.hits.taps;
  parallel_tasks(op.threads(), taps * runs, [&](int64_t task, int) {
    const int64_t tap = task / runs;
    const int64_t first = task % runs * run;
    const int64_t count = min(size - first, run);
    SumOf<T> totals[run] = {};
    for (int wave = 0; wave < partials.split.waves; ++wave) {
      const int64_t end = partials.first_slot(wave, tap + 1, taps);
      for (int64_t slot = partials.first_slot(wave, tap, taps); slot < end; ++slot) {
        const auto* sums = static_cast<const SumOf<T>*>(partials.sums) + slot * size + first;
        for (int64_t i = 0; i < count; ++i) totals[i] += sums[i];
      }
    }
    const OutputStrides strides = product.output_strides();
    const int64_t width = product.channels.all_out();
    T* output = static_cast<T*>(product.output) + tap * strides.tap;
    for (int64_t i = 0, in = first / width, out = first % width; i < count; ++i) {
      output[in * strides.in + out * strides.out] = static_cast<T>(totals[i]);
      if (++out == width) {
        out = 0;
        ++in;
      }
    }
  });
}

}  // namespace

void add_partials(const Operation& op, const Wgrad& product, const PartialsView& partials) {
  visit_floating(product.output_type(), [&]<class T>(T) { add_typed<T>(op, product, partials); });
}

}  // namespace plait::detail::conv::cpu
