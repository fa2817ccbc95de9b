// Two sums over all rows for each channel, in an order that only the device and the shape decide.
//
// The rows are dealt into parts, and one thread sums a span of one part. On the CPU a part is a run
// of rows. On a GPU its rows are evenly spaced, so that neighbouring threads read neighbouring
// memory. The parts are then summed as a tree, whose last level is left to the kernel that needs
// it.
#pragma once

#include "network/kernels/spans.hpp"
#include "network/tuning.hpp"

#ifdef __CUDACC__
#include "primitives/cuda/ptx/pdl.cuh"
#endif

namespace plait::detail::network::PLAIT_BACKEND {

/// The sums of some parts, [parts, 2, channels].
template <class S>
struct PartSums {
  S* data;
  int64_t parts;
  int64_t channels;

  /// Sum 0 or 1 of a channel, over the parts from `first` on that one thread takes.
  PLAIT_INLINE double total(int sum, int64_t channel, int64_t first = 0) const {
    const int64_t end = min<int64_t>(parts, first + parts_per_thread);
    double total = 0;
    PLAIT_UNROLL_BY_8
    for (int64_t part = first; part < end; ++part) {
      total += data[(2 * part + sum) * channels + channel];
    }
    return total;
  }
};

#ifdef __CUDACC__

/// The channels whose parts a block adds up at once.
inline constexpr int total_columns = 8;

/// A block of `Threads` adds up the parts of the channels from `first` on. Its threads form rows,
/// each of which takes every few parts.
template <int Threads, class S, class Body>
__device__ __forceinline__ void add_up_parts(const PartSums<S>& sums, int64_t first,
                                             const Body& body) {
  constexpr int columns = total_columns;
  constexpr int rows = Threads / (2 * columns);
  __shared__ double of_rows[2][columns][rows + 1];
  const auto column = static_cast<int>(threadIdx.x % columns);
  const auto sum = static_cast<int>(threadIdx.x / columns % 2);
  const auto row = static_cast<int>(threadIdx.x / (2 * columns));
  const int64_t channel = first + column;
  double total = 0;
  constexpr int batch = 8;  // loads in flight together
  for (int64_t part = row; part < sums.parts && channel < sums.channels;) {
    S loaded[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i, part += rows) {
      loaded[i] = part < sums.parts ? sums.data[(2 * part + sum) * sums.channels + channel] : 0;
    }
#pragma unroll
    for (const S value : loaded) total += value;
  }
  of_rows[sum][column][row] = total;
  __syncthreads();
  if (threadIdx.x >= columns || channel >= sums.channels) return;
  double totals[2] = {};
#pragma unroll
  for (int i = 0; i < 2 * rows; ++i) totals[i % 2] += of_rows[i % 2][column][i / 2];
  body(channel, totals[0], totals[1]);
}

template <class S, class Body>
__global__ void __launch_bounds__(512)
    totals_kernel(PartSums<S> sums, const __grid_constant__ Body body) {
  pdl_wait();
  pdl_launch_dependents();
  add_up_parts<512>(sums, int64_t{blockIdx.x} * total_columns, body);
}

/// Calls body(channel, first sum, second sum) for every channel.
template <class S, class Body>
void for_each_total(const Operation& op, const PartSums<S>& sums, const Body& body) {
  if (sums.channels == 0) return;
  const int64_t blocks = ceil_div<int64_t>(sums.channels, total_columns);
  launch_pdl(op, totals_kernel<S, Body>, {blocks, 512}, sums, body);
}

inline constexpr int64_t last_parts = gpu_last_parts;

#else

template <class S, class Body>
void for_each_total(const Operation& op, const PartSums<S>& sums, const Body& body) {
  for_each(op, sums.channels, [=](int64_t c) { body(c, sums.total(0, c), sums.total(1, c)); });
}

inline constexpr int64_t last_parts = parts_per_thread;

#endif

template <class S>
struct ColumnSums {
  Scratch<S> memory;
  PartSums<S> view;
};

template <class S, class Terms>
struct SumPart {
  Terms add_terms;
  PartSums<S> sums;
  int64_t rows;

  PLAIT_INLINE void operator()(Place part) const {
    Span<S> first{};
    Span<S> second{};
#ifdef __CUDACC__
    for (int64_t row = part.row; row < rows; row += sums.parts) {
#else
    const int64_t end = min(rows, (part.row + 1) * cpu_rows_per_part);
    for (int64_t row = part.row * cpu_rows_per_part; row < end; ++row) {
#endif
      add_terms(part.in_row(row), first, second);
    }
    S* to = sums.data + 2 * part.row * sums.channels + part.channel;
    store_to(to, part.count, first);
    store_to(to + sums.channels, part.count, second);
  }
};

template <class S>
struct MergeParts {
  PartSums<S> from;
  S* to;

  PLAIT_INLINE void operator()(int64_t i) const {
    const int64_t line = i / from.channels;
    to[i] = static_cast<S>(from.total(static_cast<int>(line % 2), i - line * from.channels,
                                      line / 2 * parts_per_thread));
  }
};

/// `add_terms(place, first, second)` adds the terms at a place to the two spans of sums.
template <class S, class Terms>
ColumnSums<S> column_sums(const Operation& op, Shape shape, const Terms& add_terms) {
  const auto allocate = [&](int64_t parts) {
    auto memory = op.scratch<S>(2 * parts * shape.channels);
    const PartSums<S> view{memory.data(), parts, shape.channels};
    return ColumnSums<S>{std::move(memory), view};
  };
#ifdef __CUDACC__
  const int64_t spans = ceil_div<int64_t>(shape.channels, span_size);
  ColumnSums<S> sums = allocate(min(ceil_div(shape.rows, gpu_min_rows_per_part),
                                    ceil_div(gpu_summing_threads, max<int64_t>(spans, 1))));
#else
  ColumnSums<S> sums = allocate(ceil_div(shape.rows, cpu_rows_per_part));
#endif
  for_each_span(op, {sums.view.parts, shape.channels},
                SumPart<S, Terms>{add_terms, sums.view, shape.rows}, cpu_rows_per_part);
  while (sums.view.parts > last_parts) {
    ColumnSums<S> merged = allocate(ceil_div(sums.view.parts, parts_per_thread));
    for_each(op, 2 * merged.view.parts * shape.channels,
             MergeParts<S>{sums.view, merged.view.data});
    sums = std::move(merged);
  }
  return sums;
}

}  // namespace plait::detail::network::PLAIT_BACKEND
