// window_outputs on a grid of known shape, without a sort: each row sets the bits of its outputs in
// a bitmap of the grid, whose set bits are then the outputs in order.
#include "coords/tuning.hpp"
#include "coords/windows.hpp"
#include "primitives/copy.hpp"
#include "primitives/fast_divmod.hpp"
#include "primitives/loop_list.hpp"
#include "primitives/ranks.hpp"

namespace plait::detail::coords::PLAIT_BACKEND {
namespace {

constexpr int axes = BitmapGrid::axes;
constexpr int block_words = BitmapGrid::block_bits / 32;

/// The words that one thread clears, counts and lists.
struct alignas(16) BitBlock {
  uint32_t words[block_words];
};

struct GridAxis {
  FastDivmod stride{1};
  FastDivmod extent{1};
  int32_t size = 1;
  int32_t padding = 0;
};

/// A window with fewer axes has its own last.
struct GridWindow {
  GridAxis of[axes];
  int missing;
  FastDivmod cloud_bits;
  BitBlock* blocks;
};

/// The cells from `begin` up to `end` on each axis.
struct CellBox {
  int32_t begin[axes];
  int32_t end[axes];

  /// Becomes the outputs that its cells reach, and returns whether there are any.
  PLAIT_INLINE bool advance(const GridWindow& window) {
    bool has_cells = true;
    PLAIT_UNROLL
    for (int i = 0; i < axes; ++i) {
      // An input c reaches the outputs o with o * stride <= c + padding < o * stride + size.
      const GridAxis& axis = window.of[i];
      const int32_t first = begin[i] + axis.padding;
      const int32_t last = end[i] - 1 + axis.padding;
      begin[i] =
          first < axis.size ? 0 : static_cast<int32_t>(axis.stride.divide(first - axis.size)) + 1;
      end[i] =
          last < 0 ? 0 : static_cast<int32_t>(min(axis.stride.divide(last) + 1, axis.extent.value));
      has_cells &= begin[i] < end[i];
    }
    return has_cells;
  }

  PLAIT_INLINE bool holds(const CellBox& other) const {
    bool inside = true;
    PLAIT_UNROLL
    for (int i = 0; i < axes; ++i) inside &= begin[i] <= other.begin[i] && other.end[i] <= end[i];
    return inside;
  }
};

/// Sets the bits from `begin` up to `end`. Many are set already, and a load costs less than an
/// atomic.
PLAIT_INLINE void set_bits(BitBlock* blocks, uint32_t begin, uint32_t end) {
  while (begin < end) {
    const uint32_t count = min(end - begin, 32 - begin % 32);
    const uint32_t bits = ~0U >> (32 - count) << begin % 32;
    uint32_t* word = &blocks[begin / BitmapGrid::block_bits].words[begin / 32 % block_words];
    begin += count;
#ifdef __CUDA_ARCH__
    if ((__ldcg(word) & bits) != bits) atomicOr(word, bits);
#else
    if ((__atomic_load_n(word, __ATOMIC_RELAXED) & bits) == bits) continue;
    __atomic_fetch_or(word, bits, __ATOMIC_RELAXED);
#endif
  }
}

/// Marks one row's outputs in each grid. On the later grids most rows reach no more than the row
/// before them, and leave the work to that one.
struct MarkOutputs {
  Clouds inputs;
  int count;
  GridWindow windows[BitmapGrid::max_in_turn];

  PLAIT_INLINE CellBox box_of(int64_t row) const {
    const Integers values{inputs.data, inputs.dtype == DType::int64};
    const int missing = windows[0].missing;
    CellBox box{};
    PLAIT_UNROLL
    for (int i = 0; i < axes; ++i) {
      const int64_t cell = i < missing ? 0 : values[row * inputs.dims + i - missing];
      box.begin[i] =
          static_cast<int32_t>(clamp(cell, -BitmapGrid::max_reach, +BitmapGrid::max_reach));
      box.end[i] = box.begin[i] + 1;
    }
    return box;
  }

  PLAIT_INLINE void operator()(int64_t row) const {
    const int64_t cloud = inputs.batches.cloud_of(row);
    bool has_earlier = count > 1 && row > inputs.batches.begin(cloud);
    CellBox own = box_of(row);
    CellBox earlier = has_earlier ? box_of(row - 1) : own;
    for (int i = 0; i < count && own.advance(windows[i]); ++i) {
      const GridWindow& window = windows[i];
      has_earlier = has_earlier && earlier.advance(window);
      if (has_earlier && earlier.holds(own)) return;
      for (int32_t a = own.begin[0]; a < own.end[0]; ++a) {
        for (int32_t b = own.begin[1]; b < own.end[1]; ++b) {
          const uint32_t line = static_cast<uint32_t>(cloud) * window.cloud_bits.value +
                                (a * window.of[1].extent.value + b) * window.of[2].extent.value;
          set_bits(window.blocks, line + own.begin[2], line + own.end[2]);
        }
      }
    }
  }
};

/// Writes the cells of one part of a block's bits, and the clouds' boundaries.
struct ListCells {
  GridWindow window;
  /// The set bits before each of the grid's blocks, with those of earlier grids.
  const int64_t* ranks;
  int64_t first_rank;
  int64_t clouds;
  int parts_log2;
  IntegerSink cells;
  IntegerSink boundaries;

