// CSR SpMV on the GPU, balanced by entries. A warp owns a tile of entries, wherever the rows lie,
// and a lane owns four neighbours in each chunk of 128. A segmented scan joins the lanes' sums. No
// shared memory is used, so all of it serves as a cache for b. A second kernel finishes the first
// row of each tile.
#pragma once

#include "sparse/matmul/cuda/shuffle.cuh"
#include "sparse/matmul/cuda/sums.cuh"
#include "sparse/matmul/kernels.hpp"

namespace plait::detail::sparse_ops::cuda {

inline constexpr int lane_entries = 4;
inline constexpr int chunk_entries = lane_entries * warp_size;
inline constexpr int tile_chunks = min_tile_entries / chunk_entries;

__device__ __forceinline__ int64_t first_entry(int64_t tile) {
  return tile * min_tile_entries + lane_id() * lane_entries;
}

/// The arguments of the SpMV kernels. RowPlan explains `heads` and `tails`.
template <class SemiringOps>
struct SpmvParams {
  using T = typename SemiringOps::Value;
  TypedProduct<SemiringOps> product;
  BlockRows rows;
  RowMap map;
  int64_t tiles;
  /// The tiles that can be read in aligned packs.
  int64_t packed_tiles;
  T* heads;
  T* tails;
};

/// A lane's values of `a` in one tile, and the elements of b that they multiply.
template <class T>
struct LaneTerms {
  Pack<T, lane_entries> a[tile_chunks];
  Pack<T, lane_entries> b[tile_chunks];

  /// Reads the values and the columns in packs.
  template <class Index>
  __device__ __forceinline__ void stream(const Index* crd, const T* values,
                                         Pack<Index, lane_entries> (&columns)[tile_chunks]) {
#pragma unroll
    for (int chunk = 0; chunk < tile_chunks; ++chunk) {
      columns[chunk] = stream_pack<lane_entries>(crd + chunk * chunk_entries);
    }
#pragma unroll
    for (int chunk = 0; chunk < tile_chunks; ++chunk) {
      a[chunk] = stream_pack<lane_entries>(values + chunk * chunk_entries);
    }
  }

  template <class Index>
  __device__ __forceinline__ void gather(const Pack<Index, lane_entries> (&columns)[tile_chunks],
                                         const T* vector) {
#pragma unroll
    for (int chunk = 0; chunk < tile_chunks; ++chunk) {
#pragma unroll
      for (int i = 0; i < lane_entries; ++i) b[chunk].values[i] = vector[columns[chunk].values[i]];
    }
  }

  /// Reads the terms one at a time. Past the last entry it repeats that one. No row ends there, so
  /// those terms are dropped.
  __device__ __forceinline__ void read_singly(const BlockRows& rows, int64_t first, const T* values,
                                              const T* vector) {
#pragma unroll
    for (int chunk = 0; chunk < tile_chunks; ++chunk) {
#pragma unroll
      for (int i = 0; i < lane_entries; ++i) {
        const int64_t entry = min(first + chunk * chunk_entries + i, rows.entries - 1);
        a[chunk].values[i] = values[entry];
        b[chunk].values[i] = vector[rows.crd[entry]];
      }
    }
  }
};

/// Writes the results of the empty rows. A warp owns 32 words of the map's `empty` bits.
template <class SemiringOps>
__device__ void finish_empty_rows(const SpmvParams<SemiringOps>& p, int64_t warp) {
  const int64_t word = warp * warp_size + lane_id();
  const uint32_t own = word < RowMap::words_for(p.rows.count) ? p.map.empty[word] : 0;
  for (unsigned left = __ballot_sync(all_lanes, own != 0); left != 0; left &= left - 1) {
    const int lane = __ffs(static_cast<int>(left)) - 1;
    if ((from_lane(own, lane) >> lane_id() & 1) != 0) {
      p.product.finish((warp * warp_size + lane) * warp_size + lane_id(), p.product.ops.zero());
    }
  }
}

/// The words of the RowMap that cover a lane's entries in one tile.
struct LaneRows {
  uint32_t ends[tile_chunks];
  int64_t first_rows[tile_chunks];

