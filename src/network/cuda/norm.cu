// A batch norm's four passes on the GPU. A thread owns one span of eight channels, and a block
// takes a few steps of consecutive rows at a time, whose loads are all in flight together.
//
// A pass that sums goes from the last row to the first, and one that writes goes the other way.
// Each then begins with the rows that the kernel before it left in the L2 cache.
#include "network/cuda/norm.hpp"

#include <algorithm>

#include "network/tuning.hpp"
#include "primitives/cuda/ptx/pdl.cuh"
#include "primitives/cuda/warp.cuh"
#include "primitives/cuda/words.cuh"

namespace plait::detail::network::cuda {
namespace {

constexpr int threads = 256;
constexpr int span = 8;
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
__global__ void __launch_bounds__(threads, gpu_norm_blocks)
    moments_kernel(Shape shape, Matrix x, float* parts) {
  const Seat seat(shape);
  pdl_wait();
  pdl_launch_dependents();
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
__global__ void __launch_bounds__(threads, gpu_norm_blocks)
    apply_kernel(Shape shape, Matrix x, const __grid_constant__ Epilogue epilogue, Matrix y) {
  const Seat seat(shape);
  const bool adds = epilogue.residual.data != nullptr;
  const bool relu = epilogue.activation.function == Function::relu;
  pdl_wait();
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

/// A norm by its running statistics, which each thread folds for itself.
template <class T>
__global__ void __launch_bounds__(threads, gpu_norm_blocks)
    running_kernel(Shape shape, Matrix x, const __grid_constant__ BatchNorm norm, bool relu,
                   Matrix y) {
  const Seat seat(shape);
  pdl_wait();
  const Floats mean = seat.floats(norm.running_mean, 0);
  const Floats bias = seat.floats(norm.bias, 0);
  const Floats variance = seat.floats(norm.running_variance, 0);
  Floats scale = seat.floats(norm.weight, 0);
#pragma unroll
  for (int c = 0; c < span; ++c) {
    scale.values[c] /= sqrtf(variance.values[c] + static_cast<float>(norm.epsilon));
  }
  seat.walk<steps_of_one<T>, false>(
      shape.rows, [&](int64_t row) { return seat.load<T>(x, row); },
      [&](int64_t row, const Words<T>& given) {
        Floats values;
#pragma unroll
        for (int c = 0; c < span; ++c) {
          const float value = fma(given[c] - mean.values[c], scale.values[c], bias.values[c]);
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
__global__ void __launch_bounds__(threads, gpu_norm_grad_blocks)
    gradient_sums_kernel(const __grid_constant__ EpilogueGrad problem, float* parts) {
  const Seat seat(problem.shape);
  pdl_wait();
  pdl_launch_dependents();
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
__global__ void __launch_bounds__(threads, gpu_norm_grad_blocks)
    input_grad_kernel(const __grid_constant__ EpilogueGrad problem, Matrix means) {
  const Seat seat(problem.shape);
  const bool centres = problem.batch_statistics && problem.x_grad.data != nullptr;
  pdl_wait();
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

bool is_whole(const Matrix& matrix, DType dtype) {
  return matrix.data == nullptr || (matrix.dtype == dtype && !matrix.one_channel &&
                                    matrix.stride % span == 0 && is_pack_aligned(matrix.data));
}

bool is_usual(const Epilogue& epilogue, DType dtype, std::initializer_list<Matrix> matrices) {
  const Function function = epilogue.activation.function;
  return epilogue.coefficients.data != nullptr && is_whole(epilogue.coefficients, DType::float32) &&
         (function == Function::identity || function == Function::relu) &&
         is_whole(epilogue.residual, dtype) &&
         std::ranges::all_of(matrices, [&](const Matrix& rows) { return is_whole(rows, dtype); });
}

template <class Visit>
void visit_rows_type(DType dtype, const Visit& visit) {
  if (dtype == DType::float32) return visit(float{});
  dtype == DType::float16 ? visit(Float16{}) : visit(BFloat16{});
}

/// As many blocks as run at once, but none with fewer than `steps` steps.
int64_t count_blocks(const Operation& op, Shape shape, int steps, int resident) {
  const int64_t step_rows = threads / (shape.channels / span);
  return min(ceil_div(shape.rows, steps * step_rows),
             int64_t{resident} * limits_of(op.device()).multiprocessors);
}

BlockSums allocate_sums(const Operation& op, Shape shape, int resident) {
  const int64_t parts = count_blocks(op, shape, gpu_norm_min_summed_steps, resident);
  return {op.scratch<float>(parts * 2 * shape.channels), parts};
}

}  // namespace

bool has_norm_kernel(Shape shape, Matrix x) {
  return shape.rows > 0 && shape.channels > 0 && shape.channels % span == 0 &&
         shape.channels <= threads * span && x.dtype != DType::float64 && is_whole(x, x.dtype);
}

bool has_norm_kernel(Shape shape, Matrix x, const Epilogue& epilogue, Matrix y) {
  return has_norm_kernel(shape, x) && is_usual(epilogue, x.dtype, {y});
}

bool has_norm_kernel(const EpilogueGrad& problem) {
  const bool needs_residual = problem.epilogue.residual.data != nullptr &&
                              problem.y.data == nullptr &&
                              problem.epilogue.activation.function != Function::identity;
  return has_norm_kernel(problem.shape, problem.x) && !needs_residual &&
         is_usual(problem.epilogue, problem.x.dtype,
                  {problem.y, problem.y_grad, problem.x_grad, problem.residual_grad});
}

BlockSums moment_sums(const Operation& op, Shape shape, Matrix x) {
  BlockSums sums = allocate_sums(op, shape, gpu_norm_blocks);
  visit_rows_type(x.dtype, [&]<class T>(T) {
    launch_pdl(op, moments_kernel<T>, {sums.parts, threads}, shape, x, sums.memory.data());
  });
  return sums;
}

BlockSums gradient_sums(const Operation& op, const EpilogueGrad& problem) {
  BlockSums sums = allocate_sums(op, problem.shape, gpu_norm_grad_blocks);
  visit_rows_type(problem.x.dtype, [&]<class T>(T) {
    launch_pdl(op, gradient_sums_kernel<T>, {sums.parts, threads}, problem, sums.memory.data());
  });
  return sums;
}

void apply_norm(const Operation& op, Shape shape, Matrix x, const Epilogue& epilogue, Matrix y) {
  visit_rows_type(x.dtype, [&]<class T>(T) {
    const int64_t blocks = count_blocks(op, shape, steps_of_one<T>, gpu_norm_blocks);
    launch_pdl(op, apply_kernel<T>, {blocks, threads}, shape, x, epilogue, y);
  });
}

bool try_running_norm(const Operation& op, Shape shape, Matrix x, const BatchNorm& norm, bool relu,
                      Matrix y) {
  const auto suits = [](const Matrix& vector) {
    return vector.data != nullptr && is_whole(vector, DType::float32);
  };
  if (!has_norm_kernel(shape, x) || !is_whole(y, x.dtype) || !suits(norm.weight) ||
      !suits(norm.bias) || !suits(norm.running_mean) || !suits(norm.running_variance)) {
    return false;
  }
  visit_rows_type(x.dtype, [&]<class T>(T) {
    const int64_t blocks = count_blocks(op, shape, steps_of_one<T>, gpu_norm_blocks);
    launch_pdl(op, running_kernel<T>, {blocks, threads}, shape, x, norm, relu, y);
  });
  return true;
}

void norm_input_grad(const Operation& op, const EpilogueGrad& problem, Matrix means) {
  visit_rows_type(problem.x.dtype, [&]<class T>(T) {
    const int64_t blocks =
        count_blocks(op, problem.shape, steps_of_several<T>, gpu_norm_grad_blocks);
    launch_pdl(op, input_grad_kernel<T>, {blocks, threads}, problem, means);
  });
}

}  // namespace plait::detail::network::cuda
