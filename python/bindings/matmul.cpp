// Bindings of the product of a sparse tensor and a dense array (SpMV and SpMM).
#include "plait/matmul.hpp"

#include <nanobind/stl/complex.h>

#include <mutex>

#include "sparse.hpp"
#include "sparse/matmul/check.hpp"
#include "subjects.hpp"

namespace plait::python {
namespace {

using nb::handle;
using Complex = std::complex<double>;

sparse::MatmulOptions options_of(const Call& call, Complex alpha, Complex beta, bool transpose_a,
                                 handle semiring) {
  return {alpha, beta, transpose_a,
          static_cast<sparse::Semiring>(
              call.choice("semiring", semiring, {"plus_times", "min_plus", "max_plus", "or_and"}))};
}

/// Returns the new array that work(context) makes or, if `c` is given, c after work(context, c).
template <class Work>
nb::object into(Call& call, handle c, const Work& work) {
  if (c.is_none()) return call.output(call.run(work));
  const View target = call.writable("c", c);
  call.run([&](const Context& context) { work(context, target); });
  call.wrote(c);
  return nb::borrow(c);
}

nb::object multiply(handle a, handle b, handle c, Complex alpha, Complex beta, bool transpose_a,
                    handle semiring) {
  Call call("matmul");
  const sparse::Tensor left = tensor_input(call, "a", a);
  const View right = call.input("b", b);
  const auto options = options_of(call, alpha, beta, transpose_a, semiring);
  return into(call, c, [&](const Context& context, const auto&... target) {
    return sparse::matmul(context, left, right, target..., options);
  });
}

/// Raises the errors that the product would raise, and computes nothing.
void check(handle a, handle b, handle c, Complex alpha, Complex beta, bool transpose_a,
           handle semiring) {
  Call call("Matmul");
  const sparse::Tensor left = tensor_input(call, "a", a);
  const View right = call.input("b", b);
  const auto target = c.is_none() ? std::nullopt : std::optional(call.writable("c", c));
  const auto options = options_of(call, alpha, beta, transpose_a, semiring);
  call.run([&](const Context& context) {
    detail::sparse_ops::check_matmul(detail::Operation(context, call.name()), left, right, target,
                                     options);
  });
}

/// A sparse::Matmul that keeps the Python arrays of `a` alive.
class ProductPlan {
 public:
  ProductPlan(handle a, handle b, Complex alpha, Complex beta, bool transpose_a, handle semiring)
      : a_(nb::borrow(a)), val_(a.attr("arrays")[nb::int_(-1)]), plan_([&] {
          const sparse::Tensor left = tensor_input(call_, "a", a);
          values_ = left.val();
          const View right = call_.input("b", b);
          const auto options = options_of(call_, alpha, beta, transpose_a, semiring);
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
  bind(module, "matmul", multiply, "a", "b", "c", nb::kw_only(), "alpha", "beta", "transpose_a",
       "semiring");
  bind(module, "check_matmul", check, "a", "b", "c", nb::kw_only(), "alpha", "beta", "transpose_a",
       "semiring");
  nb::class_<ProductPlan>(module, "MatmulPlan")
      .def(nb::init<handle, handle, Complex, Complex, bool, handle>(), argument("a"), argument("b"),
           nb::kw_only(), argument("alpha"), argument("beta"), argument("transpose_a"),
           argument("semiring"))
      .def("execute", &ProductPlan::execute, argument("b"), argument("c"));
}

const Subject subject(bind_matmul);

}  // namespace
}  // namespace plait::python
