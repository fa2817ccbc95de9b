#include "plait/permute_plan.hpp"

#include <map>

#include "core/cuda/streams.hpp"
#include "permute_arguments.hpp"

namespace plait::python {
namespace {

using detail::fail;

constexpr const char* name = "TensorPermutation";

nb::tuple tuple_of(const Dims& dims) {
  nb::list values;
  for (const int64_t value : dims) values.append(value);
  return nb::tuple(values);
}

/// Operands are arrays, or addresses. Without a device, they decide where a call runs.
class PermutationPlan {
 public:
  /// `device` is -1 for the CPU. With `letters`, the labels are characters.
  PermutationPlan(nb::handle extent_a, nb::handle mode_a, nb::handle mode_b, bool letters,
                  nb::handle dtype, nb::handle op, nb::handle out_dtype, nb::handle order,
                  bool blocking, nb::handle stream, nb::handle device) {
    const Call call(name);
    const Dims labels_a = integers_of(call, "mode_a", mode_a);
    const Dims labels_b = integers_of(call, "mode_b", mode_b);
    if (letters) detail::axes_of_modes(name, labels_a, labels_b, true);
    options_ = {call.dtype("dtype", dtype).value_or(DType::float32), operator_of(call, op),
                call.dtype("out_dtype", out_dtype),
                static_cast<MemoryOrder>(call.choice("order", order, {"F", "C"})), blocking};
    if (!stream.is_none()) stream_ = reinterpret_cast<Stream>(nb::cast<uintptr_t>(stream));
    if (!device.is_none()) {
      const int index = nb::cast<int>(device);
      device_ = index < 0 ? Device::cpu() : Device::cuda(index);
    }
    plan_.emplace(device_.value_or(Device::cpu()), integers_of(call, "extent_a", extent_a),
                  labels_a, labels_b, options_);
  }

  TensorPermutation& plan() { return *plan_; }

  void execute(nb::handle a, nb::handle b, nb::handle alpha) {
    run(a, b, alpha, [&](auto&&... arguments) { plan_->execute(arguments...); });
  }

  Completion execute_async(nb::handle a, nb::handle b, nb::handle alpha, bool cancelled) {
    std::stop_source cancel;
    if (cancelled) cancel.request_stop();
    std::optional<Completion> completion;
    run(a, b, alpha, [&](auto&&... arguments) {
      completion = plan_->execute_async(arguments..., cancel.get_token());
    });
    return *completion;
  }

  void close() {
    const auto streams = own_streams_;
    const nb::gil_scoped_release unlocked;
    plan_->close();
    for (const auto& [index, stream] : streams) Context::cuda(index, stream.get()).synchronize();
  }

 private:
  View at_address(const char* argument, nb::handle address, DType dtype) const {
    int64_t count = 1;
    for (const int64_t extent : plan_->extent_a()) count *= static_cast<uint64_t>(extent);
    uintptr_t number = 0;
    if (!nb::try_cast(address, number) || (number == 0 && count > 0)) {
      fail(name, argument, " must be an array or an address, got ", nb::repr(address).c_str());
    }
    const int alignment = size_of(dtype) / (dtype >= DType::complex64 ? 2 : 1);
    if (number % alignment != 0) {
      fail(name, argument, " must be aligned to ", alignment, " bytes, got the address ", number);
    }
    void* data = reinterpret_cast<void*>(number);
    const bool known = device_ == Device::cpu() || count == 0;
    return {data,
            dtype,
            {count},
            {1},
            known ? device_.value_or(Device::cpu()) : detail::cuda::device_holding(data)};
  }

  Context own_context(Device device) {
    if (!device.is_cuda()) return Context::cpu();
    detail::cuda::OwnedStream& stream = own_streams_[device.index()];
    if (!stream) {
      const detail::cuda::DeviceScope scope(device);
      stream = detail::cuda::make_stream(name);
    }
    return Context::cuda(device.index(), stream.get());
  }

  template <class Work>
  void run(nb::handle a, nb::handle b, nb::handle alpha, const Work& work) {
    Call call(name);
    const bool raw_a = PyLong_CheckExact(a.ptr());
    const bool raw_b = PyLong_CheckExact(b.ptr());
    const View in = raw_a ? at_address("a", a, options_.dtype) : call.input("a", a);
    const View out = raw_b ? at_address("b", b, options_.out_dtype.value_or(options_.dtype))
                           : call.writable("b", b);
    const std::complex<double> scale = alpha_of(call, alpha);
    const Device device = in.device();
    if (device != device_.value_or(device)) {
      fail(name, "a must be on the plan's device, ", *device_, ", got ", device);
    }
    if (stream_ && !device.is_cuda()) fail(name, "a plan with a stream needs a on a GPU, got cpu");
    if (stream_ || (raw_a && raw_b)) {
      const Context context =
          stream_ ? Context::cuda(device.index(), *stream_) : own_context(device);
      const nb::gil_scoped_release unlocked;
      work(context, in, out, scale);
    } else {
      call.run([&](const Context& context) { work(context, in, out, scale); });
    }
    if (!raw_b) call.wrote(b);
  }

  TensorPermutationOptions options_;
  std::optional<Device> device_;
  std::optional<Stream> stream_;
  /// By device. The GIL guards it.
  std::map<int, detail::cuda::OwnedStream> own_streams_;
  std::optional<TensorPermutation> plan_;
};

void bind_plan(nb::module_& module) {
  using Any = nb::handle;
  const auto any = nb::arg().none();
  nb::class_<Completion>(module, "Completion")
      .def("wait", &Completion::wait, nb::call_guard<nb::gil_scoped_release>())
      .def("done", &Completion::done)
      .def("cancelled", &Completion::cancelled);
  nb::class_<PermutationPlan>(module, "PermutationPlan")
      .def(nb::init<Any, Any, Any, bool, Any, Any, Any, Any, bool, Any, Any>(), any, any, any, any,
           any, any, any, any, any, any, any)
      .def("extent_a", [](PermutationPlan& plan) { return tuple_of(plan.plan().extent_a()); })
      .def("extent_b", [](PermutationPlan& plan) { return tuple_of(plan.plan().extent_b()); })
      .def("execute", &PermutationPlan::execute, any, any, any)
      .def("execute_async", &PermutationPlan::execute_async, any, any, any, any)
      .def("close", &PermutationPlan::close);
}

const Subject subject(bind_plan);

}  // namespace
}  // namespace plait::python
