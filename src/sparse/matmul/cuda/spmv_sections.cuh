// CSR SpMV on the GPU, for scattered columns. A block owns a section of the entries. It gathers the
// elements of b in the order of their columns, so that a warp's loads share lines, and puts each at
// its entry's place in shared memory. Its warps then sum the tiles as spmv_kernel does, which gives
// the same bits.
#pragma once

#include "sparse/matmul/cuda/spmv.cuh"

namespace plait::detail::sparse_ops::cuda {

/// Gathers the element of b for each of a section's entries into shared memory.
template <class SemiringOps, class T>
__device__ __forceinline__ void gather_section(const SpmvParams<SemiringOps>& p,
                                               const Sections& sections, int first, int count,
                                               T* gathered) {
  constexpr int each = Sections::run / warp_size;
  constexpr int warps = section_threads / warp_size;
  constexpr int batch = 2;
  const int runs = ceil_div(count, +Sections::run);
  struct Run {
    Pack<uint32_t, each> words;
    int32_t base;
  };
  // Runs past the end repeat the last one.
  const auto read = [&](int run) {
    const int number = first / Sections::run + min(run, runs - 1);
    return Run{stream_pack<each>(sections.words + number * Sections::run + lane_id() * each),
               sections.bases[number]};
  };
  Run next[batch];
#pragma unroll
  for (int k = 0; k < batch; ++k) next[k] = read(warp_id() + k * warps);
#pragma unroll 1
  for (int run = warp_id(); run < runs; run += batch * warps) {
    int places[batch * each];
    int columns[batch * each];
    int bases = 0;
#pragma unroll
    for (int i = 0; i < batch * each; ++i) {
      const Run& own = next[i / each];
      bases |= own.base;
      places[i] = own.words.values[i % each] & 0xFFFFU;
      columns[i] = own.base + (own.words.values[i % each] >> 16);
    }
    if (bases < 0) {
#pragma unroll
      for (int i = 0; i < batch * each; ++i) columns[i] = p.rows.crd[first + places[i]];
    }
    T values[batch * each];
#pragma unroll
    for (int i = 0; i < batch * each; ++i) values[i] = p.product.b_data()[columns[i]];
#pragma unroll
    for (int k = 0; k < batch; ++k) next[k] = read(run + (batch + k) * warps);
#pragma unroll
    for (int i = 0; i < batch * each; ++i) {
      if (run + i / each * warps < runs) gathered[places[i]] = values[i];
    }
  }
}

template <class SemiringOps>
__global__ void __launch_bounds__(section_threads, 1)
    spmv_sections_kernel(const __grid_constant__ SpmvParams<SemiringOps> p, Sections sections) {
  using T = typename SemiringOps::Value;
  extern __shared__ uint4 section_memory[];
  T* gathered = reinterpret_cast<T*>(section_memory);
  pdl_launch_dependents();
  constexpr int warps = section_threads / warp_size;
  const int64_t section = p.product.backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const auto first = static_cast<int>(section * sections.entries);
  const auto count = static_cast<int>(min<int64_t>(p.rows.entries - first, sections.entries));
  gather_section(p, sections, first, count, gathered);

  // Past the last entry no row ends, so whatever those terms hold is dropped.
  const int64_t first_tile = first / min_tile_entries;
  const int tiles = ceil_div<int>(count, min_tile_entries);
  LaneRows next_rows;
  LaneTerms<T> next;
  const auto read = [&](int nth) {
    if (nth >= tiles) return;
    const int64_t entry = first_entry(first_tile + nth);
    next_rows.read(p.map, entry);
    if (first_tile + nth >= p.packed_tiles) {
      return next.read_singly(p.rows, entry, p.product.a_data(), p.product.b_data());
    }
#pragma unroll
    for (int chunk = 0; chunk < tile_chunks; ++chunk) {
      next.a[chunk] = stream_pack<lane_entries>(p.product.a_data() + entry + chunk * chunk_entries);
    }
  };
  read(warp_id());
  __syncthreads();
#pragma unroll 1
  for (int nth = warp_id(); nth < tiles; nth += warps) {
    const LaneRows rows = next_rows;
    LaneTerms<T> terms = next;
    read(nth + warps);
#pragma unroll
    for (int chunk = 0; chunk < tile_chunks; ++chunk) {
      terms.b[chunk] = load_pack<lane_entries>(gathered + first_entry(nth) + chunk * chunk_entries);
    }
    sum_tile(p, first_tile + nth, rows, terms);
  }
  const int64_t words = RowMap::words_for(p.rows.count);
  for (int64_t warp = section + int64_t{warp_id()} * gridDim.x; warp * warp_size < words;
       warp += gridDim.x * warps) {
    finish_empty_rows(p, warp);
  }
}

template <class SemiringOps>
void launch_sections(const Operation& op, const SpmvParams<SemiringOps>& p,
                     const Sections& sections) {
  launch(op, spmv_sections_kernel<SemiringOps>,
         {ceil_div<int64_t>(p.rows.entries, sections.entries), section_threads,
          sections.entries * sizeof(typename SemiringOps::Value)},
         p, sections);
  finish_heads(op, p);
}

}  // namespace plait::detail::sparse_ops::cuda
