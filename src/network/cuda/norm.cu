// The kernels of a batch norm on the GPU. Many rows take a launch for each pass. Few take one
// cooperative launch, which sums, adds up the blocks' sums and writes.
#include "network/cuda/norm.hpp"

#include <cooperative_groups.h>

#include <algorithm>

#include "network/cuda/norm_passes.cuh"
#include "network/kernels/column_sums.hpp"
#include "network/kernels/norm_totals.hpp"

namespace plait::detail::network::cuda {
namespace {

using namespace norm_passes;

template <class T>
__global__ void __launch_bounds__(threads, gpu_norm_blocks)
    moments_kernel(Shape shape, Matrix x, float* parts) {
  const Seat seat(shape);
  pdl_wait();
  pdl_launch_dependents();
  sum_moments<T>(seat, shape, x, parts);
}

template <class T>
__global__ void __launch_bounds__(threads, gpu_norm_blocks)
    apply_kernel(Shape shape, Matrix x, const __grid_constant__ Epilogue epilogue, Matrix y) {
  const Seat seat(shape);
  pdl_wait();
  apply<T>(seat, shape, x, epilogue, y);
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

template <class T>
__global__ void __launch_bounds__(threads, gpu_norm_grad_blocks)
    gradient_sums_kernel(const __grid_constant__ EpilogueGrad problem, float* parts) {
  const Seat seat(problem.shape);
  pdl_wait();
  pdl_launch_dependents();
  sum_gradients<T>(seat, problem, parts);
}

template <class T>
__global__ void __launch_bounds__(threads, gpu_norm_grad_blocks)
    input_grad_kernel(const __grid_constant__ EpilogueGrad problem, Matrix means) {
  const Seat seat(problem.shape);
  pdl_wait();
  write_input_grad<T>(seat, problem, means);
}

/// Waits for every block's part, hands each channel's sums to `totals`, and waits for that too.
template <class Totals>
__device__ __forceinline__ void add_up_in_grid(float* parts, int64_t channels,
                                               const Totals& totals) {
  cooperative_groups::this_grid().sync();
  for (int64_t first = blockIdx.x * total_columns; first < channels;
       first += gridDim.x * total_columns) {
    add_up_parts<threads>(PartSums<float>{parts, gridDim.x, channels}, first, totals);
    __syncthreads();
  }
  cooperative_groups::this_grid().sync();
}

template <class T>
__global__ void __launch_bounds__(threads, gpu_norm_blocks)
    norm_kernel(const __grid_constant__ MomentTotals totals,
                const __grid_constant__ Epilogue epilogue, Matrix y, float* parts) {
  const Seat seat(totals.shape);
  sum_moments<T>(seat, totals.shape, totals.x, parts);
  add_up_in_grid(parts, totals.shape.channels, totals);
  apply<T>(seat, totals.shape, totals.x, epilogue, y);
}

template <class T>
__global__ void __launch_bounds__(threads, gpu_norm_grad_blocks)
    norm_grad_kernel(const __grid_constant__ GradientTotals totals,
                     const __grid_constant__ EpilogueGrad rest, float* parts) {
  const Seat seat(rest.shape);
  sum_gradients<T>(seat, totals.problem, parts);
  add_up_in_grid(parts, rest.shape.channels, totals);
  write_input_grad<T>(seat, rest, totals.means);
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

/// A grid whose blocks all run at once. It has one for each few channels, if there is room.
Grid cooperative_grid(const Operation& op, Shape shape) {
  const int64_t wanted =
      max(count_blocks(op, shape, gpu_norm_min_summed_steps, 3), shape.channels / total_columns);
  return {min<int64_t>(wanted, gpu_one_launch_norm_blocks * usable_multiprocessors(op)), threads, 0,
          true};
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

bool takes_one_launch(Shape shape, Matrix x) {
  return shape.rows * shape.channels * size_of(x.dtype) <= gpu_one_launch_norm_bytes;
}

void norm_in_one_launch(const Operation& op, Shape shape, Matrix x, const BatchNorm& norm,
                        const Epilogue& epilogue, Matrix y) {
  const Grid grid = cooperative_grid(op, shape);
  const auto parts = op.scratch<float>(grid.blocks * 2 * shape.channels);
  const MomentTotals totals{shape, x, norm, epilogue.coefficients};
  visit_rows_type(x.dtype, [&]<class T>(T) {
    launch(op, norm_kernel<T>, grid, totals, epilogue, y, parts.data());
  });
}

void norm_grad_in_one_launch(const Operation& op, const EpilogueGrad& problem) {
  const int64_t channels = problem.shape.channels;
  const Grid grid = cooperative_grid(op, problem.shape);
  const auto memory = op.scratch<float>((1 + grid.blocks) * 2 * channels);
  const GradientTotals totals{problem, {memory.data(), DType::float32, channels}};
  visit_rows_type(problem.x.dtype, [&]<class T>(T) {
    launch(op, norm_grad_kernel<T>, grid, totals, after_sums(problem),
           memory.data() + 2 * channels);
  });
}

}  // namespace plait::detail::network::cuda
