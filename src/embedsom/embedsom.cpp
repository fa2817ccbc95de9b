// The entry points of the EmbedSOM projection. They check the arguments and, for each chunk of
// points, find the nearest landmarks and fit the positions.
#include <cmath>

#include "embedsom/arguments.hpp"
#include "embedsom/tuning.hpp"
#include "knn/transfers.hpp"

namespace plait {
namespace detail::som {
namespace {

/// Checks everything but the arrays' values.
Projection checked_projection(const Operation& op, const View& points, const View& landmarks,
                              const View& layout, const EmbedSomOptions& options) {
  expect_points(op, points);
  expect_landmarks(op, "landmarks", landmarks, points);
  op.expect_on_device_or_host("layout", layout);
  if (!is_real(layout.dtype())) op.fail<TypeError>("layout must be real, got ", layout.dtype());
  op.expect_rank("layout", layout, 2, "[G, 2] or [G, 3]");
  const int64_t count = landmarks.shape()[0];
  const int64_t axes = layout.shape()[1];
  if (axes != 2 && axes != 3) op.fail("layout must be 2-D or 3-D, got ", axes, " columns");
  if (layout.shape()[0] != count) {
    op.fail("layout must have a row for each of the ", count, " landmarks, got ",
            layout.shape()[0]);
  }
  const int64_t min_k = axes + 2;
  if (count < min_k) {
    op.fail("too few landmarks: a ", axes, "-D layout needs at least ", min_k, ", got ", count);
  }
  if (count > neighbors::max_references / 2)
    op.fail("landmarks must have under 2^30 rows, got ", count);
  const auto usual = static_cast<int64_t>(1 + std::sqrt(static_cast<double>(count)));
  const int64_t k = min(options.k.value_or(max(usual, min_k)), count);
  if (k < min_k) op.fail("k must be at least ", min_k, " for a ", axes, "-D layout, got ", k);
  if (!std::isfinite(options.boost)) op.fail("boost must be finite, got ", options.boost);
  if (!std::isfinite(options.adjust) || options.adjust < 0) {
    op.fail("adjust must be finite and not negative, got ", options.adjust);
  }

  Projection problem{};
  problem.dtype = points.dtype();
  problem.dims = static_cast<int>(points.shape()[1]);
  problem.axes = static_cast<int>(axes);
  problem.num_landmarks = static_cast<int>(count);
  problem.k = static_cast<int>(k);
  problem.m = static_cast<int>(min(k + 1, count));
  problem.boost = max(options.boost, 1e-5);
  problem.adjust = options.adjust;
  for (int i = 1; i <= problem.m; ++i) problem.harmonic += 1.0 / i;
  return problem;
}

void expect_positions(const Operation& op, const View& positions, DType dtype, const Dims& shape) {
  op.expect_on_device_or_host("positions", positions);
  if (positions.dtype() != dtype) {
    op.fail<TypeError>("positions must be ", dtype, " like points, got ", positions.dtype());
  }
  if (positions.shape() != shape) {
    op.fail("positions must have shape ", shape, ", got ", positions.shape());
  }
  if (!positions.is_contiguous()) {
    op.fail("positions must be packed, got strides ", positions.strides());
  }
}

/// Whether the table of pairs, which the float32 fit needs, is worth making.
bool merits_table(const Projection& problem, int64_t points) {
  const double landmarks = problem.num_landmarks;
  const double pairs = 0.5 * static_cast<double>(points) * problem.k * problem.k;
  return problem.dtype == DType::float32 &&
         (landmarks <= small_table_landmarks ||
          (landmarks <= max_table_landmarks && pairs >= landmarks * landmarks));
}

}  // namespace

Array embed(const Operation& op, const View& points, const View& landmarks, const View& layout,
            const View* positions, const EmbedSomOptions& options, const ChunkLimits& limits) {
  Projection problem = checked_projection(op, points, landmarks, layout, options);
  const DType dtype = problem.dtype;
  const Dims shape{points.shape()[0], problem.axes};
  if (positions != nullptr) expect_positions(op, *positions, dtype, shape);

  const Packed packed_landmarks(op, landmarks);
  const Packed packed_layout(op, layout);
  problem.landmarks = packed_landmarks.data();
  problem.layout = packed_layout.data();
  Array converted;
  if (layout.dtype() != dtype) {
    converted = op.scratch(dtype, layout.shape());
    PLAIT_USING_SUBJECT(neighbors);
    PLAIT_ON_DEVICE(convert_reals, op, problem.layout, layout.dtype(), converted);
    problem.layout = converted.data();
  }
  const int count = problem.num_landmarks;
  const Clouds references = one_cloud(problem.landmarks, dtype, count, problem.dims);
  if (options.validate) {
    expect_finite(op, "landmarks", references);
    expect_finite(op, "layout", one_cloud(problem.layout, dtype, count, problem.axes));
  }

  Array result = positions == nullptr ? op.result(dtype, shape) : Array();
  const View& out = positions == nullptr ? result : *positions;
  if (shape[0] == 0) return result;

  Scratch<float> table;
  if (merits_table(problem, shape[0])) {
    const int stride = ceil_div(count, PairTable::alignment) * PairTable::alignment;
    table = op.scratch<float>(int64_t{count} * stride);
    PLAIT_ON_DEVICE(tabulate_pairs, op, problem, table.data(), stride);
    problem.table = {table.data(), stride};
  }

  Chunks chunks(op, points, problem.m, limits);
  const Array distances = op.scratch(dtype, {chunks.max_rows(), problem.m});
  const auto indices = op.scratch<int32_t>(chunks.max_rows() * problem.m);
  const bool staged = out.device() != op.device();
  const Array stage = staged ? op.scratch(dtype, {chunks.max_rows(), problem.axes}) : Array();
  const int64_t row_bytes = int64_t{problem.axes} * size_of(dtype);
  problem.distances = distances.mutable_data();
  problem.indices = indices.data();
  chunks.for_each([&](int64_t first, const Clouds& chunk) {
    void* target = static_cast<char*>(out.mutable_data()) + first * row_bytes;
    problem.count = chunk.count();
    problem.points = chunk.data;
    problem.positions = staged ? stage.mutable_data() : target;
    neighbors::search(op, {chunk, references, problem.m, problem.distances, {indices.data(), 4}});
    PLAIT_ON_DEVICE(project, op, problem);
    if (staged) op.read(target, stage.data(), chunk.count() * row_bytes);
  });
  return result;
}

}  // namespace detail::som

Array embedsom(const Context& context, const View& points, const View& landmarks,
               const View& layout, const EmbedSomOptions& options) {
  return detail::som::embed({context, "embedsom"}, points, landmarks, layout, nullptr, options);
}

void embedsom_into(const Context& context, const View& points, const View& landmarks,
                   const View& layout, const View& positions, const EmbedSomOptions& options) {
  detail::som::embed({context, "embedsom"}, points, landmarks, layout, &positions, options);
}

}  // namespace plait
