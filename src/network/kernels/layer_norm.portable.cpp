// Layer norm and its backward pass, on both devices. A team reads its row several times, and all
// but the first come from the cache.
#include "network/kernels/column_sums.hpp"
#include "network/kernels/row_teams.hpp"

namespace plait::detail::network::PLAIT_BACKEND {
namespace {

/// The sum of a span's first `count` values.
template <class S>
PLAIT_INLINE S total_of(const Span<S>& span, int count) {
  S total = 0;
  PLAIT_EACH(i) total += i < count ? span[i] : S{0};
  return total;
}

/// A span of x, less `mean` and times `inverse`.
template <class S>
PLAIT_INLINE Span<S> standardized(const LayerNorm& norm, Place place, S mean, S inverse) {
  Span<S> values = load<S>(norm.x, place);
  PLAIT_EACH(i) values[i] = (values[i] - mean) * inverse;
  return values;
}

/// The same, by the moments that the forward pass kept.
template <class S>
PLAIT_INLINE Span<S> standardized(const LayerNorm& norm, Place place) {
  const S* moments = static_cast<const S*>(norm.moments.data) + 2 * place.row;
  return standardized(norm, place, moments[0], moments[1]);
}

template <class S>
PLAIT_INLINE void apply_weight(const LayerNorm& norm, Place place, Span<S>& values) {
  if (norm.weight.data == nullptr) return;
  const Span<S> weight = load<S>(norm.weight, place.in_row(0));
  PLAIT_EACH(i) values[i] *= weight[i];
}

template <class S>
void normalize_as(const Operation& op, const LayerNorm& norm, Matrix bias, double epsilon,
                  Matrix y) {
  S* moments = static_cast<S*>(norm.moments.data);
  for_each_row(
      op, norm.shape, PLAIT_LAMBDA(RowTeam team) {
        S sum = 0;
        team.each_span([&](Place place) { sum += total_of(load<S>(norm.x, place), place.count); });
        const S mean = team.mean(sum);
        S squares = 0;
        team.each_span([&](Place place) {
          Span<S> values = load<S>(norm.x, place);
          PLAIT_EACH(i) values[i] = (values[i] - mean) * (values[i] - mean);
          squares += total_of(values, place.count);
        });
        const S inverse = 1 / square_root(team.mean(squares) + static_cast<S>(epsilon));
        if (team.member == 0) {
          moments[2 * team.row] = mean;
          moments[2 * team.row + 1] = inverse;
        }
        team.each_span([&](Place place) {
          Span<S> values = standardized(norm, place, mean, inverse);
          apply_weight(norm, place, values);
          if (bias.data != nullptr) {
            const Span<S> shift = load<S>(bias, place.in_row(0));
            PLAIT_EACH(i) values[i] += shift[i];
          }
          store(y, place, values);
        });
      });
}

template <class S>
void row_gradient_as(const Operation& op, const LayerNorm& norm, Matrix y_grad, Matrix x_grad) {
  const S* moments = static_cast<const S*>(norm.moments.data);
  for_each_row(
      op, norm.shape, PLAIT_LAMBDA(RowTeam team) {
        S plain = 0;
        S weighted = 0;
        team.each_span([&](Place place) {
          const Span<S> x = standardized<S>(norm, place);
          Span<S> grad = load<S>(y_grad, place);
          apply_weight(norm, place, grad);
          plain += total_of(grad, place.count);
          PLAIT_EACH(i) grad[i] *= x[i];
          weighted += total_of(grad, place.count);
        });
        plain = team.mean(plain);
        weighted = team.mean(weighted);
        const S inverse = moments[2 * team.row + 1];
        team.each_span([&](Place place) {
          const Span<S> x = standardized<S>(norm, place);
          Span<S> grad = load<S>(y_grad, place);
          apply_weight(norm, place, grad);
          PLAIT_EACH(i) grad[i] = (grad[i] - plain - x[i] * weighted) * inverse;
          store(x_grad, place, grad);
        });
      });
}

template <class S>
void vector_gradients_as(const Operation& op, const LayerNorm& norm, Matrix y_grad,
                         Matrix weight_grad, Matrix bias_grad) {
  const ColumnSums<S> sums = column_sums<S>(
      op, norm.shape, PLAIT_LAMBDA(Place place, Span<S> & plain, Span<S> & weighted) {
        const Span<S> x = standardized<S>(norm, place);
        const Span<S> grad = load<S>(y_grad, place);
        PLAIT_EACH(i) {
          plain[i] += grad[i];
          weighted[i] += grad[i] * x[i];
        }
      });
  for_each_total(
      op, sums.view, PLAIT_LAMBDA(int64_t c, double plain, double weighted) {
        if (bias_grad.data != nullptr) write(bias_grad, c, plain);
        if (weight_grad.data != nullptr) write(weight_grad, c, weighted);
      });
}

}  // namespace

void normalize_rows(const Operation& op, const LayerNorm& norm, Matrix bias, double epsilon,
                    Matrix y) {
  PLAIT_IN_PRECISION_OF(norm.moments.dtype, normalize_as, op, norm, bias, epsilon, y);
}

void differentiate_rows(const Operation& op, const LayerNorm& norm, Matrix y_grad,
                        const NormGrads& grads) {
  const DType dtype = norm.moments.dtype;
  if (grads.x.data != nullptr) {
    PLAIT_IN_PRECISION_OF(dtype, row_gradient_as, op, norm, y_grad, grads.x);
  }
  if (grads.weight.data == nullptr && grads.bias.data == nullptr) return;
  PLAIT_IN_PRECISION_OF(dtype, vector_gradients_as, op, norm, y_grad, grads.weight, grads.bias);
}

}  // namespace plait::detail::network::PLAIT_BACKEND
