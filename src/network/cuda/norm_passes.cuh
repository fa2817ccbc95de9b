// A batch norm's four passes on the GPU. A thread owns one span of eight channels, and a block
// takes a few steps of consecutive rows at a time, whose loads are all in flight together.
//
// A pass that sums goes from the last row to the first, and one that writes goes the other way.
// Each then begins with the rows that the kernel before it left in the L2 cache.
#pragma once

#include "network/kernels/kernels.hpp"
#include "primitives/cuda/warp.cuh"
#include "primitives/cuda/words.cuh"

namespace plait::detail::network::cuda::norm_passes {

inline constexpr int threads = 256;
inline constexpr int span = 8;
using Floats = Pack<float, span>;

/// A thread's place in a block's step of rows. The last few threads may have none.
struct Seat {
  int spans;
  int step_rows;
  int row;
  int channel;

  __device__ explicit Seat(Shape shape)
      : spans(static_cast<int>(shape.channels / span)),
        step_rows(threads / spans),
        row(thread_id() / spans),
        channel((thread_id() - row * spans) * span) {}

  template <class T>
  __device__ Words<T> load(const Matrix& matrix, int64_t at) const {
    return Words<T>::at(static_cast<const T*>(matrix.data) + at * matrix.stride + channel);
  }
  __device__ Floats floats(const Matrix& matrix, int64_t at) const {
    return load<float>(matrix, at).words;
  }

  template <class T>
  __device__ void store(const Matrix& matrix, int64_t at, const Floats& values) const {
    Pack<T, span> pack;
#pragma unroll
    for (int c = 0; c < span; c += 2) {
      downcast_pair(values.values[c], values.values[c + 1], pack.values + c);
    }
    store_pack(static_cast<T*>(matrix.data) + at * matrix.stride + channel, pack);
  }

  /// Calls use(row, fetch(row)) for each of the thread's rows.
  template <int Steps, bool Backwards, class Fetch, class Use>
  __device__ __forceinline__ void walk(int64_t rows, const Fetch& fetch, const Use& use) const {
    if (row >= step_rows) return;
    const int batch = Steps * step_rows;
    for (int64_t first = int64_t{blockIdx.x} * batch + row; first < rows;
         first += int64_t{gridDim.x} * batch) {
      const auto row_at = [&](int step) {
        const int64_t place = min(first + step * step_rows, rows - 1);
        return Backwards ? rows - 1 - place : place;
      };
      decltype(fetch(0)) fetched[Steps];
#pragma unroll
      for (int step = 0; step < Steps; ++step) fetched[step] = fetch(row_at(step));
#pragma unroll
      for (int step = 0; step < Steps; ++step) {
        if (first + step * step_rows < rows) use(row_at(step), fetched[step]);
      }
    }
  }

  /// Adds up the block's two spans of sums over its rows, and writes them as its part.
  __device__ void write_sums(const Floats& first, const Floats& second, float* parts) const {
    __shared__ Floats of_threads[2][threads];
    of_threads[0][thread_id()] = first;
    of_threads[1][thread_id()] = second;
    __syncthreads();
    const int channels = spans * span;
    for (int i = thread_id(); i < 2 * channels; i += threads) {
      const int sum = i < channels ? 0 : 1;
      const auto* column = reinterpret_cast<const float*>(of_threads[sum]) + (i - sum * channels);
      float total = 0;
#pragma unroll 8
      for (int other = 0; other < step_rows; ++other) total += column[other * channels];
      parts[int64_t{blockIdx.x} * 2 * channels + i] = total;
    }
  }
};

/// The steps that a thread has in flight, for a pass that reads one array or several.
template <class T>
constexpr int steps_of_one = sizeof(T) == 2 ? 4 : 2;
template <class T>
constexpr int steps_of_several = sizeof(T) == 2 ? 2 : 1;

template <class T>
__device__ __forceinline__ void sum_moments(const Seat& seat, Shape shape, const Matrix& x,
                                            float* parts) {
  const Words<T> ends[] = {seat.load<T>(x, 0), seat.load<T>(x, shape.rows / 2),
                           seat.load<T>(x, shape.rows - 1)};
  Floats plain{};
  Floats squares{};
  Floats pivot;
#pragma unroll
  for (int c = 0; c < span; ++c) {
    pivot.values[c] = median(ends[0][c], ends[1][c], ends[2][c]);
  }
  seat.walk<steps_of_one<T>, true>(
      shape.rows, [&](int64_t row) { return seat.load<T>(x, row); },
      [&](int64_t, const Words<T>& values) {
#pragma unroll
        for (int c = 0; c < span; ++c) {
          const float difference = values[c] - pivot.values[c];
          plain.values[c] += difference;
          squares.values[c] = fma(difference, difference, squares.values[c]);
        }
      });
  seat.write_sums(plain, squares, parts);
}

template <class T>
struct Fetched {
  Words<T> x;
  /// The residual in the forward pass, and the result in the backward pass.
  Words<T> other;
  Words<T> grad;
};

template <class T>
__device__ __forceinline__ void apply(const Seat& seat, Shape shape, const Matrix& x,
                                      const Epilogue& epilogue, const Matrix& y) {
  const bool adds = epilogue.residual.data != nullptr;
  const bool relu = epilogue.activation.function == Function::relu;
  const Floats scale = seat.floats(epilogue.coefficients, norm_scale);
  const Floats shift = seat.floats(epilogue.coefficients, norm_shift);
  seat.walk<steps_of_one<T>, false>(
      shape.rows,
      [&](int64_t row) {
        Fetched<T> fetched{seat.load<T>(x, row), {}, {}};
        if (adds) fetched.other = seat.load<T>(epilogue.residual, row);
        return fetched;
      },
      [&](int64_t row, const Fetched<T>& fetched) {
        Floats values;
#pragma unroll
        for (int c = 0; c < span; ++c) {
          float value = fetched.x[c] * scale.values[c] + shift.values[c];
          if (adds) value += fetched.other[c];
          values.values[c] = relu && value < 0 ? 0 : value;
        }
        seat.store<T>(y, row, values);
      });
}

/// What both backward passes need for the gradient of the ReLU's argument.
template <class T>
struct InnerGradient {
  const EpilogueGrad& problem;
  const Seat& seat;
  Floats scale = seat.floats(problem.epilogue.coefficients, norm_scale);
  Floats shift = seat.floats(problem.epilogue.coefficients, norm_shift);
  Floats mean = seat.floats(problem.epilogue.coefficients, norm_mean);