  __device__ __forceinline__ void read(const RowMap& map, int64_t first) {
#pragma unroll
    for (int chunk = 0; chunk < tile_chunks; ++chunk) {
      const int64_t word = (first >> 5) + chunk * (chunk_entries / RowMap::word_entries);
      ends[chunk] = map.ends[word];
      first_rows[chunk] = map.first_rows[word];
    }
  }
};

/// A lane's part of a warp's segmented sum over one chunk.
template <class T>
struct ChunkSums {
  /// For each entry, the sum of the lane's terms in its row, up to that one.
  T through[lane_entries];
  /// The sum of the earlier lanes' and chunks' terms in the lane's first row.
  T before;
  /// The lanes in which a row ends.
  unsigned closing;
};

/// Sums one chunk. `ends` says which of the lane's entries are the last of their rows. `carry` is
/// the sum of the unfinished row, before and after.
template <bool MayBePadded, class SemiringOps, class T>
__device__ __forceinline__ ChunkSums<T> sum_chunk(const TypedProduct<SemiringOps>& product,
                                                  const bool (&ends)[lane_entries],
                                                  const LaneTerms<T>& terms, int chunk, T& carry) {
  const SemiringOps& ops = product.ops;
  // Sum within the lane, starting again after each end.
  ChunkSums<T> sums;
  T open = ops.zero();
  bool closes = false;
#pragma unroll
  for (int i = 0; i < lane_entries; ++i) {
    const T a = terms.a[chunk].values[i];
    const bool is_absent = MayBePadded && product.is_absent(a);
    sums.through[i] = is_absent ? open : ops.step(open, a, terms.b[chunk].values[i]);
    open = ends[i] ? ops.zero() : sums.through[i];
    closes |= ends[i];
  }

  // Sum across lanes, back to the nearest that holds an end.
  sums.closing = __ballot_sync(all_lanes, closes);
  const int reach = __clz(static_cast<int>((sums.closing | 1) << (warp_size - 1 - lane_id())));
#pragma unroll
  for (int distance = 1; distance < warp_size; distance *= 2) {
    const T below = from_below(open, distance);
    if (distance <= reach) open = ops.add(below, open);
  }
  if ((sums.closing & (lanes_below() * 2 + 1)) == 0) open = ops.add(carry, open);
  sums.before = from_below(open, 1);
  if (lane_id() == 0) sums.before = carry;
  carry = from_lane(open, warp_size - 1);
  return sums;
}

/// A warp's segmented sum over one tile. `ends` has a bit for each of the lane's entries that is
/// the last of its row. For the lane's `nth` such entry in a chunk, it calls write(chunk, nth,
/// whether that is the tile's first, sum). It returns the sum of the unfinished row.
template <class SemiringOps, class T, class Write>
__device__ __forceinline__ T sum_segments(const TypedProduct<SemiringOps>& product,
                                          const uint32_t (&ends)[tile_chunks],
                                          const LaneTerms<T>& terms, const Write& write) {
  const SemiringOps& ops = product.ops;
  T carry = ops.zero();
  bool head_is_open = true;
#pragma unroll
  for (int chunk = 0; chunk < tile_chunks; ++chunk) {
    uint32_t own = ends[chunk];
    const bool is_end[] = {(own & 1) != 0, (own & 2) != 0, (own & 4) != 0, (own & 8) != 0};
    auto [sums, before, closing] = sum_chunk<true>(product, is_end, terms, chunk, carry);
    bool is_head = head_is_open && (closing & lanes_below()) == 0;
    head_is_open = head_is_open && closing == 0;
    for (int nth = 0; own != 0; own &= own - 1, ++nth) {
      const T last = (own & 1) != 0   ? sums[0]
                     : (own & 2) != 0 ? sums[1]
                     : (own & 4) != 0 ? sums[2]
                                      : sums[3];
      write(chunk, nth, is_head, ops.add(before, last));
      before = ops.zero();
      is_head = false;
    }
  }
  return carry;
}

/// Sums one tile. The first row that ends in it goes to `heads`, the later ones to c, and the
/// unfinished one to `tails`.
template <class SemiringOps, class T>
__device__ __forceinline__ void sum_tile(const SpmvParams<SemiringOps>& p, int64_t tile,
                                         const LaneRows& rows, const LaneTerms<T>& terms) {
  const int shift = lane_id() * lane_entries % RowMap::word_entries;
  uint32_t ends[tile_chunks];
#pragma unroll
  for (int chunk = 0; chunk < tile_chunks; ++chunk) ends[chunk] = rows.ends[chunk] >> shift & 15;
  const auto write = [&](int chunk, int nth, bool is_head, T sum) {
    if (is_head) {
      p.heads[tile] = sum;
    } else {
      const int before = __popc(rows.ends[chunk] & ((1U << shift) - 1));
      p.product.finish(p.map.row_of_end(rows.first_rows[chunk], before + nth), sum);
    }
  };
  const T tail = sum_segments(p.product, ends, terms, write);
  if (lane_id() == 0) p.tails[tile] = tail;
}

/// The main SpMV kernel. A warp owns a tile, or some empty rows. `Index` is the type of `crd`, or
/// void for a kernel that reads no packs.
template <class SemiringOps, class Index>
__global__ void spmv_kernel(const __grid_constant__ SpmvParams<SemiringOps> p) {
  pdl_launch_dependents();
  const int64_t tile = global_thread(p.product.backwards) / warp_size;
  if (tile >= p.tiles) return finish_empty_rows(p, tile - p.tiles);
  const int64_t first = first_entry(tile);
  LaneRows rows;
  rows.read(p.map, first);
  LaneTerms<typename SemiringOps::Value> terms;
  if (std::is_void_v<Index> || tile >= p.packed_tiles) {
    terms.read_singly(p.rows, first, p.product.a_data(), p.product.b_data());
  } else if constexpr (!std::is_void_v<Index>) {
    Pack<Index, lane_entries> columns[tile_chunks];
    terms.stream(static_cast<const Index*>(p.rows.crd.data) + first, p.product.a_data() + first,
                 columns);
    terms.gather(columns, p.product.b_data());
  }
  sum_tile(p, tile, rows, terms);
}

/// Returns `sum` with the tails of the tiles [from, tile) added. The lanes have neighbouring tiles,
/// and the whole warp helps with a row that crosses many.
template <class SemiringOps, class T>
__device__ __forceinline__ T add_tails(const SemiringOps& ops, const T* tails, int64_t from,
                                       int64_t tile, T sum) {
  constexpr int few = 4;
#pragma unroll
  for (int back = 1; back <= few; ++back) {
    if (tile - back >= from) sum = ops.add(tails[tile - back], sum);
  }
  for (unsigned left = __ballot_sync(all_lanes, tile - few > from); left != 0; left &= left - 1) {
    const int lane = __ffs(static_cast<int>(left)) - 1;
    const int64_t end = tile - lane_id() + lane - few;
    T part = ops.zero();
#pragma unroll 4
    for (int64_t i = from_lane(from, lane) + lane_id(); i < end; i += warp_size) {
      part = ops.add(part, tails[i]);
    }
#pragma unroll
    for (int distance = 1; distance < warp_size; distance *= 2) {
      part = ops.add(part, from_lane(part, lane_id() ^ distance));
    }
    if (lane_id() == lane) sum = ops.add(part, sum);
  }
  return sum;
}

/// Finishes the first row that ends in each tile, from its head and the earlier tails. A thread
/// owns a tile.
template <class SemiringOps>
__global__ void spmv_heads_kernel(const __grid_constant__ SpmvParams<SemiringOps> p,
                                  int tile_bits) {
  const SemiringOps& ops = p.product.ops;
  const int64_t tile = global_thread();
  int64_t row = -1;
  if (tile < p.tiles) {
    row = p.map.row_at(tile << tile_bits);
    if (p.rows.pos[row + 1] > (tile + 1) << tile_bits) row = -1;
  }
  const int64_t from = row >= 0 ? p.rows.pos[row] >> tile_bits : tile;
  pdl_wait();
  const auto sum = add_tails(ops, p.tails, from, tile, row >= 0 ? p.heads[tile] : ops.zero());
  if (row >= 0) p.product.finish(row, sum);
}

/// Returns the number of tiles that can be read in aligned packs.
inline int64_t packed_tiles(const Product& product, const BlockRows& rows) {
  const bool aligned = is_pack_aligned(rows.crd.data) && is_pack_aligned(product.values);
  return aligned ? rows.entries / min_tile_entries : 0;
}

template <class SemiringOps>
SpmvParams<SemiringOps> spmv_params(const TypedProduct<SemiringOps>& product, const BlockRows& rows,
                                    const RowPlan& plan) {
  using T = typename SemiringOps::Value;
  return {product,
          rows,
          plan.map,
          ceil_div(rows.entries, min_tile_entries),
          packed_tiles(product, rows),
          static_cast<T*>(plan.heads),
          static_cast<T*>(plan.tails)};
}

template <class SemiringOps>
void finish_heads(const Operation& op, const SpmvParams<SemiringOps>& p) {
  launch_pdl(op, spmv_heads_kernel<SemiringOps>, grid_for(p.tiles, product_threads), p,
             bit_length(min_tile_entries - 1));
}

template <class Index, class SemiringOps>
void launch_spmv(const Operation& op, const SpmvParams<SemiringOps>& p) {
  launch(op, spmv_kernel<SemiringOps, Index>,
         grid_for(p.tiles * warp_size + RowMap::words_for(p.rows.count), product_threads), p);
  finish_heads(op, p);
}

}  // namespace plait::detail::sparse_ops::cuda
