// Reads a few scattered values back from the device, with one wait.
#pragma once

#include <span>

#include "core/operation.hpp"

namespace plait::detail {

namespace cpu {
inline void read_each(const Operation&, const int64_t* values, std::span<int64_t> places) {
  for (int64_t& place : places) place = values[place];
}
}  // namespace cpu

namespace cuda {
/// The int64 values that the memory of one HostFlag has room for.
inline constexpr int values_per_flag = 32;

/// Replaces each of `places` with the value there. A kernel writes them to mapped host memory,
/// which takes less time than a copy.
void read_each(const Operation& op, const int64_t* values, std::span<int64_t> places);
}  // namespace cuda

}  // namespace plait::detail
