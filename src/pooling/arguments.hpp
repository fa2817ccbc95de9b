// The checks of arguments that the pooling functions share.
#pragma once

#include <optional>

#include "pooling/problems.hpp"
#include "primitives/copy.hpp"

namespace plait::detail::pooling {

/// Checks that a count of rows or taps fits the 32-bit numbers of the kernels, and returns it.
int32_t checked_count(const Operation& op, const char* what, int64_t count);

/// An argument of row numbers, packed and as int32.
class RowNumbersArgument {
 public:
  /// Without `numbers`, entry i is row i. `rows` is the number of rows that can be named.
  RowNumbersArgument(const Operation& op, const char* name, const std::optional<View>& numbers,
                     int64_t rows);

  const RowNumbers& numbers() const { return numbers_; }
  /// Checks that each entry names a row, and none twice. It waits for the stream.
  void expect_distinct_rows(const Operation& op) const;

 private:
  const char* name_;
  Packed packed_;
  Integers given_{};
  int64_t count_ = 0;
  Scratch<int32_t> narrowed_;
  RowNumbers numbers_;
};

}  // namespace plait::detail::pooling
