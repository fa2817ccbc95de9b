// Checks points and landmarks, and brings the points to the device in chunks.
#include "embedsom/arguments.hpp"
#include "embedsom/tuning.hpp"

namespace plait::detail::som {

void expect_points(const Operation& op, const View& points) {
  op.expect_on_device_or_host("points", points);
  if (points.dtype() != DType::float32 && points.dtype() != DType::float64) {
    op.fail<TypeError>("points must be float32 or float64, got ", points.dtype());
  }
  op.expect_rank("points", points, 2, "[N, D]");
  if (points.shape()[1] < 1 || points.shape()[1] > INT32_MAX - Totals::alignment) {
    op.fail("points must have at least 1 column and fewer than 2^31, got shape ", points.shape());
  }
}

void expect_landmarks(const Operation& op, const char* name, const View& landmarks,
                      const View& points) {
  op.expect_on_device_or_host(name, landmarks);
  if (landmarks.dtype() != points.dtype()) {
    op.fail<TypeError>(name, " must be ", points.dtype(), " like points, got ", landmarks.dtype());
  }
  op.expect_rank(name, landmarks, 2, "[G, D]");
  if (landmarks.shape()[1] != points.shape()[1]) {
    op.fail(name, " must have the ", points.shape()[1], " dimensions (columns) of points, got ",
            landmarks.shape()[1]);
  }
}

void expect_finite(const Operation& op, const char* name, const Clouds& rows) {
  const int64_t row = PLAIT_ON_DEVICE(find_non_finite_row, op, rows);
  if (row >= 0) op.fail(name, " must be finite, got NaN or infinity in row ", row);
}

Chunks::Chunks(const Operation& op, const View& points, int64_t neighbors,
               const ChunkLimits& limits)
    : op_(op), points_(points) {
  const int64_t suited = op.device().is_cuda() ? gpu_chunk_neighbors : cpu_chunk_neighbors;
  int64_t rows = (limits.neighbors > 0 ? limits.neighbors : suited) / neighbors;
  if (points.device() != op.device() || !points.is_contiguous()) {
    rows = min(rows, limits.point_bytes / (points.shape()[1] * size_of(points.dtype())));
  }
  const int64_t count = max<int64_t>(points.shape()[0], 1);
  max_rows_ = ceil_div(count, ceil_div(count, max<int64_t>(rows, 1)));
}

Clouds Chunks::load(int64_t first) {
  const int64_t rows = min(max_rows_, points_.shape()[0] - first);
  const int64_t dims = points_.shape()[1];
  if (loaded_ != first) {
    const int64_t offset = first * points_.strides()[0] * size_of(points_.dtype());
    const View chunk(static_cast<const char*>(points_.data()) + offset, points_.dtype(),
                     {rows, dims}, points_.strides(), points_.device());
    packed_ = {};  // so that two chunks are never held
    packed_ = Packed(op_, chunk);
    loaded_ = first;
  }
  return one_cloud(packed_.data(), points_.dtype(), rows, static_cast<int>(dims));
}

}  // namespace plait::detail::som
