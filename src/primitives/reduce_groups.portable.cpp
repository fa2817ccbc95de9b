// The reductions over groups that groups.hpp declares.
#include "primitives/groups.hpp"
#include "primitives/segmented_reduce.hpp"

namespace plait::detail::PLAIT_BACKEND {
namespace {

/// The members in a chunk of the segmented reduction. It fixes the order of a sum, and so its bits.
constexpr int chunk = 256;

template <class T>
struct Sum {
  using Value = T;
  using Total = double;
  bool mean;

  PLAIT_INLINE static Total combine(Total a, Total b) { return a + b; }
  PLAIT_INLINE T finish(Total total, int64_t count) const {
    if (mean) total /= static_cast<double>(count);
    return T(static_cast<std::conditional_t<sizeof(T) == 8, double, float>>(total));
  }
};

template <class T>
struct Max {
  using Value = T;
  using Total = T;

  PLAIT_INLINE static T combine(T a, T b) {
    const bool b_is_nan = b != b;  // NOLINT(misc-redundant-expression)
    return b_is_nan || b > a ? b : a;
  }
  PLAIT_INLINE T finish(T total, int64_t) const { return total; }
};

/// The values of the groups' members, as the terms of a segmented reduction.
template <class Reduction>
struct MemberTerms : Reduction {
  const typename Reduction::Value* values;
  int64_t channels;
  Members members;

  PLAIT_INLINE typename Reduction::Total load(int64_t place, int64_t channel) const {
    return values[members[place] * channels + channel];
  }
};

template <class Reduction>
void reduce(const Operation& op, const GroupsView& groups, const Values& values,
            Reduction reduction, void* out) {
  using Value = typename Reduction::Value;
  auto* to = static_cast<Value*>(out);
  const int64_t channels = values.channels;
  const MemberTerms<Reduction> terms{reduction, static_cast<const Value*>(values.data), channels,
                                     groups.members};
  const auto chunks = segmented_reduce<chunk>(
      op, groups.members.count, channels, terms, PLAIT_LAMBDA(int64_t first, int64_t last) {
        return groups.group_at(first) == groups.group_at(last);
      });
  const auto total_of = chunks.reducer;
  for_each(
      op, groups.count * channels, PLAIT_LAMBDA(int64_t i) {
        const int64_t group = i / channels;
        const auto total = total_of(groups.begins[group], groups.begins[group + 1], i % channels);
        to[i] = reduction.finish(total, groups.size_of(group));
      });
}

template <class T>
void list(const Operation& op, const GroupsView& groups, const Values& values, int64_t slots,
          T* to) {
  const auto* from = static_cast<const T*>(values.data);
  const int64_t channels = values.channels;
  for_each(
      op, groups.count * slots * channels, PLAIT_LAMBDA(int64_t i) {
        const int64_t group = i / channels / slots;
        const int64_t place = groups.begins[group] + i / channels % slots;
        const bool filled = place < groups.begins[group + 1];
        to[i] = filled ? from[groups.members[place] * channels + i % channels] : T{};
      });
}

}  // namespace

void sum_groups(const Operation& op, const GroupsView& groups, const Values& values, bool mean,
                void* out) {
  visit_floating(values.dtype, [&]<class T>(T) { reduce(op, groups, values, Sum<T>{mean}, out); });
}

void max_groups(const Operation& op, const GroupsView& groups, const Values& values, void* out) {
  visit_real(values.dtype, [&]<class T>(T) { reduce(op, groups, values, Max<T>{}, out); });
}

void list_groups(const Operation& op, const GroupsView& groups, const Values& values, int64_t slots,
                 void* out) {
  visit_size(values.dtype,
             [&]<class T>(T) { list(op, groups, values, slots, static_cast<T*>(out)); });
}

}  // namespace plait::detail::PLAIT_BACKEND
