// The gradient of a segment reduction. A thread owns some lanes of a run of places, so the work is
// even whatever the segments' sizes. It searches for its first segment, and walks on from there.
#include "pooling/accumulator.hpp"

namespace plait::detail::pooling::PLAIT_BACKEND {
namespace {

constexpr int64_t run_places = on_gpu ? 8 : 64;

template <class T, class L>
struct SpreadSegments {
  Operands operands;
  Segments segments;
  const int32_t* argmax;

  /// Writes the rows at the places [begin, end), which lie in one segment.
  PLAIT_INLINE void spread(const L& lanes, int64_t segment, int64_t begin, int64_t end) const {
    const int64_t first = segments.places.begin(segment);
    const auto grad = lanes.load(static_cast<const T*>(operands.input), segment);
    T shares[L::capacity];
    if (operands.reduce == Reduce::mean) {
      const auto size = static_cast<Wide<T>>(segments.places.begin(segment + 1) - first);
      PLAIT_UNROLL
      for (int lane = 0; lane < lanes.size(); ++lane) {
        shares[lane] = narrow<T>(widen(grad[lane]) / size);
      }
    } else {
      PLAIT_UNROLL
      for (int lane = 0; lane < lanes.size(); ++lane) shares[lane] = grad[lane];
    }
    decltype(lanes.load(argmax, segment)) winners{};
    if (operands.reduce == Reduce::max) winners = lanes.load(argmax, segment);
    auto* to = static_cast<T*>(operands.output);
    for (int64_t place = begin; place < end; ++place) {
      const int32_t row = segments.order[place];
      if (!segments.order.is_row(row)) continue;
      if (operands.reduce == Reduce::max) {
        lanes.store(to, row, [&](int lane) {
          const T share = shares[lane];
          return winners[lane] == row ? share : T{};
        });
      } else if (operands.reduce == Reduce::first && place != first) {
        lanes.store(to, row, [](int) { return T{}; });
      } else {
#ifdef __CUDACC__
        lanes.store(to, row, [&](int lane) { return shares[lane]; });
#else
        // GCC would copy so few bytes with the slow `rep movs`. This hides their number.
        size_t bytes = lanes.size() * sizeof(T);
        asm("" : "+r"(bytes));
        __builtin_memcpy(to + row * lanes.channels + lanes.first, shares, bytes);
#endif
      }
    }
  }

  PLAIT_INLINE void operator()(int64_t run, L lanes) const {
    const Batches& places = segments.places;
    int64_t place = run * run_places;
    const int64_t end = min(place + run_places, places.rows);
    int64_t segment = places.cloud_of(place);
    while (true) {
      // The last segment ends with the places, and even unchecked boundaries let the walk advance.
      const int64_t stop = clamp(places.begin(segment + 1), place + 1, end);
      spread(lanes, segment, place, stop);
      if (stop == end) return;
      place = stop;
      ++segment;
      if (places.begin(segment + 1) <= place) segment = places.cloud_of(place);
    }
  }
};

}  // namespace

void reduce_segments_grad(const Operation& op, const Operands& operands, const Segments& segments,
                          const int32_t* argmax) {
  const int64_t places = segments.places.rows;
  const int64_t rows = segments.order.limit;
  if (places < rows) clear(op, operands.output, rows * operands.channels * size_of(operands.dtype));
  visit_operands(operands, argmax, [&]<class T, class L>(T, L) {
    for_each_lanes<L>(op, ceil_div(places, run_places), operands.channels, run_places,
                      SpreadSegments<T, L>{operands, segments, argmax});
  });
}

}  // namespace plait::detail::pooling::PLAIT_BACKEND