  PLAIT_INLINE int64_t cloud_blocks() const {
    return window.cloud_bits.value / BitmapGrid::block_bits;
  }
  int64_t count() const { return max(clouds * cloud_blocks() << parts_log2, clouds + 1); }

  PLAIT_INLINE void write_cell(uint32_t place, int64_t row) const {
    PLAIT_UNROLL
    for (int axis = axes - 1; axis >= 0; --axis) {
      if (axis < window.missing) break;
      const FastDivmod& extent = window.of[axis].extent;
      const uint32_t before = extent.divide(place);
      cells.set(row * (axes - window.missing) + axis - window.missing,
                place - before * extent.value);
      place = before;
    }
  }

  PLAIT_INLINE void operator()(int64_t i) const {
    if (boundaries.data != nullptr && i <= clouds) {
      boundaries.set(i, ranks[i * cloud_blocks()] - first_rank);
    }
    const int64_t block = i >> parts_log2;
    if (block >= clouds * cloud_blocks() || ranks[block] == ranks[block + 1]) return;
    const int part_bits = BitmapGrid::block_bits >> parts_log2;
    const auto begin = static_cast<int>(i - (block << parts_log2)) * part_bits;
    const uint32_t* words = window.blocks[block].words;
    int64_t rank = ranks[block] - first_rank;
    auto first = static_cast<uint32_t>(block * BitmapGrid::block_bits);
    first -= window.cloud_bits.divide(first) * window.cloud_bits.value;
    for (int word = 0; word < begin / 32; ++word) rank += popcount(words[word]);
    const auto shift = static_cast<uint32_t>(begin % 32);
    rank += popcount(words[begin / 32] & ((1U << shift) - 1));
    const auto own = static_cast<uint32_t>(low_bits(min(part_bits, 32)) << shift);
    for (int word = begin / 32; word * 32 < begin + part_bits; ++word) {
      for (uint32_t bits = words[word] & own; bits != 0; bits &= bits - 1) {
        write_cell(first + 32 * word + lowest_bit(bits), rank++);
      }
    }
  }
};

GridWindow narrowed(const BitmapGrid& grid, int dims, BitBlock* blocks) {
  GridWindow window{{}, axes - dims, FastDivmod(grid.cloud_bits), blocks};
  for (int i = 0; i < dims; ++i) {
    const AxisWindow& axis = grid.window.axes[i];
    window.of[window.missing + i] = {FastDivmod(axis.stride), FastDivmod(axis.high + 1),
                                     static_cast<int32_t>(axis.size),
                                     static_cast<int32_t>(axis.padding)};
  }
  return window;
}

}  // namespace

std::vector<WindowOutputs> find_outputs_in_bitmaps(const Operation& op, const Clouds& inputs,
                                                   std::span<const BitmapGrid> grids,
                                                   std::optional<DType> batch_dtype) {
  const int64_t clouds = inputs.batches.clouds;
  std::vector<int64_t> first_blocks{0};
  for (const BitmapGrid& grid : grids) {
    first_blocks.push_back(first_blocks.back() + clouds * grid.cloud_bits / BitmapGrid::block_bits);
  }
  const int64_t count = first_blocks.back();
  const auto bitmap = op.scratch<BitBlock>(count);
  const auto ranks = op.scratch<int64_t>(count + 1);
  BitBlock* blocks = bitmap.data();
  MarkOutputs marking{inputs, static_cast<int>(grids.size()), {}};
  for (size_t i = 0; i < grids.size(); ++i) {
    marking.windows[i] = narrowed(grids[i], inputs.dims, blocks + first_blocks[i]);
  }
  for_each(op, count, PLAIT_LAMBDA(int64_t block) { blocks[block] = {}; });
  for_each(op, inputs.count(), marking);
  const auto count_bits = PLAIT_LAMBDA(int64_t block) {
    const BitBlock own = blocks[block];
    int bits = 0;
    PLAIT_UNROLL
    for (const uint32_t word : own.words) bits += popcount(word);
    return bits;
  };
  std::vector<int64_t> first_ranks = first_blocks;
  rank_counts(op, count, count_bits, ranks.data(), first_ranks);

  std::vector<WindowOutputs> results(grids.size());
  LoopList<ListCells> listing;
  for (size_t i = 0; i < grids.size(); ++i) {
    WindowOutputs& result = results[i];
    result.coordinates =
        op.result(inputs.dtype, {first_ranks[i + 1] - first_ranks[i], inputs.dims});
    if (batch_dtype) result.batch_dims = op.result(*batch_dtype, {clouds + 1});
    // A GPU divides each block among its spare threads, so that a full block does not hold it up.
    const int64_t own_blocks = first_blocks[i + 1] - first_blocks[i];
    const int64_t spare = op.device().is_cuda() ? tuning::gpu_listing_threads / own_blocks : 0;
    const ListCells list{marking.windows[i],
                         ranks.data() + first_blocks[i],
                         first_ranks[i],
                         clouds,
                         min(bit_length(spare), 5),
                         sink_of(result.coordinates),
                         batch_dtype ? sink_of(*result.batch_dims) : IntegerSink{}};
    listing.add(list.count(), list);
  }
  listing.run(op);
  return results;
}

}  // namespace plait::detail::coords::PLAIT_BACKEND
