// Instance norm and its backward pass, on both devices. Each takes a pass that sums every cloud's
// channels, and one that writes.
#include "network/kernels/spans.hpp"
#include "network/tuning.hpp"
#include "plait/pooling.hpp"

namespace plait::detail::network::PLAIT_BACKEND {
namespace {

PLAIT_INLINE int64_t row_at(const InstanceNorm& norm, int64_t place) {
  return norm.order.data != nullptr ? norm.order[place] : place;
}

template <class S>
PLAIT_INLINE S share_of_row(const InstanceNorm& norm, int64_t cloud) {
  const int64_t rows = norm.clouds.begin(cloud + 1) - norm.clouds.begin(cloud);
  return 1 / static_cast<S>(max<int64_t>(rows, 1));
}

/// Two spans of a cloud, from a matrix [clouds, 2 C] of the type S.
template <class S>
struct SpanPair {
  Span<S> first{};
  Span<S> second{};

  static PLAIT_INLINE SpanPair of(const Matrix& matrix, int64_t cloud, Place place) {
    return {load_exact<S>(matrix, place.in_row(cloud)),
            load_exact<S>(matrix, {cloud, matrix.stride / 2 + place.channel, place.count})};
  }
  PLAIT_INLINE void store(const Matrix& matrix, Place place) const {
    S* to = static_cast<S*>(matrix.data) + place.row * matrix.stride + place.channel;
    store_to(to, place.count, first);
    store_to(to + matrix.stride / 2, place.count, second);
  }
};

/// A part is the places of one cloud within one run of instance_norm_rows_per_part. Its number is
/// the sum of those of its run and its cloud.
PLAIT_INLINE int64_t first_part(const Batches& clouds, int64_t cloud) {
  return clouds.begin(cloud) / instance_norm_rows_per_part + cloud;
}

/// Sums the terms of one span over one part. A cloud's last part also writes where its parts end.
template <class S, class Terms>
struct SumCloudPart {
  InstanceNorm norm;
  Terms terms;
  Matrix parts;
  int64_t* boundaries;

  PLAIT_INLINE void operator()(Place part) const {
    const Batches& clouds = norm.clouds;
    const auto has_begun = [&](int64_t cloud) { return first_part(clouds, cloud) <= part.row; };
    const int64_t cloud = partition_point(1, clouds.clouds, has_begun) - 1;
    if (part.channel == 0 && part.row + 1 == first_part(clouds, cloud + 1)) {
      boundaries[cloud + 1] = part.row + 1;
      if (cloud == 0) boundaries[0] = 0;
    }
    const int64_t run = (part.row - cloud) * instance_norm_rows_per_part;
    const int64_t begin = max(run, clouds.begin(cloud));
    const int64_t end = min(run + instance_norm_rows_per_part, clouds.begin(cloud + 1));
    SpanPair<S> sums;
    if (begin < end) {
      const SpanPair<S> constants = terms.constants(norm, cloud, part);
      for (int64_t place = begin; place < end; ++place) {
        terms.add(norm, constants, part.in_row(row_at(norm, place)), sums);
      }
    }
    sums.store(parts, part);
  }
};

/// Two sums over each cloud's rows for each channel, [clouds, 2 C].
template <class S, class Terms>
Array cloud_sums(const Operation& op, const InstanceNorm& norm, const Terms& terms) {
  const int64_t count = norm.shape.rows / instance_norm_rows_per_part + norm.clouds.clouds;
  const Array parts = op.scratch(dtype_of<S>(), {count, 2 * norm.shape.channels});
  const Array boundaries = op.scratch(DType::int64, {norm.clouds.clouds + 1});
  for_each_span(
      op, {count, norm.shape.channels},
      SumCloudPart<S, Terms>{norm, terms, Matrix::of(parts), boundaries.mutable_data<int64_t>()},
      instance_norm_rows_per_part);
  return segment_reduce(op.context(), parts, boundaries, Reduce::sum, {.validate = false}).values;
}

/// The terms `x - pivot` and its square, which do not cancel when the mean is large. The pivot is
/// the median of the cloud's first, middle and last rows.
template <class S>
struct MomentTerms {
  PLAIT_INLINE SpanPair<S> constants(const InstanceNorm& norm, int64_t cloud, Place place) const {
    const int64_t begin = norm.clouds.begin(cloud);
    const int64_t end = norm.clouds.begin(cloud + 1);
    if (begin >= end) return {};
    const auto at = [&](int64_t own) { return load<S>(norm.x, place.in_row(row_at(norm, own))); };
    Span<S> pivot = at(begin);
    const Span<S> middle = at((begin + end) / 2);
    const Span<S> last = at(end - 1);
    PLAIT_EACH(i) pivot[i] = median(pivot[i], middle[i], last[i]);
    return {pivot};
  }

