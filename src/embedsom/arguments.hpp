// The argument checks that training and projection share, and their pass over the points in chunks.
#pragma once

#include "embedsom/kernels.hpp"

namespace plait::detail::som {

/// Checks that points are [N, D] of float32 or float64, with D at least 1, on the device or the
/// host.
void expect_points(const Operation& op, const View& points);
/// Checks that landmarks are [G, D], with the type and columns of `points`.
void expect_landmarks(const Operation& op, const char* name, const View& landmarks,
                      const View& points);
/// Checks that every value is finite. It waits for the GPU.
void expect_finite(const Operation& op, const char* name, const Clouds& rows);

/// Points that reach the device a chunk of rows at a time.
class Chunks {
 public:
  /// Sizes the chunks for rows that will each need `neighbors` entries of neighbour lists.
  Chunks(const Operation& op, const View& points, int64_t neighbors, const ChunkLimits& limits);

  int64_t max_rows() const { return max_rows_; }

  /// Calls visit(first_row, chunk) in order. A lone chunk is kept for the next pass.
  template <class Visit>
  void for_each(const Visit& visit) {
    for (int64_t first = 0; first < points_.shape()[0]; first += max_rows_) {
      visit(first, load(first));
    }
  }

 private:
  Clouds load(int64_t first);

  const Operation& op_;
  const View& points_;
  int64_t max_rows_;
  Packed packed_;
  int64_t loaded_ = -1;
};

}  // namespace plait::detail::som
