// Batch norm, residual and activation as one pass, and their backward pass as two, on both devices.
#include "network/cpu/norm.hpp"
#include "network/cuda/norm.hpp"
#include "network/kernels/activations.hpp"
#include "network/kernels/column_sums.hpp"
#include "network/kernels/norm_totals.hpp"

namespace plait::detail::network::PLAIT_BACKEND {
namespace {

template <class S>
void apply_as(const Operation& op, Shape shape, Matrix x, const Epilogue& epilogue, Matrix y) {
  for_each_span(
      op, shape, PLAIT_LAMBDA(Place place) {
        Span<S> values = load<S>(x, place);
        normalize_and_add(epilogue, place, values);
        activate(epilogue.activation, values);
        store(y, place, values);
      });
}

/// The gradient of the activation's argument, which is computed again from x if need be.
template <class S>
PLAIT_INLINE Span<S> inner_gradient(const EpilogueGrad& problem, Place place, Span<S> x) {
  Span<S> grad = load<S>(problem.y_grad, place);
  if (problem.epilogue.activation.function != Function::identity) {
    if (problem.y.data != nullptr) {
      x = load<S>(problem.y, place);
    } else {
      normalize_and_add(problem.epilogue, place, x);
    }
    pull_back(problem.epilogue.activation, x, grad);
  }
  return grad;
}

template <class S>
void sum_norm_gradients(const Operation& op, const EpilogueGrad& problem, Matrix means) {
  const GradientTotals totals{problem, means};
  if (has_norm_kernel(problem)) {
    const auto sums = gradient_sums(op, problem);
#ifdef __CUDACC__
    const PartSums<float> parts{sums.memory.data(), sums.parts, problem.shape.channels};
#else
    const PartSums<double> parts{sums.data(), 1, problem.shape.channels};
#endif
    return for_each_total(op, parts, totals);
  }
  const Matrix coefficients = problem.epilogue.coefficients;
  const ColumnSums<S> sums = column_sums<S>(
      op, problem.shape, PLAIT_LAMBDA(Place place, Span<S> & plain, Span<S> & weighted) {
        const Span<S> x = load<S>(problem.x, place);
        const Span<S> grad = inner_gradient(problem, place, x);
        const Span<S> mean = load_exact<S>(coefficients, place.in_row(norm_mean));
        PLAIT_EACH(i) {
          plain[i] += grad[i];
          weighted[i] += grad[i] * (x[i] - mean[i]);
        }
      });
  for_each_total(op, sums.view, totals);
}

template <class S>
void differentiate_as(const Operation& op, const EpilogueGrad& problem) {
  const Matrix coefficients = problem.epilogue.coefficients;
  const bool centres = problem.batch_statistics && problem.x_grad.data != nullptr;
  const bool sums = centres || problem.weight_grad.data != nullptr ||
                    problem.bias_grad.data != nullptr || problem.x_grad_sum.data != nullptr;
  const bool writes_rows = problem.x_grad.data != nullptr || problem.residual_grad.data != nullptr;
#ifdef __CUDACC__
  if (sums && writes_rows && has_norm_kernel(problem) &&
      takes_one_launch(problem.shape, problem.x)) {
    return norm_grad_in_one_launch(op, problem);
  }
#endif
  const Scratch<S> memory = sums ? op.scratch<S>(2 * problem.shape.channels) : Scratch<S>{};
  const Matrix means{memory.data(), dtype_of<S>(), problem.shape.channels};
  if (sums) sum_norm_gradients<S>(op, problem, means);
  if (!writes_rows) return;
  if (has_norm_kernel(problem)) {
#ifdef __CUDACC__
    if (sums) return norm_input_grad(op, after_sums(problem), means);
#endif
    return norm_input_grad(op, problem, means);
  }
  for_each_span(
      op, problem.shape, PLAIT_LAMBDA(Place place) {
        const Span<S> x = load<S>(problem.x, place);
        Span<S> grad = inner_gradient(problem, place, x);
        if (problem.residual_grad.data != nullptr) store(problem.residual_grad, place, grad);
        if (problem.x_grad.data == nullptr) return;
        if (centres) {
          const Span<S> mean = load_exact<S>(coefficients, place.in_row(norm_mean));
          const Span<S> plain = load_exact<S>(means, place.in_row(0));
          const Span<S> weighted = load_exact<S>(means, place.in_row(1));
          PLAIT_EACH(i) grad[i] -= plain[i] + (x[i] - mean[i]) * weighted[i];
        }
        if (coefficients.data != nullptr) {
          const Span<S> scale = load_exact<S>(coefficients, place.in_row(norm_scale));
          PLAIT_EACH(i) grad[i] *= scale[i];
        }
        store(problem.x_grad, place, grad);
      });
}

}  // namespace

void apply_epilogue(const Operation& op, Shape shape, Matrix x, const Epilogue& epilogue,
                    Matrix y) {
  if (has_norm_kernel(shape, x, epilogue, y)) return apply_norm(op, shape, x, epilogue, y);
  PLAIT_IN_PRECISION_OF(y.dtype, apply_as, op, shape, x, epilogue, y);
}

void differentiate_epilogue(const Operation& op, const EpilogueGrad& problem) {
  PLAIT_IN_PRECISION_OF(problem.x.dtype, differentiate_as, op, problem);
}

}  // namespace plait::detail::network::PLAIT_BACKEND
