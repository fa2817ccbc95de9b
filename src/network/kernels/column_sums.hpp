// Two sums over all rows for each channel, in an order that only the device and the shape decide.
//
// The rows are dealt into parts, and one thread sums a span of one part. On the CPU a part is a run
// of rows. On a GPU its rows are evenly spaced, so that neighbouring threads read neighbouring
// memory. The parts are then summed as a tree, whose last level is left to the kernel that needs
// it.
#pragma once

#include "network/kernels/spans.hpp"
#include "network/tuning.hpp"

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
  while (sums.view.parts > parts_per_thread) {
    ColumnSums<S> merged = allocate(ceil_div(sums.view.parts, parts_per_thread));
    for_each(op, 2 * merged.view.parts * shape.channels,
             MergeParts<S>{sums.view, merged.view.data});
    sums = std::move(merged);
  }
  return sums;
}

}  // namespace plait::detail::network::PLAIT_BACKEND
