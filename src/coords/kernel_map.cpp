// The entry points query_sorted_index_with_offsets and kernel_offsets.
#include <algorithm>

#include "coords/arguments.hpp"
#include "coords/map_problem.hpp"
#include "plait/coordinates.hpp"
#include "primitives/clouds.hpp"

namespace plait {
namespace detail::coords {
namespace {

/// Checks that sources and targets agree in type, dimensions and number of clouds.
void expect_alike(const Operation& op, const CloudsArgument& sources,
                  const CloudsArgument& targets) {
  const Clouds& a = sources.clouds();
  const Clouds& b = targets.clouds();
  if (a.dtype != b.dtype) {
    op.fail<TypeError>("sources and targets must have one type, got ", a.dtype, " and ", b.dtype);
  }
  if (a.dims != b.dims) {
    op.fail("sources and targets must have the same dimensions, got ", a.dims, " and ", b.dims);
  }
  const std::optional<DType> source_type = sources.batch().dtype();
  const std::optional<DType> target_type = targets.batch().dtype();
  if (!source_type && !target_type) return;
  if (!source_type || !target_type) {
    op.fail("give both source_batch_dims and target_batch_dims, or neither");
  }
  if (source_type != target_type) {
    op.fail<TypeError>("source_batch_dims and target_batch_dims must have one type, got ",
                       *source_type, " and ", *target_type);
  }
  if (a.batches.clouds != b.batches.clouds) {
    op.fail("source_batch_dims and target_batch_dims must describe the same number of clouds, got ",
            a.batches.clouds, " and ", b.batches.clouds);
  }
}

}  // namespace
}  // namespace detail::coords

Array query_sorted_index_with_offsets(const Context& context, const View& sources,
                                      const View& targets, const View& offsets,
                                      const QueryOptions& options) {
  PLAIT_USING_SUBJECT(coords);
  const Operation op(context, "query_sorted_index_with_offsets");
  const CloudsArgument from(op, "sources", sources, "source_batch_dims", options.source_batch_dims);
  const CloudsArgument to(op, "targets", targets, "target_batch_dims", options.target_batch_dims);
  expect_alike(op, from, to);
  op.expect_index_type("offsets", offsets.dtype());
  op.expect_rank("offsets", offsets, 2, "[K, D]");
  op.expect_on_device_or_host("offsets", offsets);
  if (offsets.shape()[1] != to.clouds().dims) {
    op.fail("offsets must have the coordinates' ", to.clouds().dims, " dimensions, got shape ",
            offsets.shape());
  }
  const DType dtype = options.index_dtype.value_or(to.batch().dtype().value_or(targets.dtype()));
  op.expect_index_type("index_dtype", dtype);
  if (from.clouds().count() - 1 > largest_integer(dtype)) {
    op.fail("index_dtype must hold the numbers of ", from.clouds().count(), " sources, got ",
            dtype);
  }

  Array map = op.result(dtype, {offsets.shape()[0], to.clouds().count()});
  const bool is_inline = op.device().is_cuda() && !offsets.device().is_cuda() &&
                         offsets.dtype() == DType::int32 && offsets.is_contiguous() &&
                         offsets.size() <= MapProblem::max_inline_values;
  const Packed packed = is_inline ? Packed() : Packed(op, offsets);
  if (options.validate) PLAIT_ON_DEVICE(check_clouds, op, {.sorted = true}, from, &to);
  if (map.size() == 0) return map;
  MapProblem problem{from.clouds(),
                     to.clouds(),
                     {packed.data(), offsets.dtype() == DType::int64},
                     offsets.shape()[0],
                     sink_of(map)};
  if (is_inline) std::copy_n(offsets.data<int32_t>(), offsets.size(), problem.inline_offsets);
  PLAIT_ON_DEVICE(build_kernel_map, op, problem);
  return map;
}

Array kernel_offsets(int ndim, const Dims& kernel_size, const OffsetOptions& options) {
  PLAIT_USING_SUBJECT(coords);
  const Operation op(Context::cpu(), "kernel_offsets");
  if (ndim < 1 || ndim > max_dims) op.fail("ndim must be from 1 to ", max_dims, ", got ", ndim);
  const auto sizes = positive_for_each_axis(op, "kernel_size", kernel_size, ndim);
  const auto strides = positive_for_each_axis(op, "stride", options.stride, ndim);
  const auto dilations = positive_for_each_axis(op, "dilation", options.dilation, ndim);

  int64_t volume = 1;
  for (int axis = 0; axis < ndim; ++axis) {
    int64_t reach = sizes[axis] / 2;
    if (__builtin_mul_overflow(reach, strides[axis], &reach) ||
        __builtin_mul_overflow(reach, dilations[axis], &reach) || reach > INT32_MAX) {
      op.fail("offsets must fit int32, but axis ", axis, " has kernel_size ", sizes[axis],
              ", stride ", strides[axis], " and dilation ", dilations[axis]);
    }
    if (__builtin_mul_overflow(volume, sizes[axis], &volume)) {
      op.fail<MemoryError>("kernel_size ", kernel_size, " has over 2^63 offsets");
    }
  }

  const bool first_fastest = options.layout == OffsetLayout::minkowski ||
                             (options.layout == OffsetLayout::torchsparse && volume % 2 == 1);
  Array result = op.result(DType::int32, {volume, ndim});
  auto* offset = result.mutable_data<int32_t>();
  for (int64_t k = 0; k < volume; ++k, offset += ndim) {
    int64_t rest = k;
    for (int i = 0; i < ndim; ++i) {
      const int axis = first_fastest ? i : ndim - 1 - i;
      const int64_t tap = rest % sizes[axis] - (sizes[axis] - 1) / 2;
      offset[axis] = static_cast<int32_t>(tap * strides[axis] * dilations[axis]);
      rest /= sizes[axis];
    }
  }
  return result;
}

}  // namespace plait
