// Draws random finite rows. The device marks and gathers them, and the host draws.
#include "embedsom/sample.hpp"

#include <algorithm>
#include <numeric>
#include <random>
#include <unordered_map>

#include "embedsom/arguments.hpp"
#include "knn/transfers.hpp"

namespace plait::detail::som {
namespace {

/// `op` must run where the points lie.
std::vector<int64_t> draw_rows(const Operation& op, const View& points, const SampleSize& size,
                               uint64_t seed, const ChunkLimits& limits) {
  const int64_t count = points.shape()[0];
  const auto memory = neighbors::host_of(op).scratch<uint8_t>(count);
  uint8_t* const finite = memory.data();
  Chunks chunks(op, points, 1, limits);
  const auto marks = op.scratch<uint8_t>(chunks.max_rows());
  chunks.for_each([&](int64_t first, const Clouds& chunk) {
    PLAIT_ON_DEVICE(mark_finite_rows, op, chunk, marks.data());
    op.read(finite + first, marks.data(), chunk.count());
  });
  const int64_t available = std::reduce(finite, finite + count, int64_t{0});

  std::vector<int64_t> rows = random_ranks(op, available, size, seed);
  if (available == count) return rows;
  std::vector<int64_t> order(rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t i) { return rows[i]; });
  int64_t row = -1;
  int64_t rank = -1;
  for (const int64_t i : order) {
    while (rank < rows[i]) rank += finite[++row];
    rows[i] = row;
  }
  return rows;
}

}  // namespace

// The first steps of a Fisher-Yates shuffle, which stores only the entries that it moves.
std::vector<int64_t> random_ranks(const Operation& op, int64_t available, const SampleSize& size,
                                  uint64_t seed) {
  if (available < size.needed) {
    op.fail("points must have a finite row for each of the ", size.needed, ' ', size.name, ", got ",
            available);
  }
  std::mt19937_64 random(seed);  // its sequence is fixed by the standard, unlike a distribution's
  std::vector<int64_t> drawn(min(available, size.wanted));
  std::iota(drawn.begin(), drawn.end(), 0);
  std::unordered_map<int64_t, int64_t> moved(drawn.size());
  for (int64_t i = 0; i < std::ssize(drawn); ++i) {
    const int64_t other = i + static_cast<int64_t>(random() % static_cast<uint64_t>(available - i));
    std::swap(drawn[i], other < std::ssize(drawn) ? drawn[other]
                                                  : moved.try_emplace(other, other).first->second);
  }
  return drawn;
}

Array random_rows(const Operation& op, const View& points, const SampleSize& size, uint64_t seed,
                  const ChunkLimits& limits) {
  const Operation beside(points.device() == op.device() ? op.context() : Context::cpu(), op.name());
  const std::vector<int64_t> rows =
      neighbors::with_host_lists(op, [&] { return draw_rows(beside, points, size, seed, limits); });
  const Packed list(beside, View(rows.data(), {std::ssize(rows)}));
  Array sample = beside.scratch(points.dtype(), {std::ssize(rows), points.shape()[1]});
  PLAIT_ON_DEVICE(gather_rows, beside, points, static_cast<const int64_t*>(list.data()), sample);
  return sample;
}

}  // namespace plait::detail::som
