// CSR SpMV on the GPU for a product that runs once, where the host's time to launch a plan's
// kernels would be a third of the whole.
//
// A warp owns a tile, and sums it as spmv_kernel does, which gives the same bits. A second kernel
// finishes the rows that cross tiles.
//
// The first blocks own rows instead. They finish the empty ones, and leave the first row of each
// tile as a hint. Nothing waits for them. A warp checks its hint against `pos`, and searches by
// itself if that is wrong.
#include <bit>

#include "sparse/matmul/cuda/spmv.cuh"

namespace plait::detail::sparse_ops::cuda {
namespace {

constexpr int tile_entries = min_tile_entries;
constexpr int block_tiles = product_threads / warp_size;
/// The most rows that a warp reads through for one tile.
constexpr int max_listed_rows = 2 * tile_entries;
/// The rows of a thread that owns rows, and the most tiles of one row that get a hint.
constexpr int thread_rows = 8;
constexpr int max_hinted_tiles = 32;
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
  Index row_blocks;
  /// Whether c is to hold the bare sums, and no value is padding.
  bool is_plain;
  TileHead<Index>* heads;
  /// For each tile, the sums of the first row that ends in it, and of the unfinished row.
  T* head_sums;
  T* tails;
  Index* hints;

  static int64_t scratch_bytes(const BlockRows& rows) {
    return ceil_div(rows.entries, min_tile_entries) * int64_t{3 * sizeof(Index) + 2 * sizeof(T)};
  }

  UnplannedParams(const Product& given, const BlockRows& matrix, const Array& scratch)
      : product{given, {}},
        rows(matrix),
        pos(static_cast<const Index*>(rows.pos.data)),
        last_row(rows.count - 1),
        last_entry(rows.entries - 1),
        tiles(ceil_div(rows.entries, min_tile_entries)),
        packed_tiles(cuda::packed_tiles(given, rows)),
        row_blocks(ceil_div<int64_t>(rows.count, product_threads * thread_rows)),
        is_plain(given.alpha.is(1) && given.beta.is(0) && !given.padded),
        heads(static_cast<TileHead<Index>*>(scratch.mutable_data())),
        head_sums(reinterpret_cast<T*>(heads + tiles)),
        tails(head_sums + tiles),
        hints(reinterpret_cast<Index*>(tails + tiles)) {}

  __device__ __forceinline__ Index offset(Index row) const { return __ldg(pos + row); }

  /// Returns the offset of the row `ahead` rows after `row`, if `pos` has it.
  __device__ __forceinline__ Index offset_after(Index row, Index ahead) const {
    return ahead <= last_row + 1 - row ? offset(row + ahead) : beyond;
  }

  /// Where the sum of a tile's first row waits for the second kernel.
  __device__ __forceinline__ T& head_sum(Index tile, Index row) const {
    return is_plain ? product.c_data()[row] : head_sums[tile];
  }

  /// Returns some number, which is likely to be the row of the tile's first entry.
  __device__ __forceinline__ Index hint(Index tile) const {
    return tile < tiles ? __ldcg(hints + tile) : last_row;
  }

