// The entry points of pooling over a kernel map and over segments, and of their gradients.
#include "plait/pooling.hpp"

#include "pooling/arguments.hpp"
#include "primitives/clouds.hpp"

namespace plait {
namespace detail::pooling {
namespace {

/// Checks features or their gradient, and returns their number of rows.
int64_t checked_rows(const Operation& op, const char* name, const View& features) {
  if (!is_floating(features.dtype())) {
    op.fail<TypeError>(name, " must be float16, bfloat16, float32 or float64, got ",
                       features.dtype());
  }
  op.expect_rank(name, features, 2, "[N, C]");
  op.expect_on_device(name, features);
  return features.shape()[0];
}

void expect_grad_rows(const Operation& op, const View& output_grad, int64_t rows, const char* of) {
  if (checked_rows(op, "output_grad", output_grad) != rows) {
    op.fail("output_grad must have a row for each of the ", rows, ' ', of, ", got shape ",
            output_grad.shape());
  }
}

Packed checked_argmax(const Operation& op, const std::optional<View>& argmax, Reduce reduce,
                      const View& output_grad) {
  if (argmax.has_value() != (reduce == Reduce::max)) {
    op.fail("argmax must be given for the maximum, and for no other reduction");
  }
  if (!argmax) return {};
  if (argmax->dtype() != DType::int32) {
    op.fail<TypeError>("argmax must be int32, got ", argmax->dtype());
  }
  if (argmax->shape() != output_grad.shape()) {
    op.fail("argmax must have the shape of output_grad, ", output_grad.shape(), ", got ",
            argmax->shape());
  }
  op.expect_on_device("argmax", *argmax);
  return {op, *argmax};
}

/// A kernel map with its weights, checked and packed.
class WindowsArgument {
 public:
  WindowsArgument(const Operation& op, const View& kernel_map, int64_t sources, Reduce reduce,
                  const std::optional<View>& weights, DType features)
      : map_(op, "kernel_map", kernel_map, sources) {
    if (reduce != Reduce::sum && reduce != Reduce::mean && reduce != Reduce::max) {
      op.fail("reduce must be sum, mean or max");
    }
    op.expect_rank("kernel_map", kernel_map, 2, "[K, T]");
    if (weights) {
      const DType wanted = features == DType::float64 ? DType::float64 : DType::float32;
      if (reduce != Reduce::sum) op.fail("weights can be given only for a sum");
      if (weights->dtype() != wanted) {
        op.fail<TypeError>("weights must be ", wanted, " beside ", features, " features, got ",
                           weights->dtype());
      }
      if (weights->shape() != kernel_map.shape()) {
        op.fail("weights must have the shape of kernel_map, ", kernel_map.shape(), ", got ",
                weights->shape());
      }
      op.expect_on_device("weights", *weights);
      weights_ = Packed(op, *weights);
    }
    windows_ = {map_.numbers(), checked_count(op, "taps", kernel_map.shape()[0]),
                checked_count(op, "targets", kernel_map.shape()[1]), weights_.data()};
  }

  const Windows& windows() const { return windows_; }

 private:
  RowNumbersArgument map_;
  Packed weights_;
  Windows windows_{};
};

/// The boundaries of segments with the order of their rows, checked and packed.
class SegmentsArgument {
 public:
  SegmentsArgument(const Operation& op, const View& boundaries, int64_t rows, Reduce reduce,
                   const SegmentOptions& options)
      : order_(op, "order", options.order, rows) {
    if (reduce > Reduce::first) op.fail("reduce must be sum, mean, max or first");
    if (options.order) op.expect_rank("order", *options.order, 1, "[P]");
    const int64_t places = options.order ? options.order->size() : rows;
    if (places > rows) op.fail("order must name at most the ", rows, " rows, got ", places);
    op.expect_index_type("boundaries", boundaries.dtype());
    op.expect_rank("boundaries", boundaries, 1, "[S + 1]");
    segments_ = {{{}, 0, 0}, order_.numbers()};
    if (boundaries.size() == 1 && places == 0) return;
    const BatchArgument& batch = boundaries_.emplace(op, "boundaries", boundaries, places);
    segments_.places = batch.batches();
    if (!options.validate) return;
    batch.check(op);
    order_.expect_distinct_rows(op);
  }

