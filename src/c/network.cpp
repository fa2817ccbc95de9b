// The C interface's networks.
#include "plait/network.hpp"

#include <algorithm>

#include "c/context.hpp"

using namespace plait;
using namespace plait::detail;
using namespace plait::detail::c;

/// A network, with the context whose stream it needs, and its description as C reads it.
struct plait_opaque_network : Object {
  plait_opaque_network(SharedContext loader, Network loaded)
      : loader(std::move(loader)), network(std::move(loaded)) {
    const NetworkInfo& known = network.info();
    for (const std::string& name : known.columns) columns.push_back(name.c_str());
    for (const std::string& name : known.classes) classes.push_back(name.c_str());
    for (const NetworkResultInfo& result : known.results) {
      results.push_back({result.channels, result.level, to_c(result.dtype)});
    }
    const auto first = [](const auto& list) { return list.empty() ? nullptr : list.data(); };
    info = {.axes = known.axes,
            .column_count = static_cast<int32_t>(columns.size()),
            .class_count = static_cast<int32_t>(classes.size()),
            .result_count = static_cast<int32_t>(results.size()),
            .channels = known.channels,
            .clouds = known.clouds,
            .stride = first(known.stride),
            .spatial_shape = first(known.spatial_shape),
            .voxel_size = first(known.voxel_size),
            .columns = first(columns),
            .classes = first(classes),
            .results = first(results)};
  }

  const SharedContext loader;
  const Network network;
  std::vector<const char*> columns;
  std::vector<const char*> classes;
  std::vector<plait_network_result_info> results;
  plait_network_info info{};
};

namespace {

template <class Source>
plait_network load(const Call& call, plait_context context, const Source& source,
                   const plait_network_options* options) {
  const SharedContext place = call.object("context", context);
  const plait_network_options given = call.options(options);
  const NetworkOptions chosen{call.optional_dtype("dtype", given.dtype), given.tf32 != 0};
  return make_handle<plait_opaque_network>(place, Network(place->in_order(), source, chosen));
}

/// The checked arguments that both kinds of run share.
class NetworkRun {
 public:
  NetworkRun(const Call& call, plait_network handle, plait_context context,
             const plait_run_options* given, int32_t capacity, plait_network_result* results)
      : results_(&call.at("results", results)) {
    std::fill_n(results, max(capacity, 0), plait_network_result{});
    held = call.object("network", handle);
    if (capacity < held->info.result_count) {
      fail(call.name(), "results is too short: capacity must be at least ", held->info.result_count,
           ", got ", capacity);
    }
    place = call.object("context", context);
    const plait_run_options known = call.options(given);
    options = {call.optional_view("batch_dims", known.batch_dims),
               call.optional_dtype("result_dtype", known.result_dtype)};
  }

  /// Gives the results to the caller.
  void hand_over(std::vector<NetworkResult> found) const {
    for (plait_network_result* to = results_; NetworkResult& result : found) {
      to->features = array_handle(std::move(result.features), place);
      if (result.coordinates) to->coordinates = array_handle(std::move(*result.coordinates), place);
      if (result.batch_dims) to->batch_dims = array_handle(std::move(*result.batch_dims), place);
      ++to;
    }
  }

  std::shared_ptr<const plait_opaque_network> held;
  SharedContext place;
  NetworkRunOptions options;

 private:
  plait_network_result* results_;
};

}  // namespace

plait_status plait_network_load(plait_context context, const char* path,
                                const plait_network_options* options, plait_network* network) {
  return guarded(__func__, [&](const Call& call) {
    plait_network& result = call.result("network", network);
    result = load(call, context, std::string(&call.at("path", path)), options);
  });
}

plait_status plait_network_load_bytes(plait_context context, const void* bytes, int64_t count,
                                      const plait_network_options* options,
                                      plait_network* network) {
  return guarded(__func__, [&](const Call& call) {
    plait_network& result = call.result("network", network);
    if (bytes == nullptr) call.refuse_null("bytes");
    if (count < 0) fail(call.name(), "count must not be negative, got ", count);
    result = load(call, context, std::span(static_cast<const std::byte*>(bytes), count), options);
  });
}

plait_status plait_network_describe(plait_network network, const plait_network_info** info) {
  return guarded(__func__, [&](const Call& call) {
    const plait_network_info*& result = call.result("info", info);
    result = &call.object("network", network)->info;
  });
}

plait_status plait_network_run(plait_network network, plait_context context,
                               const plait_tensor* features, const plait_tensor* coordinates,
                               const plait_run_options* options, int32_t capacity,
                               plait_network_result* results) {
  return guarded(__func__, [&](const Call& call) {
    const NetworkRun run(call, network, context, options, capacity, results);
    run.hand_over(run.held->network.run(run.place->in_order(), call.view("features", features),
                                        call.view("coordinates", coordinates), run.options));
  });
}

plait_status plait_network_run_points(plait_network network, plait_context context,
                                      const plait_tensor* points, const plait_run_options* options,
                                      int32_t capacity, plait_network_result* results,
                                      plait_array* inverse) {
  return guarded(__func__, [&](const Call& call) {
    if (inverse != nullptr) *inverse = nullptr;
    const NetworkRun run(call, network, context, options, capacity, results);
    PointResults found = run.held->network.run_points(run.place->in_order(),
                                                      call.view("points", points), run.options);
    run.hand_over(std::move(found.results));
    if (inverse != nullptr) *inverse = array_handle(std::move(found.inverse), run.place);
  });
}

plait_status plait_network_destroy(plait_network network) {
  return guarded(__func__, [&](const Call& call) { call.destroy("network", network); });
}
