// Loops that reduce along each row. A row belongs to a team: on a GPU some neighbouring lanes of a
// warp, which take its spans in turn, and on the CPU one thread.
#pragma once

#include <bit>

#include "network/kernels/spans.hpp"

namespace plait::detail::network::PLAIT_BACKEND {

/// One member's view of its team.
struct RowTeam {
  int64_t row;
  int64_t channels;
  int member = 0;
  /// A power of two.
  int size = 1;

  /// Calls visit(place) for each of the member's spans.
  template <class Visit>
  PLAIT_INLINE void each_span(const Visit& visit) const {
    for (int64_t first = int64_t{member} * span_size; first < channels;
         first += int64_t{size} * span_size) {
      visit(place_of(row, first, channels));
    }
  }

  /// Gives every member the combination of all their values.
  template <class S, class Combine>
  PLAIT_INLINE S reduced(S value, [[maybe_unused]] const Combine& combine) const {
#ifdef __CUDA_ARCH__
    const unsigned lanes = ~0U >> (32 - size) << (threadIdx.x % 32 - member);
    for (int step = 1; step < size; step *= 2) {
      value = combine(value, __shfl_xor_sync(lanes, value, step));
    }
#endif
    return value;
  }

  template <class S>
  PLAIT_INLINE S mean(S sum) const {
    return reduced(sum, [](S a, S b) { return a + b; }) / static_cast<S>(channels);
  }
};

template <class Body>
struct RowOfTeam {
  Body body;
  int64_t channels;
  int size_bits;

  PLAIT_INLINE void operator()(int64_t i) const {
    const int size = 1 << size_bits;
    body(RowTeam{i >> size_bits, channels, static_cast<int>(i & (size - 1)), size});
  }
  PLAIT_INLINE void operator()(Place place) const { body(RowTeam{place.row, channels}); }
};

/// Calls body(team) for every member of every row's team.
template <class Body>
void for_each_row(const Operation& op, Shape shape, const Body& body) {
#ifdef __CUDACC__
  const auto spans = static_cast<uint64_t>(ceil_div<int64_t>(shape.channels, span_size));
  const int bits = std::countr_zero(std::bit_floor(clamp<uint64_t>(spans, 1, 32)));
  for_each(op, shape.rows << bits, RowOfTeam<Body>{body, shape.channels, bits});
#else
  for_each_span(op, {shape.rows, 1}, RowOfTeam<Body>{body, shape.channels, 0}, shape.channels);
#endif
}

}  // namespace plait::detail::network::PLAIT_BACKEND
