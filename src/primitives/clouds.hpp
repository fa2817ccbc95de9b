// Wrappers that check the coordinates and batch_dims arguments of an entry point, and pack them.
#pragma once

#include <optional>

#include "primitives/copy.hpp"

namespace plait::detail {

/// A batch_dims argument, on the operation's device. Values in host memory are checked at once.
/// Values on a GPU are left to `check` or check_clouds.
class BatchArgument {
 public:
  BatchArgument(const Operation& op, const char* name, const std::optional<View>& batch_dims,
                int64_t rows);

  const Batches& batches() const { return batches_; }
  /// The type of the batch_dims, if any were given.
  std::optional<DType> dtype() const { return dtype_; }
  /// Whether the values lie on a GPU, so that the constructor did not check them.
  bool unchecked() const { return unchecked_; }

  /// Checks values that lie on a GPU, which waits for the stream.
  void check(const Operation& op) const;
  /// Throws the error for a boundary at which bad_boundary is true.
  [[noreturn]] void report(const Operation& op, int64_t boundary) const;

 private:
  const char* name_;
  Packed packed_;
  Batches batches_;
  std::optional<DType> dtype_;
  bool unchecked_ = false;
};

/// Whether a boundary, from 0 to `batches.clouds`, breaks the rule that they start at 0, never
/// decrease, and end at the number of rows.
PLAIT_INLINE bool bad_boundary(const Batches& batches, int64_t boundary) {
  const int64_t value = batches.boundaries[boundary];
  if (boundary == 0) return value != 0;
  return value < batches.boundaries[boundary - 1] ||
         (boundary == batches.clouds && value != batches.rows);
}

/// Checks that an argument is [N, D] on the operation's device, with D from 1 to max_dims.
void expect_rows(const Operation& op, const char* name, const View& rows);

/// A coordinates argument with its batch_dims, packed.
class CloudsArgument {
 public:
  CloudsArgument(const Operation& op, const char* name, const View& coordinates,
                 const char* batch_name, const std::optional<View>& batch_dims);

  const char* name() const { return name_; }
  const BatchArgument& batch() const { return batch_; }
  const Clouds& clouds() const { return clouds_; }

 private:
  const char* name_;
  Packed packed_;
  BatchArgument batch_;
  Clouds clouds_;
};

/// What check_clouds requires of the rows.
struct CloudRules {
  bool sorted = false;
  std::optional<Box> bounds = {};
};

/// Checks the values of one or two arguments of one type, and of their batch_dims, with at most
/// one launch and one wait.
PLAIT_PER_DEVICE(void check_clouds(const Operation& op, const CloudRules& rules,
                                   const CloudsArgument& first,
                                   const CloudsArgument* second = nullptr))

/// Returns the index of the first bad boundary, or -1.
PLAIT_PER_DEVICE(int64_t find_bad_boundary(const Operation& op, const Batches& batches))

/// Reads one row back, for a message.
Dims read_row(const Operation& op, const Clouds& clouds, int64_t row);

}  // namespace plait::detail
