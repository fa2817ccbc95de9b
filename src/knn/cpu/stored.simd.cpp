// Widens a 16-bit row, in loops that the compiler vectorises.
#include "knn/cpu/stored.hpp"

#include "core/half.hpp"
#include "primitives/cpu/isa.hpp"

namespace plait::detail::neighbors::cpu {
namespace {

/// Converts as Float16 does, but with no choice between floats, which would keep a loop scalar.
PLAIT_INLINE float widen_half(uint32_t bits) {
  const uint32_t shifted = (bits & 0x7FFFU) << 13;
  const auto magnitude = same_bits<uint32_t>(same_bits<float>(shifted) * 0x1p112F);
  const uint32_t not_finite = shifted >= 0x7C00U << 13 ? 0x7F800000U : 0;
  return same_bits<float>(magnitude | not_finite | (bits & 0x8000U) << 16);
}

}  // namespace

template <class Isa>
void widen_row(Isa, const StoredRows& stored, int64_t row, float* to) {
  const int dims = stored.rows.dims;
  const uint16_t* const from = stored.rows.rows<uint16_t>()[row];
  if (stored.rows.dtype == DType::float16) {
    for (int axis = 0; axis < dims; ++axis) to[axis] = widen_half(from[axis]);
  } else {
    for (int axis = 0; axis < dims; ++axis) to[axis] = same_bits<float>(uint32_t{from[axis]} << 16);
  }
  if (stored.lengths == nullptr) return;
  const double length = stored.lengths[row];
  if (length < infinity<double>) {
    for (int axis = 0; axis < dims; ++axis) to[axis] = static_cast<float>(to[axis] / length);
  } else {
    for (int axis = 0; axis < dims; ++axis) to[axis] = static_cast<float>(length);
  }
}

template void widen_row(PLAIT_ISA, const StoredRows&, int64_t, float*);

}  // namespace plait::detail::neighbors::cpu
