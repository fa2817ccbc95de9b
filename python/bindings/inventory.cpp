// What `plait doctor` prints about CUDA.
#include "core/cuda/inventory.hpp"

#include "subjects.hpp"

namespace plait::python {
namespace {

/// The build's description, or None without CUDA, and a list of the devices'.
nb::tuple cuda_inventory() {
  nb::list devices;
#if PLAIT_HAS_CUDA
  for (int device = 0; device < cuda_device_count(); ++device) {
    devices.append(detail::cuda::describe_device(device).c_str());
  }
  return nb::make_tuple(detail::cuda::describe_build().c_str(), devices);
#else
  return nb::make_tuple(nb::none(), devices);
#endif
}

const Subject subject([](nb::module_& module) { module.def("cuda_inventory", cuda_inventory); });

}  // namespace
}  // namespace plait::python
