// The steps around the Euclidean search that give it other metrics and types. None waits for the
// GPU.
//
// The algorithms see *working rows*: float32 or float64, and of unit length under the cosine. There
// a zero row becomes all infinity and a row that is not finite all NaN, so that the algorithms pass
// over both, and `add_zero_rows` can still tell them apart.
#pragma once

#include "core/half.hpp"
#include "core/operation.hpp"
#include "knn/problem.hpp"

namespace plait::detail::neighbors {

constexpr DType working_type(DType dtype) {
  return dtype == DType::float64 ? DType::float64 : DType::float32;
}

constexpr bool is_narrow(DType dtype) { return dtype != working_type(dtype); }

/// References as a search reads them. They are working rows, or else 16-bit rows that are widened
/// as they are read. The spatial search never reads those.
struct StoredRows {
  Clouds rows;
  /// For 16-bit rows under the cosine, the length of each, or its mark (see mark_of).
  const double* lengths = nullptr;

  /// Returns the rows from which mark_of reads the marks.
  Clouds marks() const {
    return lengths == nullptr ? rows : Clouds{lengths, DType::float64, 1, rows.batches};
  }
};

PLAIT_INLINE StoredRows stored_references(const SearchProblem& problem) {
  return {problem.references, problem.lengths};
}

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

/// Returns the power of two that keeps the squares of a float64 row from overflow and underflow.
/// `exponent` is the largest exponent_of in the row.
PLAIT_INLINE double unit_scale(int exponent) {
  return same_bits<double>(static_cast<uint64_t>(2046 - min(exponent, 2045)) << 52);
}

PLAIT_INLINE int exponent_of(double value) {
  return static_cast<int>(same_bits<uint64_t>(value) << 1 >> 53);
}

template <class T>
PLAIT_INLINE T not_a_number() {
  return static_cast<T>(same_bits<float>(0x7FC00000U));
}

/// Returns the length of a row with this sum of squares, or else its mark.
PLAIT_INLINE double length_or_mark(double squares) {
  if (squares == 0) return infinity<double>;
  return squares < infinity<double> ? square_root(squares) : not_a_number<double>();
}

/// Returns a value of a unit row, given length_or_mark.
template <class T>
PLAIT_INLINE T unit_value(double value, double length) {
  return static_cast<T>(length < infinity<double> ? value / length : length);
}

/// Writes the working rows of rows of any floating type.
PLAIT_PER_DEVICE(void convert_rows(const Operation& op, const Clouds& rows, bool unit, void* to))

/// Writes the lengths that StoredRows holds for 16-bit rows under the cosine.
PLAIT_PER_DEVICE(void measure_lengths(const Operation& op, const Clouds& rows, double* lengths))

/// Writes the mark of each unit row, with NaN for those that are not `allowed`.
PLAIT_PER_DEVICE(void mask_marks(const Operation& op, const Clouds& marks, const uint8_t* allowed,
                                 double* to))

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

namespace cuda {

/// Does what convert_rows does for unit rows.
void write_unit_rows(const Operation& op, const Clouds& rows, void* to);

}  // namespace cuda
}  // namespace plait::detail::neighbors
