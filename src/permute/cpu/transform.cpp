// The CPU's elementwise part of a permutation: the operator, alpha and the change of type.
#include "permute/cpu/plan.hpp"
#include "permute/operators.hpp"

namespace plait::detail::permutation {
namespace {

template <class T>
[[gnu::noinline]] void apply(UnaryOp op, T* values, int count) {
  visit_operator<T>(op, [=](auto function) {
    for (int i = 0; i < count; ++i) values[i] = function(values[i]);
  });
}

template <class From, class To>
void transform_typed(const Transform& transform, const From* from, To* to, int count) {
  using T = Compute<From, To>;
  const auto real = static_cast<T>(transform.real);
  if constexpr (is_complex<From>) {
    const UnaryOp op = transform.op;
    const auto imaginary = static_cast<T>(transform.imaginary);
    for (int i = 0; i < count; ++i) to[i] = transform_complex<To>(from[i], op, real, imaginary);
  } else {
    T values[transform_batch];
    for (int i = 0; i < count; ++i) values[i] = static_cast<T>(from[i]);
    apply(transform.op, values, count);
    for (int i = 0; i < count; ++i) to[i] = static_cast<To>(real * values[i]);
  }
}

}  // namespace

void transform_elements(const Transform& transform, const char* from, char* to, int count) {
  visit_pair(transform.from, transform.to, [&]<class From, class To>(From, To) {
    transform_typed(transform, reinterpret_cast<const From*>(from), reinterpret_cast<To*>(to),
                    count);
  });
}

}  // namespace plait::detail::permutation
