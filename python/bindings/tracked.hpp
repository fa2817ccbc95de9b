// Views of the tensors of a call whose derivative the caller itself gives to autograd.
#pragma once

#include "call.hpp"

namespace plait::python {

/// Views PyTorch's tensors and parameters as they are now, whether or not they require a gradient.
/// It spares a network the `detach` of each weight. It must outlive its views.
class TrackedInputs {
 public:
  /// The call must get an input of its own, which decides its library and device. The operation
  /// must check that these views lie on that device.
  explicit TrackedInputs(Call& call) : call_(call) {}

  View view(const char* argument, nb::handle tensor);
  std::optional<View> optional_view(const char* argument, nb::handle tensor) {
    return tensor.is_none() ? std::nullopt : std::optional(view(argument, tensor));
  }

 private:
  Call& call_;
  std::vector<nb::object> detached_;
};

}  // namespace plait::python
