#include <plait/plait.hpp>

int main() {
  const std::int32_t rows[] = {1, 0, 0, 5, -1, 7};
  const auto context =
      plait::cuda_device_count() > 0 ? plait::Context::cuda() : plait::Context::cpu();
  const plait::Array cells = plait::Array::copy_of(context, plait::View(rows, {3, 2}));
  const plait::Array order = plait::to_host(context, plait::arg_sort_coordinates(context, cells));
  return order.data<std::int32_t>()[0] == 2 && order.data<std::int32_t>()[2] == 0 ? 0 : 1;
}
