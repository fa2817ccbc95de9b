// The split-K reduction, which adds up the weight gradient's partial sums in a fixed order.
//
// A block owns a run of one tap's sums. Its threads form rows: each row adds every few of the tap's
// slots, and the first row then adds the rows.
#include "conv/split_k.hpp"
#include "primitives/cuda/pack.cuh"
#include "primitives/cuda/ptx/pdl.cuh"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::conv::cuda {
namespace {

constexpr int threads = 256;

template <class T, int Width>
__global__ void __launch_bounds__(threads)
    add_kernel(PartialsView partials, int taps, int64_t size, int rows, T* output,
               OutputStrides strides, int64_t channels) {
  using Sums = Pack<SumOf<T>, Width>;
  __shared__ Sums of_threads[threads];
  const int columns = threads / rows;
  const int row = thread_id() / columns;
  const int64_t tap = blockIdx.x % taps;
  const int64_t first = (int64_t{blockIdx.x / taps} * columns + thread_id() % columns) * Width;
  const auto* sums = static_cast<const SumOf<T>*>(partials.sums) + first;
  pdl_wait();
  Sums total{};
  const auto add = [&total](const Sums& more) {
#pragma unroll
    for (int i = 0; i < Width; ++i) total.values[i] += more.values[i];
  };
  for (int wave = 0; first < size && wave < partials.split.waves; ++wave) {
    constexpr int batch = 4;  // loads in flight together
    const int64_t end = partials.first_slot(wave, tap + 1, taps);
    for (int64_t slot = partials.first_slot(wave, tap, taps) + row; slot < end;) {
      Sums loaded[batch];
#pragma unroll
      for (int i = 0; i < batch; ++i, slot += rows) {
        loaded[i] = slot < end ? load_pack<Width>(sums + slot * size) : Sums{};
      }
#pragma unroll
      for (const Sums& more : loaded) add(more);
    }
  }
  of_threads[thread_id()] = total;
  __syncthreads();
  if (row > 0 || first >= size) return;
  for (int other = 1; other < rows; ++other) add(of_threads[other * columns + thread_id()]);
  Pack<T, Width> rounded;
#pragma unroll
  for (int i = 0; i < Width; ++i) rounded.values[i] = downcast<T>(total.values[i]);
  const int64_t in = first / channels;
  T* to = output + tap * strides.tap + in * strides.in + (first - in * channels) * strides.out;
  if (strides.out == 1 && reinterpret_cast<uintptr_t>(to) % alignof(Pack<T, Width>) == 0) {
    return store_pack(to, rounded);
  }
#pragma unroll
  for (int i = 0; i < Width; ++i) to[i * strides.out] = rounded.values[i];
}

}  // namespace

void add_partials(const Operation& op, const Wgrad& product, const PartialsView& partials) {
  const int taps = product.hits.taps;
  const int64_t size = product.tap_size();
  int rows = 1;
  while (rows < 32 && rows * taps < partials.split.slots / 2) rows *= 2;
  visit_floating(product.output_type(), [&]<class T>(T) {
    const int width = product.channels.all_out() % 4 == 0 ? 4 : 1;
    const int64_t blocks = taps * ceil_div<int64_t>(size / width, threads / rows);
    launch_pdl(op, width == 4 ? add_kernel<T, 4> : add_kernel<T, 1>, {blocks, threads}, partials,
               taps, size, rows, static_cast<T*>(product.output), product.output_strides(),
               product.channels.all_out());
  });
}

}  // namespace plait::detail::conv::cuda
