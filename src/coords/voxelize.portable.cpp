// Sort-based voxelization, on both devices.
//
// Points are given cells, sorted by cell, and grouped. The sort is stable, so a group lists its
// points in input order, which is what the limits and Reduce::first go by.
#include <cmath>

#include "coords/cells.hpp"
#include "primitives/loops.hpp"
#include "primitives/scan.hpp"
#include "primitives/select.hpp"
#include "primitives/sort/rows.hpp"

namespace plait::detail::coords::PLAIT_BACKEND {
namespace {

/// Writes each point's cell. `inverse` gets -1 for a point that is cropped or not finite, and 0
/// otherwise. Returns the first point, if any, whose cell does not fit int32.
template <class T>
Fault find_cells(const Operation& op, Rows<T> points, const VoxelGrid& grid, int32_t* cells,
                 int64_t* inverse) {
  return first_fault(
      op, points.count, PLAIT_LAMBDA(int64_t row) {
        bool kept = true;
        bool fits = true;
        for (int axis = 0; axis < points.dims; ++axis) {
          const auto value = static_cast<double>(points[row][axis]);
          kept &= value >= grid.low[axis] && value < grid.high[axis] && value > -HUGE_VAL;
          const double scaled = (value - grid.origin[axis]) / grid.size[axis];
          fits &= scaled >= -0x1p31 && scaled < 0x1p31;
          const auto whole = static_cast<int32_t>(kept && fits ? scaled : 0);
          cells[row * points.dims + axis] = kept && fits && whole > scaled ? whole - 1 : whole;
        }
        inverse[row] = kept ? 0 : -1;
        return kept && !fits ? 1 : 0;
      });
}

/// Throws the error for a point whose cell does not fit int32.
template <class T>
[[noreturn]] void report_cell(const Operation& op, Rows<T> points, const VoxelGrid& grid,
                              int64_t row) {
  std::ostringstream cell;
  for (int axis = 0; axis < points.dims; ++axis) {
    const auto value = static_cast<double>(op.read(points[row] + axis));
    cell << (axis > 0 ? ", " : "") << std::floor((value - grid.origin[axis]) / grid.size[axis]);
  }
  op.fail("the cell of point ", row, ", [", cell.str(),
          "], does not fit int32; use a larger voxel_size, or an origin near the points");
}

/// The row numbers of the points that have not been dropped, sorted by cell.
struct Survivors {
  Scratch<int64_t> rows;
  int64_t count;

  Members members() const { return {rows.data(), count}; }
};

/// Removes the survivors whose `inverse` is -1.
void remove_dropped(const Operation& op, const int64_t* inverse, Survivors& survivors) {
  const Members members = survivors.members();
  const Selection kept =
      select(op, members.count, PLAIT_LAMBDA(int64_t i) { return inverse[members[i]] >= 0; });
  if (kept.count == members.count) return;
  Scratch<int64_t> rows = op.scratch<int64_t>(kept.count);
  int64_t* to = rows.data();
  for_each_selected(op, kept, PLAIT_LAMBDA(int64_t rank, int64_t i) { to[rank] = members[i]; });
  survivors = {std::move(rows), kept.count};
}

/// Marks each voxel's points after its first `limit` as dropped.
void drop_late_points(const Operation& op, const GroupsView& groups, int64_t limit,
                      int64_t* inverse) {
  for_each(
      op, groups.members.count, PLAIT_LAMBDA(int64_t place) {
        if (place - groups.begins[groups.group_at(place)] >= limit)
          inverse[groups.members[place]] = -1;
      });
}

/// Marks as dropped the points of each cloud's voxels after the first `limit` to appear in the
/// input.
void drop_late_voxels(const Operation& op, const GroupsView& groups, const Batches& batches,
                      int64_t limit, int64_t* inverse) {
  const auto scratch = op.scratch<int64_t>(batches.rows + 1);
  int64_t* opened = scratch.data();  // voxels whose first point comes before each row
  for_each(op, batches.rows + 1, PLAIT_LAMBDA(int64_t row) { opened[row] = 0; });
  for_each(op, groups.count, PLAIT_LAMBDA(int64_t group) { opened[groups.first_row(group)] = 1; });
  exclusive_scan(op, opened, batches.rows + 1);
  for_each(
      op, groups.members.count, PLAIT_LAMBDA(int64_t place) {
        const int64_t first = groups.first_row(groups.group_at(place));
        const int64_t rank = opened[first] - opened[batches.begin(batches.cloud_of(first))];
        if (rank >= limit) inverse[groups.members[place]] = -1;
      });
}

/// Returns each voxel's features, combined as `problem.reduce` says.
Array reduce_features(const Operation& op, const VoxelProblem& problem, const Values& features,
                      const GroupsView& groups) {
  const bool listed = problem.reduce == Reduce::none;
  const int64_t slots = listed ? problem.max_points.value_or(1) : 1;
  Array result = op.result(features.dtype, listed ? Dims{groups.count, slots, features.channels}
                                                  : Dims{groups.count, features.channels});
  if (listed || problem.reduce == Reduce::first) {
    list_groups(op, groups, features, slots, result.mutable_data());
  } else if (problem.reduce == Reduce::max) {
    max_groups(op, groups, features, result.mutable_data());
  } else {
    sum_groups(op, groups, features, problem.reduce == Reduce::mean, result.mutable_data());
  }
  return result;
}

}  // namespace

Voxels find_voxels(const Operation& op, const VoxelProblem& problem) {
  const Batches& batches = problem.batch.batches();
  const auto dims = static_cast<int>(problem.points.channels);
  Voxels voxels;
  voxels.inverse = op.result(DType::int64, {batches.rows});
  auto* inverse = voxels.inverse.mutable_data<int64_t>();

  const auto storage = op.scratch<int32_t>(batches.rows * dims);
  visit_real(problem.points.dtype, [&]<class T>(T) {
    const Rows<T> points{static_cast<const T*>(problem.points.data), batches.rows, dims};
    const Fault fault = find_cells(op, points, problem.grid, storage.data(), inverse);
    if (fault) report_cell(op, points, problem.grid, fault.place());
  });
  const Clouds cells{storage.data(), DType::int32, dims, batches};

  Survivors survivors{op.scratch<int64_t>(batches.rows), batches.rows};
  sort_rows(op, {cells, {survivors.rows.data(), sizeof(int64_t)}});
  remove_dropped(op, inverse, survivors);
  if (problem.max_points || problem.max_voxels) {
    const Groups all = group_equal_rows(op, cells, survivors.members());
    if (problem.max_points) drop_late_points(op, all.view, *problem.max_points, inverse);
    if (problem.max_voxels) drop_late_voxels(op, all.view, batches, *problem.max_voxels, inverse);
    remove_dropped(op, inverse, survivors);
  }
  const Groups owner = group_equal_rows(op, cells, survivors.members());
  const GroupsView groups = owner.view;

  voxels.coordinates = rows_of_groups(op, cells, groups);
  voxels.counts = op.result(DType::int64, {groups.count});
  auto* counts = voxels.counts.mutable_data<int64_t>();
  for_each(
      op, groups.members.count, PLAIT_LAMBDA(int64_t i) {
        inverse[groups.members[i]] = groups.group_at(i);
        if (i < groups.count) counts[i] = groups.size_of(i);
      });
  if (problem.features) voxels.features = reduce_features(op, problem, *problem.features, groups);
  if (const std::optional<DType> dtype = problem.batch.dtype()) {
    voxels.batch_dims = batch_dims_of_groups(op, batches, groups, *dtype);
  }
  return voxels;
}

}  // namespace plait::detail::coords::PLAIT_BACKEND
