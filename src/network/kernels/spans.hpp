// Spans, with which the engine's kernels are written once for both devices and all floating types.
//
// A span is a few neighbouring channels of one row, widened to the type S of the computation. On a
// GPU a thread owns one, and moves it in 16-byte accesses. On the CPU the loops over a span are
// vectorised. An array's type is looked at once for each span, so kernels are not instantiated for
// it. Past a row's last channel a span holds zeros, which are never stored.
#pragma once

#include "network/kernels/kernels.hpp"
#include "primitives/loops.hpp"

#ifdef __CUDACC__
#include "primitives/cuda/pack.cuh"
#include "primitives/fast_divmod.hpp"
#endif

// A loop of `i` over the values of a span. GCC vectorises it only if it is not unrolled before.
#ifdef __CUDACC__
#define PLAIT_EACH(i) PLAIT_UNROLL for (int i = 0; i < span_size; ++i)
#else
#define PLAIT_EACH(i) _Pragma("GCC unroll 4") for (int i = 0; i < span_size; ++i)
#endif

// Calls function<double>(...) if `dtype` is float64, and otherwise function<float>(...).
#define PLAIT_IN_PRECISION_OF(dtype, function, ...) \
  ((dtype) == DType::float64 ? function<double>(__VA_ARGS__) : function<float>(__VA_ARGS__))

namespace plait::detail::network::PLAIT_BACKEND {

#ifdef __CUDACC__
inline constexpr int span_size = 8;
#else
inline constexpr int span_size = 16;
#endif

/// Where a span lies: its row, its first channel, and how many of its channels exist.
struct Place {
  int64_t row;
  int64_t channel;
  int count;

  PLAIT_INLINE Place in_row(int64_t other) const { return {other, channel, count}; }
};

PLAIT_INLINE Place place_of(int64_t row, int64_t channel, int64_t channels) {
  const int64_t left = channels - channel;
  return {row, channel, left < span_size ? static_cast<int>(left) : span_size};
}

template <class S>
struct Span {
  S values[span_size];

