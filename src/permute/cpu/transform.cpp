// The CPU's elementwise part of a permutation: the operator, alpha and the change of type.
#include "permute/axpby.hpp"
#include "permute/cpu/plan.hpp"
#include "primitives/cpu/isa.hpp"

namespace plait::detail::permutation {
namespace {

/// Widens the input to T, and applies the operator. A complex element gives two values.
template <class T>
[[gnu::noinline]] void evaluate(const Transform& transform, const char* from, T* values,
                                int count) {
  const bool complex = transform.from >= DType::complex64;
  visit_input<T>(transform.from, [=]<class From>(From) {
    const auto* input = reinterpret_cast<const From*>(from);
    if constexpr (sizeof(From) == 2 && !is_double<T>) {
      cpu::visit_isa([&]<class Isa>(Isa) { widen_halves<Isa>(input, values, count); });
    } else {
      const int parts = complex ? 2 * count : count;
      for (int i = 0; i < parts; ++i) values[i] = static_cast<T>(input[i]);
    }
  });
  const UnaryOp op = transform.op;
  if (complex) {
    auto* pairs = reinterpret_cast<Pair<T>*>(values);
    for (int i = 0; i < count; ++i) {
      pairs[i] = apply_to_complex(op, pairs[i].parts[0], pairs[i].parts[1]);
    }
    return;
  }
  visit_operator<T>(op, [=](auto function) {
    for (int i = 0; i < count; ++i) values[i] = function(values[i]);
  });
}

template <class From, class To>
void transform_complex_elements(const Transform& transform, const From* from, To* to, int count) {
  using T = Compute<From, To>;
  const UnaryOp op = transform.op;
  const auto real = static_cast<T>(transform.real);
  const auto imaginary = static_cast<T>(transform.imaginary);
  for (int i = 0; i < count; ++i) to[i] = transform_complex<To>(from[i], op, real, imaginary);
}

}  // namespace

void transform_elements(const Transform& transform, const char* from, char* to, int count) {
  if (transform.from >= DType::complex64) {
    return visit_pair(transform.from, transform.to, [&]<class From, class To>(From, To) {
      if constexpr (is_complex<From>) {
        transform_complex_elements(transform, reinterpret_cast<const From*>(from),
                                   reinterpret_cast<To*>(to), count);
      }
    });
  }
  visit_output(transform, [&]<class To, class T>(To, T) {
    T values[transform_batch];
    evaluate(transform, from, values, count);
    auto* results = reinterpret_cast<To*>(to);
    if constexpr (sizeof(To) == 2) {
      const auto alpha = static_cast<float>(transform.real);
      cpu::visit_isa([&]<class Isa>(Isa) { narrow_to_halves<Isa>(alpha, values, results, count); });
    } else {
      const Axpby<To, T> axpby(transform);
      for (int i = 0, end = count; i < end; ++i) results[i] = axpby(values[i]);
    }
  });
}

void evaluate_elements(const Transform& transform, const char* from, char* values, int count) {
  if (computes_in_double(transform)) {
    evaluate(transform, from, reinterpret_cast<double*>(values), count);
  } else {
    evaluate(transform, from, reinterpret_cast<float*>(values), count);
  }
}

bool is_evaluated(const Transform& transform) {
  const DType from = transform.from;
  return transform.op == UnaryOp::identity &&
         (computes_in_double(transform) ? from == DType::float64 || from == DType::complex128
                                        : from == DType::float32 || from == DType::complex64);
}

}  // namespace plait::detail::permutation
