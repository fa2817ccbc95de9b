// Grouping of sorted rows into runs of equal ones (run-length encoding), and reductions over the
// groups. A "place" is an index into the list of members.
#pragma once

#include "core/operation.hpp"
#include "primitives/rows.hpp"
#include "primitives/selection.hpp"

namespace plait::detail {

/// A list of row numbers. Without data it is 0, 1, 2, ...
struct Members {
  const int64_t* data;
  int64_t count;

  PLAIT_INLINE int64_t operator[](int64_t place) const {
    return data != nullptr ? data[place] : place;
  }
};

/// A list of members, divided into groups of consecutive ones. Kernels take it by value.
struct GroupsView {
  Members members;
  /// The places at which a group begins.
  SelectionView heads;
  /// [count + 1]: each group's first place.
  const int64_t* begins;
  int64_t count;

  PLAIT_INLINE int64_t group_at(int64_t place) const { return heads.rank(place + 1) - 1; }
  PLAIT_INLINE int64_t size_of(int64_t group) const { return begins[group + 1] - begins[group]; }
  PLAIT_INLINE int64_t first_row(int64_t group) const { return members[begins[group]]; }
};

/// A GroupsView together with the memory that it points into.
struct Groups {
  Selection heads;
  Scratch<int64_t> begins;
  GroupsView view;
};

/// Groups the neighbouring members that have the same cloud and coordinates. It waits.
PLAIT_PER_DEVICE(Groups group_equal_rows(const Operation& op, const Clouds& clouds,
                                         Members members))

/// Each group's coordinates, [groups, dims].
PLAIT_PER_DEVICE(Array rows_of_groups(const Operation& op, const Clouds& clouds,
                                      const GroupsView& groups))

/// The batch_dims of the groups. Members must be in the order of their clouds.
PLAIT_PER_DEVICE(Array batch_dims_of_groups(const Operation& op, const Batches& batches,
                                            const GroupsView& groups, DType dtype))

/// Packed [rows, channels] values.
struct Values {
  const void* data;
  DType dtype;
  int64_t channels;
};

/// Sums, or means, of floating values, in float64 and in an order that no device or launch changes.
PLAIT_PER_DEVICE(void sum_groups(const Operation& op, const GroupsView& groups,
                                 const Values& values, bool mean, void* out))

/// Maxima of real values. NaN wins.
PLAIT_PER_DEVICE(void max_groups(const Operation& op, const GroupsView& groups,
                                 const Values& values, void* out))

/// The first `slots` members of each group, [groups, slots, channels], padded with 0.
PLAIT_PER_DEVICE(void list_groups(const Operation& op, const GroupsView& groups,
                                  const Values& values, int64_t slots, void* out))

}  // namespace plait::detail