  PLAIT_INLINE S& operator[](int i) { return values[i]; }
  PLAIT_INLINE S operator[](int i) const { return values[i]; }
};

template <class S, class T>
PLAIT_INLINE S widened(T value) {
#ifdef __CUDA_ARCH__
  return static_cast<S>(upcast(value));
#else
  return static_cast<S>(value);
#endif
}

template <class T, class S>
PLAIT_INLINE T narrowed(S value) {
  if constexpr (sizeof(T) > 2) {
    return static_cast<T>(value);
  } else {
#ifdef __CUDA_ARCH__
    return downcast<T>(static_cast<float>(value));
#else
    return T(static_cast<float>(value));
#endif
  }
}

template <class S, class T>
PLAIT_INLINE void load_from(const T* from, int count, Span<S>& span) {
#ifdef __CUDA_ARCH__
  if (count == span_size && is_pack_aligned(from)) {
    const auto pack = load_pack<span_size>(from);
    PLAIT_EACH(i) span[i] = widened<S>(pack.values[i]);
  } else {
    PLAIT_EACH(i) span[i] = i < count ? widened<S>(from[i]) : S{0};
  }
#else
  if (count == span_size) {
    PLAIT_EACH(i) span[i] = widened<S>(from[i]);
  } else {
    span = {};
    for (int i = 0; i < count; ++i) span[i] = widened<S>(from[i]);
  }
#endif
}

template <class S, class T>
PLAIT_INLINE void store_to(T* to, int count, const Span<S>& span) {
#ifdef __CUDA_ARCH__
  Pack<T, span_size> pack;
  PLAIT_EACH(i) pack.values[i] = narrowed<T>(span[i]);
  if (count == span_size && is_pack_aligned(to)) {
    store_pack(to, pack);
  } else {
    PLAIT_EACH(i) {
      if (i < count) to[i] = pack.values[i];
    }
  }
#else
  if (count == span_size) {
    PLAIT_EACH(i) to[i] = narrowed<T>(span[i]);
  } else {
    for (int i = 0; i < count; ++i) to[i] = narrowed<T>(span[i]);
  }
#endif
}

/// Element i of a matrix.
template <class S>
PLAIT_INLINE S read(const Matrix& matrix, int64_t i) {
  switch (matrix.dtype) {
    case DType::float32: return widened<S>(static_cast<const float*>(matrix.data)[i]);
    case DType::float16: return widened<S>(static_cast<const Float16*>(matrix.data)[i]);
    case DType::bfloat16: return widened<S>(static_cast<const BFloat16*>(matrix.data)[i]);
    default: return widened<S>(static_cast<const double*>(matrix.data)[i]);
  }
}

template <class S>
PLAIT_INLINE void write(const Matrix& matrix, int64_t i, S value) {
  switch (matrix.dtype) {
    case DType::float32: static_cast<float*>(matrix.data)[i] = narrowed<float>(value); break;
    case DType::float16: static_cast<Float16*>(matrix.data)[i] = narrowed<Float16>(value); break;
    case DType::bfloat16: static_cast<BFloat16*>(matrix.data)[i] = narrowed<BFloat16>(value); break;
    default: static_cast<double*>(matrix.data)[i] = narrowed<double>(value);
  }
}

/// Loads a span of a matrix whose type is S.
template <class S>
PLAIT_INLINE Span<S> load_exact(const Matrix& matrix, Place place) {
  Span<S> span;
  load_from(static_cast<const S*>(matrix.data) + place.row * matrix.stride + place.channel,
            place.count, span);
  return span;
}

template <class S>
PLAIT_INLINE Span<S> load(const Matrix& matrix, Place place) {
  Span<S> span;
  const int64_t first = place.row * matrix.stride + place.channel;
  if (matrix.dtype == DType::float32) {
    load_from(static_cast<const float*>(matrix.data) + first, place.count, span);
  } else if (matrix.dtype == DType::float16) {
    load_from(static_cast<const Float16*>(matrix.data) + first, place.count, span);
  } else if (matrix.dtype == DType::bfloat16) {
    load_from(static_cast<const BFloat16*>(matrix.data) + first, place.count, span);
  } else {
    load_from(static_cast<const double*>(matrix.data) + first, place.count, span);
  }
  return span;
}

/// As `load`, for a matrix that may have `one_channel`.
template <class S>
PLAIT_INLINE Span<S> load_spread(const Matrix& matrix, Place place) {
  if (!matrix.one_channel) return load<S>(matrix, place);
  const S value = read<S>(matrix, place.row * matrix.stride);
  Span<S> span;
  PLAIT_EACH(i) span[i] = value;
  return span;
}

template <class S>
PLAIT_INLINE void store(const Matrix& matrix, Place place, const Span<S>& span) {
  const int64_t first = place.row * matrix.stride + place.channel;
  if (matrix.dtype == DType::float32) {
    store_to(static_cast<float*>(matrix.data) + first, place.count, span);
  } else if (matrix.dtype == DType::float16) {
    store_to(static_cast<Float16*>(matrix.data) + first, place.count, span);
  } else if (matrix.dtype == DType::bfloat16) {
    store_to(static_cast<BFloat16*>(matrix.data) + first, place.count, span);
  } else {
    store_to(static_cast<double*>(matrix.data) + first, place.count, span);
  }
}

#ifdef __CUDACC__

/// The loop body that gives each thread one span of a run of rows.
template <class Body>
struct SpanOfThread {
  Body body;
  FastDivmod spans;
  int64_t first_row;
  int64_t channels;

  __device__ void operator()(int64_t i) const {
    const auto index = static_cast<uint32_t>(i);
    const uint32_t row = spans.divide(index);
    body(place_of(first_row + row, int64_t{index - row * spans.value} * span_size, channels));
  }
};

template <class Body>
void for_each_span(const Operation& op, Shape shape, const Body& body, int64_t = 1) {
  if (shape.channels == 0) return;
  const int64_t spans = ceil_div<int64_t>(shape.channels, span_size);
  const int64_t run = INT32_MAX / spans;  // FastDivmod takes numbers below 2^31
  for (int64_t first = 0; first < shape.rows; first += run) {
    for_each(op, min(run, shape.rows - first) * spans,
             SpanOfThread<Body>{body, FastDivmod(spans), first, shape.channels});
  }
}

#else

/// Calls body(place) for every span. `cost` is the number of spans that one call reads.
template <class Body>
void for_each_span(const Operation& op, Shape shape, const Body& body, int64_t cost = 1) {
  if (shape.channels == 0) return;
  const int64_t grain = ceil_div(4 * loop_grain, shape.channels * max<int64_t>(cost, 1));
  parallel_for(op.threads(), shape.rows, grain, [&](int64_t begin, int64_t end) {
    const Body local = body;
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t channel = 0; channel < shape.channels; channel += span_size) {
        local(place_of(row, channel, shape.channels));
      }
    }
  });
}

#endif

}  // namespace plait::detail::network::PLAIT_BACKEND
