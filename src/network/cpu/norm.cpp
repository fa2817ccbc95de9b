// Deals the rows of a batch norm to threads, in blocks that only the shape decides.
#include "network/cpu/norm.hpp"

#include <algorithm>

#include "network/tuning.hpp"
#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/parallel.hpp"

namespace plait::detail::network::cpu {
namespace {

using detail::cpu::parallel_for;
using detail::cpu::visit_isa;

bool is_usual(const Epilogue& epilogue, DType dtype, std::initializer_list<Matrix> matrices) {
  const Function function = epilogue.activation.function;
  const auto is_alike = [&](const Matrix& matrix) {
    return matrix.data == nullptr || (matrix.dtype == dtype && !matrix.one_channel);
  };
  return epilogue.coefficients.data != nullptr &&
         epilogue.coefficients.dtype == precision_of(dtype) &&
         (function == Function::identity || function == Function::relu) &&
         is_alike(epilogue.residual) && std::ranges::all_of(matrices, is_alike);
}

int64_t rows_per_thread(Shape shape) {
  return ceil_div(cpu_norm_values_per_thread, max<int64_t>(shape.channels, 1));
}

/// Calls body(kernels, rows) for runs of rows.
template <class Body>
void for_each_run(const Operation& op, Shape shape, const Body& body) {
  parallel_for(op.threads(), shape.rows, rows_per_thread(shape), [&](int64_t begin, int64_t end) {
    visit_isa([&]<class Isa>(Isa) { body(NormKernels<Isa>{}, RowRange{begin, end}); });
  });
}

/// Calls add(kernels, rows, sums) for each block of rows, and adds up the blocks in their order.
template <class Add>
Scratch<double> summed_blocks(const Operation& op, Shape shape, const Add& add) {
  const int64_t blocks = ceil_div(shape.rows, cpu_norm_rows_per_block);
  const int64_t width = 2 * shape.channels;
  Scratch<double> memory = op.scratch<double>(max<int64_t>(blocks, 1) * width);
  double* sums = memory.data();
  std::fill_n(sums, max<int64_t>(blocks, 1) * width, 0.0);
  const int64_t grain = ceil_div(rows_per_thread(shape), cpu_norm_rows_per_block);
  parallel_for(op.threads(), blocks, grain, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      const int64_t first = block * cpu_norm_rows_per_block;
      const RowRange rows{first, min(first + cpu_norm_rows_per_block, shape.rows)};
      visit_isa([&]<class Isa>(Isa) { add(NormKernels<Isa>{}, rows, sums + block * width); });
    }
  });
  for (int64_t block = 1; block < blocks; ++block) {
    for (int64_t i = 0; i < width; ++i) sums[i] += sums[block * width + i];
  }
  return memory;
}

}  // namespace

bool has_norm_kernel(Shape, Matrix x, const Epilogue& epilogue, Matrix y) {
  return is_usual(epilogue, x.dtype, {x, y});
}

bool has_norm_kernel(const EpilogueGrad& problem) {
  return is_usual(problem.epilogue, problem.x.dtype,
                  {problem.x, problem.y, problem.y_grad, problem.x_grad, problem.residual_grad});
}

Scratch<double> moment_sums(const Operation& op, Shape shape, Matrix x) {
  return summed_blocks(op, shape, [&](auto kernels, RowRange rows, double* sums) {
    decltype(kernels)::add_moments(rows, shape.channels, x, sums);
  });
}

Scratch<double> gradient_sums(const Operation& op, const EpilogueGrad& problem) {
  return summed_blocks(op, problem.shape, [&](auto kernels, RowRange rows, double* sums) {
    decltype(kernels)::add_gradients(rows, problem, sums);
  });
}

void apply_norm(const Operation& op, Shape shape, Matrix x, const Epilogue& epilogue, Matrix y) {
  for_each_run(op, shape, [&](auto kernels, RowRange rows) {
    decltype(kernels)::apply(rows, shape.channels, x, epilogue, y);
  });
}

void norm_input_grad(const Operation& op, const EpilogueGrad& problem, Matrix means) {
  for_each_run(op, problem.shape, [&](auto kernels, RowRange rows) {
    decltype(kernels)::input_grad(rows, problem, means);
  });
}

}  // namespace plait::detail::network::cpu
