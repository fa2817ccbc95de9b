// The grouping of groups.hpp, on both devices.
#include "primitives/groups.hpp"

#include "primitives/copy.hpp"
#include "primitives/select.hpp"

namespace plait::detail::PLAIT_BACKEND {
namespace {

/// Selects each member that differs from the one before it, and so begins a group.
template <class T>
Selection select_heads(const Operation& op, const Clouds& clouds, Members members) {
  const Rows<T> rows = clouds.rows<T>();
  const Batches batches = clouds.batches;
  return select(
      op, members.count, PLAIT_LAMBDA(int64_t place) {
        const int64_t a = members[max<int64_t>(place - 1, 0)];
        const int64_t b = members[place];
        return place == 0 || compare_rows(rows[a], rows[b], rows.dims) != 0 ||
               batches.cloud_of(a) != batches.cloud_of(b);
      });
}

template <class T>
void copy_first_rows(const Operation& op, Rows<T> rows, const GroupsView& groups, T* to) {
  for_each(
      op, groups.count, PLAIT_LAMBDA(int64_t group) {
        const T* row = rows[groups.first_row(group)];
        for (int axis = 0; axis < rows.dims; ++axis) to[group * rows.dims + axis] = row[axis];
      });
}

}  // namespace

Groups group_equal_rows(const Operation& op, const Clouds& clouds, Members members) {
  Groups groups{
      visit_index(clouds.dtype, [&]<class T>(T) { return select_heads<T>(op, clouds, members); }),
      {},
      {}};
  const int64_t count = groups.heads.count;
  groups.begins = op.scratch<int64_t>(count + 1);
  int64_t* begins = groups.begins.data();
  for_each_selected(
      op, groups.heads, PLAIT_LAMBDA(int64_t group, int64_t place) {
        begins[group] = place;
        if (group + 1 == count) begins[count] = members.count;
      });
  if (count == 0) for_each(op, 1, PLAIT_LAMBDA(int64_t) { begins[0] = 0; });
  groups.view = {members, groups.heads.view, begins, count};
  return groups;
}

Array rows_of_groups(const Operation& op, const Clouds& clouds, const GroupsView& groups) {
  Array result = op.result(clouds.dtype, {groups.count, clouds.dims});
  visit_index(clouds.dtype, [&]<class T>(T) {
    copy_first_rows(op, clouds.rows<T>(), groups, result.mutable_data<T>());
  });
  return result;
}

Array batch_dims_of_groups(const Operation& op, const Batches& batches, const GroupsView& groups,
                           DType dtype) {
  Array result = op.result(dtype, {batches.clouds + 1});
  const IntegerSink boundaries = sink_of(result);
  for_each(
      op, batches.clouds + 1, PLAIT_LAMBDA(int64_t cloud) {
        const int64_t row = batches.begin(cloud);
        boundaries.set(cloud, partition_point(0, groups.count, [&](int64_t group) {
                         return groups.first_row(group) < row;
                       }));
      });
  return result;
}

}  // namespace plait::detail::PLAIT_BACKEND
