// What a thread does in the GPU's direct copy. It runs on the host too, where tests check it.
#pragma once

#include "permute/cuda/direct/plan.hpp"

namespace plait::detail::permutation {

/// Returns the input and output offsets of element `index`, counted in the output's order.
PLAIT_INLINE TileOrigin locate_element(const DirectPlan& plan, int64_t index) {
  TileOrigin place{0, 0};
  int k = 0;
  PLAIT_ROLLED
  for (; index > INT32_MAX - 1 && k < plan.rank - 1; ++k) {
    const DirectPlan::Subaxis& subaxis = plan.subaxes[k];
    const int64_t value = index % subaxis.extent;
    place = {place.from + value * subaxis.from, place.to + value * subaxis.to};
    index /= subaxis.extent;
  }
  PLAIT_ROLLED
  for (; k < plan.rank - 1; ++k) {
    const DirectPlan::Subaxis& subaxis = plan.subaxes[k];
    const uint32_t rest = subaxis.divisor.divide(index);
    const uint32_t value = static_cast<uint32_t>(index) - rest * subaxis.divisor.value;
    place = {place.from + value * subaxis.from, place.to + value * subaxis.to};
    index = rest;
  }
  return {place.from + index * plan.subaxes[k].from, place.to + index * plan.subaxes[k].to};
}

/// One thread's work in the direct copy. With no input it writes zeros.
template <class From, class To, class Map>
PLAIT_INLINE void move_directly(const DirectPlan& plan, const char* from, char* to, int64_t block,
                                int thread, const Map& map) {
  constexpr int count = DirectPlan::per_thread;
  const int64_t first = block * count * DirectPlan::threads + thread;
  Group<From, 1> values[count] = {};
  int64_t targets[count] = {};
  PLAIT_UNROLL
  for (int j = 0; j < count; ++j) {
    if (first + j * DirectPlan::threads >= plan.count) break;
    const TileOrigin place = locate_element(plan, first + j * DirectPlan::threads);
    if (from != nullptr) values[j].elements[0] = at<From>(from + place.from);
    targets[j] = place.to;
  }
  PLAIT_UNROLL
  for (int j = 0; j < count; ++j) {
    if (first + j * DirectPlan::threads >= plan.count) break;
    at<To>(to + targets[j]) = map(values[j]).elements[0];
  }
}

}  // namespace plait::detail::permutation
