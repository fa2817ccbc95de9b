// The column sort: a stable radix sort of a table that has one array for each column, as a sparse
// tensor's entries do. It moves the columns themselves, whereas rows.hpp returns a permutation.
#pragma once

#include <optional>
#include <vector>

#include "core/operation.hpp"
#include "primitives/sort/keys.hpp"

namespace plait::detail {

/// A strided column of elements of 2, 4, 8 or 16 bytes. The wider ones need only be aligned to 4.
struct Column {
  const void* data = nullptr;
  int size = 4;
  /// The distance between elements, in units. A unit is 4 bytes, or an element if that is smaller.
  int stride = 1;

  PLAIT_INLINE int units() const { return (size + 3) / 4; }
  bool is_packed() const { return stride == units(); }

  PLAIT_INLINE uint32_t unit(int64_t i, int part) const {
    if (size == 2) return static_cast<const uint16_t*>(data)[i * stride];
    return static_cast<const uint32_t*>(data)[i * stride + part];
  }

  /// Reads element i of a column of int32 or int64.
  PLAIT_INLINE int64_t operator[](int64_t i) const {
    const int32_t* element = static_cast<const int32_t*>(data) + i * stride;
    return size == 4 ? *element : *reinterpret_cast<const int64_t*>(element);
  }

  /// Copies element i to a place in a packed array.
  PLAIT_INLINE void copy(int64_t i, void* to, int64_t place) const {
    if (size == 4) {
      static_cast<uint32_t*>(to)[place] = unit(i, 0);
    } else if (size == 2) {
      static_cast<uint16_t*>(to)[place] = static_cast<uint16_t>(unit(i, 0));
    } else {
      for (int part = 0; part < units(); ++part) {
        static_cast<uint32_t*>(to)[place * units() + part] = unit(i, part);
      }
    }
  }

  static Column packed(const void* data, DType dtype) {
    return {data, size_of(dtype), (size_of(dtype) + 3) / 4};
  }
};

/// A column that may own its memory. That is allocated as a result, since it may become one.
struct HeldColumn : Column {
  /// The type of its copies. For int32 the elements themselves may be int64 that fit.
  DType dtype = DType::int32;
  std::optional<Array> owner = {};

  HeldColumn() = default;
  HeldColumn(const Column& borrowed, DType dtype) : Column(borrowed), dtype(dtype) {}
  HeldColumn(const Operation& op, DType dtype, int64_t count)
      : dtype(dtype), owner(op.result(dtype, {count})) {
    static_cast<Column&>(*this) = packed(owner->data(), dtype);
  }

  void* mutable_data() const { return owner->mutable_data(); }
  IntegerSink sink() const { return {mutable_data(), size}; }
};

/// Bits [shift, shift + bits) of a column of integers.
struct SortKey {
  int column;
  int shift;
  int bits;
};

/// A stable sort of a table's rows by its keys, the first of which is the most significant. Only
/// the first `kept` columns are left. It holds two copies of the table, and never waits.
void sort_columns(const Operation& op, int64_t rows, std::vector<HeldColumn>& columns, int kept,
                  const std::vector<SortKey>& keys);

/// The digit of one radix pass. It lies within one unit of a column.
struct SortStep {
  int column;
  RadixDigit digit;
};

namespace cpu {
/// Finishes the sort of a table that the last step has partitioned and that owns its columns: it
/// runs the other steps within each part, in place. It returns false, with nothing changed, if one
/// part holds too much of the table.
bool sort_parts(const Operation& op, int64_t rows, const std::vector<HeldColumn>& columns, int kept,
                const std::vector<SortStep>& steps);
}  // namespace cpu

/// One stable partition of a table by a digit. Each unit of an element moves as a column of its
/// own.
struct RadixPass {
  static constexpr int digit_bits = 10;
  static constexpr int max_payloads = 136;

  /// One such column of units. Strides count units, which have 2 bytes if `half` and otherwise 4.
  struct Payload {
    const void* from;
    void* to;
    int from_stride;
    uint8_t to_stride;
    bool half;
  };

  int64_t rows;
  int shift;
  uint32_t mask;
  int num_payloads;
  /// The columns to move. The digit lies in the first, which is not moved if its `to` is null.
  Payload payloads[max_payloads];
};

/// Returns the number of 64-bit words of scratch that radix_pass needs.
PLAIT_PER_DEVICE(int64_t radix_scratch_words(const Operation& op, int64_t rows))
/// Runs one pass, without waiting for the stream.
PLAIT_PER_DEVICE(void radix_pass(const Operation& op, const RadixPass& pass, uint64_t* scratch))

}  // namespace plait::detail
