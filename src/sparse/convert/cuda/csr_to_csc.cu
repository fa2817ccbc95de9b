// CSR to CSC on the GPU, as a most-significant-digit radix sort by column. There are two stable
// partitions, each of which moves one word and a value for each entry. A block owns a tile of
// entries in the first, and a chunk of a panel in the second.
//
// The first partition goes by a column's high bits, into panels of neighbouring columns. The word
// then holds the row and the column's low bits. The second partitions each panel by those, and its
// counts are the new `pos`. High bits go first so that the first pass over a banded matrix writes
// long runs, and the second writes within a small stretch whatever the matrix.
#include "primitives/cuda/ptx/async_copy.cuh"
#include "primitives/sort/cuda/radix_partition.cuh"
#include "sparse/convert/cuda/csr.cuh"

namespace plait::detail::sparse_ops::cuda {
namespace {

using namespace radix_partition;

using Payload = RadixPass::Payload;
using EntryTiles = EvenTiles<16>;
constexpr int warp_entries = EntryTiles::items * warp_size;

/// The source and the destination of packed values of `size` bytes, which move up to 4 bytes at a
/// time.
struct Values {
  const void* from;
  void* to;
  int size;
};

/// Orders and writes the tile's words, which `put(destination, word)` stores, and then its values.
/// `digit_at(place)` reads a digit of the ordered tile from the first buffer or beside it. With one
/// buffer the values overwrite those, so each thread keeps the `digits` of its places; `digit_at`
/// then adds to what they hold.
template <int Items, int Buffers, class DigitAt, class Put>
__device__ __forceinline__ void move_entries(Shared<Items, Buffers>& shared,
                                             const ThreadItems<Items>& owned, int count,
                                             const PackedUint16<Items>& places,
                                             uint32_t (&units)[Items], const Values& values,
                                             PackedUint16<Items> digits, const DigitAt& digit_at,
                                             const Put& put) {
  const auto order = [&](uint32_t* ordered) {
    if constexpr (Buffers == 1) __syncthreads();
#pragma unroll
    for (int i = 0; i < Items; ++i) {
      if (i < owned.used) ordered[places[i]] = units[i];
    }
  };
  const auto write = [&](const uint32_t* ordered, const auto& store) {
    if constexpr (Buffers == 1) {
#pragma unroll
      for (int i = 0; i < Items; ++i) {
        const int place = i * threads + thread_id();
        if (place < count) store(shared.shifts[digits[i]] + place, ordered[place]);
      }
    } else {
#pragma unroll 4
      for (int place = thread_id(); place < count; place += threads) {
        store(shared.shifts[digit_at(place)] + place, ordered[place]);
      }
    }
  };
  const int parts = ceil_div(values.size, 4);
  const auto load = [&](int part) {
    owned.load(
        {static_cast<const uint32_t*>(values.from) + part, nullptr, parts, 0, values.size == 2},
        units);
  };
  order(shared.buffers[0]);
  load(0);
  __syncthreads();
  if constexpr (Buffers == 1) {
#pragma unroll
    for (int i = 0; i < Items; ++i) digits.add(i, digit_at(i * threads + thread_id()));
  }
  write(shared.buffers[0], put);
  for (int part = 0; part < parts; ++part) {
    if (part > 0) {
      load(part);
      if constexpr (Buffers == 2) __syncthreads();
    }
    order(shared.buffers[Buffers - 1]);
    __syncthreads();
    if (values.size == 2) {
      write(shared.buffers[Buffers - 1], [&](uint32_t destination, uint32_t unit) {
        static_cast<uint16_t*>(values.to)[destination] = unit;
      });
    } else {
      write(shared.buffers[Buffers - 1], [&](uint32_t destination, uint32_t unit) {
        static_cast<uint32_t*>(values.to)[destination * parts + part] = unit;
      });
    }
  }
}

__device__ __forceinline__ int row_holding(const Integers& pos, int entry, int low, int high) {
  return last_where(low, high, [&](int row) { return index_at(pos, row) <= entry; });
}

/// Finds the row of each warp's first entry. It runs at the same time as the kernel that counts the
/// panels.
__global__ void find_first_rows(CsrView source, int count, int* rows) {
  pdl_launch_dependents();
  const auto warp = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  const auto entry = static_cast<int>(min<int64_t>(int64_t{warp} * warp_entries, source.count - 1));
  if (warp < count) rows[warp] = row_holding(source.pos, entry, 0, source.rows - 1);
  if (warp == 0) pdl_wait();  // so that this kernel cannot end first
}

/// Marks each of a warp's entries that begins a row with that row, and the others with 0.
__device__ __forceinline__ void mark_rows(const Integers& pos, int first, int low, int high,
                                          uint32_t* marks) {
  const bool mostly_empty = high - low > 4 * warp_entries;
  for (int i = lane_id(); i < warp_entries; i += warp_size) {
    marks[i] = mostly_empty ? row_holding(pos, first + i, low, high) : 0;
  }
  __syncwarp();
  for (int row = low + 1 + lane_id(); !mostly_empty && row <= high; row += warp_size) {
    const int begin = index_at(pos, row);
    const auto place = static_cast<unsigned>(begin - first);
    if (place < warp_entries && begin < index_at(pos, row + 1)) marks[place] = row;
  }
  __syncwarp();
}

/// Brings the first 128 kB of a tile's elements to the L2 cache.
__device__ __forceinline__ void prefetch(const void* data, int size, const Tile& tile) {
  if (thread_id() * 128 >= tile.count * size) return;
  prefetch_line(static_cast<const char*>(data) + int64_t{tile.first} * size + thread_id() * 128);
}

/// The arguments of the first partition.
struct PanelParams {
  CsrView source;
  Payload columns;
  const int* first_rows;
  int low_bits;
  uint32_t mask;
  uint32_t* words;
  Values values;
  int multiprocessors;
};

/// The shared memory of the first partition. With two buffers there is also room for the panel at
/// each place of the ordered tile.
template <int Buffers>
struct PanelShared : Shared<EntryTiles::items, Buffers> {
  uint16_t panels[Buffers == 2 ? EntryTiles::size : 1];
};

/// The first partition, into panels. A block owns a tile of entries.
template <int Buffers>
__global__ void __launch_bounds__(threads, 1)
    partition_into_panels(const __grid_constant__ PanelParams params, Counts counts) {
  constexpr int items = EntryTiles::items;
  extern __shared__ uint4 shared_memory[];
  auto& shared = *reinterpret_cast<PanelShared<Buffers>*>(shared_memory);
  const Tile tile = EntryTiles{params.source.count}[blockIdx.x];
  const ThreadItems<items> owned(tile);
  uint32_t units[items];
  owned.load(params.columns, units);
  pdl_wait();
  pdl_launch_dependents();
  const Segment all{0, false, counts.all(), counts.before(blockIdx.x)};

  // Each entry's row is the last mark at or before it.
  const int warp = static_cast<int>(blockIdx.x) * warps + warp_id();
  uint32_t* marks = shared.buffers[0] + warp_id() * warp_entries;
  int row = params.first_rows[warp];
  mark_rows(params.source.pos, warp * warp_entries, row, params.first_rows[warp + 1], marks);
  PackedUint16<items> panels;
#pragma unroll
  for (int i = 0; i < items; ++i) {
    const int mark = static_cast<int>(marks[i * warp_size + lane_id()]);
    const unsigned marked = __ballot_sync(all_lanes, mark != 0) & (2 * lanes_below() + 1);
    const int last = __shfl_sync(all_lanes, mark, 31 - __clz(static_cast<int>(marked)));
    const int own = marked != 0 ? last : row;
    row = __shfl_sync(all_lanes, own, warp_size - 1);
    panels.add(i, units[i] >> params.low_bits & params.mask);
    units[i] =
        static_cast<uint32_t>(own) << params.low_bits | (units[i] & ((1U << params.low_bits) - 1));
  }
  // A multiprocessor holds one block, so without these prefetches DRAM would be idle while the
  // block ranks its digits.
  prefetch(params.values.from, params.values.size, tile);
  if (const unsigned next = blockIdx.x + params.multiprocessors; next < gridDim.x) {
    prefetch(params.columns.from, 4 * params.columns.from_stride,
             EntryTiles{params.source.count}[next]);
  }

  const PackedUint16<items> places =
      place_items<items>(shared, items, all, [&](int i) { return panels[i]; }).places;
  PackedUint16<items> digits;
  if constexpr (Buffers == 2) {
#pragma unroll
    for (int i = 0; i < items; ++i) shared.panels[places[i]] = panels[i];
  } else {
    auto* ordered = reinterpret_cast<uint16_t*>(shared.buffers[0]);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < items; ++i) ordered[places[i]] = panels[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < items; ++i) digits.add(i, ordered[i * threads + thread_id()]);
  }
  move_entries<items>(
      shared, owned, tile.count, places, units, params.values, digits,
      [&](int place) { return Buffers == 2 ? shared.panels[place] : 0; },
      [&](uint32_t destination, uint32_t word) { params.words[destination] = word; });
}

/// One block's part of the second partition. A panel is cut into one or more equal chunks, which
/// are numbered through all panels.
struct alignas(16) Chunk {
  Tile tile;
  /// In a panel of two chunks, the entries of the other chunk.
  Tile other;
  int panel;
  uint32_t panel_first;
  int first_chunk;
  /// The number of chunks in the panel, or 0 if this is past the last chunk.
  int chunks;
};

/// The list of chunks, as the tiles of the kernel that counts digits. A panel of one or two chunks
/// is given to that kernel as empty, because the second partition's blocks count such a panel
/// themselves.
struct Chunks {
  /// The entries of each thread. A chunk holds a quarter more than a panel is meant to, so that a
  /// panel a little over the mean size is seldom cut in two.
  static constexpr int items = 20;
  static constexpr int size = items * threads;
  Chunk* list;

