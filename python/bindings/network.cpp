// Bindings of Network, which runs a saved network.
#include "plait/network.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/message.hpp"
#include "subjects.hpp"

namespace plait::python {
namespace {

using nb::handle;

constexpr const char* name = "Network";

/// The weights come from Plait's own allocator, so one network serves every array library.
void load(Network* self, handle content, int device, handle dtype, bool tf32) {
  Call call(name);
  const View bytes = call.input("the file", content);
  const NetworkOptions options{call.dtype("dtype", dtype), tf32};
  call.run([&](const Context& host) {
    const Context context = device < 0 ? Context::cpu() : Context::cuda(device);
    if (!bytes.is_contiguous() || host.device().is_cuda()) {
      throw ValueError("Network: the file's bytes must be packed, in host memory");
    }
    const std::span span(bytes.data<std::uint8_t>(), static_cast<std::size_t>(bytes.size()));
    new (self) Network(context, std::as_bytes(span), options);
  });
}

nb::dict describe(const Network& network) {
  const NetworkInfo& info = network.info();
  nb::list results;
  for (const NetworkResultInfo& result : info.results) {
    results.append(nb::make_tuple(result.level, result.channels, name_of(result.dtype)));
  }
  const auto encoded = [](const std::vector<std::string>& names) {
    nb::list list;
    for (const std::string& text : names) list.append(nb::bytes(text.data(), text.size()));
    return list;
  };
  nb::dict facts;
  facts["axes"] = info.axes;
  facts["channels"] = info.channels;
  facts["stride"] = info.stride;
  facts["spatial_shape"] = info.spatial_shape;
  facts["voxel_size"] = info.voxel_size;
  facts["columns"] = encoded(info.columns);
  facts["classes"] = encoded(info.classes);
  facts["results"] = results;
  return facts;
}

/// C++ would upload host arrays, but their library could not hold the results.
View first_input(Call& call, const Network& network, const char* argument, handle array) {
  const View view = call.input(argument, array);
  if (view.device() != network.device()) {
    detail::fail(name, argument, " must be on the network's device, ", network.device(), ", got ",
                 view.device());
  }
  return view;
}

NetworkRunOptions options_of(Call& call, handle batch_dims, handle result_dtype) {
  return {call.optional_small_input("batch_dims", batch_dims),
          call.dtype("result_dtype", result_dtype)};
}

nb::list list_of(Call& call, std::vector<NetworkResult>& results) {
  nb::list list;
  for (NetworkResult& result : results) {
    list.append(call.outputs(result.features, result.coordinates, result.batch_dims));
  }
  return list;
}

nb::list run(const Network& network, handle features, handle coordinates, handle batch_dims,
             handle result_dtype) {
  Call call(name);
  const View rows = first_input(call, network, "features", features);
  const View cells = call.input("coordinates", coordinates);
  const NetworkRunOptions options = options_of(call, batch_dims, result_dtype);
  std::vector<NetworkResult> results =
      call.run([&](const Context& context) { return network.run(context, rows, cells, options); });
  return list_of(call, results);
}

nb::tuple run_points(const Network& network, handle points, handle batch_dims,
                     handle result_dtype) {
  Call call(name);
  const View rows = first_input(call, network, "points", points);
  const NetworkRunOptions options = options_of(call, batch_dims, result_dtype);
  PointResults found =
      call.run([&](const Context& context) { return network.run_points(context, rows, options); });
  return nb::make_tuple(list_of(call, found.results), call.output(std::move(found.inverse)));
}

void bind_network(nb::module_& module) {
  nb::class_<Network> network(module, "Network");
  bind(network, "__init__", load, "content", nb::kw_only(), "device", "dtype", "tf32");
  network.def("describe", describe);
  bind(network, "run", run, "features", "coordinates", nb::kw_only(), "batch_dims", "result_dtype");
  bind(network, "run_points", run_points, "points", nb::kw_only(), "batch_dims", "result_dtype");
}

const Subject subject(bind_network);

}  // namespace
}  // namespace plait::python
