// window_outputs on a grid of known shape, without a sort: each row sets the bits of its outputs in
// a bitmap of the grid, whose set bits are then the outputs in order.
#include "coords/tuning.hpp"
#include "coords/windows.hpp"
#include "primitives/copy.hpp"
#include "primitives/fast_divmod.hpp"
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
  uint32_t cloud_bits;
};

PLAIT_INLINE void set_bit(BitBlock* blocks, uint32_t bit) {
  uint32_t* word = &blocks[bit / BitmapGrid::block_bits].words[bit / 32 % block_words];
#ifdef __CUDA_ARCH__
  atomicOr(word, 1U << bit % 32);
#else
  if ((__atomic_load_n(word, __ATOMIC_RELAXED) >> bit % 32 & 1U) != 0) return;
  __atomic_fetch_or(word, 1U << bit % 32, __ATOMIC_RELAXED);
#endif
}

void mark_outputs(const Operation& op, const Clouds& inputs, const GridWindow& window,
                  BitBlock* blocks) {
  const Integers values{inputs.data, inputs.dtype == DType::int64};
  for_each(
      op, inputs.count(), PLAIT_LAMBDA(int64_t row) {
        uint32_t begin[axes];
        uint32_t end[axes];
        PLAIT_UNROLL
        for (int i = 0; i < axes; ++i) {
          const GridAxis& axis = window.of[i];
          const int64_t cell =
              i < window.missing ? 0 : values[row * inputs.dims + i - window.missing];
          // The outputs o with o * stride <= padded < o * stride + size.
          if (cell < -axis.padding || cell >= BitmapGrid::max_reach) return;
          const auto padded = static_cast<int32_t>(cell + axis.padding);
          begin[i] = padded < axis.size ? 0 : axis.stride.divide(padded - axis.size) + 1;
          end[i] = min(axis.stride.divide(padded) + 1, axis.extent.value);
        }
        const auto first = static_cast<uint32_t>(inputs.batches.cloud_of(row)) * window.cloud_bits;
        for (uint32_t a = begin[0]; a < end[0]; ++a) {
          for (uint32_t b = begin[1]; b < end[1]; ++b) {
            const uint32_t line = (a * window.of[1].extent.value + b) * window.of[2].extent.value;
            for (uint32_t c = begin[2]; c < end[2]; ++c) set_bit(blocks, first + line + c);
          }
        }
      });
}

PLAIT_INLINE void write_cell(const GridWindow& window, uint32_t place, IntegerSink cells,
                             int64_t row) {
  PLAIT_UNROLL
  for (int axis = axes - 1; axis >= 0; --axis) {
    if (axis < window.missing) break;
    const FastDivmod& extent = window.of[axis].extent;
    const uint32_t before = extent.divide(place);
    cells.set(row * (axes - window.missing) + axis - window.missing, place - before * extent.value);
    place = before;
  }
}

/// Writes the cells of each word's bits, and the clouds' boundaries.
void list_cells(const Operation& op, const GridWindow& window, const BitBlock* blocks,
                const int64_t* ranks, int64_t clouds, int parts_log2, IntegerSink cells,
                IntegerSink boundaries) {
  const FastDivmod cloud_bits(window.cloud_bits);
  const int64_t cloud_blocks = window.cloud_bits / BitmapGrid::block_bits;
  const int part_bits = BitmapGrid::block_bits >> parts_log2;
  for_each(
      op, max(clouds * cloud_blocks << parts_log2, clouds + 1), PLAIT_LAMBDA(int64_t i) {
        if (boundaries.data != nullptr && i <= clouds) boundaries.set(i, ranks[i * cloud_blocks]);
        const int64_t block = i >> parts_log2;
        if (block >= clouds * cloud_blocks || ranks[block] == ranks[block + 1]) return;
        const auto begin = static_cast<int>(i - (block << parts_log2)) * part_bits;
        const uint32_t* words = blocks[block].words;
        int64_t rank = ranks[block];
        auto first = static_cast<uint32_t>(block * BitmapGrid::block_bits);
        first -= cloud_bits.divide(first) * cloud_bits.value;
        for (int word = 0; word < begin / 32; ++word) rank += popcount(words[word]);
        const auto shift = static_cast<uint32_t>(begin % 32);
        rank += popcount(words[begin / 32] & ((1U << shift) - 1));
        const auto own = static_cast<uint32_t>(low_bits(min(part_bits, 32)) << shift);
        for (int word = begin / 32; word * 32 < begin + part_bits; ++word) {
          for (uint32_t bits = words[word] & own; bits != 0; bits &= bits - 1) {
            write_cell(window, first + 32 * word + lowest_bit(bits), cells, rank++);
          }
        }
      });
}

}  // namespace

WindowOutputs find_outputs_in_bitmap(const Operation& op, const Clouds& inputs,
                                     const Window& window, const BitmapGrid& grid,
                                     std::optional<DType> batch_dtype) {
  GridWindow narrow{.of = {}, .missing = axes - inputs.dims, .cloud_bits = grid.cloud_bits};
  for (int i = 0; i < inputs.dims; ++i) {
    const AxisWindow& axis = window.axes[i];
    narrow.of[narrow.missing + i] = {FastDivmod(axis.stride), FastDivmod(axis.high + 1),
                                     static_cast<int32_t>(axis.size),
                                     static_cast<int32_t>(axis.padding)};
  }
  const int64_t clouds = inputs.batches.clouds;
  const int64_t count = clouds * grid.cloud_bits / BitmapGrid::block_bits;
  const auto bitmap = op.scratch<BitBlock>(count);
  const auto memory = op.scratch<int64_t>(count + 1);
  BitBlock* blocks = bitmap.data();
  int64_t* ranks = memory.data();
  for_each(op, count, PLAIT_LAMBDA(int64_t block) { blocks[block] = {}; });
  mark_outputs(op, inputs, narrow, blocks);
  const auto count_bits = PLAIT_LAMBDA(int64_t block) {
    const BitBlock own = blocks[block];
    int bits = 0;
    PLAIT_UNROLL
    for (const uint32_t word : own.words) bits += popcount(word);
    return bits;
  };
  int64_t total = count;
  rank_counts(op, count, count_bits, ranks, {&total, 1});

  WindowOutputs result{op.result(inputs.dtype, {total, inputs.dims}), {}};
  if (batch_dtype) result.batch_dims = op.result(*batch_dtype, {clouds + 1});
  // A GPU divides each block among its spare threads, so that a full block does not hold it up.
  const int64_t spare = op.device().is_cuda() ? tuning::gpu_listing_threads / count : 0;
  list_cells(op, narrow, blocks, ranks, clouds, min(bit_length(spare), 5),
             sink_of(result.coordinates),
             batch_dtype ? sink_of(*result.batch_dims) : IntegerSink{});
  return result;
}

}  // namespace plait::detail::coords::PLAIT_BACKEND
