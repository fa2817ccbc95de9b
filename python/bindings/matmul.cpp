// Bindings of the product of a sparse tensor and a dense array (SpMV and SpMM).
#include "plait/matmul.hpp"

#include <nanobind/stl/complex.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <mutex>

#include "core/cuda/streams.hpp"
#include "matmul.hpp"
#include "sparse/matmul/check.hpp"
#include "sparse/tensor/tensor.hpp"
#include "subjects.hpp"

namespace plait::python {
namespace {

using nb::handle;

/// Returns the new array that work(context) makes or, if `c` is given, c after work(context, c).
template <class Work>
nb::object into(Call& call, handle c, const Work& work) {
  if (c.is_none()) return call.output(call.run(work));
  const View target = call.writable("c", c);
  call.run([&](const Context& context) { work(context, target); });
  call.wrote(c);
  return nb::borrow(c);
}

nb::object multiply_by(Call& call, const sparse::Tensor& left, const View& right, handle c,
                       handle settings) {
  const auto options = product_options(call, settings);
  return into(call, c, [&](const Context& context, const auto&... target) {
    return sparse::matmul(context, left, right, target..., options);
  });
}

nb::object multiply(handle a, handle b, handle c, handle settings) {
  Call call("matmul");
  const sparse::Tensor left = tensor_input(call, "a", a);
  // NumPy's vectors need no detour through Python.
  const bool in_numpy = is_numpy_array(b) && is_numpy_array(a.attr("arrays")[nb::int_(-1)]);
  const std::optional<View> vector = in_numpy ? flat_view(b) : std::nullopt;
  if (vector && is_numpy_array(c) && c.attr("flags").attr("writeable").is(Py_True)) {
    if (const std::optional<View> flat = flat_view(c)) {
      const View target(const_cast<void*>(flat->data()), flat->dtype(), flat->shape(),
                        flat->strides(), flat->device());
      const auto options = product_options(call, settings);
      call.run([&](const Context& context) { matmul(context, left, *vector, target, options); });
      return nb::borrow(c);
    }
  }
  return multiply_by(call, left, vector ? *vector : call.input("b", b), c, settings);
}

/// The product of SciPy's CSR or CSC arrays, which are read in place after one quick check. It is
/// None if they need more than that: a cast, a copy or an error message.
nb::object multiply_compressed(handle pos, handle crd, handle val, handle shape, bool by_rows,
                               handle b, handle c, handle settings) {
  PLAIT_USING_SUBJECT(sparse_ops);
  Call call("matmul");
  const std::optional<View> arrays[] = {flat_view(pos), flat_view(crd), flat_view(val)};
  if (!arrays[0] || !arrays[1] || !arrays[2]) return nb::none();
  const View& offsets = *arrays[0];
  const View& indices = *arrays[1];
  const View& values = *arrays[2];
  const Dims extents = call.integers("a", shape);
  if (extents.size() != 2 || !is_index(offsets.dtype()) || indices.dtype() != offsets.dtype() ||
      !(is_index(values.dtype()) || values.dtype() >= DType::float16) ||
      offsets.size() - 1 != extents[by_rows ? 0 : 1] || indices.size() != values.size()) {
    return nb::none();
  }
  const View right = call.input("b", b);
  const int64_t inner = extents[by_rows ? 1 : 0];
  const bool is_safe = call.run([&](const Context& context) {
    return cpu::rows_are_in_range(Operation(context, call.name()), offsets, indices, inner);
  });
  if (!is_safe) return nb::none();
  static const TensorFormat formats[] = {NamedFormats::CSC(), NamedFormats::CSR()};
  Tensor left =
      TensorAccess::blank(formats[by_rows ? 1 : 0], extents, offsets.dtype(), Device::cpu());
  TensorAccess::borrow(left, TensorAccess::pos(1), offsets);
  TensorAccess::borrow(left, TensorAccess::crd(1), indices);
  TensorAccess::borrow(left, TensorAccess::val(left), values);
  return multiply_by(call, left, right, c, settings);
}

/// The stream on which a call with this GPU array would run, or None while a graph captures it.
std::optional<uintptr_t> uncaptured_stream(handle array) {
  Call call("matmul");
  call.input("a", array);
  return call.run([&](const Context& context) -> std::optional<uintptr_t> {
    const detail::Operation op(context, call.name());
    if (detail::cuda::is_capturing(op.name(), op.stream())) return {};
    return reinterpret_cast<uintptr_t>(op.stream());
  });
}

/// Raises the errors that the product would raise, and computes nothing.
void check(const std::string& operation, handle a, handle b, handle c, handle settings) {
  Call call(operation.c_str());
  const sparse::Tensor left = tensor_input(call, "a", a);
  const View right = call.input("b", b);
  const auto target = c.is_none() ? std::nullopt : std::optional(call.writable("c", c));
  const auto options = product_options(call, settings);
  call.run([&](const Context& context) {
    detail::sparse_ops::check_matmul(detail::Operation(context, call.name()), left, right, target,
                                     options);
  });
}

/// A sparse::Matmul that keeps the Python arrays of `a` alive.
class ProductPlan {
 public:
  ProductPlan(handle a, handle b, handle settings)
      : a_(nb::borrow(a)), val_(a.attr("arrays")[nb::int_(-1)]), plan_([&] {
          const sparse::Tensor left = tensor_input(call_, "a", a);
          values_ = left.val();
          const View right = call_.input("b", b);
          const auto options = product_options(call_, settings);
          return call_.run([&](const Context& context) {
            return sparse::Matmul(context, left, right, options);
          });
        }()) {}

