// Element-wise copies on both devices: from strided to packed, and from int64 to int32.
#include "primitives/copy.hpp"

#include "primitives/loops.hpp"
#include "primitives/strided.hpp"

namespace plait::detail::PLAIT_BACKEND {
namespace {

template <class T>
void gather(const Operation& op, const View& source, T* to) {
  const auto* from = static_cast<const T*>(source.data());
  const Strided places(source);
  for_each(op, source.size(), PLAIT_LAMBDA(int64_t i) { to[i] = from[places[i]]; });
}

}  // namespace

void copy_strided(const Operation& op, const View& source, void* to) {
  visit_size(source.dtype(), [&]<class T>(T) { gather(op, source, static_cast<T*>(to)); });
}

bool narrow_integers(const Operation& op, const int64_t* from, int32_t* to, int64_t count) {
  return !first_fault(
      op, count, PLAIT_LAMBDA(int64_t i) {
        to[i] = static_cast<int32_t>(from[i]);
        return to[i] == from[i] ? 0 : 1;
      });
}

}  // namespace plait::detail::PLAIT_BACKEND
