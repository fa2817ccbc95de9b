// The running sums or maxima of a row's lanes, which windows and segments share.
#pragma once

#include "pooling/lanes.hpp"
#include "pooling/problems.hpp"

namespace plait::detail::pooling::PLAIT_BACKEND {

/// The type in which values of T are reduced.
template <class T>
using Wide = std::conditional_t<sizeof(T) == 8, double, float>;

template <class T>
PLAIT_INLINE Wide<T> widen(T value) {
#ifdef __CUDA_ARCH__
  return upcast(value);
#else
  return value;
#endif
}

template <class T>
PLAIT_INLINE T narrow(Wide<T> value) {
#ifdef __CUDA_ARCH__
  return downcast<T>(value);
#else
  return T(value);
#endif
}

#ifndef __CUDACC__

// Float16's own conversions, with masks in the place of branches. The compiler cannot vectorise a
// floating-point operation that only one branch runs.

template <>
PLAIT_INLINE float widen(Float16 value) {
  const int32_t shifted = (value.bits & 0x7FFF) << 13;
  const int32_t not_finite = -static_cast<int32_t>(shifted >= 0x7C00 << 13) & 0x7F800000;
  const auto magnitude = same_bits<int32_t>(same_bits<float>(shifted) * 0x1p112F);
  return same_bits<float>(magnitude | not_finite | (value.bits & 0x8000) << 16);
}

template <>
PLAIT_INLINE Float16 narrow(float value) {
  const auto select = [](bool first, int32_t a, int32_t b) {
    const int32_t mask = -static_cast<int32_t>(first);
    return (a & mask) | (b & ~mask);
  };
  const auto word = same_bits<int32_t>(value);
  const int32_t magnitude = word & 0x7FFFFFFF;
  const int32_t subnormal = same_bits<int32_t>(same_bits<float>(magnitude) + 0.5F) & 0x7FF;
  const int32_t normal = (magnitude - (112 << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  const int32_t beyond = select(magnitude > 0x7F800000, 0x7E00, 0x7C00);
  const int32_t bits =
      select(magnitude < 0x38800000, subnormal, select(normal < 0x7C00, normal, beyond));
  Float16 result;
  result.bits = static_cast<uint16_t>(bits | (word >> 16 & 0x8000));
  return result;
}

#endif

/// Whether a value replaces a running maximum, as 1 or 0.
template <class T>
PLAIT_INLINE int32_t beats(T value, T total) {
  // NOLINTNEXTLINE(misc-redundant-expression): the test for NaN
  return static_cast<int32_t>(value > total) | static_cast<int32_t>(value != value);
}

/// The larger of two values, or NaN if either is. A GPU has one instruction for that.
template <class T>
PLAIT_INLINE T larger(T value, T total) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(T) == sizeof(float)) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(total) : "f"(value));
    return total;
  } else {
    return beats(value, total) != 0 ? value : total;
  }
#else
  return beats(value, total) != 0 ? value : total;
#endif
}

/// What an accumulator keeps.
enum class Keep : uint8_t { sum, max, argmax };

template <class T, class L, Keep Kept>
struct Accumulator {
  L lanes;
  Wide<T> totals[L::capacity];
  /// What came with each maximum, or -1 before the first value.
  int32_t labels[Kept == Keep::argmax ? L::capacity : 1];

  PLAIT_INLINE explicit Accumulator(const L& owned) : lanes(owned) {
    PLAIT_UNROLL
    for (int lane = 0; lane < lanes.size(); ++lane) {
      // Adding to minus zero changes no bit, so the sum of one value is a copy.
      totals[lane] = Kept == Keep::sum ? static_cast<Wide<T>>(-0.0) : -infinity<Wide<T>>;
      if constexpr (Kept == Keep::argmax) labels[lane] = -1;
    }
  }

