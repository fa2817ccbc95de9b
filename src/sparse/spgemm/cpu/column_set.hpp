// A set of columns that gives them back in ascending order, without a sort.
#pragma once

#include <array>
#include <utility>

#include "core/portable.hpp"

namespace plait::detail::sparse_ops::cpu {

/// A bitmap of three levels. A bit of a higher level says that a word of the one below is not 0.
class ColumnSet {
 public:
  /// Every word of the top level is read for each row, so it is kept to 64 words.
  static constexpr int64_t max_columns = int64_t{1} << 24;

  /// Returns the words of memory that a set needs, all of which start at 0.
  static int64_t words_for(int64_t columns) {
    return queue_length / 2 + 2 * words_at(columns, 1) + words_at(columns, 2) +
           words_at(columns, 3);
  }

  ColumnSet(uint64_t* memory, int64_t columns)
      : queue_(reinterpret_cast<uint32_t*>(memory)),
        low_(memory + queue_length / 2),
        middle_(low_ + words_at(columns, 1)),
        top_(middle_ + words_at(columns, 2)),
        listed_(top_ + words_at(columns, 3)) {}

  /// Adds each column that `may_be_new`. It is only queued, with no branch: neighbouring columns
  /// share a word, so setting a bit for every term would make each wait for the one before.
  template <size_t Count>
  PLAIT_INLINE void insert(const std::array<uint32_t, Count>& columns,
                           const std::array<bool, Count>& may_be_new) {
    if (queued_ > queue_length - 4) [[unlikely]]
      flush();
    static_assert(Count <= 4);
    for (size_t i = 0; i < Count; ++i) {
      queue_[queued_] = columns[i];
      queued_ += may_be_new[i] ? 1 : 0;
    }
  }

  /// Calls visit(column) on each column in ascending order, and leaves the set empty.
  template <class Visit>
  PLAIT_INLINE void drain(const Visit& visit) {
    flush();
    uint64_t* end = listed_;
    for (uint64_t high = 0; top_ + high != listed_; ++high) {
      for (uint64_t top = std::exchange(top_[high], 0); top != 0; top &= top - 1) {
        const uint64_t group = high << 6 | __builtin_ctzll(top);
        end = list_words(group << 6, std::exchange(middle_[group], 0), end);
      }
    }
    for (const uint64_t* word = listed_; word != end; ++word) {
      const uint64_t first = *word << 6;
      uint64_t bits = std::exchange(low_[*word], 0);
      do visit(first | __builtin_ctzll(bits));
      while ((bits &= bits - 1) != 0);
    }
  }

 private:
  static constexpr int64_t queue_length = 1024;

  static int64_t words_at(int64_t columns, int level) { return (columns >> 6 * level) + 4; }
  PLAIT_INLINE static uint64_t bit(uint64_t place) { return uint64_t{1} << (place & 63); }

  PLAIT_INLINE void flush() { set_bits(queue_, std::exchange(queued_, 0), low_, middle_, top_); }

  [[gnu::noinline]] static void set_bits(const uint32_t* columns, int64_t count, uint64_t* low,
                                         uint64_t* middle, uint64_t* top) {
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t column = columns[i];
      const uint64_t before = low[column >> 6];
      low[column >> 6] = before | bit(column);
      if (before != 0) continue;
      middle[column >> 12] |= bit(column >> 6);
      top[column >> 18] |= bit(column >> 12);
    }
  }

  /// Appends the places of the set bits, four at a time, since a branch on each would often be
  /// mispredicted. It may write one place past the new end.
  PLAIT_INLINE static uint64_t* list_words(uint64_t first, uint64_t bits, uint64_t* end) {
    do {
      for (int i = 0; i < 4; ++i) {
        *end = first | __builtin_ctzll(bits | bit(63));
        end += bits != 0 ? 1 : 0;
        bits &= bits - 1;
      }
    } while (bits != 0);
    return end;
  }

  uint32_t* queue_;
  int64_t queued_ = 0;
  uint64_t* low_;
  uint64_t* middle_;
  uint64_t* top_;
  /// Room for the numbers of the low words that are not 0.
  uint64_t* listed_;
};

}  // namespace plait::detail::sparse_ops::cpu
