// Makes a level from a user's coordinates, which are sorted and checked here.
#include <string>

#include "network/levels/cells.hpp"
#include "primitives/clouds.hpp"
#include "primitives/sort/rows.hpp"

namespace plait::detail::network {
namespace {

/// Each cloud's number takes a boundary, even if the cloud has no row.
constexpr int64_t max_clouds = int64_t{1} << 24;

DType row_type(int64_t rows) { return rows > INT32_MAX ? DType::int64 : DType::int32; }

int64_t read_integer(const Operation& op, const Integers& values, int64_t i) {
  return values.wide ? op.read(static_cast<const int64_t*>(values.data) + i)
                     : op.read(static_cast<const int32_t*>(values.data) + i);
}

std::string joined(const Axes& values) {
  std::string text;
  for (const int64_t value : values) text.append(text.empty() ? "" : ", ") += std::to_string(value);
  return text;
}

std::string row_text(const Operation& op, const UserRows& rows, int64_t row) {
  Axes values;
  for (int column = rows.width - rows.axes; column < rows.width; ++column) {
    values.push_back(read_integer(op, rows.values, row * rows.width + column));
  }
  return '[' + joined(values) + ']';
}

Array sorted_order(const Operation& op, const Clouds& clouds) {
  Array order = op.result(row_type(clouds.count()), {clouds.count()});
  PLAIT_ON_DEVICE(sort_rows, op, {clouds, sink_of(order)});
  return order;
}

/// Sorts rows whose first column is their cloud. With that column they may have one more than a
/// sort takes, and are then sorted by their cells first and by their clouds afterwards.
Array order_of_indices(const Operation& op, const View& indices, const UserRows& rows) {
  const auto sort = [&](const void* data, int columns) {
    return sorted_order(op, one_cloud(data, indices.dtype(), rows.count, columns));
  };
  if (rows.width <= max_dims) return sort(rows.values.data, rows.width);
  const auto* second_column = static_cast<const char*>(rows.values.data) + size_of(indices.dtype());
  const View cells(rows.count > 0 ? second_column : nullptr, indices.dtype(),
                   {rows.count, rows.axes}, {rows.width, 1}, op.device());
  const Array by_cell = sort(Packed(op, cells).data(), rows.axes);
  const Array clouds = op.scratch(indices.dtype(), {rows.count});
  PLAIT_ON_DEVICE(gather_integers, op, rows.values, rows.width, integers_of(by_cell), rows.count,
                  sink_of(clouds));
  const Array by_cloud = sort(clouds.data(), 1);
  Array order = op.result(by_cell.dtype(), {rows.count});
  PLAIT_ON_DEVICE(gather_integers, op, integers_of(by_cell), 1, integers_of(by_cloud), rows.count,
                  sink_of(order));
  return order;
}

/// Fills in the cells of a level that has its order and the memory of its boundaries. Those come
/// from `batch`, or without it from the rows' first column.
void finish_level(const Operation& op, const UserRows& rows, const BatchArgument* batch,
                  const InputRule& rule, OwnedLevel& level, LevelCopies* copies) {
  level.cells = op.result(rows.values.wide ? DType::int64 : DType::int32, {rows.count, rows.axes});
  level.shape = rule.shape;
  SortedRows sorted{
      rows, integers_of(*level.order),         sink_of(level.cells), {{}, 1, rows.count},
      {},   PerAxisIntegers::of(rule.shape, 0)};
  if (level.boundaries) {
    sorted.batches = {integers_of(*level.boundaries), level.boundaries->size() - 1, rows.count};
    if (batch != nullptr) sorted.batches = batch->batches();
    sorted.new_boundaries = sink_of(*level.boundaries);
  }
  if (copies != nullptr) {
    for (int i = 0; i < 2; ++i) {
      copies->cells[i] = op.result(level.cells.dtype(), level.cells.shape());
      sorted.cell_copies[i] = sink_of(copies->cells[i]);
    }
    if (const std::optional<Array>& boundaries = level.boundaries) {
      sorted.boundary_copy =
          sink_of(copies->boundaries.emplace(op.result(boundaries->dtype(), boundaries->shape())));
    }
  }
  const auto row_at = [&](int64_t place) { return read_integer(op, sorted.order, place); };
  const Findings found = PLAIT_ON_DEVICE(gather_cells, op, sorted);
  if (found.bad_boundary != 0 && batch != nullptr) batch->check(op);
  if (found.bad_cloud != 0) {
    const int64_t lowest = read_integer(op, rows.values, row_at(0) * rows.width);
    op.fail(
        "the first column of indices must be a cloud from 0 to batch_size - 1, got ",
        lowest < 0 ? lowest : read_integer(op, rows.values, row_at(rows.count - 1) * rows.width));
  }
  if (found.outside != 0) {
    const int64_t row = PLAIT_ON_DEVICE(find_outside, op, sorted).place();
    op.fail("coordinates must lie within spatial_shape (", joined(rule.shape), "), but row ", row,
            " is ", row_text(op, rows, row));
  }
  if (found.duplicates != 0 && !rule.allows_duplicates) {
    const int64_t place = PLAIT_ON_DEVICE(find_duplicate, op, sorted).place();
    op.fail("duplicate coordinates: rows ", row_at(place), " and ", row_at(place + 1), " are both ",
            row_text(op, rows, row_at(place)),
            "; merge them with plait.voxelize, or make the tensor with duplicates=\"last\"");
  }
  level.distinct = found.duplicates == 0;
  level.interleaved = found.interleaved != 0;
  if (found.shuffled == 0) level.order.reset();
}

}  // namespace

OwnedLevel sort_coordinates(const Operation& op, const View& coordinates,
                            const std::optional<View>& batch_dims, const InputRule& rule,
                            LevelCopies* copies) {
  const CloudsArgument given(op, "coordinates", coordinates, "batch_dims", batch_dims);
  const Clouds& clouds = given.clouds();
  OwnedLevel level;
  level.order = sorted_order(op, clouds);
  if (batch_dims) level.boundaries = op.result(batch_dims->dtype(), batch_dims->shape());
  const Integers values{clouds.data, clouds.dtype == DType::int64};
  finish_level(op, {values, clouds.count(), clouds.dims, clouds.dims}, &given.batch(), rule, level,
               copies);
  return level;
}

OwnedLevel sort_indices(const Operation& op, const View& indices, std::optional<int64_t> clouds,
                        const InputRule& rule, LevelCopies* copies) {
  op.expect_index_type("indices", indices.dtype());
  op.expect_rank("indices", indices, 2, "[N, 1 + D]");
  op.expect_on_device("indices", indices);
  if (indices.shape()[1] < 2 || indices.shape()[1] > 1 + max_dims) {
    op.fail("indices must have 1 to ", max_dims, " axes, got shape ", indices.shape());
  }
  const Packed packed(op, indices);
  const auto width = static_cast<int>(indices.shape()[1]);
  const UserRows rows{
      {packed.data(), indices.dtype() == DType::int64}, indices.shape()[0], width, width - 1};
  OwnedLevel level;
  level.order = order_of_indices(op, indices, rows);
  int64_t highest = clouds ? *clouds - 1 : 0;
  if (!clouds && rows.count > 0) {
    const int64_t last = read_integer(op, integers_of(*level.order), rows.count - 1);
    highest = max<int64_t>(read_integer(op, rows.values, last * width), 0);
  }
  if (highest < 0 || highest >= max_clouds) {
    op.fail("the first column of indices can number at most ", max_clouds, " clouds, got ",
            static_cast<uint64_t>(highest) + 1);
  }
  level.boundaries = op.result(row_type(rows.count), {highest + 2});
  finish_level(op, rows, nullptr, rule, level, copies);
  return level;
}

}  // namespace plait::detail::network
