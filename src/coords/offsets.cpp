#include "coords/arguments.hpp"
#include "plait/coordinates.hpp"

namespace plait {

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
