// Finds the value to name in the error message, after a range check has failed.
#include "curve/keys.hpp"
#include "primitives/loops.hpp"

namespace plait::detail::curves::PLAIT_BACKEND {

int64_t first_out_of_range(const Operation& op, Integers values, int64_t count, int bits) {
  const auto check = PLAIT_LAMBDA(int64_t i)->int { return values[i] >> bits != 0 ? 1 : 0; };
  return min(first_fault(op, count, check).place(), count - 1);
}

}  // namespace plait::detail::curves::PLAIT_BACKEND
