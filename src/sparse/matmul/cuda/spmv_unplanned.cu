// CSR SpMV on the GPU for a product that runs once, where the host's time to launch a plan's
// kernels would be a third of the whole.
//
// A warp owns a tile, and sums it as spmv_kernel does, which gives the same bits. It writes to
// scratch, so the host can allocate c while that runs. A second kernel finishes the rows that cross
// tiles, and writes all rows to c.
//
// The first blocks search for the first row of each tile, and leave it as a hint. Nothing waits for
// them. A warp checks its hint against `pos`, and searches by itself if that is wrong.
#include <bit>

#include "sparse/matmul/cuda/spmv.cuh"

namespace plait::detail::sparse_ops::cuda {
namespace {

constexpr int tile_entries = min_tile_entries;
constexpr int block_tiles = product_threads / warp_size;
constexpr int tile_bits = std::countr_zero(unsigned{tile_entries});

/// The first row that ends in a tile, or -1 if none does, and the tile in which it begins.
template <class Index>
struct alignas(2 * sizeof(Index)) TileHead {
  Index row;
  Index from;
};

/// The matrix, and the parts of the scratch.
template <class T, class Index>
struct UnplannedParams {
  static constexpr Index beyond = std::numeric_limits<Index>::max();

  TypedProduct<PlusTimes<T>> product;
  BlockRows rows;
  const Index* pos;
  Index last_row;
  Index last_entry;
  Index tiles;
  Index packed_tiles;
  /// The tiles that start too early to have a hint, and the blocks that find the others' hints.
  Index early_tiles = 0;
  Index hinting_blocks = 0;
  TileHead<Index>* heads;
  T* tails;
  /// For each row that is not empty, the sum of its terms in the tile where it ends.
  T* sums;
  Index* hints;

  static int64_t scratch_bytes(const BlockRows& rows) {
    const int64_t tiles = ceil_div(rows.entries, min_tile_entries);
    return tiles * int64_t{3 * sizeof(Index) + sizeof(T)} + (rows.count + 2) * int64_t{sizeof(T)};
  }

  UnplannedParams(const Product& given, const BlockRows& matrix, const Array& scratch)
      : product{given, {}},
        rows(matrix),
        pos(static_cast<const Index*>(rows.pos.data)),
        last_row(rows.count - 1),
        last_entry(rows.entries - 1),
        tiles(ceil_div(rows.entries, min_tile_entries)),
        packed_tiles(cuda::packed_tiles(given, rows)),
        heads(static_cast<TileHead<Index>*>(scratch.mutable_data())),
        tails(reinterpret_cast<T*>(heads + tiles)),
        sums(tails + tiles),
        hints(reinterpret_cast<Index*>(sums + rows.count + ((tiles ^ rows.count) & 1))) {}

  __device__ __forceinline__ Index offset(Index row) const { return __ldg(pos + row); }

  /// Returns the offset of the row `ahead` rows after `row`, if `pos` has it.
  __device__ __forceinline__ Index offset_after(Index row, Index ahead) const {
    return ahead <= last_row + 1 - row ? offset(row + ahead) : beyond;
  }

  /// The tile that runs in a turn, which is also the turn of a tile.
  __device__ __forceinline__ Index in_turn(Index turn) const {
    return product.backwards ? tiles - 1 - turn : turn;
  }

  /// Returns to a warp some row, which is likely to be that of the tile's first entry.
  __device__ __forceinline__ Index hint(Index tile) const {
    Index row = last_row;
    if (tile < tiles && in_turn(tile) >= early_tiles)
      row = *static_cast<const volatile Index*>(hints + tile);
    return clamp<Index>(__shfl_sync(all_lanes, row, 0), 0, last_row);
  }