  /// Fetches a row.
  __device__ Fetched<T> operator()(int64_t row) const {
    Fetched<T> fetched{seat.load<T>(problem.x, row), {}, seat.load<T>(problem.y_grad, row)};
    if (problem.y.data != nullptr) fetched.other = seat.load<T>(problem.y, row);
    return fetched;
  }

  __device__ float at(const Fetched<T>& fetched, int c) const {
    const float argument = problem.y.data != nullptr
                               ? fetched.other[c]
                               : fetched.x[c] * scale.values[c] + shift.values[c];
    const bool is_cut = problem.epilogue.activation.function == Function::relu && argument <= 0;
    return is_cut ? 0 : fetched.grad[c];
  }
};

template <class T>
__device__ __forceinline__ void sum_gradients(const Seat& seat, const EpilogueGrad& problem,
                                              float* parts) {
  const InnerGradient<T> inner{problem, seat};
  Floats plain{};
  Floats weighted{};
  seat.walk<steps_of_several<T>, true>(
      problem.shape.rows, inner, [&](int64_t row, const Fetched<T>& fetched) {
        Floats grads;
#pragma unroll
        for (int c = 0; c < span; ++c) {
          const float grad = grads.values[c] = inner.at(fetched, c);
          plain.values[c] += grad;
          weighted.values[c] = fma(grad, fetched.x[c] - inner.mean.values[c], weighted.values[c]);
        }
        if (problem.residual_grad.data != nullptr) seat.store<T>(problem.residual_grad, row, grads);
      });
  seat.write_sums(plain, weighted, parts);
}

template <class T>
__device__ __forceinline__ void write_input_grad(const Seat& seat, const EpilogueGrad& problem,
                                                 const Matrix& means) {
  const bool centres = problem.batch_statistics && problem.x_grad.data != nullptr;
  const InnerGradient<T> inner{problem, seat};
  const Floats plain = centres ? seat.floats(means, 0) : Floats{};
  const Floats weighted = centres ? seat.floats(means, 1) : Floats{};
  seat.walk<steps_of_several<T>, false>(
      problem.shape.rows, inner, [&](int64_t row, const Fetched<T>& fetched) {
        Floats grad;
#pragma unroll
        for (int c = 0; c < span; ++c) grad.values[c] = inner.at(fetched, c);
        if (problem.residual_grad.data != nullptr) seat.store<T>(problem.residual_grad, row, grad);
        if (problem.x_grad.data == nullptr) return;
#pragma unroll
        for (int c = 0; c < span; ++c) {
          const float distance = fetched.x[c] - inner.mean.values[c];
          if (centres) grad.values[c] -= fma(distance, weighted.values[c], plain.values[c]);
          grad.values[c] *= inner.scale.values[c];
        }
        seat.store<T>(problem.x_grad, row, grad);
      });
}

}  // namespace plait::detail::network::cuda::norm_passes
