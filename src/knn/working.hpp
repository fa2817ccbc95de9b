// The steps around the Euclidean search that give it other metrics and types. None waits for the
// GPU.
//
// The algorithms see *working rows*: float32 or float64, and of unit length under the cosine. There
// a zero row becomes all infinity and a row that is not finite all NaN, so that the algorithms pass
// over both, and `add_zero_rows` can still tell them apart.
#pragma once

#include "core/operation.hpp"
#include "knn/problem.hpp"

namespace plait::detail::neighbors {

constexpr DType working_type(DType dtype) {
  return dtype == DType::float64 ? DType::float64 : DType::float32;
}

constexpr bool is_narrow(DType dtype) { return dtype != working_type(dtype); }

/// References as a search reads them. They are working rows, or else 16-bit rows that are widened
/// as they are read. A GPU reads those only for inner products, and the spatial search never does.
struct StoredRows {
  Clouds rows;
  /// For 16-bit rows under the cosine, the length of each, or its mark (see mark_of).
  const double* lengths = nullptr;

  /// Returns the rows from which mark_of reads the marks.
  Clouds marks() const {
    return lengths == nullptr ? rows : Clouds{lengths, DType::float64, 1, rows.batches};
  }
};

/// The squared distance that stands for a cosine distance of 1.
inline constexpr int right_angle_square = 2;

/// Returns what a metric reports for a squared distance between working rows.
template <class T>
PLAIT_INLINE T reported(T square, Metric metric) {
  if (metric == Metric::euclidean) return square_root(square);
  return metric == Metric::cosine ? square / 2 : square;
}

/// Returns the first value of a unit row: infinity if the row is zero, and NaN if it is missing.
PLAIT_INLINE double mark_of(const Clouds& rows, int64_t row) {
  return rows.dtype == DType::float64 ? rows.rows<double>()[row][0] : rows.rows<float>()[row][0];
}

/// Writes the working rows of rows of any floating type.
PLAIT_PER_DEVICE(void convert_rows(const Operation& op, const Clouds& rows, bool unit, void* to))

/// Copies working rows, with NaN in those that are not `allowed`. It may work in place.
PLAIT_PER_DEVICE(void mask_rows(const Operation& op, const Clouds& rows, const uint8_t* allowed,
                                void* to))

/// Sets zeros_before[i] to the number of zero rows among the first i unit rows, for i from `first`
/// to the number of rows. Unless `first` is 0, its entry must be right already.
PLAIT_PER_DEVICE(void count_zero_rows(const Operation& op, const Clouds& rows, int64_t first,
                                      int64_t* zeros_before))

/// Merges into a search's squared distances the pairs in which either row is zero.
PLAIT_PER_DEVICE(void add_zero_rows(const Operation& op, const SearchProblem& problem,
                                    const int64_t* zeros_before))

/// Turns a search's squared distances between unit rows into cosine distances.
PLAIT_PER_DEVICE(void halve_distances(const Operation& op, const SearchProblem& problem))

/// Turns a search's negated inner products into the products.
PLAIT_PER_DEVICE(void negate_distances(const Operation& op, const Array& distances))

/// Fills the result of `problem` from those of two searches of its first and its other references,
/// which hold squared distances and int32 indices.
PLAIT_PER_DEVICE(void merge_searches(const Operation& op, const SearchProblem& problem,
                                     const SearchProblem& first, const SearchProblem& second))

}  // namespace plait::detail::neighbors