  /// Takes in value_of(lane), with the label label_of(lane), for each lane.
  template <class ValueOf, class LabelOf>
  PLAIT_INLINE void add(const ValueOf& value_of, const LabelOf& label_of) {
    PLAIT_UNROLL
    for (int lane = 0; lane < lanes.size(); ++lane) {
      const Wide<T> value = value_of(lane);
      const Wide<T> total = totals[lane];
      if constexpr (Kept == Keep::sum) {
        totals[lane] = total + value;
      } else if constexpr (Kept == Keep::max) {
        totals[lane] = larger(value, total);
      } else {
        // All ones where the value wins. Masks vectorise, where branches would not.
        const int32_t wins = -beats(value, total);
        totals[lane] = wins != 0 ? value : total;
        const int32_t taken = wins | labels[lane] >> 31;
        labels[lane] = (label_of(lane) & taken) | (labels[lane] & ~taken);
      }
    }
  }

  /// What `save` wrote, as it is loaded.
  struct Saved {
    decltype(std::declval<L>().load(static_cast<const Wide<T>*>(nullptr), 0)) totals;
    decltype(std::declval<L>().load(static_cast<const int32_t*>(nullptr), 0)) labels;
  };

  /// Writes the state to a row of two arrays, for another accumulator to load and add.
  PLAIT_INLINE void save(Wide<T>* to_totals, int32_t* to_labels, int64_t row) const {
    lanes.store(to_totals, row, [&](int lane) { return totals[lane]; });
    if constexpr (Kept == Keep::argmax) {
      lanes.store(to_labels, row, [&](int lane) { return labels[lane]; });
    }
  }

  PLAIT_INLINE Saved load(const Wide<T>* from_totals, const int32_t* from_labels,
                          int64_t row) const {
    Saved saved{lanes.load(from_totals, row), {}};
    if constexpr (Kept == Keep::argmax) saved.labels = lanes.load(from_labels, row);
    return saved;
  }

  PLAIT_INLINE void add(const Saved& saved) {
    add([&](int lane) { return saved.totals[lane]; }, [&](int lane) { return saved.labels[lane]; });
  }

  /// Writes a row of the result, for `count` values, and of `argmax` if that is kept.
  PLAIT_INLINE void finish(const Operands& operands, int32_t* argmax, int64_t row,
                           int64_t count) const {
    auto* to = static_cast<T*>(operands.output);
    if (count == 0) {
      lanes.store(to, row, [](int) { return T{}; });
    } else if (Kept == Keep::sum && operands.reduce == Reduce::mean) {
      const auto divisor = static_cast<Wide<T>>(count);
      lanes.store(to, row, [&](int lane) { return narrow<T>(totals[lane] / divisor); });
    } else {
      lanes.store(to, row, [&](int lane) { return narrow<T>(totals[lane]); });
    }
    if constexpr (Kept == Keep::argmax) {
      lanes.store(argmax, row, [&](int lane) { return labels[lane]; });
    }
  }
};

/// Calls visit(T{}, Lanes{}) with the type and the lanes that suit the operands.
template <class Visit>
void visit_operands(const Operands& operands, const int32_t* argmax, const Visit& visit) {
  visit_floating(operands.dtype, [&]<class T>(T) {
    visit_lanes<T>(operands.channels, {operands.input, operands.output, argmax},
                   [&](auto lanes) { visit(T{}, lanes); });
  });
}

/// Calls visit<T, Lanes, Keep>() with what suits a reduction.
template <class Visit>
void visit_reduction(const Operands& operands, bool keep_argmax, const Visit& visit) {
  visit_operands(operands, nullptr, [&]<class T, class L>(T, L) {
    if (operands.reduce != Reduce::max) return visit.template operator()<T, L, Keep::sum>();
    if (!keep_argmax) return visit.template operator()<T, L, Keep::max>();
    visit.template operator()<T, L, Keep::argmax>();
  });
}

}  // namespace plait::detail::pooling::PLAIT_BACKEND