  /// Turns what a warp's lanes got as a hint into one row.
  __device__ __forceinline__ Index agreed(Index hint) const {
    return clamp<Index>(__shfl_sync(all_lanes, hint, 0), 0, last_row);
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

/// A block finishes its empty rows, and leaves hints for the tiles that begin in the others.
template <class T, class Index>
__device__ __forceinline__ void visit_rows(const UnplannedParams<T, Index>& p) {
  const int64_t block = p.product.backwards ? p.row_blocks - 1 - blockIdx.x : blockIdx.x;
  const auto first = static_cast<Index>(block * product_threads * thread_rows);
  const auto left = static_cast<int>(min<Index>(p.last_row - first + 1, INT32_MAX));
  Index begins[thread_rows];
  Index ends[thread_rows];
#pragma unroll
  for (int i = 0; i < thread_rows; ++i) {
    begins[i] = p.offset(first + min(i * product_threads + thread_id(), left));
    ends[i] = p.offset(first + min(i * product_threads + thread_id() + 1, left));
  }
#pragma unroll
  for (int i = 0; i < thread_rows; ++i) {
    const int own = i * product_threads + thread_id();
    if (own < left && begins[i] == ends[i]) p.product.finish(first + own, T{});
    Index tile = (begins[i] + tile_entries - 1) >> tile_bits;
    const Index stop = min((ends[i] + tile_entries - 1) >> tile_bits, tile + max_hinted_tiles);
#pragma unroll 1
    for (; tile < stop; ++tile) __stcg(p.hints + tile, first + own);
  }
}

/// The row that ends with each entry of a warp's tile. Its marks are in shared memory, and are
/// short so that most of that stays a cache for b.
template <class Index>
struct RowEnds {
  /// A mark is 0 where no row ends, and otherwise counts the rows from `low` on, up to this.
  static constexpr Index far = UINT16_MAX;
  using Marks = Pack<uint16_t, lane_entries>;

  uint16_t* marks;
  /// The tile's first entry, and its row.
  Index start;
  Index low;

  __device__ __forceinline__ Marks& of_lane(int chunk) const {
    return reinterpret_cast<Marks*>(marks)[chunk * warp_size + lane_id()];
  }

  __device__ __forceinline__ void clear() const {
#pragma unroll
    for (int chunk = 0; chunk < tile_chunks; ++chunk) of_lane(chunk) = {};
    __syncwarp();
  }

  /// Notes a row whose entries [begin, end) do not all lie before the tile, if it ends there.
  __device__ __forceinline__ void note(Index row, Index begin, Index end) const {
    if (begin < end && end - start <= tile_entries)
      marks[end - start - 1] = static_cast<uint16_t>(min(row - low + 1, +far));
  }
};

/// Notes the rows of a tile from `low` on. If most are empty, it searches for each entry's row.
template <class T, class Index>
__device__ __forceinline__ void note_later_rows(const UnplannedParams<T, Index>& p, Index tile,
                                                Index low, const RowEnds<Index>& ends) {
  const Index start = ends.start;
  const Index last = min(start + tile_entries - 1, p.last_entry);
  Index high = p.agreed(p.hint(tile + 1));
  if (p.offset(high) > last + 1 || p.offset(high + 1) <= last || high == p.last_row)
    high = p.search(last);
  if (high - low < max_listed_rows) {
#pragma unroll 2
    for (int ahead = lane_id(); ahead <= high - low; ahead += warp_size)
      ends.note(low + ahead, p.offset(low + ahead), p.offset(low + ahead + 1));
    return;
  }
#pragma unroll 1
  for (int chunk = 0; chunk < tile_chunks; ++chunk) {
    const Index first = start + chunk * chunk_entries + lane_id() * lane_entries;
    Index rows[lane_entries] = {low, low, low, low};
#pragma unroll 1
    for (Index count = high - low + 1; count > 1; count -= count >> 1) {
#pragma unroll
      for (int i = 0; i < lane_entries; ++i) {
        if (p.offset(rows[i] + (count >> 1)) <= first + i) rows[i] += count >> 1;
      }
    }
#pragma unroll
    for (int i = 0; i < lane_entries; ++i) {
      const Index entry = first + i;
      if (p.offset(rows[i]) <= entry && p.offset(rows[i] + 1) == entry + 1)
        ends.note(rows[i], entry, entry + 1);
    }
  }
}

/// Sums a tile. The first row that ends in it goes to `head_sum`, the later ones to c, and the
/// unfinished one to `tails`.
template <class T, class Index>
__device__ __forceinline__ void sum_rows(const UnplannedParams<T, Index>& p, Index tile,
                                         const RowEnds<Index>& ends, const LaneTerms<T>& terms) {
  uint32_t bits[tile_chunks] = {};
#pragma unroll
  for (int chunk = 0; chunk < tile_chunks; ++chunk) {
    const auto marks = ends.of_lane(chunk);
#pragma unroll
    for (int i = 0; i < lane_entries; ++i) bits[chunk] |= marks.values[i] != 0 ? 1U << i : 0;
  }
  uint32_t left = 0;
  const T tail = sum_segments(p.product, bits, terms, [&](int chunk, int nth, bool is_head, T sum) {
    left = nth == 0 ? bits[chunk] : left & (left - 1);
    if (is_head) {
      p.head_sum(tile, ends.low) = sum;
      return;
    }
    const int place = chunk * chunk_entries + lane_id() * lane_entries + lowest_bit(left);
    Index row = ends.low + ends.marks[place] - 1;
    if (ends.marks[place] == ends.far) {
      row = last_where(row, p.last_row, [&](Index r) { return p.offset(r) <= ends.start + place; });
    }
    p.product.finish(row, sum);
  });
  if (lane_id() == 0) p.tails[tile] = tail;
}

/// Does the same for a plain product, in a tile with no `far` mark. It has no loop and no branch.
template <class T, class Index>
__device__ __forceinline__ void sum_plain_rows(const UnplannedParams<T, Index>& p, Index tile,
                                               const RowEnds<Index>& ends,
                                               const LaneTerms<T>& terms) {
  T* by_mark = p.product.c_data() + ends.low - 1;
  T carry{};
#pragma unroll
  for (int chunk = 0; chunk < tile_chunks; ++chunk) {
    const auto words = same_bits<uint2>(ends.of_lane(chunk));
    const uint32_t marks[] = {words.x & 0xFFFF, words.x >> 16, words.y & 0xFFFF, words.y >> 16};
    const bool is_end[] = {marks[0] != 0, marks[1] != 0, marks[2] != 0, marks[3] != 0};
    ChunkSums<T> sums = sum_chunk<false>(p.product, is_end, terms, chunk, carry);
#pragma unroll
    for (int i = 0; i < lane_entries; ++i) {
      const T sum = sums.before + sums.through[i];
      if (is_end[i]) by_mark[marks[i]] = sum;
      if (is_end[i]) sums.before = 0;
    }
  }
  if (lane_id() == 0) p.tails[tile] = carry;
}

/// The blocks that a multiprocessor is to hold, by the bytes of an entry. On an H100, 9 beat 10
/// and 12 for float32 with int32 and scattered columns.
template <int Bytes>
constexpr int summing_blocks = Bytes == 8 ? 9 : 80 / Bytes;

template <class T, class Index>
__global__ void __launch_bounds__(product_threads,
                                  launchable_blocks(product_threads,
                                                    summing_blocks<sizeof(T) + sizeof(Index)>))
    sum_tiles_kernel(const __grid_constant__ UnplannedParams<T, Index> p) {
  pdl_launch_dependents();
  const auto block = static_cast<Index>(blockIdx.x);
  if (block < p.row_blocks) return visit_rows(p);
  const Index turn = (block - p.row_blocks) * block_tiles + warp_id();
  if (turn >= p.tiles) return;
  const Index tile = p.product.backwards ? p.tiles - 1 - turn : turn;
  const Index start = tile << tile_bits;
  const Index first = start + lane_id() * lane_entries;
  LaneTerms<T> terms;
  Index low = 0;
  Index offset = p.beyond;
  if (tile < p.packed_tiles) {  // the hint's two loads wait together with the terms' two
    Pack<Index, lane_entries> columns[tile_chunks];
    const Index hint = p.hint(tile);
    terms.stream(static_cast<const Index*>(p.rows.crd.data) + first, p.product.a_data() + first,
                 columns);
    low = p.agreed(hint);
    offset = p.offset_after(low, lane_id());
    terms.gather(columns, p.product.b_data());
  } else {
    terms.read_singly(p.rows, first, p.product.a_data(), p.product.b_data());
  }
  if (__ballot_sync(all_lanes, offset <= start) != 1) {
    low = p.search(start);
    offset = p.offset_after(low, lane_id());
  }

  __shared__ alignas(pack_bytes) uint16_t marks[block_tiles][tile_entries];
  const RowEnds<Index> ends{marks[warp_id()], start, low};
  ends.clear();
  const Index stop = start + tile_entries;
  const Index previous = __shfl_up_sync(all_lanes, offset, 1);
  if (lane_id() == 1) p.heads[tile] = {offset <= stop ? low : -1, previous >> tile_bits};
  if (offset <= stop) ends.note(low + (lane_id() - 1), previous, offset);
  const bool has_more = __all_sync(all_lanes, offset < stop && offset <= p.last_entry);
  if (has_more) note_later_rows(p, tile, low + (warp_size - 1), ends);
  __syncwarp();
  if (p.is_plain && !has_more) return sum_plain_rows(p, tile, ends, terms);
  sum_rows(p, tile, ends, terms);
}

/// Finishes the first row that ends in each tile. A thread owns a tile.
template <class T, class Index>
__global__ void finish_heads_kernel(const __grid_constant__ UnplannedParams<T, Index> p) {
  const int64_t tile = global_thread();
  pdl_wait();
  const TileHead<Index> head = tile < p.tiles ? p.heads[tile] : TileHead<Index>{-1, 0};
  const bool ends = head.row >= 0;
  const T sum = add_tails(p.product.ops, p.tails, ends ? head.from : tile, tile,
                          ends ? p.head_sum(tile, head.row) : T{});
  if (ends) p.product.finish(head.row, sum);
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

void spmv_without_plan(const Operation& op, const Product& product, const BlockRows& rows) {
  visit_types(product, rows, [&]<class T, class Index>(T, Index) {
    using Params = UnplannedParams<T, Index>;
    const Array scratch = op.scratch(DType::uint8, {Params::scratch_bytes(rows)});
    const Params p(product, rows, scratch);
    const int64_t blocks = p.row_blocks + ceil_div<int64_t>(p.tiles, block_tiles);
    launch(op, sum_tiles_kernel<T, Index>, {blocks, product_threads}, p);
    launch_pdl(op, finish_heads_kernel<T, Index>, grid_for(p.tiles, product_threads), p);
  });
}

}  // namespace plait::detail::sparse_ops::cuda
