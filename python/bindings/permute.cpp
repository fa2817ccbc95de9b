// Bindings of permute, and of TensorPermutation, which plans one permutation for many calls.
#include "permute/permute.hpp"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "core/cuda/streams.hpp"
#include "permute/operator_names.hpp"
#include "plait/permute_plan.hpp"
#include "subjects.hpp"

namespace plait::python {
namespace {

using detail::Factors;
using detail::fail;

/// The text of a string. It is empty for any other value, and for a string that UTF-8 cannot hold.
std::string text_of(nb::handle value) {
  std::string text;
  nb::try_cast(value, text);
  return text;
}

/// The element-wise operator of a name such as "relu".
UnaryOp operator_of(const Call& call, nb::handle name) {
  if (const auto op = detail::operator_named(text_of(name))) return *op;
  std::string names;
  for (int number = 0; number <= UINT8_MAX; ++number) {
    const char* known = detail::operator_name(static_cast<UnaryOp>(number));
    if (known != nullptr) names.append(known).append(", ");
  }
  fail(call.name(), "op must be one of ", names, "got ", nb::repr(name).c_str());
}

/// A factor. A plain int or float takes no call of Python, during which a GPU would be idle.
std::complex<double> factor_of(const Call& call, const char* argument, nb::handle value) {
  if (PyFloat_CheckExact(value.ptr())) return PyFloat_AsDouble(value.ptr());
  if (int32_t whole = 0; PyLong_CheckExact(value.ptr()) && nb::try_cast(value, whole)) return whole;
  return call.complex(argument, value);
}

/// The order of the axes, given as integers or as text such as "nchw->nhwc".
Dims axes_of(const Call& call, nb::handle axes, int rank) {
  if (!nb::isinstance<nb::str>(axes)) return call.integers("axes", axes);
  std::string text = text_of(axes);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const auto labels = [&](std::string_view part) {
    const auto is_label = [](unsigned char c) { return c < 128 && std::isalnum(c) != 0; };
    if (arrow == std::string::npos || part.size() > Dims::max_rank ||
        !std::ranges::all_of(part, is_label)) {
      fail(call.name(), "axes must be integers, or letters such as 'nchw->nhwc', got ",
           nb::repr(axes).c_str());
    }
    Dims dims;
    for (const char letter : part) dims.push_back(letter);
    return dims;
  };
  const Dims mode_a = labels(text.substr(0, arrow));
  const Dims mode_b = labels(text.substr(arrow + 2));
  if (mode_a.size() != rank) {
    fail(call.name(), "axes must name each of the ", rank, " axes of a, got ",
         nb::repr(axes).c_str());
  }
  return detail::axes_of_modes(call.name(), mode_a, mode_b, true);
}

nb::object permute(nb::handle a, nb::handle axes, nb::handle alpha, nb::handle beta, nb::handle op,
                   nb::handle dtype, nb::handle out) {
  Call call("permute");
  const View input = call.input("a", a);
  const Dims order = axes_of(call, axes, input.rank());
  const PermuteOptions options{factor_of(call, "alpha", alpha), operator_of(call, op),
                               call.dtype("dtype", dtype), factor_of(call, "beta", beta)};
  if (out.is_none()) {
    return call.output(call.run(
        [&](const Context& context) { return plait::permute(context, input, order, options); }));
  }
  const View output = call.writable("out", out);
  call.run([&](const Context& context) { plait::permute(context, input, order, output, options); });
  call.wrote(out);
  return nb::borrow(out);
}

constexpr const char* plan_name = "TensorPermutation";

/// A TensorPermutation whose operands are arrays or raw addresses. If it has no device of its own,
/// the operands decide where each call runs.
class PermutationPlan {
 public:
  /// `device` is None, a GPU's number, or -1 for the CPU. `letters` says that the modes are the
  /// codes of characters, which errors then print as such.
  PermutationPlan(nb::handle extent_a, nb::handle mode_a, nb::handle mode_b, bool letters,
                  nb::handle dtype, nb::handle op, nb::handle out_dtype, nb::handle order,
                  bool blocking, nb::handle stream, nb::handle device) {
    const Call call(plan_name);
    const Dims labels_a = call.integers("mode_a", mode_a);
    const Dims labels_b = call.integers("mode_b", mode_b);
    if (letters) detail::axes_of_modes(plan_name, labels_a, labels_b, true);
    options_ = {call.dtype("dtype", dtype).value_or(DType::float32), operator_of(call, op),
                call.dtype("out_dtype", out_dtype),
                static_cast<MemoryOrder>(call.choice("order", order, {"F", "C"})), blocking};
    if (!stream.is_none()) stream_ = reinterpret_cast<Stream>(nb::cast<uintptr_t>(stream));
    if (!device.is_none()) {
      const int index = nb::cast<int>(device);
      device_ = index < 0 ? Device::cpu() : Device::cuda(index);
    }
    plan_.emplace(device_.value_or(Device::cpu()), call.integers("extent_a", extent_a), labels_a,
                  labels_b, options_);
  }

  TensorPermutation& plan() { return *plan_; }

  void execute(nb::handle a, nb::handle b, nb::handle alpha, nb::handle beta) {
    run(a, b, alpha, beta,
        [&](const Context& context, const View& in, const View& out, const Factors& factors) {
          plan_->execute(context, in, out, factors.alpha, factors.beta);
        });
  }