  const Segments& segments() const { return segments_; }
  int64_t count() const { return segments_.places.clouds; }

 private:
  RowNumbersArgument order_;
  std::optional<BatchArgument> boundaries_;
  Segments segments_{};
};

Operands operands_of(const Packed& input, const Array& output, Reduce reduce) {
  return {input.data(), output.mutable_data(), output.dtype(), output.shape()[1], reduce};
}

}  // namespace
}  // namespace detail::pooling

Pooled sparse_pool(const Context& context, const View& features, const View& kernel_map,
                   Reduce reduce, const PoolOptions& options) {
  PLAIT_USING_SUBJECT(pooling);
  const Operation op(context, "sparse_pool");
  const WindowsArgument map(op, kernel_map, checked_rows(op, "features", features), reduce,
                            options.weights, features.dtype());
  const Packed input(op, features);
  Operands operands{input.data(), nullptr, features.dtype(), features.shape()[1], reduce};
  int32_t* argmax = nullptr;
  Pooled result = allocate_result(op, map.windows().targets,
                                  reduce == Reduce::max && options.keep_argmax, operands, argmax);
  PLAIT_ON_DEVICE(pool_windows, op, operands, map.windows(), argmax);
  return result;
}

Array sparse_pool_grad(const Context& context, const View& output_grad, const View& kernel_map,
                       int64_t num_sources, Reduce reduce, const std::optional<View>& argmax,
                       const PoolOptions& options) {
  PLAIT_USING_SUBJECT(pooling);
  const Operation op(context, "sparse_pool_grad");
  const WindowsArgument map(op, kernel_map, num_sources, reduce, options.weights,
                            output_grad.dtype());
  expect_grad_rows(op, output_grad, map.windows().targets, "targets");
  const Packed taps = checked_argmax(op, argmax, reduce, output_grad);
  const Packed input(op, output_grad);
  Array result = op.result(output_grad.dtype(), {num_sources, output_grad.shape()[1]});
  PLAIT_ON_DEVICE(pool_windows_grad, op, operands_of(input, result, reduce), map.windows(),
                  static_cast<const int32_t*>(taps.data()));
  return result;
}

Pooled segment_reduce(const Context& context, const View& features, const View& boundaries,
                      Reduce reduce, const SegmentOptions& options) {
  PLAIT_USING_SUBJECT(pooling);
  const Operation op(context, "segment_reduce");
  const SegmentsArgument argument(op, boundaries, checked_rows(op, "features", features), reduce,
                                  options);
  const Packed input(op, features);
  const Operands operands{input.data(), nullptr, features.dtype(), features.shape()[1], reduce};
  return PLAIT_ON_DEVICE(reduce_segments, op, operands, argument.segments(),
                         reduce == Reduce::max && options.keep_argmax);
}

Array segment_reduce_grad(const Context& context, const View& output_grad, const View& boundaries,
                          int64_t rows, Reduce reduce, const std::optional<View>& argmax,
                          const SegmentOptions& options) {
  PLAIT_USING_SUBJECT(pooling);
  const Operation op(context, "segment_reduce_grad");
  const SegmentsArgument argument(op, boundaries, rows, reduce, options);
  expect_grad_rows(op, output_grad, argument.count(), "segments");
  const Packed winners = checked_argmax(op, argmax, reduce, output_grad);
  const Packed input(op, output_grad);
  Array result = op.result(output_grad.dtype(), {rows, output_grad.shape()[1]});
  PLAIT_ON_DEVICE(reduce_segments_grad, op, operands_of(input, result, reduce), argument.segments(),
                  static_cast<const int32_t*>(winners.data()));
  return result;
}

}  // namespace plait
