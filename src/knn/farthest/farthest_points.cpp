// The entry point of farthest-point sampling.
#include "plait/farthest_points.hpp"

#include "knn/arguments.hpp"
#include "knn/farthest/farthest.hpp"
#include "knn/transfers.hpp"

namespace plait {
namespace detail::neighbors {
namespace {

/// The limit on the picks, which is far beyond any memory and keeps their sum from overflow.
constexpr int64_t max_picks = int64_t{1} << 60;

std::vector<CloudPicks> plan_picks(const Operation& op, const Batches& on_host,
                                   const std::vector<int64_t>& counts,
                                   const std::vector<int64_t>& starts) {
  const int64_t clouds = on_host.clouds;
  for (const auto& [name, size] :
       {std::pair{"count", std::ssize(counts)}, {"start", std::ssize(starts)}}) {
    if (size != 1 && size != clouds) {
      op.fail(name, " must be one number, or one for each of the ", clouds, " clouds, got ", size);
    }
  }
  std::vector<CloudPicks> picks(clouds);
  int64_t total = 0;
  for (int64_t cloud = 0; cloud < clouds; ++cloud) {
    const int64_t count = counts[counts.size() == 1 ? 0 : cloud];
    const int64_t start = starts[starts.size() == 1 ? 0 : cloud];
    const int64_t begin = on_host.begin(cloud);
    const int64_t rows = on_host.begin(cloud + 1) - begin;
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
  Boundaries boundaries(op, "batch_dims", options.batch_dims, points.shape()[0], true);
  if (!boundaries.on_host) boundaries.on_host.emplace(op, boundaries.batches());
  return with_host_lists(op, [&] {
    std::vector<CloudPicks> clouds =
        plan_picks(op, boundaries.on_host->batches(), count, options.start);
    const int64_t total = clouds.back().end_pick;
    FarthestPoints result{op.result(DType::int64, {total}),
                          op.result(working_type(points.dtype()), {total})};
    const WorkingRows rows(op, points, boundaries.batches(), false);
    const FarthestProblem problem{rows.points(), std::move(clouds),
                                  result.indices.mutable_data<int64_t>(),
                                  result.distances.mutable_data()};
    PLAIT_ON_DEVICE(sample_farthest, op, problem);
    return result;
  });
}

}  // namespace plait
