#include "primitives/groups.hpp"

#include "primitives/copy.hpp"
#include "primitives/loops.hpp"
#include "primitives/scan.hpp"

namespace plait::detail::PLAIT_BACKEND {
namespace {

template <class T>
void mark_heads(const Operation& op, const Clouds& clouds, Members members, int64_t* heads) {
  const Rows<T> rows = clouds.rows<T>();
  const Batches batches = clouds.batches;
  for_each(
      op, members.count + 1, PLAIT_LAMBDA(int64_t place) {
        if (place == 0 || place == members.count) {
          heads[place] = place < members.count ? 1 : 0;
          return;
        }
        const int64_t a = members[place - 1];
        const int64_t b = members[place];
        const bool same = compare_rows(rows[a], rows[b], rows.dims) == 0 &&
                          batches.cloud_of(a) == batches.cloud_of(b);
        heads[place] = same ? 0 : 1;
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
  Groups groups{op.scratch<int64_t>(members.count + 1), {}, {}};
  int64_t* begun = groups.begun.data();
  visit_index(clouds.dtype, [&]<class T>(T) { mark_heads<T>(op, clouds, members, begun); });
  exclusive_scan(op, begun, members.count + 1);
  const int64_t count = op.read(begun + members.count);

  groups.begins = op.scratch<int64_t>(count + 1);
  int64_t* begins = groups.begins.data();
  for_each(
      op, members.count + 1, PLAIT_LAMBDA(int64_t place) {
        if (place == members.count || begun[place + 1] > begun[place]) begins[begun[place]] = place;
      });
  groups.view = {members, begun, begins, count};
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
