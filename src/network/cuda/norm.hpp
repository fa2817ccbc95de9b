// The GPU's own kernels for a batch norm, alone or with a residual and a ReLU. The portable kernels
// hand such work to them, since they keep a thread's coefficients in registers.
#pragma once

#include "network/kernels/kernels.hpp"

namespace plait::detail::network::cuda {

/// Whether the kernels below take some rows: they have one type other than float64, and are whole,
/// aligned spans. An epilogue must have a norm, and no activation but a ReLU.
bool has_norm_kernel(Shape shape, Matrix x);
bool has_norm_kernel(Shape shape, Matrix x, const Epilogue& epilogue, Matrix y);
bool has_norm_kernel(const EpilogueGrad& problem);

/// Two sums for each channel and block, [parts, 2, C].
struct BlockSums {
  Scratch<float> memory;
  int64_t parts;
};

/// Sums `x - pivot` and its square. The pivot is the median of the first, middle and last rows.
BlockSums moment_sums(const Operation& op, Shape shape, Matrix x);
/// With g for the gradient of the ReLU's argument, sums g and `g * (x - mean)`. It also writes g as
/// any residual's gradient.
BlockSums gradient_sums(const Operation& op, const EpilogueGrad& problem);
/// What is then left to do. It reads that g, in place of the two arrays that g was made from.
inline EpilogueGrad after_sums(EpilogueGrad problem) {
  if (problem.residual_grad.data == nullptr) return problem;
  problem.y_grad = problem.residual_grad;
  problem.y = problem.residual_grad = {};
  problem.epilogue = {.coefficients = problem.epilogue.coefficients};
  return problem;
}

/// As apply_epilogue.
void apply_norm(const Operation& op, Shape shape, Matrix x, const Epilogue& epilogue, Matrix y);
/// Normalizes by the running statistics in one launch, if the rows suit and the norm has four
/// float32 vectors. It returns whether it did.
bool try_running_norm(const Operation& op, Shape shape, Matrix x, const BatchNorm& norm, bool relu,
                      Matrix y);
/// Writes the gradients of x and of the residual. `means` is [2, C], and is read only with batch
/// statistics.
void norm_input_grad(const Operation& op, const EpilogueGrad& problem, Matrix means);

/// Whether the rows are so few that launches would take longer than the passes over them.
bool takes_one_launch(Shape shape, Matrix x);
/// As normalize_by_batch and differentiate_epilogue, each in one cooperative launch.
void norm_in_one_launch(const Operation& op, Shape shape, Matrix x, const BatchNorm& norm,
                        const Epilogue& epilogue, Matrix y);
void norm_grad_in_one_launch(const Operation& op, const EpilogueGrad& problem);

}  // namespace plait::detail::network::cuda