  Completion execute_async(nb::handle a, nb::handle b, nb::handle alpha, nb::handle beta,
                           bool cancelled) {
    std::stop_source cancel;
    if (cancelled) cancel.request_stop();
    std::optional<Completion> completion;
    run(a, b, alpha, beta,
        [&](const Context& context, const View& in, const View& out, const Factors& factors) {
          completion = plan_->execute_async(context, in, out, factors.alpha, cancel.get_token(),
                                            factors.beta);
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
  /// A flat view of the whole tensor at a raw address.
  View at_address(const char* argument, nb::handle address, DType dtype) const {
    int64_t count = 1;
    for (const int64_t extent : plan_->extent_a()) count *= static_cast<uint64_t>(extent);
    uintptr_t number = 0;
    if (!nb::try_cast(address, number) || (number == 0 && count > 0)) {
      fail(plan_name, argument, " must be an array or an address, got ", nb::repr(address).c_str());
    }
    const int alignment = size_of(dtype) / (dtype >= DType::complex64 ? 2 : 1);
    if (number % alignment != 0) {
      fail(plan_name, argument, " must be aligned to ", alignment, " bytes, got the address ",
           number);
    }
    void* data = reinterpret_cast<void*>(number);
    const bool known = device_ == Device::cpu() || count == 0;
    return {data,
            dtype,
            {count},
            {1},
            known ? device_.value_or(Device::cpu()) : detail::cuda::device_holding(data)};
  }

  /// The context for raw addresses, which bring no library's stream. It uses a stream of the plan.
  Context own_context(Device device) {
    if (!device.is_cuda()) return Context::cpu();
    detail::cuda::OwnedStream& stream = own_streams_[device.index()];
    if (!stream) {
      const detail::cuda::DeviceScope scope(device);
      stream = detail::cuda::make_stream(plan_name);
    }
    return Context::cuda(device.index(), stream.get());
  }

  /// Calls work(context, a, b, factors) without the GIL, on the stream that suits the operands.
  template <class Work>
  void run(nb::handle a, nb::handle b, nb::handle alpha, nb::handle beta, const Work& work) {
    Call call(plan_name);
    const bool raw_a = PyLong_CheckExact(a.ptr());
    const bool raw_b = PyLong_CheckExact(b.ptr());
    const View in = raw_a ? at_address("a", a, options_.dtype) : call.input("a", a);
    const View out = raw_b ? at_address("b", b, options_.out_dtype.value_or(options_.dtype))
                           : call.writable("b", b);
    const Factors factors{factor_of(call, "alpha", alpha), factor_of(call, "beta", beta)};
    const Device device = in.device();
    if (device != device_.value_or(device)) {
      fail(plan_name, "a must be on the plan's device, ", *device_, ", got ", device);
    }
    if (stream_ && !device.is_cuda())
      fail(plan_name, "a plan with a stream needs a on a GPU, got cpu");
    if (stream_ || (raw_a && raw_b)) {
      const Context context =
          stream_ ? Context::cuda(device.index(), *stream_) : own_context(device);
      const nb::gil_scoped_release unlocked;
      work(context, in, out, factors);
    } else {
      call.run([&](const Context& context) { work(context, in, out, factors); });
    }
    if (!raw_b) call.wrote(b);
  }

  TensorPermutationOptions options_;
  std::optional<Device> device_;
  std::optional<Stream> stream_;
  /// The plan's own stream on each GPU, by the GPU's number. The GIL guards the map.
  std::map<int, detail::cuda::OwnedStream> own_streams_;
  std::optional<TensorPermutation> plan_;
};

void bind_permute(nb::module_& module) {
  using Any = nb::handle;
  bind(module, "permute", permute, "a", "axes", nb::kw_only(), "alpha", "beta", "op", "dtype",
       "out");
  nb::class_<Completion>(module, "Completion")
      .def("wait", &Completion::wait, nb::call_guard<nb::gil_scoped_release>())
      .def("done", &Completion::done)
      .def("cancelled", &Completion::cancelled);
  nb::class_<PermutationPlan>(module, "PermutationPlan")
      .def(nb::init<Any, Any, Any, bool, Any, Any, Any, Any, bool, Any, Any>(), nb::kw_only(),
           argument("extent_a"), argument("mode_a"), argument("mode_b"), argument("letters"),
           argument("dtype"), argument("op"), argument("out_dtype"), argument("order"),
           argument("blocking"), argument("stream"), argument("device"))
      .def("extent_a", [](PermutationPlan& plan) { return tuple_of(plan.plan().extent_a()); })
      .def("extent_b", [](PermutationPlan& plan) { return tuple_of(plan.plan().extent_b()); })
      .def("execute", &PermutationPlan::execute, argument("a"), argument("b"), nb::kw_only(),
           argument("alpha"), argument("beta"))
      .def("execute_async", &PermutationPlan::execute_async, argument("a"), argument("b"),
           nb::kw_only(), argument("alpha"), argument("beta"), argument("cancelled"))
      .def("close", &PermutationPlan::close);
}

const Subject subject(bind_permute);

}  // namespace
}  // namespace plait::python
