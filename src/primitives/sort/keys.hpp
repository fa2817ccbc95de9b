// Packing rows of coordinates into order-preserving keys.
//
// A row's columns are its cloud's number, then its coordinates. A key is a mixed-radix number with
// one digit per column, so it takes the fewest bits that the bounds allow. Where 64 bits do not
// hold it, it has several words. The sorts move 64-bit items: a row's index in the low bits, and
// as much of one word, a slice, as fits above it.
#pragma once

#include "primitives/rows.hpp"

namespace plait::detail {

/// One 64-bit word of a key. It holds the columns from `first` to `last`, in `bits` bits.
struct KeyWord {
  int first;
  int last;
  int bits;
};

/// Bits [shift, shift + bits) of a word. After the last slice, `bits` is 0.
struct KeySlice {
  int word;
  int shift;
  int bits;
};

/// How a row's columns are packed into the words of its key.
struct KeyLayout {
  /// Each column's smallest value.
  uint64_t low[max_dims + 1];
  /// Each column's number of values. 0 stands for 2^64.
  uint64_t radix[max_dims + 1];
  /// The key's words, least significant first. There is at least one, of at least one bit.
  KeyWord words[max_dims + 1];
  int num_words;
  int index_bits;

  /// Lays out the keys of rows within `box`. Without `flatten`, no two varying columns share a
  /// word.
  PLAIT_INLINE void fit(const Box& box, const Clouds& clouds, bool flatten) {
    index_bits = max(bit_length(clouds.count() - 1), 1);
    low[0] = 0;
    radix[0] = clouds.batches.clouds;
    for (int axis = 0; axis < clouds.dims; ++axis) {
      low[axis + 1] = box.low[axis];
      radix[axis + 1] = static_cast<uint64_t>(box.high[axis]) - low[axis + 1] + 1;
    }
    num_words = 0;
    uint64_t volume = 0;
    for (int column = clouds.dims; column >= 0; --column) {
      const uint64_t extent = radix[column];
      if (extent == 1) continue;
      if (!flatten || volume == 0 || extent == 0 || product_overflows(volume, extent)) {
        words[num_words++].last = column;
        volume = 1;
      }
      volume *= extent;
      words[num_words - 1].first = column;
      words[num_words - 1].bits = bit_length(volume - 1);
    }
    if (num_words == 0) words[num_words++] = {1, 1, 1};
  }

  PLAIT_INLINE KeySlice first_slice() const { return slice_at(0, 0); }

  PLAIT_INLINE KeySlice slice_after(KeySlice slice) const {
    const int shift = slice.shift + slice.bits;
    if (shift < words[slice.word].bits) return slice_at(slice.word, shift);
    return slice.word + 1 < num_words ? slice_at(slice.word + 1, 0) : KeySlice{};
  }

  /// Turns row indices into items. Columns are the outer loop, so that the loads overlap.
  template <class T, int Count>
  PLAIT_INLINE void make_items(const Clouds& clouds, KeySlice slice,
                               uint64_t (&items)[Count]) const {
    const KeyWord word = words[slice.word];
    const Rows<T> rows = clouds.rows<T>();
    uint64_t keys[Count] = {};
    if (word.first == 0) find_clouds(clouds.batches, items, keys);
    for (int column = max(word.first, 1); column <= word.last; ++column) {
      const uint64_t base = low[column];
      const uint64_t extent = radix[column];
      PLAIT_UNROLL
      for (int i = 0; i < Count; ++i) {
        keys[i] = keys[i] * extent + (static_cast<uint64_t>(rows[items[i]][column - 1]) - base);
      }
    }
    PLAIT_UNROLL
    for (int i = 0; i < Count; ++i) {
      items[i] |= (keys[i] >> slice.shift & low_bits(slice.bits)) << index_bits;
    }
  }

  PLAIT_INLINE uint64_t index_of(uint64_t item) const { return item & low_bits(index_bits); }

 private:
  PLAIT_INLINE KeySlice slice_at(int word, int shift) const {
    return {word, shift, min(words[word].bits - shift, 64 - index_bits)};
  }

  /// Finds each row's cloud, by branch-free binary searches in lockstep. `clouds` starts at 0.
  template <int Count>
  PLAIT_INLINE static void find_clouds(const Batches& batches, const uint64_t (&rows)[Count],
                                       uint64_t (&clouds)[Count]) {
    for (int64_t size = batches.clouds; size > 1; size -= size / 2) {
      PLAIT_UNROLL
      for (int i = 0; i < Count; ++i) {
        const auto middle = static_cast<int64_t>(clouds[i]) + size / 2;
        clouds[i] =
            batches.boundaries[middle] <= static_cast<int64_t>(rows[i]) ? middle : clouds[i];
      }
    }
  }
};

/// One digit of an item, as a radix sort sees it.
struct RadixDigit {
  int shift;
  int bits;

  PLAIT_INLINE uint32_t operator()(uint64_t item) const {
    return static_cast<uint32_t>(item >> shift) & ((1U << bits) - 1);
  }

  /// The lowest digit of bits [shift, end), when those are split evenly into digits of up to
  /// `max_bits`.
  PLAIT_INLINE static RadixDigit lowest(int shift, int end, int max_bits) {
    return {shift, ceil_div(end - shift, ceil_div(end - shift, max_bits))};
  }
};

}  // namespace plait::detail
