// A batch norm's statistics and coefficients, on both devices.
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
  const auto memory = op.scratch<S>(shape.rows > 0 ? shape.channels : 0);
  const Matrix pivots{memory.data(), dtype_of<S>(), 0};
  for_each(
      op, shape.rows > 0 ? shape.channels : 0,
      PLAIT_LAMBDA(int64_t c) { write(pivots, c, totals.pivot(c)); });
  const ColumnSums<S> sums = column_sums<S>(
      op, shape, PLAIT_LAMBDA(Place place, Span<S> & plain, Span<S> & squares) {
        const Span<S> values = load<S>(x, place);
        const Span<S> pivot = load_exact<S>(pivots, place);
        PLAIT_EACH(i) {
          const S difference = values[i] - pivot[i];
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

}  // namespace plait::detail::network::PLAIT_BACKEND
