// Bindings of the product of two sparse matrices (SpGEMM).
#include "matmul.hpp"
#include "sparse/spgemm/plan.hpp"
#include "subjects.hpp"

namespace plait::python {
namespace {

using detail::Operation;
using detail::sparse_ops::SpgemmPlan;
using detail::sparse_ops::TensorAccess;
using nb::handle;
using sparse::Tensor;

struct Operands {
  Operands(Call& call, handle left, handle right, handle given_mask, handle settings)
      : a(tensor_input(call, "a", left)),
        b(tensor_input(call, "b", right)),
        options(product_options(call, settings)) {
    if (!given_mask.is_none()) held_mask = tensor_input(call, "mask", given_mask);
  }

  const Tensor* mask() const { return held_mask ? &*held_mask : nullptr; }

  Tensor a;
  Tensor b;
  std::optional<Tensor> held_mask;
  sparse::MatmulOptions options;
};

/// A result's pos, crd and val, its number of entries, and the names of its two types.
nb::tuple result_fields(Call& call, Array pos, Array crd, std::optional<Array> val, DType dtype) {
  const int64_t entries = crd.size();
  const char* index_type = name_of(crd.dtype());
  return nb::make_tuple(call.outputs(pos, crd, val), entries, index_type, name_of(dtype));
}

nb::tuple multiply(handle a, handle b, handle mask, handle settings) {
  Call call("matmul");
  const Operands in(call, a, b, mask, settings);
  Tensor result = call.run([&](const Context& context) {
    const Operation op(context, call.name());
    return SpgemmPlan(op, in.a, in.b, in.mask(), in.options).product(op, in.a.val(), in.b.val());
  });
  const auto take = [&](int array) { return std::move(*TensorAccess::owner(result, array)); };
  return result_fields(call, take(TensorAccess::pos(1)), take(TensorAccess::crd(1)),
                       take(TensorAccess::val(result)), result.dtype());
}

/// Raises the errors that the product would raise, and computes nothing.
void check(handle a, handle b, handle mask, handle settings) {
  Call call("Matmul");
  const Operands in(call, a, b, mask, settings);
  call.run([&](const Context& context) {
    detail::sparse_ops::checked_spgemm(Operation(context, call.name()), in.a, in.b, in.mask(),
                                       in.options);
  });
}

/// The plan of operands whose patterns are fixed. Python keeps the pattern, so that the results can
/// share it, and passes it to each run with operands of the planned patterns.
class PlannedSpgemm {
 public:
  PlannedSpgemm(handle a, handle b, handle mask, handle settings)
      : storages_(nb::make_tuple(a, b, mask)), plan_([&] {
          const Operands in(call_, a, b, mask, settings);
          return call_.run([&](const Context& context) {
            return SpgemmPlan(Operation(context, call_.name()), in.a, in.b, in.mask(), in.options);
          });
        }()) {}
  PlannedSpgemm(const PlannedSpgemm&) = delete;

  nb::tuple pattern() const {
    Call call("Matmul.plan", "a", origin_);
    auto found = call.run(
        [&](const Context& context) { return plan_.pattern(Operation(context, call.name())); });
    return result_fields(call, std::move(found.pos), std::move(found.crd), {}, plan_.dtype());
  }

  nb::object values(handle a, handle b, handle pos, handle crd) const {
    Call call("Matmul.execute", "a", origin_);
    const Tensor left = tensor_input(call, "a", a);
    const Tensor right = tensor_input(call, "b", b);
    const auto rows = detail::sparse_ops::rows_of(call.input("pos", pos), call.input("crd", crd));
    return call.output(call.run([&](const Context& context) {
      return plan_.values(Operation(context, call.name()), rows, left.val(), right.val());
    }));
  }

 private:
  /// storages_ and call_ keep alive the memory that the plan borrows.
  nb::object storages_;
  Call call_{"Matmul"};
  SpgemmPlan plan_;
  Origin origin_ = call_.origin();
};

void bind_spgemm(nb::module_& module) {
  bind(module, "spgemm", multiply, "a", "b", "mask", "settings");
  bind(module, "check_spgemm", check, "a", "b", "mask", "settings");
  module.def("has_fixed_pattern", detail::sparse_ops::has_fixed_pattern, nb::arg("format"));
  nb::class_<PlannedSpgemm> plan(module, "SpgemmPlan");
  plan.def(nb::init<handle, handle, handle, handle>(), argument("a"), argument("b"),
           argument("mask"), argument("settings"));
  bind(plan, "pattern", &PlannedSpgemm::pattern);
  bind(plan, "values", &PlannedSpgemm::values, "a", "b", "pos", "crd");
}

const Subject subject(bind_spgemm);

}  // namespace
}  // namespace plait::python
