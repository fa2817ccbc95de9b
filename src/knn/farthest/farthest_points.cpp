// The entry point of farthest-point sampling.
#include "plait/farthest_points.hpp"

#include "knn/arguments.hpp"
#include "knn/farthest/farthest.hpp"

namespace plait {
namespace detail::neighbors {
namespace {

/// The limit on the picks, which is far beyond any memory and keeps their sum from overflow.
constexpr int64_t max_picks = int64_t{1} << 60;

std::vector<int64_t> host_boundaries(const Operation& op, const std::optional<View>& batch_dims,
                                     const BatchArgument& batch) {
  if (!batch_dims || batch.unchecked()) {
    batch.check(op);
    return read_boundaries(op, batch.batches());
  }
  const Operation host(Context::cpu(1), op.name());
  const BatchArgument beside(host, "batch_dims", batch_dims, batch.batches().rows);
  return read_boundaries(host, beside.batches());
}

std::vector<CloudPicks> plan_picks(const Operation& op, const std::vector<int64_t>& boundaries,
                                   const std::vector<int64_t>& counts,
                                   const std::vector<int64_t>& starts) {
  const size_t clouds = boundaries.size() - 1;
  for (const auto& [name, size] : {std::pair{"count", counts.size()}, {"start", starts.size()}}) {
    if (size != 1 && size != clouds) {
      op.fail(name, " must be one number, or one for each of the ", clouds, " clouds, got ", size);
    }
  }
  std::vector<CloudPicks> picks(clouds);
  int64_t total = 0;
  for (size_t cloud = 0; cloud < clouds; ++cloud) {
    const int64_t count = counts[counts.size() == 1 ? 0 : cloud];
    const int64_t start = starts[starts.size() == 1 ? 0 : cloud];
    const int64_t begin = boundaries[cloud];
    const int64_t rows = boundaries[cloud + 1] - begin;
    if (count < 0) op.fail("count must not be negative, got ", count);
    if (count > max_picks - total) op.fail<MemoryError>(count, " picks do not fit in memory");
    if (start < 0 || (rows > 0 && start >= rows)) {
      op.fail("start must be a row of its cloud, got ", start, " for the ", rows, " rows of cloud ",
              cloud);
    }
    picks[cloud] = {begin, begin + rows, begin + min(start, rows), total, total + count};
    total += count;
  }
  return picks;
}

}  // namespace
}  // namespace detail::neighbors

FarthestPoints farthest_points(const Context& context, const View& points,
                               const std::vector<std::int64_t>& count,
                               const FarthestPointsOptions& options) {
  PLAIT_USING_SUBJECT(neighbors);
  const Operation op(context, "farthest_points");
  expect_references(op, "points", points);
  const BatchArgument batch(op, "batch_dims", options.batch_dims, points.shape()[0]);
  std::vector<CloudPicks> clouds =
      plan_picks(op, host_boundaries(op, options.batch_dims, batch), count, options.start);
  const int64_t total = clouds.back().end_pick;
  FarthestPoints result{op.result(DType::int64, {total}),
                        op.result(working_type(points.dtype()), {total})};
  const WorkingRows rows(op, points, batch.batches(), false);
  const FarthestProblem problem{rows.points(), std::move(clouds),
                                result.indices.mutable_data<int64_t>(),
                                result.distances.mutable_data()};
  PLAIT_ON_DEVICE(sample_farthest, op, problem);
  return result;
}

}  // namespace plait
