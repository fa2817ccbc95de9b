#include "tracked.hpp"

namespace plait::python {
namespace {

/// What is needed of PyTorch. The handles are never released.
struct PlainTypes {
  nb::handle tensor;
  nb::handle parameter;
  nb::handle is_neg;
  const ExchangeTable* table = nullptr;
};

const PlainTypes& plain_types() {
  static PlainTypes types;  // the GIL guards it, and an import may release the GIL
  if (!types.tensor.is_valid()) {
    const nb::module_ torch = nb::module_::import_("torch");
    nb::object tensor = torch.attr("Tensor");
    types = {
        .tensor = tensor,
        .parameter = nb::object(torch.attr("nn").attr("Parameter")).release(),
        .is_neg = nb::object(tensor.attr("is_neg")).release(),
        .table = exchange_table_of(nb::getattr(tensor, "__dlpack_c_exchange_api__", nb::none()))};
    tensor.release();
  }
  return types;
}

}  // namespace

View TrackedInputs::view(const char* argument, nb::handle tensor) {
  const PlainTypes& types = plain_types();
  const nb::handle type = tensor.type();
  if (types.table != nullptr && (type.is(types.parameter) || type.is(types.tensor))) {
    nb::dlpack::dltensor described;
    if (types.table->describe(tensor.ptr(), &described) != 0) {
      PyErr_Clear();  // the call gives a clearer error
    } else if (const auto view = view_of(described); view && types.is_neg(tensor).is(Py_False)) {
      return *view;
    }
  }
  return call_.input(argument, detached_.emplace_back(tensor.attr("detach")()));
}

}  // namespace plait::python