  PLAIT_INLINE void add(const InstanceNorm& norm, const SpanPair<S>& pivot, Place place,
                        SpanPair<S>& sums) const {
    const Span<S> x = load<S>(norm.x, place);
    PLAIT_EACH(i) {
      const S difference = x[i] - pivot.first[i];
      sums.first[i] += difference;
      sums.second[i] += difference * difference;
    }
  }
};

template <class S>
PLAIT_INLINE Span<S> standardized(const InstanceNorm& norm, const SpanPair<S>& moments,
                                  Place place) {
  Span<S> values = load<S>(norm.x, place);
  PLAIT_EACH(i) values[i] = (values[i] - moments.first[i]) * moments.second[i];
  return values;
}

/// The result's gradient, and that times the standardized x.
template <class S>
struct GradientTerms {
  Matrix y_grad;

  PLAIT_INLINE SpanPair<S> constants(const InstanceNorm& norm, int64_t cloud, Place place) const {
    return SpanPair<S>::of(norm.moments, cloud, place);
  }

  PLAIT_INLINE void add(const InstanceNorm& norm, const SpanPair<S>& moments, Place place,
                        SpanPair<S>& sums) const {
    const Span<S> x = standardized(norm, moments, place);
    const Span<S> grad = load<S>(y_grad, place);
    PLAIT_EACH(i) {
      sums.first[i] += grad[i];
      sums.second[i] += grad[i] * x[i];
    }
  }
};

template <class S>
PLAIT_INLINE void store_weighted(const InstanceNorm& norm, const Matrix& bias, Span<S> values,
                                 const Matrix& to, Place place) {
  if (norm.weight.data != nullptr) {
    const Span<S> weight = load<S>(norm.weight, place.in_row(0));
    PLAIT_EACH(i) values[i] *= weight[i];
  }
  if (bias.data != nullptr) {
    const Span<S> shift = load<S>(bias, place.in_row(0));
    PLAIT_EACH(i) values[i] += shift[i];
  }
  store(to, place, values);
}

template <class S>
void normalize_as(const Operation& op, const InstanceNorm& norm, Matrix bias, double epsilon,
                  Matrix y) {
  const Array memory = cloud_sums<S>(op, norm, MomentTerms<S>{});
  const Matrix sums = Matrix::of(memory);
  for_each_span(
      op, {norm.clouds.clouds, norm.shape.channels}, PLAIT_LAMBDA(Place place) {
        const S share = share_of_row<S>(norm, place.row);
        const SpanPair<S> totals = SpanPair<S>::of(sums, place.row, place);
        SpanPair<S> moments = MomentTerms<S>{}.constants(norm, place.row, place);
        PLAIT_EACH(i) {
          const S offset = totals.first[i] * share;
          const S variance = max<S>(totals.second[i] * share - offset * offset, 0);
          moments.first[i] += offset;
          moments.second[i] = 1 / square_root(variance + static_cast<S>(epsilon));
        }
        moments.store(norm.moments, place);
      });
  for_each_span(
      op, norm.shape, PLAIT_LAMBDA(Place place) {
        const auto moments = SpanPair<S>::of(norm.moments, norm.clouds.cloud_of(place.row), place);
        place.row = row_at(norm, place.row);
        store_weighted(norm, bias, standardized(norm, moments, place), y, place);
      });
}

template <class S>
void differentiate_as(const Operation& op, const InstanceNorm& norm, Matrix y_grad,
                      const NormGrads& grads) {
  const Array memory = cloud_sums<S>(op, norm, GradientTerms<S>{y_grad});
  const Matrix sums = Matrix::of(memory);
  const Shape of_clouds{norm.clouds.clouds, norm.shape.channels};
  if (grads.bias.data != nullptr) sum_rows(op, of_clouds, sums, grads.bias);
  if (grads.weight.data != nullptr) {
    sum_rows(op, of_clouds, sums.from_channel(of_clouds.channels), grads.weight);
  }
  if (grads.x.data == nullptr) return;
  for_each_span(
      op, norm.shape, PLAIT_LAMBDA(Place place) {
        const int64_t cloud = norm.clouds.cloud_of(place.row);
        const S share = share_of_row<S>(norm, cloud);
        const auto moments = SpanPair<S>::of(norm.moments, cloud, place);
        const auto totals = SpanPair<S>::of(sums, cloud, place);
        place.row = row_at(norm, place.row);
        const Span<S> x = standardized(norm, moments, place);
        Span<S> grad = load<S>(y_grad, place);
        PLAIT_EACH(i) {
          grad[i] =
              (grad[i] - (totals.first[i] + x[i] * totals.second[i]) * share) * moments.second[i];
        }
        store_weighted(norm, {}, grad, grads.x, place);
      });
}

}  // namespace

void normalize_clouds(const Operation& op, const InstanceNorm& norm, Matrix bias, double epsilon,
                      Matrix y) {
  PLAIT_IN_PRECISION_OF(norm.moments.dtype, normalize_as, op, norm, bias, epsilon, y);
}

void differentiate_clouds(const Operation& op, const InstanceNorm& norm, Matrix y_grad,
                          const NormGrads& grads) {
  PLAIT_IN_PRECISION_OF(norm.moments.dtype, differentiate_as, op, norm, y_grad, grads);
}

}  // namespace plait::detail::network::PLAIT_BACKEND