  __device__ Tile operator[](int number) const {
    const Chunk chunk = list[number];
    return {chunk.tile.first, chunk.chunks > 2 ? chunk.tile.count : 0};
  }
};

/// Cuts the panels into chunks. It runs as one block, in which a thread owns a panel, and then
/// every 1,024th chunk.
__global__ void __launch_bounds__(radix)
    list_chunks(const uint32_t* sizes, int panels, Chunk* list, int count) {
  __shared__ uint64_t totals[radix / warp_size];
  __shared__ int first_chunks[radix];
  __shared__ uint32_t firsts[radix];
  pdl_launch_dependents();
  pdl_wait();
  const auto chunks_in = [&](int panel) {
    return panel < panels ? max(ceil_div(static_cast<int>(sizes[panel]), Chunks::size), 1) : 0;
  };
  const uint64_t before = block_exclusive_sum(
      uint64_t{sizes[thread_id()]} << 32 | static_cast<uint32_t>(chunks_in(thread_id())), totals);
  first_chunks[thread_id()] = static_cast<int>(before);
  firsts[thread_id()] = before >> 32;
  __syncthreads();
  for (int number = thread_id(); number < count; number += radix) {
    const int panel = last_at_most(first_chunks, panels, number);
    const int chunks = chunks_in(panel);
    const int nth = number - first_chunks[panel];
    const auto size = static_cast<int>(sizes[panel]);
    const int each = ceil_div(ceil_div(size, chunks), warp_size) * warp_size;
    const auto tile = [&](int n) {
      return Tile{firsts[panel] + n * each, min(each, size - n * each)};
    };
    list[number] = nth < chunks ? Chunk{tile(nth),     tile(nth == 0 ? 1 : 0), panel,
                                        firsts[panel], first_chunks[panel],    chunks}
                                : Chunk{};
  }
}

/// The arguments of the second partition.
struct ColumnParams {
  const Chunk* chunks;
  const uint32_t* words;
  int low_bits;
  int columns;
  int count;
  IntegerSink pos;
  void* crd;
  Values values;
  int multiprocessors;
};

/// The counts of this thread's two digits in a tile of words.
template <int Items, int Buffers>
__device__ __forceinline__ uint2 count_tile(Shared<Items, Buffers>& shared, const Payload& words,
                                            const Tile& tile, uint32_t mask) {
  const ThreadItems<Items> owned(tile, ceil_div(tile.count, threads));
  uint32_t keys[Items];
  owned.load(words, keys);
  shared.shifts[thread_id()] = 0;
  __syncthreads();
#pragma unroll
  for (int i = 0; i < Items; ++i) {
    if (i < owned.held) atomicAdd(shared.shifts + (keys[i] & mask), 1U);
  }
  __syncthreads();
  return reinterpret_cast<const uint2*>(shared.shifts)[thread_id() % pairs];
}

template <int Buffers>
using ChunkShared = Shared<Chunks::items, Buffers>;

/// The second partition, of each panel into columns, which writes the result. A block owns a chunk.
template <class Index, int Buffers>
__global__ void __launch_bounds__(threads, 1)
    partition_into_columns(const __grid_constant__ ColumnParams params, Counts counts) {
  constexpr int items = Chunks::items;
  extern __shared__ uint4 shared_memory[];
  auto& shared = *reinterpret_cast<ChunkShared<Buffers>*>(shared_memory);
  const Chunk chunk = params.chunks[blockIdx.x];
  const ThreadItems<items> owned(chunk.tile, ceil_div(chunk.tile.count, threads));
  const Payload words{params.words, nullptr, 1, 0, false};
  const uint32_t mask = (1U << params.low_bits) - 1;
  uint32_t units[items];
  owned.load(words, units);
  const unsigned next = blockIdx.x + params.multiprocessors;
  const Tile next_tile = next < gridDim.x ? params.chunks[next].tile : Tile{};
  pdl_wait();
  if (chunk.chunks == 0) return;
  Segment panel{chunk.panel_first, chunk.chunks <= 2, {}, {}};
  if (chunk.chunks == 2) {
    panel.all = count_tile(shared, words, chunk.other, mask);
    if (blockIdx.x != chunk.first_chunk) panel.earlier = panel.all;
  } else if (chunk.chunks > 2) {
    const uint2 first = counts.before(chunk.first_chunk);
    const uint2 own = counts.before(blockIdx.x);
    const uint2 end = counts.before(chunk.first_chunk + chunk.chunks);
    panel.all = {end.x - first.x, end.y - first.y};
    panel.earlier = {own.x - first.x, own.y - first.y};
  }
  prefetch(params.values.from, params.values.size, chunk.tile);
  prefetch(params.words, 4, next_tile);
  const auto [places, begins] =
      place_items(shared, owned.used, panel, [&](int i) { return units[i] & mask; });

  if (blockIdx.x == chunk.first_chunk && 2 * thread_id() < mask) {
    const int column = (chunk.panel << params.low_bits) + 2 * thread_id();
    if (column < params.columns) params.pos.set(column, begins.x);
    if (column + 1 < params.columns) params.pos.set(column + 1, begins.y);
    if (column == 0) params.pos.set(params.columns, params.count);
  }
  move_entries(
      shared, owned, chunk.tile.count, places, units, params.values, {},
      [&](int place) { return shared.buffers[0][place] & mask; },
      [&](uint32_t destination, uint32_t word) {
        static_cast<Index*>(params.crd)[destination] = word >> params.low_bits;
      });
}

/// Launches `with_two` where Layout<2>, a layout with two buffers, fits the GPU, and else
/// `with_one`.
template <template <int> class Layout, class Kernel, class... Arguments>
void launch_buffered(const Operation& op, Kernel with_one, Kernel with_two, int blocks,
                     const Arguments&... arguments) {
  const bool has_room = sizeof(Layout<2>) <= limits_of(op.device()).shared_bytes;
  launch_pdl(op, has_room ? with_two : with_one,
             {blocks, threads, has_room ? sizeof(Layout<2>) : shared_size<Layout<1>>()},
             arguments...);
}

}  // namespace

