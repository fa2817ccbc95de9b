// The small passes that the pooling functions share: clearing, and the checks of row numbers.
#include "pooling/problems.hpp"
#include "primitives/loops.hpp"

namespace plait::detail::pooling::PLAIT_BACKEND {

void clear(const Operation& op, void* data, int64_t bytes) {
  if (bytes == 0) return;
#ifdef __CUDACC__
  check(op.name(), cudaMemsetAsync(data, 0, bytes, op.stream()));
#else
  parallel_for(op.threads(), bytes, int64_t{2} << 20, [&](int64_t begin, int64_t end) {
    memset(static_cast<char*>(data) + begin, 0, end - begin);
  });
#endif
}

void narrow_rows(const Operation& op, const int64_t* from, int32_t* to, int64_t count) {
  const auto narrow = PLAIT_LAMBDA(int64_t i) {
    to[i] = from[i] >= 0 && from[i] <= INT32_MAX ? static_cast<int32_t>(from[i]) : -1;
  };
  for_each(op, count, narrow);
}

int64_t find_bad_place(const Operation& op, RowNumbers order, int64_t places) {
  const auto memory = op.scratch<int32_t>(order.limit);
  int32_t* place_of = memory.data();
  const auto claim = PLAIT_LAMBDA(int64_t place) {
    if (!order.is_row(order[place])) return;
#ifdef __CUDACC__
    place_of[order[place]] = static_cast<int32_t>(place);
#else
    __atomic_store_n(place_of + order[place], static_cast<int32_t>(place), __ATOMIC_RELAXED);
#endif
  };
  for_each(op, places, claim);
  const auto is_bad = PLAIT_LAMBDA(int64_t place) {
    return order.is_row(order[place]) && place_of[order[place]] == place ? 0 : 1;
  };
  const Fault fault = first_fault(op, places, is_bad);
  return fault ? fault.place() : -1;
}

}  // namespace plait::detail::pooling::PLAIT_BACKEND
