// The reductions of groups.hpp. One element of a result is one loop, so a huge group would be one
// long serial chain. Chunks of members that lie wholly inside a group are therefore reduced first.
#include "primitives/groups.hpp"
#include "primitives/loops.hpp"

namespace plait::detail::PLAIT_BACKEND {
namespace {

constexpr int64_t chunk = 256;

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

template <class Reduction>
void reduce(const Operation& op, const GroupsView& groups, const Values& values,
            Reduction reduction, void* out) {
  using Value = typename Reduction::Value;
  using Total = typename Reduction::Total;
  const auto* from = static_cast<const Value*>(values.data);
  auto* to = static_cast<Value*>(out);
  const int64_t channels = values.channels;
  const Members members = groups.members;

  const auto scratch = op.scratch<Total>(members.count / chunk * channels);
  Total* partials = scratch.data();
  for_each(
      op, members.count / chunk * channels, PLAIT_LAMBDA(int64_t i) {
        const int64_t begin = i / channels * chunk;
        if (groups.group_at(begin) != groups.group_at(begin + chunk - 1)) return;
        const Value* column = from + i % channels;
        Total total = column[members[begin] * channels];
        for (int64_t place = begin + 1; place < begin + chunk; ++place) {
          total = Reduction::combine(total, column[members[place] * channels]);
        }
        partials[i] = total;
      });

  for_each(
      op, groups.count * channels, PLAIT_LAMBDA(int64_t i) {
        const int64_t group = i / channels;
        const int64_t channel = i % channels;
        const int64_t end = groups.begins[group + 1];
        Total total = from[groups.first_row(group) * channels + channel];
        for (int64_t place = groups.begins[group] + 1; place < end;) {
          if (place % chunk == 0 && place + chunk <= end) {
            total = Reduction::combine(total, partials[place / chunk * channels + channel]);
            place += chunk;
          } else {
            total = Reduction::combine(total, from[members[place++] * channels + channel]);
          }
        }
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
