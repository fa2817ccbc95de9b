// The dot products of the sampled product on the GPU.
//
// A group of 1 to 32 neighbouring lanes owns an entry. Each lane sums every so many packs of the
// two rows, and the lanes' sums are then added in a tree. Neighbouring groups have neighbouring
// entries, so they share rows in the L1 cache. Alignment decides how a pack is loaded, but not the
// order.
#include "primitives/cuda/pack.cuh"
#include "primitives/cuda/warp.cuh"
#include "sparse/matmul/cuda/grid.cuh"
#include "sparse/matmul/semirings.hpp"
#include "sparse/sddmm/dots.hpp"

namespace plait::detail::sparse_ops::cuda {
namespace {

constexpr int dot_threads = 256;
/// The packs of a row that a lane takes, unless the row is too long for one warp.
constexpr int lane_packs = 2;

template <class T>
__device__ T from_partner(T value, int distance) {
  if constexpr (is_complex_number<T>) {
    return {from_partner(value.real, distance), from_partner(value.imaginary, distance)};
  } else {
    return __shfl_xor_sync(all_lanes, value, distance);
  }
}

template <class T>
__global__ void __launch_bounds__(dot_threads)
    dots_kernel(const __grid_constant__ SampledDots dots, int group_bits, bool is_aligned) {
  using Ops = PlusTimes<T>;
  constexpr int size = full_pack<T>;
  const int group = 1 << group_bits;
  const int member = lane_id() & (group - 1);
  const int64_t wanted = global_thread() >> group_bits;
  const int64_t entry = min(wanted, dots.slots.count - 1);  // every lane takes part in the tree
  const T* x = static_cast<const T*>(dots.x) + dots.x_rows[entry] * dots.depth;
  const T* y = static_cast<const T*>(dots.y) + dots.y_rows[entry] * dots.depth;
  T sum = Ops::zero();
  if (is_aligned) {
#pragma unroll 2
    for (int64_t k = member * size; k < dots.depth; k += group * size) {
      const Pack<T, size> left = load_pack<size>(x + k);
      const Pack<T, size> right = load_pack<size>(y + k);
#pragma unroll
      for (int i = 0; i < size; ++i) sum = Ops::step(sum, left.values[i], right.values[i]);
    }
  } else {
    for (int64_t k = member * size; k < dots.depth; k += group * size) {
      for (int64_t i = k; i < min(k + size, dots.depth); ++i) sum = Ops::step(sum, x[i], y[i]);
    }
  }
  for (int distance = group / 2; distance > 0; distance /= 2) {
    sum = Ops::add(sum, from_partner(sum, distance));
  }
  if (member == 0 && wanted == entry) static_cast<T*>(dots.out)[dots.slots[entry]] = sum;
}

}  // namespace

void sample_dots(const Operation& op, const SampledDots& dots) {
  const int64_t row_bytes = dots.depth * size_of(dots.dtype);
  const int64_t lanes = ceil_div<int64_t>(row_bytes, lane_packs * pack_bytes);
  const int group_bits = bit_length(clamp<int64_t>(lanes, 1, warp_size) - 1);
  const bool is_aligned =
      row_bytes % pack_bytes == 0 && is_pack_aligned(dots.x) && is_pack_aligned(dots.y);
  visit_number(dots.dtype, [&]<class T>(T) {
    launch(op, dots_kernel<T>, grid_for(dots.slots.count << group_bits, dot_threads), dots,
           group_bits, is_aligned);
  });
}

}  // namespace plait::detail::sparse_ops::cuda
