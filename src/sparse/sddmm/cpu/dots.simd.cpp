// The dot products of the sampled product on the CPU. They keep 64 bytes of partial sums on every
// instruction set, so all give the same bits.
#include "sparse/sddmm/dots.hpp"

#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/vector.hpp"
#include "sparse/matmul/semirings.hpp"
#include "sparse/tuning.hpp"

namespace plait::detail::sparse_ops::cpu {
namespace {

constexpr int sum_bytes = 64;

/// Adds the upper half of a vector to its lower half, until one lane is left.
template <class T, int Bytes>
PLAIT_INLINE T fold(Vector<T, Bytes> sums) {
  if constexpr (Bytes == 2 * sizeof(T)) {
    return sums[0] + sums[1];
  } else {
    Vector<T, Bytes / 2> halves[2];
    memcpy(halves, &sums, Bytes);
    return fold<T, Bytes / 2>(halves[0] + halves[1]);
  }
}

template <class T>
PLAIT_INLINE T dot(const T* x, const T* y, int64_t depth) {
  T sum{};
  int64_t k = 0;
  if constexpr (std::is_floating_point_v<T>) {
    constexpr int vectors = sum_bytes / vector_bytes;
    constexpr int64_t width = sum_bytes / sizeof(T);
    if (depth >= width) {
      Vector<T> sums[vectors] = {};
      for (; k + width <= depth; k += width) {
        for (int i = 0; i < vectors; ++i) {
          sums[i] += load(x + k + i * lanes<T>) * load(y + k + i * lanes<T>);
        }
      }
      for (int half = vectors / 2; half > 0; half /= 2) {
        for (int i = 0; i < half; ++i) sums[i] += sums[i + half];
      }
      sum = fold<T, vector_bytes>(sums[0]);
    }
  }
  for (; k < depth; ++k) {
    sum = PlusTimes<T>::step(sum, x[k], y[k]);
    asm("" : "+r"(k));  // keeps the loop scalar
  }
  return sum;
}

template <class T>
void dots_of(const SampledDots dots, int64_t begin, int64_t end) {
  const T* x = static_cast<const T*>(dots.x);
  const T* y = static_cast<const T*>(dots.y);
  const int64_t reach = min<int64_t>(panel_bytes, dots.depth * sizeof(T));
  for (int64_t entry = begin; entry < end; ++entry) {
    const int64_t later = min(entry + prefetch_entries, end - 1);
    for (int64_t byte = 0; byte < reach; byte += 64) {
      __builtin_prefetch(reinterpret_cast<const char*>(x + dots.x_rows[later] * dots.depth) + byte);
      __builtin_prefetch(reinterpret_cast<const char*>(y + dots.y_rows[later] * dots.depth) + byte);
    }
    static_cast<T*>(dots.out)[dots.slots[entry]] =
        dot(x + dots.x_rows[entry] * dots.depth, y + dots.y_rows[entry] * dots.depth, dots.depth);
  }
}

}  // namespace

template <class Isa>
void sample_dots_part(const SampledDots& dots, int64_t begin, int64_t end) {
  visit_number(dots.dtype, [&]<class T>(T) { dots_of<T>(dots, begin, end); });
}

template void sample_dots_part<PLAIT_ISA>(const SampledDots&, int64_t, int64_t);

}  // namespace plait::detail::sparse_ops::cpu
