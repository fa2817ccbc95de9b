// The C interface's arrays, copies and fills.
#include "c/context.hpp"
#include "permute/permute.hpp"
#include "primitives/copy.hpp"

using namespace plait;
using namespace plait::detail;
using namespace plait::detail::c;

struct plait_opaque_array : Object {
  plait_opaque_array(Array array, SharedContext maker)
      : maker(std::move(maker)), array(std::move(array)) {}
  ~plait_opaque_array() override {
    if (maker) maker->tasks.wait();
  }

  const SharedContext maker;
  const Array array;
};

plait_array c::array_handle(Array array, SharedContext maker) {
  return make_handle<plait_opaque_array>(std::move(array), std::move(maker));
}

plait_status plait_array_create(plait_context context, plait_dtype dtype, int32_t ndim,
                                const int64_t* shape, plait_array* array) {
  return guarded(__func__, [&](const Call& call) {
    plait_array& result = call.result("array", array);
    const SharedContext place = call.object("context", context);
    const Operation op(place->context, call.name());
    result =
        array_handle(op.result(call.dtype("dtype", dtype), call.dims("shape", shape, ndim)), place);
  });
}

plait_status plait_array_tensor(plait_array array, plait_tensor* tensor) {
  return guarded(__func__, [&](const Call& call) {
    const auto held = call.object("array", array);
    const View& view = held->array;
    call.at("tensor", tensor) = {view.mutable_data(),
                                 to_c(view.device()),
                                 view.rank(),
                                 to_c(view.dtype()),
                                 view.shape().begin(),
                                 view.strides().begin(),
                                 0};
  });
}

plait_status plait_array_destroy(plait_array array) {
  return guarded(__func__, [&](const Call& call) { call.destroy("array", array); });
}

plait_status plait_copy(plait_context context, const plait_tensor* from, const plait_tensor* to) {
  return guarded(__func__, [&](const Call& call) {
    const SharedContext place = call.object("context", context);
    const View source = call.view("from", from);
    const View target = call.view("to", to);
    const Operation op(place->in_order(), call.name());
    if (target.dtype() != source.dtype()) {
      op.fail<TypeError>("to must be ", source.dtype(), ", got ", target.dtype());
    }
    if (target.shape() != source.shape()) {
      op.fail("to must have shape ", source.shape(), ", got ", target.shape());
    }
    op.expect_on_device_or_host("from", source);
    op.expect_on_device_or_host("to", target);
    if (source.device() == target.device()) {
      op.expect_on_device("from", source);
      expect_copyable(op, source, target, "to", UnaryOp::identity, {});
      copy_unchecked(op, source, target, UnaryOp::identity, {});
      return;
    }
    if (!target.is_contiguous()) {
      op.fail("to must be packed in a copy between devices, got the strides ", target.strides());
    }
    const size_t bytes = source.size() * size_of(source.dtype());
    if (source.device().is_cuda()) {
      op.read(target.mutable_data(), Packed(op, source).data(), bytes);
    } else {
      const Packed packed(Operation(Context::cpu(), op.name()), source);
      cuda::upload(op.name(), op.stream(), target.mutable_data(), packed.data(), bytes);
    }
  });
}

plait_status plait_fill_zeros(plait_context context, const plait_tensor* tensor) {
  return guarded(__func__, [&](const Call& call) {
    const SharedContext place = call.object("context", context);
    const View target = call.view("tensor", tensor);
    const Operation op(place->in_order(), call.name());
    op.expect_on_device("tensor", target);
    expect_writable(op, "tensor", target);
    copy_unchecked(op, target, target, UnaryOp::identity, {.alpha = 0});
  });
}
