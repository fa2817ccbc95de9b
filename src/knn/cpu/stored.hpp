// Reads references that stay in 16 bits as working rows, on the CPU.
#pragma once

#include "knn/working.hpp"

namespace plait::detail::neighbors::cpu {

/// Writes the working row of one 16-bit row.
void widen_row(const StoredRows& stored, int64_t row, float* to);
template <class Isa>
void widen_row(Isa, const StoredRows& stored, int64_t row, float* to);

/// Returns working rows, with NaN in those that are not `allowed`, which may be null. Unless they
/// are the stored rows, it allocates `memory` for them.
Clouds working_rows(const Operation& op, const StoredRows& stored, const uint8_t* allowed,
                    Array& memory);

/// One worker's access to the working rows.
template <class T>
struct RowReader {
  StoredRows stored;
  T* buffer;

  /// Returns a row, which is valid until the next one is read into that slot.
  PLAIT_INLINE const T* read(int64_t row, int64_t slot = 0) const {
    if constexpr (std::is_same_v<T, float>) {
      if (stored.rows.dtype != DType::float32) {
        widen_row(stored, row, buffer + slot * stored.rows.dims);
        return buffer + slot * stored.rows.dims;
      }
    }
    return stored.rows.rows<T>()[row];
  }
};

/// A reader with `slots` slots for each of the operation's threads.
template <class T>
class RowReaders {
 public:
  RowReaders(const Operation& op, const StoredRows& stored, int64_t slots)
      : stored_(stored),
        each_(is_narrow(stored.rows.dtype) ? slots * stored.rows.dims + cache_line : 0),
        buffers_(each_ > 0 ? op.scratch<T>(op.threads() * each_) : Scratch<T>()) {}

  RowReader<T> operator[](int worker) const { return {stored_, buffers_.data() + worker * each_}; }

 private:
  static constexpr int64_t cache_line = 64 / sizeof(T);

  StoredRows stored_;
  int64_t each_;
  Scratch<T> buffers_;
};

}  // namespace plait::detail::neighbors::cpu