  /// A warp's search for the row of an entry, which narrows 32-fold at each step.
  __device__ __forceinline__ Index search(Index entry) const {
    Index row = 0;
    for (int shift = bit_length(last_row >> 1) / 5 * 5; shift >= 0; shift -= 5) {
      const Index steps = lane_id();
      const bool begun =
          steps <= (last_row - row) >> shift && offset(row + (steps << shift)) <= entry;
      row += Index{popcount(__ballot_sync(all_lanes, begun) >> 1)} << shift;
    }
    return row;
  }
};

/// Sums a tile whose rows, from `low` on, are few and not empty. Each lane has the place in the
/// tile of one row's last entry.
template <class T, class Index>
__device__ __forceinline__ T sum_few_rows(const UnplannedParams<T, Index>& p, Index low, int last,
                                          const LaneTerms<T>& terms) {
  constexpr int chunk_words = chunk_entries / 32;
  const int shift = lane_id() * lane_entries % 32;
  uint32_t ends[tile_chunks];
  int before[tile_chunks];
  int seen = 0;
#pragma unroll
  for (int chunk = 0; chunk < tile_chunks; ++chunk) {
    uint32_t own = 0;
#pragma unroll
    for (int word = 0; word < chunk_words; ++word) {
      const bool is_here = last >> 5 == chunk * chunk_words + word;
      const uint32_t bits = __reduce_or_sync(all_lanes, is_here ? 1U << (last & 31) : 0U);
      if (lane_id() * lane_entries / 32 >= word) {
        own = bits;
        before[chunk] = seen;
      }
      seen += popcount(bits);
    }
    ends[chunk] = own >> shift & 15;
    before[chunk] += popcount(own & ((1U << shift) - 1));
  }
  T* sums = p.sums + low;
  return sum_segments(p.product, ends, terms,
                      [&](int chunk, int nth, bool, T sum) { sums[before[chunk] + nth] = sum; });
}

/// Sums a tile whose entries lie in the rows [low, high]. Each entry's row is found by a search.
template <class T, class Index>
__device__ __forceinline__ T sum_any_rows(const UnplannedParams<T, Index>& p, Index first,
                                          Index low, Index high, const LaneTerms<T>& terms) {
  uint32_t ends[tile_chunks] = {};
  Index rows[tile_chunks][lane_entries];
#pragma unroll
  for (int i = 0; i < tile_chunks * lane_entries; ++i)
    rows[i / lane_entries][i % lane_entries] = low;
#pragma unroll 1
  for (Index count = high - low + 1; count > 1; count -= count >> 1) {
#pragma unroll
    for (int i = 0; i < tile_chunks * lane_entries; ++i) {
      Index& row = rows[i / lane_entries][i % lane_entries];
      const Index entry = first + i / lane_entries * chunk_entries + i % lane_entries;
      if (p.offset(row + (count >> 1)) <= entry) row += count >> 1;
    }
  }
#pragma unroll
  for (int i = 0; i < tile_chunks * lane_entries; ++i) {
    const Index entry = first + i / lane_entries * chunk_entries + i % lane_entries;
    const bool is_last = p.offset(rows[i / lane_entries][i % lane_entries] + 1) == entry + 1;
    ends[i / lane_entries] |= static_cast<uint32_t>(is_last) << i % lane_entries;
  }
  uint32_t left[tile_chunks] = {};
  return sum_segments(p.product, ends, terms, [&](int chunk, int nth, bool, T sum) {
    const uint32_t own = left[chunk] = nth == 0 ? ends[chunk] : left[chunk] & (left[chunk] - 1);
    const Index(&row)[lane_entries] = rows[chunk];
    p.sums[(own & 1) != 0   ? row[0]
           : (own & 2) != 0 ? row[1]
           : (own & 4) != 0 ? row[2]
                            : row[3]] = sum;
  });
}

/// The blocks of each kernel that a multiprocessor is to hold, by the bytes of an entry. On an
/// H100, 9 summing blocks beat 10 and 12 for float32 with int32.
template <int Bytes>
constexpr int summing_blocks = Bytes == 8 ? 9 : 80 / Bytes;
template <int Bytes>
constexpr int finishing_blocks = 128 / Bytes;

template <class T, class Index>
__global__ void __launch_bounds__(product_threads,
                                  launchable_blocks(product_threads,
                                                    summing_blocks<sizeof(T) + sizeof(Index)>))
    sum_tiles_kernel(const __grid_constant__ UnplannedParams<T, Index> p) {
  pdl_launch_dependents();
  const auto block = static_cast<Index>(blockIdx.x);
  if (block < p.hinting_blocks) {
    const Index turn = p.early_tiles + block * product_threads + thread_id();
    if (turn >= p.tiles) return;
    const Index tile = p.in_turn(turn);
    const auto has_begun = [&](Index row) { return p.offset(row) <= tile << tile_bits; };
    *static_cast<volatile Index*>(p.hints + tile) = last_where<Index>(0, p.last_row, has_begun);
    return;
  }
  const Index turn = (block - p.hinting_blocks) * block_tiles + warp_id();
  if (turn >= p.tiles) return;
  const Index tile = p.in_turn(turn);
  const Index start = tile << tile_bits;
  const Index first = start + lane_id() * lane_entries;
  LaneTerms<T> terms;
  Index low = 0;
  Index offset = p.beyond;
  if (tile < p.packed_tiles) {  // the hint's two loads wait together with the terms' two
    Pack<Index, lane_entries> columns[tile_chunks];
    terms.stream(static_cast<const Index*>(p.rows.crd.data) + first, p.product.a_data() + first,
                 columns);
    low = p.hint(tile);
    offset = p.offset_after(low, lane_id());
    terms.gather(columns, p.product.b_data());
  } else {
    terms.read_singly(p.rows, first, p.product.a_data(), p.product.b_data());
  }
  if (__ballot_sync(all_lanes, offset <= start) != 1) {
    low = p.search(start);
    offset = p.offset_after(low, lane_id());
  }

  const Index stop = start + tile_entries;
  const Index previous = __shfl_up_sync(all_lanes, offset, 1);
  const bool ends_here = lane_id() > 0 && offset <= stop;
  if (lane_id() == 1) p.heads[tile] = {ends_here ? low : -1, previous >> tile_bits};
  T tail;
  if (!__any_sync(all_lanes, ends_here && (offset == previous || lane_id() == warp_size - 1))) {
    tail = sum_few_rows(p, low, ends_here ? static_cast<int>(offset - start) - 1 : -1, terms);
  } else {
    Index high = p.hint(tile + 1);
    const Index last = min(stop - 1, p.last_entry);
    if (p.offset(high) > stop || p.offset(high + 1) <= last || high == p.last_row)
      high = p.search(last);
    tail = sum_any_rows(p, first, low, high, terms);
  }
  if (lane_id() == 0) p.tails[tile] = tail;
}

/// The rows that a thread of finish_rows_kernel writes.
constexpr int thread_rows = 8;

/// Each of the first warps finishes the first row that ends in each of 32 tiles. The later warps
/// write the other rows.
template <class T, class Index>
__global__ void __launch_bounds__(product_threads,
                                  launchable_blocks(product_threads,
                                                    finishing_blocks<sizeof(T) + sizeof(Index)>))
    finish_rows_kernel(const __grid_constant__ UnplannedParams<T, Index> p) {
  const int64_t warp = global_thread() / warp_size - ceil_div<Index>(p.tiles, warp_size);
  if (warp < 0) {
    const int64_t tile = global_thread();
    pdl_wait();
    const TileHead<Index> head = tile < p.tiles ? p.heads[tile] : TileHead<Index>{-1, 0};
    const bool ends = head.row >= 0;
    const T sum = add_tails(p.product.ops, p.tails, ends ? head.from : tile, tile,
                            ends ? p.sums[head.row] : T{});
    if (ends) p.product.finish(head.row, sum);
    return;
  }
  const int64_t first = warp * warp_size * thread_rows + lane_id();
  const auto left = static_cast<int>(min<int64_t>(p.rows.count - first, warp_size * thread_rows));
  const Index* pos = p.pos + first;
  uint32_t summed = 0;
  uint32_t inside = 0;
#pragma unroll
  for (int i = 0; i < thread_rows; ++i) {
    const Index begin = i * warp_size < left ? __ldg(pos + i * warp_size) : 0;
    const Index end = i * warp_size < left ? __ldg(pos + i * warp_size + 1) : 1;
    const bool is_inside = (begin - 1) >> tile_bits == (end - 1) >> tile_bits;
    inside |= static_cast<uint32_t>(is_inside) << i;
    summed |= static_cast<uint32_t>(is_inside && begin < end) << i;
  }
  asm volatile("" : "+r"(inside), "+r"(summed));  // so that `pos` is read before the wait
  pdl_wait();
  T sums[thread_rows];
#pragma unroll
  for (int i = 0; i < thread_rows; ++i) {
    sums[i] = (summed >> i & 1) != 0 ? p.sums[first + i * warp_size] : T{};
  }
#pragma unroll
  for (int i = 0; i < thread_rows; ++i) {
    if ((inside >> i & 1) != 0) p.product.finish(first + i * warp_size, sums[i]);
  }
}

/// Calls visit(T{}, Index{}) with the product's types.
template <class Visit>
void visit_types(const Product& product, const BlockRows& rows, const Visit& visit) {
  const auto with_index = [&](auto value) {
    rows.pos.wide ? visit(value, int64_t{}) : visit(value, int32_t{});
  };
  product.dtype == DType::float32 ? with_index(float{}) : with_index(double{});
}

}  // namespace

bool needs_no_plan(const Product& product, const BlockRows& rows) {
  const int64_t largest = max(rows.count, rows.entries + 2 * min_tile_entries);
  return is_spmv(product, rows) && product.semiring == Semiring::plus_times &&
         (product.dtype == DType::float32 || product.dtype == DType::float64) &&
         rows.pos.wide == rows.crd.wide &&
         largest < (rows.pos.wide ? Grid::max_blocks * min_tile_entries : INT32_MAX);
}

Array start_spmv(const Operation& op, const Product& product, const BlockRows& rows) {
  Array scratch;
  visit_types(product, rows, [&]<class T, class Index>(T, Index) {
    using Params = UnplannedParams<T, Index>;
    scratch = op.scratch(DType::uint8, {Params::scratch_bytes(rows)});
    Params p(product, rows, scratch);
    p.early_tiles = min<Index>(p.tiles, unhinted_warps * limits_of(op.device()).multiprocessors);
    p.hinting_blocks = ceil_div<Index>(p.tiles - p.early_tiles, product_threads);
    const int64_t blocks = p.hinting_blocks + ceil_div<Index>(p.tiles, block_tiles);
    launch(op, sum_tiles_kernel<T, Index>, {blocks, product_threads}, p);
  });
  return scratch;
}

void finish_spmv(const Operation& op, const Product& product, const BlockRows& rows,
                 const Array& started) {
  visit_types(product, rows, [&]<class T, class Index>(T, Index) {
    const UnplannedParams<T, Index> p(product, rows, started);
    const int64_t warps = ceil_div<int64_t>(p.tiles, warp_size) +
                          ceil_div<int64_t>(rows.count, warp_size * thread_rows);
    launch_pdl(op, finish_rows_kernel<T, Index>, grid_for(warps * warp_size, product_threads), p);
  });
}

}  // namespace plait::detail::sparse_ops::cuda