bool csr_to_csc(const Operation& op, const CsrView& source, Tensor& target) {
  constexpr int digit_bits = RadixPass::digit_bits;
  const int column_bits = bit_length(source.columns - 1);
  const int max_low_bits = min(digit_bits, 32 - bit_length(source.rows - 1));
  if (column_bits <= digit_bits || column_bits > digit_bits + max_low_bits) return false;
  const int high_bits = clamp(bit_length((source.count - 1) / EntryTiles::size),
                              column_bits - max_low_bits, digit_bits);
  const int low_bits = column_bits - high_bits;
  const int panels = 1 << high_bits;
  const EntryTiles tiles{source.count};
  const int chunks = source.count / Chunks::size + panels;
  const int size = size_of(source.dtype);

  const int multiprocessors = limits_of(op.device()).multiprocessors;

  const int num_warps = tiles.count() * warps + 1;
  const auto first_rows = op.scratch<int>(num_warps);
  const auto scratch = op.scratch<uint64_t>(Counts::scratch_words(max(tiles.count(), chunks + 1)));
  const Counts of_tiles(tiles.count(), scratch.data());
  const Payload columns{source.crd.data, nullptr, source.crd.wide ? 2 : 1, 0, false};
  count(op, columns, tiles, low_bits, panels - 1, of_tiles);
  launch_pdl(op, find_first_rows, {ceil_div(num_warps, 256), 256}, source, num_warps,
             first_rows.data());
  add_groups(op, of_tiles);
  const auto list = op.scratch<Chunk>(chunks + 1);
  launch_pdl(op, list_chunks, {1, radix}, of_tiles.of_groups + int64_t{of_tiles.groups} * radix,
             panels, list.data(), chunks + 1);
  const auto words = op.scratch<uint32_t>(source.count);
  const Array values = op.scratch(source.dtype, {source.count});
  const PanelParams panel_params{source,
                                 columns,
                                 first_rows.data(),
                                 low_bits,
                                 panels - 1U,
                                 words.data(),
                                 {source.val, values.mutable_data(), size},
                                 multiprocessors};
  launch_buffered<PanelShared>(op, partition_into_panels<1>, partition_into_panels<2>,
                               tiles.count(), panel_params, of_tiles);

  const Counts of_chunks(chunks + 1, scratch.data());
  count(op, {words.data(), nullptr, 1, 0, false}, Chunks{list.data()}, 0, (1U << low_bits) - 1,
        of_chunks);
  add_groups(op, of_chunks);
  const ColumnParams column_params{
      list.data(),
      words.data(),
      low_bits,
      source.columns,
      source.count,
      allocate_indices(op, target, TensorAccess::pos(1), source.columns + 1),
      allocate_indices(op, target, TensorAccess::crd(1), source.count).data,
      {values.data(),
       allocate_array(op, target, TensorAccess::val(target), source.dtype, source.count), size},
      multiprocessors};
  visit_index(column_params.pos.size == 4 ? DType::int32 : DType::int64, [&]<class Index>(Index) {
    launch_buffered<ChunkShared>(op, partition_into_columns<Index, 1>,
                                 partition_into_columns<Index, 2>, chunks, column_params,
                                 of_chunks);
  });
  return true;
}

}  // namespace plait::detail::sparse_ops::cuda
