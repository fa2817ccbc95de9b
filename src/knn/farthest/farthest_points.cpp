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

/// Checks the counts and starts. `first_picks` receives what the result points to.
SampledClouds plan_picks(const Operation& op, const Batches& on_host,
                         const std::vector<int64_t>& counts, const std::vector<int64_t>& starts,
                         std::vector<int64_t>& first_picks) {
  const int64_t clouds = on_host.clouds;
  for (const auto& [name, size] :
       {std::pair{"count", std::ssize(counts)}, {"start", std::ssize(starts)}}) {
    if (size != 1 && size != clouds) {
      op.fail(name, " must be one number, or one for each of the ", clouds, " clouds, got ", size);
    }
  }
  const int64_t sharing = counts.size() == 1 ? clouds : 1;
  first_picks.reserve(counts.size() + 1);
  first_picks.push_back(0);
  for (const int64_t count : counts) {
    if (count < 0) op.fail("count must not be negative, got ", count);
    if (count > max_picks / sharing - first_picks.back()) {
      op.fail<MemoryError>(count, " picks do not fit in memory");
    }
    first_picks.push_back(first_picks.back() + count);
  }
  const bool starts_anywhere = starts.size() > 1 || starts[0] != 0;
  for (int64_t cloud = 0; starts_anywhere && cloud < clouds; ++cloud) {
    const int64_t start = starts[starts.size() == 1 ? 0 : cloud];
    const int64_t rows = on_host.begin(cloud + 1) - on_host.begin(cloud);
    if (start < 0 || (rows > 0 && start >= rows)) {
      op.fail("start must be a row of its cloud, got ", start, " for the ", rows, " rows of cloud ",
              cloud);
    }
  }
  return {on_host, counts.size() > 1 ? first_picks.data() : nullptr, counts[0],
          starts.size() > 1 ? starts.data() : nullptr, starts[0]};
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
    std::vector<int64_t> first_picks;
    const SampledClouds clouds =
        plan_picks(op, boundaries.on_host->batches(), count, options.start, first_picks);
    const int64_t total = clouds.first_pick(clouds.size());
    FarthestPoints result{op.result(DType::int64, {total}),
                          op.result(working_type(points.dtype()), {total})};
    const WorkingRows rows(op, points, boundaries.batches(), false);
    const FarthestProblem problem{rows.points(), clouds, result.indices.mutable_data<int64_t>(),
                                  result.distances.mutable_data()};
    PLAIT_ON_DEVICE(sample_farthest, op, problem);
    return result;
  });
}

}  // namespace plait