  /// The product, or None if the values of `a` have left the memory that was planned for, as
  /// PyTorch's resize_ and set_ can make them.
  nb::object execute(handle b, handle c) {
    Call call("Matmul.execute", "a", origin_);
    const View values = call.input("a", val_);
    if (values.data() != values_.data() || values.dtype() != values_.dtype() ||
        values.shape() != values_.shape() || !values.is_contiguous()) {
      return nb::none();
    }
    const View right = call.input("b", b);
    return into(call, c, [&](const Context& context, const auto&... target) {
      const std::scoped_lock lock(mutex_);
      return plan_.execute(context, right, target...);
    });
  }

 private:
  /// a_, val_ and call_ keep alive the memory that the plan borrows.
  nb::object a_;
  nb::object val_;
  Call call_{"Matmul"};
  View values_;
  sparse::Matmul plan_;
  Origin origin_ = call_.origin();
  std::mutex mutex_;
};

void bind_matmul(nb::module_& module) {
  bind(module, "matmul", multiply, "a", "b", "c", "settings");
  bind(module, "matmul_compressed", multiply_compressed, "pos", "crd", "val", "shape", "by_rows",
       "b", "c", "settings");
  bind(module, "check_matmul", check, "operation", "a", "b", "c", "settings");
  bind(module, "uncaptured_stream", uncaptured_stream, "array");
  nb::class_<ProductPlan>(module, "MatmulPlan")
      .def(nb::init<handle, handle, handle>(), argument("a"), argument("b"), argument("settings"))
      .def("execute", &ProductPlan::execute, argument("b"), argument("c"));
}

const Subject subject(bind_matmul);

}  // namespace

sparse::MatmulOptions product_options(const Call& call, handle settings) {
  enum Field : std::uint8_t { alpha, beta, transpose_a, conjugate_a, semiring };  // as in Settings
  const auto fields = nb::cast<nb::tuple>(settings);
  const auto at = [&](size_t field) -> handle { return fields[field]; };
  return {.alpha = nb::cast<std::complex<double>>(at(alpha)),
          .beta = nb::cast<std::complex<double>>(at(beta)),
          .transpose_a = nb::cast<bool>(at(transpose_a)),
          .semiring = static_cast<sparse::Semiring>(call.choice(
              "semiring", at(semiring), {"plus_times", "min_plus", "max_plus", "or_and"})),
          .conjugate_a = nb::cast<bool>(at(conjugate_a))};
}

}  // namespace plait::python
