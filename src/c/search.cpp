// The C interface's searches: the coordinate sort, the kernel map and the nearest neighbours.
#include "c/context.hpp"
#include "plait/coordinates.hpp"
#include "plait/knn.hpp"
#include "primitives/rows.hpp"

using namespace plait;
using namespace plait::detail;
using namespace plait::detail::c;

// C's numbers are those of the enumerations, which end at these.
constexpr Metric last_metric{PLAIT_METRIC_INNER_PRODUCT};
constexpr KnnAlgorithm last_algorithm{PLAIT_KNN_SPATIAL};
constexpr OffsetLayout last_layout{PLAIT_LAYOUT_TORCHSPARSE};
static_assert(last_metric == Metric::inner_product);
static_assert(last_algorithm == KnnAlgorithm::spatial && last_layout == OffsetLayout::torchsparse);

plait_status plait_arg_sort_coordinates(plait_context context, const plait_tensor* coordinates,
                                        const plait_sort_options* options, plait_array* order) {
  return guarded(__func__, [&](const Call& call) {
    plait_array& result = call.result("order", order);
    const SharedContext place = call.object("context", context);
    const View cells = call.view("coordinates", coordinates);
    const plait_sort_options given = call.options(options);
    SortOptions chosen{.batch_dims = call.optional_view("batch_dims", given.batch_dims),
                       .dtype = call.optional_dtype("dtype", given.dtype),
                       .validate = given.skip_validation == 0};
    // The limits have no length of their own, so they are read only for a shape that can be sorted.
    if ((given.low != nullptr || given.high != nullptr) && cells.rank() == 2 &&
        cells.shape()[1] <= max_dims) {
      const auto axes = static_cast<int32_t>(cells.shape()[1]);
      chosen.bounds = {call.dims("low", given.low, axes), call.dims("high", given.high, axes)};
    }
    result = array_handle(arg_sort_coordinates(place->in_order(), cells, chosen), place);
  });
}

plait_status plait_kernel_offsets(int32_t ndim, const int64_t* kernel_size,
                                  const plait_offset_options* options, plait_array* offsets) {
  return guarded(__func__, [&](const Call& call) {
    plait_array& result = call.result("offsets", offsets);
    const plait_offset_options given = call.options(options);
    OffsetOptions chosen{.layout = call.choice("layout", given.layout, last_layout)};
    if (given.stride != nullptr) chosen.stride = call.dims("stride", given.stride, ndim);
    if (given.dilation != nullptr) chosen.dilation = call.dims("dilation", given.dilation, ndim);
    result = array_handle(kernel_offsets(ndim, call.dims("kernel_size", kernel_size, ndim), chosen),
                          nullptr);
  });
}

plait_status plait_query_sorted_index_with_offsets(
    plait_context context, const plait_tensor* sources, const plait_tensor* targets,
    const plait_tensor* offsets, const plait_query_options* options, plait_array* map) {
  return guarded(__func__, [&](const Call& call) {
    plait_array& result = call.result("map", map);
    const SharedContext place = call.object("context", context);
    const plait_query_options given = call.options(options);
    const QueryOptions chosen{
        .source_batch_dims = call.optional_view("source_batch_dims", given.source_batch_dims),
        .target_batch_dims = call.optional_view("target_batch_dims", given.target_batch_dims),
        .index_dtype = call.optional_dtype("index_dtype", given.index_dtype),
        .validate = given.skip_validation == 0};
    Array found = query_sorted_index_with_offsets(place->in_order(), call.view("sources", sources),
                                                  call.view("targets", targets),
                                                  call.view("offsets", offsets), chosen);
    result = array_handle(std::move(found), place);
  });
}

plait_status plait_knn(plait_context context, const plait_tensor* queries,
                       const plait_tensor* references, int64_t k, const plait_knn_options* options,
                       plait_array* distances, plait_array* indices) {
  return guarded(__func__, [&](const Call& call) {
    plait_array& found_distances = call.result("distances", distances);
    plait_array& found_indices = call.result("indices", indices);
    const SharedContext place = call.object("context", context);
    const plait_knn_options given = call.options(options);
    const KnnOptions chosen{
        .metric = call.choice("metric", given.metric, last_metric),
        .algorithm = call.choice("algorithm", given.algorithm, last_algorithm),
        .exclude_self = given.exclude_self != 0,
        .query_batch_dims = call.optional_view("query_batch_dims", given.query_batch_dims),
        .reference_batch_dims =
            call.optional_view("reference_batch_dims", given.reference_batch_dims),
        .index_dtype = call.optional_dtype("index_dtype", given.index_dtype).value_or(DType::int64),
        .validate = given.skip_validation == 0,
        .allowed = call.optional_view("allowed", given.allowed)};
    Neighbors found = knn(place->in_order(), call.view("queries", queries),
                          call.view("references", references), k, chosen);
    found_distances = array_handle(std::move(found.distances), place);
    found_indices = array_handle(std::move(found.indices), place);
  });
}
