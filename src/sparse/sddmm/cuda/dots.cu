// The dot products of the sampled product on the GPU.
//
// A group of 1 to 32 neighbouring lanes owns an entry. Each lane sums every so many packs of the
// two rows, and the lanes' sums are then added in a tree. Neighbouring groups have neighbouring
// entries, so they share rows in the L1 cache. Alignment decides how a pack is loaded, but not the
// order.
//
// For rows of middling length, a group of 8 lanes owns 8 neighbouring entries instead. It loads a
// row of x only when that changes, and one transposed tree adds up all 8 sums in the same order.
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
/// The lanes and the entries of a group that owns several, and the bytes of the rows that it takes.
constexpr int octet = 8;
constexpr int64_t min_octet_bytes = 80;
constexpr int64_t max_octet_bytes = 1024;
constexpr int octet_threads = 128;
/// The entries whose rows of y such a group loads at once. On an H100, 2 beat 1, 4 and 8.
constexpr int loaded_entries = 2;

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

template <class T>
__global__ void __launch_bounds__(octet_threads, 8)
    octet_dots_kernel(const __grid_constant__ SampledDots dots, int row_packs) {
  using Ops = PlusTimes<T>;
  const int member = lane_id() % octet;
  const int64_t wanted = global_thread();
  const int64_t entry = min(wanted, dots.slots.count - 1);
  const auto x_row = static_cast<uint32_t>(dots.x_rows[entry]);
  const auto y_row = static_cast<uint32_t>(dots.y_rows[entry]);
  const bool differs = x_row != __shfl_up_sync(all_lanes, x_row, 1);
  const unsigned changes = __ballot_sync(all_lanes, differs) >> (lane_id() - member) | 1;
  T sums[octet] = {};
#pragma unroll 1
  for (int done = 0; done < row_packs; done += lane_packs * octet) {
    const int own = done + member;
    const auto load = [&](const void* rows, uint32_t row, Pack<T>(&to)[lane_packs]) {
      const auto* from = static_cast<const Pack<T>*>(rows) + own +
                         uint64_t{row} * static_cast<uint32_t>(row_packs);
#pragma unroll
      for (int k = 0; k < lane_packs; ++k) {
        if (own + k * octet < row_packs) to[k] = from[k * octet];
      }
    };
    Pack<T> x[lane_packs];
#pragma unroll
    for (int first = 0; first < octet; first += loaded_entries) {
      Pack<T> y[loaded_entries][lane_packs];
#pragma unroll
      for (int i = 0; i < loaded_entries; ++i) {
        load(dots.y, __shfl_sync(all_lanes, y_row, first + i, octet), y[i]);
      }
#pragma unroll
      for (int i = 0; i < loaded_entries; ++i) {
        const uint32_t row = __shfl_sync(all_lanes, x_row, first + i, octet);
        if ((changes >> (first + i) & 1) != 0) load(dots.x, row, x);
        T& sum = sums[first + i];
#pragma unroll
        for (int k = 0; k < lane_packs; ++k) {
          if (own + k * octet >= row_packs) continue;
#pragma unroll
          for (int j = 0; j < full_pack<T>; ++j)
            sum = Ops::step(sum, x[k].values[j], y[i][k].values[j]);
        }
      }
    }
  }
#pragma unroll
  for (int distance = octet / 2; distance > 0; distance /= 2) {
    const bool is_upper = (member & distance) != 0;
#pragma unroll
    for (int i = 0; i < octet / 2; ++i) {
      if (i >= distance) continue;
      const T low = sums[i];
      const T high = sums[i + distance];
      sums[i] = Ops::add(is_upper ? high : low, from_partner(is_upper ? low : high, distance));
    }
  }
  if (wanted == entry) static_cast<T*>(dots.out)[dots.slots[entry]] = sums[0];
}

}  // namespace

void sample_dots(const Operation& op, const SampledDots& dots) {
  const int64_t row_bytes = dots.depth * size_of(dots.dtype);
  const bool is_middling = row_bytes >= min_octet_bytes && row_bytes <= max_octet_bytes;
  const int64_t lanes = is_middling ? octet : ceil_div<int64_t>(row_bytes, lane_packs * pack_bytes);
  const int group_bits = bit_length(clamp<int64_t>(lanes, 1, warp_size) - 1);
  const bool is_aligned =
      row_bytes % pack_bytes == 0 && is_pack_aligned(dots.x) && is_pack_aligned(dots.y);
  visit_number(dots.dtype, [&]<class T>(T) {
    if constexpr (std::is_floating_point_v<T>) {
      if (is_middling && is_aligned && dots.dense_rows <= UINT32_MAX) {
        return launch(op, octet_dots_kernel<T>, grid_for(dots.slots.count, octet_threads), dots,
                      static_cast<int>(row_bytes / pack_bytes));
      }
    }
    launch(op, dots_kernel<T>, grid_for(dots.slots.count << group_bits, dot_threads), dots,
           group_bits, is_aligned);
  });
}

}  // namespace plait::detail::sparse_ops::cuda
