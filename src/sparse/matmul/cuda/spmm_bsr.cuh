// BSR SpMV and SpMM on the GPU: the Terms types for the kernels of spmm.cuh. A line is one row
// within a block. BlockTerms serves every case. The other two repeat its sum for speed, with wide
// loads of aligned row-major blocks.
#pragma once

#include "sparse/matmul/cuda/spmm.cuh"

namespace plait::detail::sparse_ops::cuda {

/// The Terms for blocks of any shape and layout. A thread owns one pack of c in one line.
template <int Size>
struct BlockTerms {
  static int64_t threads(const BlockRows& rows, int64_t columns) {
    return rows.height * columns / Size;
  }

  template <class SemiringOps, class Put, class T = typename SemiringOps::Value>
  __device__ __forceinline__ static void sum(const SpmmParams<SemiringOps>& p, int64_t begin,
                                             int count, int64_t thread, const Put& put) {
    constexpr int depth = is_common_semiring<SemiringOps> ? 4 : 1;
    const BlockRows& rows = p.rows;
    const int64_t slot = thread * Size;
    const int64_t line = slot / p.product.columns;
    const int64_t step = rows.column_major ? rows.height : 1;
    const T* values = p.product.a_data() + line * (rows.column_major ? 1 : rows.width);
    const T* b = p.product.b_data() + (slot - line * p.product.columns);
    Pack<T, Size> sums = zero_pack<Size>(p.product.ops);
#pragma unroll 1
    for (int64_t entry = begin; entry < begin + count; ++entry) {
      const int64_t first = rows.crd[entry] * rows.width;
      const auto width = static_cast<int>(min(rows.width, p.product.inner - first));
      const T* block = values + entry * rows.height * rows.width;
#pragma unroll depth
      for (int j = 0; j < width; ++j) {
        const T a = block[j * step];
        const Pack<T, Size> gathered = load_pack<Size>(b + (first + j) * p.product.columns);
        if (!equals_zero(a)) step_pack(p.product.ops, sums, a, gathered);
      }
    }
    put(slot, sums);
  }
};

/// Whether the blocks are row-major, and their lines made of full packs that meet no edge of b.
template <class SemiringOps>
bool has_packed_lines(const TypedProduct<SemiringOps>& product, const BlockRows& rows) {
  return !rows.column_major && rows.width % full_pack<typename SemiringOps::Value> == 0 &&
         product.inner % rows.width == 0 && is_pack_aligned(product.values) &&
         is_pack_aligned(product.b);
}

/// The Terms of SpMV with packed lines. A thread owns one pack of each block, so that a warp reads
/// whole blocks at once. The lanes that share a line, a power of two up to 32, add their sums at
/// the end.
template <int Size, int Depth>
struct LineTerms {
  static int64_t threads(const BlockRows& rows, int64_t) { return rows.height * rows.width / Size; }

  template <class SemiringOps, class Put, class T = typename SemiringOps::Value>
  __device__ __forceinline__ static void sum(const SpmmParams<SemiringOps>& p, int64_t begin,
                                             int count, int64_t thread, const Put& put) {
    const auto width = static_cast<int>(p.rows.width);
    const int lanes = width / Size;
    const int lane = static_cast<int>(thread) & (lanes - 1);
    const int64_t area = p.threads * Size;
    const T* values = p.product.a_data() + begin * area + thread * Size;
    const T* b = p.product.b_data() + lane * Size;
    T sum = p.product.ops.zero();
#pragma unroll 1
    for (int done = 0; done < count; done += Depth) {
      Pack<T, Size> a[Depth];
      Pack<T, Size> gathered[Depth];
#pragma unroll
      for (int i = 0; i < Depth; ++i) {
        a[i] = done + i < count ? stream_pack<Size>(values + (done + i) * area) : Pack<T, Size>{};
      }
#pragma unroll
      for (int i = 0; i < Depth; ++i) {
        gathered[i] = load_pack<Size>(b + p.rows.crd[begin + min(done + i, count - 1)] * width);
      }
#pragma unroll
      for (int i = 0; i < Depth * Size; ++i) {
        const T value = a[i / Size].values[i % Size];
        if (value != 0) sum = p.product.ops.step(sum, value, gathered[i / Size].values[i % Size]);
      }
    }
    const unsigned sharing = all_lanes >> (warp_size - lanes) << (lane_id() - lane);
    for (int distance = 1; distance < lanes; distance *= 2) {
      sum = p.product.ops.add(sum, __shfl_xor_sync(sharing, sum, distance));
    }
    if (lane == 0) put(thread >> (__ffs(lanes) - 1), Pack<T, 1>{sum});
  }
};

/// The Terms of SpMM with packed lines and columns. A thread owns one pack of c in each of `Lines`
/// lines, which share each pack of b that it reads.
template <int Size, int Lines>
struct PanelTerms {
  static int64_t threads(const BlockRows& rows, int64_t columns) {
    return rows.height / Lines * (columns / Size);
  }

  template <class SemiringOps, class Put, class T = typename SemiringOps::Value>
  __device__ __forceinline__ static void sum(const SpmmParams<SemiringOps>& p, int64_t begin,
                                             int count, int64_t thread, const Put& put) {
    const int64_t columns = p.product.columns;
    const auto width = static_cast<int>(p.rows.width);
    const int64_t line = thread * Size / columns * Lines;
    const int64_t column = thread * Size - line / Lines * columns;
    Pack<T, Size> sums[Lines];
#pragma unroll
    for (auto& pack : sums) pack = zero_pack<Size>(p.product.ops);
#pragma unroll 1
    for (int64_t entry = begin; entry < begin + count; ++entry) {
      const T* values = p.product.a_data() + (entry * p.rows.height + line) * width;
      const T* b = p.product.b_data() + p.rows.crd[entry] * width * columns + column;
#pragma unroll 1
      for (int j = 0; j < width; j += Size) {
        Pack<T, Size> gathered[Size];
#pragma unroll
        for (int k = 0; k < Size; ++k) gathered[k] = load_pack<Size>(b + (j + k) * columns);
#pragma unroll
        for (int i = 0; i < Lines; ++i) {
          const Pack<T, Size> a = load_pack<Size>(values + i * width + j);
#pragma unroll
          for (int k = 0; k < Size; ++k) {
            if (a.values[k] != 0) step_pack(p.product.ops, sums[i], a.values[k], gathered[k]);
          }
        }
      }
    }
#pragma unroll
    for (int i = 0; i < Lines; ++i) put((line + i) * columns + column, sums[i]);
  }
};

}  // namespace plait::detail::sparse_ops::cuda
