// The CPU's own kernels for a batch norm, alone or with a residual and a ReLU. The portable kernels
// hand such work to them, since they use the processor's widest vectors.
#pragma once

#include "network/kernels/kernels.hpp"

namespace plait::detail::network::cpu {

/// Whether the kernels below take an epilogue: it has a norm, no activation but a ReLU, and all of
/// its rows have one type.
bool has_norm_kernel(Shape shape, Matrix x, const Epilogue& epilogue, Matrix y);
bool has_norm_kernel(const EpilogueGrad& problem);

/// Returns [2, C]: the sums of `x - x[0]` and of its square.
Scratch<double> moment_sums(const Operation& op, Shape shape, Matrix x);
/// Returns [2, C]: with g for the gradient of the ReLU's argument, the sums of g and of
/// `g * (x - mean)`.
Scratch<double> gradient_sums(const Operation& op, const EpilogueGrad& problem);

/// As apply_epilogue.
void apply_norm(const Operation& op, Shape shape, Matrix x, const Epilogue& epilogue, Matrix y);
/// Writes the gradients of x and of the residual. `means` is [2, C], in the coefficients' type, and
/// is read only with batch statistics.
void norm_input_grad(const Operation& op, const EpilogueGrad& problem, Matrix means);

/// The rows of one thread.
struct RowRange {
  int64_t begin;
  int64_t end;
};

/// The same for some rows, on the calling thread. The sums are added to `sums`.
template <class Isa>
struct NormKernels {
  static void add_moments(RowRange rows, int64_t channels, Matrix x, double* sums);
  static void add_gradients(RowRange rows, const EpilogueGrad& problem, double* sums);
  static void apply(RowRange rows, int64_t channels, Matrix x, const Epilogue& epilogue, Matrix y);
  static void input_grad(RowRange rows, const EpilogueGrad& problem, Matrix means);
};

}  // namespace plait::detail::network::cpu
