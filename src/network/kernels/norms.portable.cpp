// The statistics of batch norm, and layer norm with its backward pass, on both devices.
#include "network/cpu/norm.hpp"
#include "network/cuda/norm.hpp"
#include "network/kernels/column_sums.hpp"
#include "primitives/loop_list.hpp"

namespace plait::detail::network::PLAIT_BACKEND {
namespace {

PLAIT_INLINE void write_coefficients(const BatchNorm& norm, const Matrix& to, int64_t channel,
                                     double mean, double variance) {
  const double inverse = 1 / square_root(variance + norm.epsilon);
  const double weight = norm.weight.data != nullptr ? read<double>(norm.weight, channel) : 1;
  const double bias = norm.bias.data != nullptr ? read<double>(norm.bias, channel) : 0;
  write(to, norm_scale * to.stride + channel, weight * inverse);
  write(to, norm_shift * to.stride + channel, bias - mean * weight * inverse);
  write(to, norm_mean * to.stride + channel, mean);
  write(to, norm_inverse_deviation * to.stride + channel, inverse);
}

PLAIT_INLINE void move_towards(const Matrix& running, int64_t channel, double value, double share) {
  write(running, channel, (1 - share) * read<double>(running, channel) + share * value);
}

struct FoldChannel {
  BatchNorm norm;
  Matrix coefficients;

  PLAIT_INLINE void operator()(int64_t c) const {
    write_coefficients(norm, coefficients, c, read<double>(norm.running_mean, c),
                       read<double>(norm.running_variance, c));
  }
};

/// The value of a channel that the sums of its moments are taken from, so that they do not cancel
/// when the mean is large. The CPU's sums are float64. A GPU's are not, and would cancel if the
/// pivot were an outlier, so there it is the median of the first, middle and last rows.
PLAIT_INLINE double pivot_of(const Matrix& x, [[maybe_unused]] int64_t rows, int64_t channel) {
#ifdef __CUDACC__
  return median(read<double>(x, channel), read<double>(x, rows / 2 * x.stride + channel),
                read<double>(x, (rows - 1) * x.stride + channel));
#else
  return read<double>(x, channel);
#endif
}

/// Writes the coefficients from the sums of `x - pivot` and of its square.
template <class Sum>
void finish_moments(const Operation& op, Shape shape, Matrix x, const BatchNorm& norm,
                    const PartSums<Sum>& parts, Matrix coefficients) {
  // A plain average reads the count in every thread, so it cannot rise in the same launch.
  const bool counts_first = norm.batches != nullptr && norm.momentum < 0;
  if (counts_first) for_each(op, 1, PLAIT_LAMBDA(int64_t) { ++*norm.batches; });
  const auto rows = static_cast<double>(shape.rows);
  for_each_total(
      op, parts, PLAIT_LAMBDA(int64_t c, double plain, double squares) {
        if (c == 0 && norm.batches != nullptr && !counts_first) ++*norm.batches;
        if (rows == 0) return write_coefficients(norm, coefficients, c, 0, 1);
        const double offset = plain / rows;
        const double mean = pivot_of(x, shape.rows, c) + offset;
        const double variance = max(squares / rows - offset * offset, 0.0);
        write_coefficients(norm, coefficients, c, mean, variance);
        if (norm.running_mean.data == nullptr) return;
        const double share = counts_first ? 1 / static_cast<double>(*norm.batches) : norm.momentum;
        move_towards(norm.running_mean, c, mean, share);
        move_towards(norm.running_variance, c, variance * rows / (rows - 1), share);
      });
}

template <class S>
void batch_coefficients_as(const Operation& op, Shape shape, Matrix x, const BatchNorm& norm,
                           Matrix coefficients) {
#ifdef __CUDACC__
  if (has_norm_kernel(shape, x)) {
    const BlockSums sums = moment_sums(op, shape, x);
    const PartSums<float> parts{sums.memory.data(), sums.parts, shape.channels};
    return finish_moments(op, shape, x, norm, parts, coefficients);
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
  finish_moments(op, shape, x, norm, sums.view, coefficients);
#else
  const Scratch<double> sums = moment_sums(op, shape, x);
  finish_moments(op, shape, x, norm, PartSums<double>{sums.data(), 1, shape.channels},
                 coefficients);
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

void batch_coefficients(const Operation& op, Shape shape, Matrix x, const BatchNorm& norm,
                        Matrix coefficients) {
  PLAIT_IN_PRECISION_OF(x.dtype, batch_coefficients_as, op, shape, x, norm, coefficients);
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
