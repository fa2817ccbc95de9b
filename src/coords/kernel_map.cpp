#include "coords/map_problem.hpp"
#include "plait/coordinates.hpp"
#include "primitives/clouds.hpp"

namespace plait {
namespace detail::coords {
namespace {

void expect_alike(const Operation& op, const CloudsArgument& sources,
                  const CloudsArgument& targets) {
  const Clouds& a = sources.clouds();
  const Clouds& b = targets.clouds();
  if (a.dtype != b.dtype) {
    op.fail<TypeError>("sources and targets must have one type, got ", a.dtype, " and ", b.dtype);
  }
  if (a.dims != b.dims) {
    op.fail("sources and targets must have the same dimensions, got ", a.dims, " and ", b.dims);
  }
  const std::optional<DType> source_type = sources.batch().dtype();
  const std::optional<DType> target_type = targets.batch().dtype();
  if (!source_type && !target_type) return;
  if (!source_type || !target_type) {
    op.fail("give both source_batch_dims and target_batch_dims, or neither");
  }
  if (source_type != target_type) {
    op.fail<TypeError>("source_batch_dims and target_batch_dims must have one type, got ",
                       *source_type, " and ", *target_type);
  }
  if (a.batches.clouds != b.batches.clouds) {
    op.fail("source_batch_dims and target_batch_dims must describe the same number of clouds, got ",
            a.batches.clouds, " and ", b.batches.clouds);
  }
}

}  // namespace
}  // namespace detail::coords

Array query_sorted_index_with_offsets(const Context& context, const View& sources,
                                      const View& targets, const View& offsets,
                                      const QueryOptions& options) {
  PLAIT_USING_SUBJECT(coords);
  const Operation op(context, "query_sorted_index_with_offsets");
  const CloudsArgument from(op, "sources", sources, "source_batch_dims", options.source_batch_dims);
  const CloudsArgument to(op, "targets", targets, "target_batch_dims", options.target_batch_dims);
  expect_alike(op, from, to);
  op.expect_index_type("offsets", offsets.dtype());
  op.expect_rank("offsets", offsets, 2, "[K, D]");
  op.expect_on_device_or_host("offsets", offsets);
  if (offsets.shape()[1] != to.clouds().dims) {
    op.fail("offsets must have the coordinates' ", to.clouds().dims, " dimensions, got shape ",
            offsets.shape());
  }
  const DType dtype = options.index_dtype.value_or(to.batch().dtype().value_or(targets.dtype()));
  op.expect_index_type("index_dtype", dtype);
  if (from.clouds().count() - 1 > largest_integer(dtype)) {
    op.fail("index_dtype must hold the numbers of ", from.clouds().count(), " sources, got ",
            dtype);
  }

  Array map = op.result(dtype, {offsets.shape()[0], to.clouds().count()});
  const Packed packed(op, offsets);
  if (options.validate) PLAIT_ON_DEVICE(check_clouds, op, {.sorted = true}, from, &to);
  if (map.size() == 0) return map;
  const MapProblem problem{from.clouds(),
                           to.clouds(),
                           {packed.data(), offsets.dtype() == DType::int64},
                           offsets.shape()[0],
                           sink_of(map)};
  PLAIT_ON_DEVICE(build_kernel_map, op, problem);
  return map;
}

}  // namespace plait
