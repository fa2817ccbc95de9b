// The statistics of batch norm, and layer norm with its backward pass, on both devices.
#include "network/cpu/norm.hpp"
#include "network/cuda/norm.hpp"
#include "network/kernels/column_sums.hpp"
#include "network/kernels/norm_totals.hpp"
#include "primitives/loop_list.hpp"

namespace plait::detail::network::PLAIT_BACKEND {
namespace {

struct FoldChannel {
  BatchNorm norm;
  Matrix coefficients;

  PLAIT_INLINE void operator()(int64_t c) const {
    write_coefficients(norm, coefficients, c, read<double>(norm.running_mean, c),
                       read<double>(norm.running_variance, c));
  }
};

template <class S>
void sum_moments(const Operation& op, const MomentTotals& totals) {
  const Shape shape = totals.shape;
  const Matrix x = totals.x;
#ifdef __CUDACC__
  if (has_norm_kernel(shape, x)) {
    const BlockSums sums = moment_sums(op, shape, x);
    const PartSums<float> parts{sums.memory.data(), sums.parts, shape.channels};
    return for_each_total(op, parts, totals);
  }
  const ColumnSums<S> sums = column_sums<S>(
      op, shape, PLAIT_LAMBDA(Place place, Span<S> & plain, Span<S> & squares) {
        const Span<S> values = load<S>(x, place);
        const Span<S> first = load<S>(x, place.in_row(0));
        const Span<S> middle = load<S>(x, place.in_row(shape.rows / 2));
        const Span<S> last = load<S>(x, place.in_row(shape.rows - 1));
        PLAIT_EACH(i) {
          const S difference = values[i] - median(first[i], middle[i], last[i]);
          plain[i] += difference;
          squares[i] += difference * difference;
        }
      });
  for_each_total(op, sums.view, totals);
#else
  const Scratch<double> sums = moment_sums(op, shape, x);
  for_each_total(op, PartSums<double>{sums.data(), 1, shape.channels}, totals);
#endif
}

/// The sum of a span's first `count` values.
template <class S>
PLAIT_INLINE S total_of(const Span<S>& span, int count) {
  S total = 0;
  PLAIT_EACH(i) total += i < count ? span[i] : S{0};
  return total;
}

/// A span of x, less its row's mean and over its deviation.
template <class S>
PLAIT_INLINE Span<S> standardized(const LayerNorm& norm, Place place) {
  const S* moments = static_cast<const S*>(norm.moments.data) + 2 * place.row;
  const S mean = moments[0];
  const S inverse = moments[1];
  Span<S> values = load<S>(norm.x, place);
  PLAIT_EACH(i) values[i] = (values[i] - mean) * inverse;
  return values;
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
  const int64_t channels = norm.shape.channels;
  S* moments = static_cast<S*>(norm.moments.data);
  for_each_row(
      op, norm.shape, PLAIT_LAMBDA(int64_t row) {
        S sum = 0;
        for (int64_t channel = 0; channel < channels; channel += span_size) {
          const Place place = place_of(row, channel, channels);
          sum += total_of(load<S>(norm.x, place), place.count);
        }
        const S mean = sum / static_cast<S>(channels);
        S squares = 0;
        for (int64_t channel = 0; channel < channels; channel += span_size) {
          const Place place = place_of(row, channel, channels);
          Span<S> values = load<S>(norm.x, place);
          PLAIT_EACH(i) values[i] = (values[i] - mean) * (values[i] - mean);
          squares += total_of(values, place.count);
        }
        moments[2 * row] = mean;
        moments[2 * row + 1] =
            1 / square_root(squares / static_cast<S>(channels) + static_cast<S>(epsilon));
      });
  for_each_span(
      op, norm.shape, PLAIT_LAMBDA(Place place) {
        Span<S> values = standardized<S>(norm, place);
        apply_weight(norm, place, values);
        if (bias.data != nullptr) {
          const Span<S> shift = load<S>(bias, place.in_row(0));
          PLAIT_EACH(i) values[i] += shift[i];
        }
        store(y, place, values);
      });
}

template <class S>
void row_gradient_as(const Operation& op, const LayerNorm& norm, Matrix y_grad, Matrix x_grad) {
  const int64_t channels = norm.shape.channels;
  const S* moments = static_cast<const S*>(norm.moments.data);
  const auto memory = op.scratch<S>(2 * norm.shape.rows);
  S* means = memory.data();
  for_each_row(
      op, norm.shape, PLAIT_LAMBDA(int64_t row) {
        S plain = 0;
        S weighted = 0;
        for (int64_t channel = 0; channel < channels; channel += span_size) {
          const Place place = place_of(row, channel, channels);
          const Span<S> x = standardized<S>(norm, place);
          Span<S> grad = load<S>(y_grad, place);
          apply_weight(norm, place, grad);
          plain += total_of(grad, place.count);
          PLAIT_EACH(i) grad[i] *= x[i];
          weighted += total_of(grad, place.count);
        }
        means[2 * row] = plain / static_cast<S>(channels);
        means[2 * row + 1] = weighted / static_cast<S>(channels);
      });
  for_each_span(
      op, norm.shape, PLAIT_LAMBDA(Place place) {
        const Span<S> x = standardized<S>(norm, place);
        Span<S> grad = load<S>(y_grad, place);
        apply_weight(norm, place, grad);
        const S plain = means[2 * place.row];
        const S weighted = means[2 * place.row + 1];
        const S inverse = moments[2 * place.row + 1];
        PLAIT_EACH(i) grad[i] = (grad[i] - plain - x[i] * weighted) * inverse;
        store(x_grad, place, grad);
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

void running_coefficients(const Operation& op, std::span<const Fold> folds) {
  LoopList<FoldChannel> loops;
  for (const Fold& fold : folds) loops.add(fold.channels, {fold.norm, fold.coefficients});
  loops.run(op);
}

void normalize_by_batch(const Operation& op, Shape shape, Matrix x, const BatchNorm& norm,
                        const Epilogue& epilogue, Matrix y) {
  const MomentTotals totals{shape, x, norm, epilogue.coefficients};
  if (totals.reads_count()) for_each(op, 1, PLAIT_LAMBDA(int64_t) { ++*norm.batches; });
#ifdef __CUDACC__
  if (has_norm_kernel(shape, x, epilogue, y) && takes_one_launch(shape, x)) {
    return norm_in_one_launch(op, shape, x, norm, epilogue, y);
  }
#endif
  PLAIT_IN_PRECISION_OF(x.dtype, sum_moments, op, totals);
  apply_epilogue(op, shape, x, epilogue, y);
}

void normalize_rows(const Operation& op, const LayerNorm& norm, Matrix bias, double epsilon,
                    Matrix y) {
  PLAIT_IN_PRECISION_OF(norm.moments.dtype, normalize_as, op, norm, bias, epsilon, y);
}

void differentiate_rows(const Operation& op, const LayerNorm& norm, Matrix y_grad, Matrix x_grad,
                        Matrix weight_grad, Matrix bias_grad) {
  const DType dtype = norm.moments.dtype;
  if (x_grad.data != nullptr)
    PLAIT_IN_PRECISION_OF(dtype, row_gradient_as, op, norm, y_grad, x_grad);
  if (weight_grad.data == nullptr && bias_grad.data == nullptr) return;
  PLAIT_IN_PRECISION_OF(dtype, vector_gradients_as, op, norm, y_grad, weight_grad, bias_grad);
}

}  // namespace plait::detail::network::PLAIT_BACKEND
