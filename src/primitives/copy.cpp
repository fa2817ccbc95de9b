// Packed, Array::copy_of and to_host: copies within a device, and between the host and a GPU.
#include "primitives/copy.hpp"

namespace plait {
namespace detail {
namespace {

size_t bytes_of(const View& view) { return view.size() * size_of(view.dtype()); }

void copy_into(const Operation& op, const View& source, const Array& to) {
  if (source.device() == op.device()) {
    PLAIT_ON_DEVICE(copy_strided, op, source, to.mutable_data());
    return;
  }
  const Packed staged(Operation(Context::cpu(), op.name()), source);
  cuda::upload(op.name(), op.stream(), to.mutable_data(), staged.data(), bytes_of(source));
}

}  // namespace

Packed::Packed(const Operation& op, const View& source) : data_(source.data()) {
  if (source.device() == op.device() && source.is_contiguous()) return;
  copy_ = op.scratch(source.dtype(), source.shape());
  copy_into(op, source, copy_);
  data_ = copy_.data();
}

}  // namespace detail

Array Array::copy_of(const Context& context, const View& source) {
  const detail::Operation op(context, "Array::copy_of");
  op.expect_on_device_or_host("source", source);
  Array result = op.result(source.dtype(), source.shape());
  detail::copy_into(op, source, result);
  return result;
}

Array to_host(const Context& context, const View& source) {
  const detail::Operation op(context, "to_host");
  op.expect_on_device("source", source);
  const detail::Operation host(Context::cpu().with_allocator(context.allocator()), op.name());
  Array result = host.result(source.dtype(), source.shape());
  op.read(result.mutable_data(), detail::Packed(op, source).data(), detail::bytes_of(source));
  return result;
}

}  // namespace plait
