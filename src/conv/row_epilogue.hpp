// A convolution whose sums pass through a function before the CPU rounds and stores them.
#pragma once

#include "core/operation.hpp"

namespace plait::detail::conv {

struct ImplicitGemm;

/// The sums of a run of channels for some output rows. They are float64 for float64 features, and
/// otherwise float32.
struct TileSums {
  void* data;
  /// The sums from one row to the next.
  int64_t stride;
  /// The number of each row in the output.
  const int32_t* rows;
  int count;
  int64_t first_channel;
  int64_t channels;
};

struct RowEpilogue {
  /// Changes sums in place. Several threads call it at once.
  void (*apply)(const void* state, const TileSums& sums) = nullptr;
  const void* state = nullptr;
};

namespace cpu {
void multiply(const Operation& op, const ImplicitGemm& product, const RowEpilogue& epilogue);
}

}  // namespace plait::detail::conv
