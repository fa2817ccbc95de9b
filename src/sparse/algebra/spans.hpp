// Loops for *.portable.cpp files whose bodies search for their place once, and then walk. A CPU
// task takes a long span of elements, and a GPU thread a short one.
#pragma once

#include "primitives/loops.hpp"
#include "primitives/rows.hpp"
#include "sparse/algebra/tuning.hpp"

namespace plait::detail::sparse_ops::PLAIT_BACKEND {

#ifdef __CUDACC__

template <int64_t GpuSpan>
inline constexpr int64_t span_size = GpuSpan;

template <int64_t GpuSpan, class Body>
struct SpanOfThread {
  Body body;
  int64_t count;

  PLAIT_INLINE void operator()(int64_t span) const {
    body(span * GpuSpan, min(count, (span + 1) * GpuSpan));
  }
};

template <int64_t GpuSpan = 1, class Body>
void for_each_span(const Operation& op, int64_t count, const Body& body) {
  for_each(op, ceil_div(count, GpuSpan), SpanOfThread<GpuSpan, Body>{body, count});
}

#else

template <int64_t GpuSpan>
inline constexpr int64_t span_size = algebra_tuning::task_entries;

/// Calls body(begin, end) on spans of span_size<GpuSpan> that cover [0, count).
template <int64_t GpuSpan = 1, class Body>
void for_each_span(const Operation& op, int64_t count, const Body& body) {
  parallel_for(op.threads(), count, span_size<GpuSpan>, [&](int64_t begin, int64_t end) {
    const Body local = body;  // its captures can then stay in registers across stores
    local(begin, end);
  });
}

#endif

/// The body of a span that for_each_segment hands on, in one piece for each segment that it meets.
template <class Body>
struct SegmentsOfSpan {
  Body body;
  Integers starts;
  int64_t segments;

  PLAIT_INLINE void operator()(int64_t begin, int64_t end) const {
    const auto has_begun = [&](int64_t segment) { return starts[segment] <= begin; };
    for (int64_t segment = 0; begin < end; ++segment) {
      if (has_begun(segment + 1)) {  // a search passes any long run of empty segments
        const int64_t near = min(segment + 8, segments);
        segment = last_where(segment, has_begun(near) ? segments - 1 : near - 1, has_begun);
      }
      const int64_t stop = min(end, starts[segment + 1]);
      body(segment, begin, stop);
      begin = stop;
    }
  }
};

/// Calls body(segment, begin, end) on pieces that cover [0, count), each within one segment.
/// `starts` has the first place of each segment, and then `count`. Work is balanced by places.
template <class Body>
void for_each_segment(const Operation& op, Integers starts, int64_t segments, int64_t count,
                      const Body& body) {
  for_each_span<algebra_tuning::thread_segment_places>(
      op, count, SegmentsOfSpan<Body>{body, starts, segments});
}

}  // namespace plait::detail::sparse_ops::PLAIT_BACKEND
