// Makes working rows and finishes their searches, on both devices.
#include "knn/working.hpp"

#include "knn/algorithms.hpp"
#include "primitives/loops.hpp"
#include "primitives/scan.hpp"

namespace plait::detail::neighbors::PLAIT_BACKEND {
namespace {

#ifndef __CUDACC__
template <class From, class T>
void write_unit_row(const From* row, int dims, T* unit) {
  double scale = 1;
  if constexpr (sizeof(From) == 8) {
    int exponent = 0;
    for (int c = 0; c < dims; ++c) exponent = max(exponent, exponent_of(row[c]));
    scale = unit_scale(exponent);
  }
  double sum = 0;
  for (int c = 0; c < dims; ++c) {
    const double value = static_cast<T>(row[c]) * scale;
    sum += value * value;
  }
  const double length = length_or_mark(sum);
  for (int c = 0; c < dims; ++c) unit[c] = unit_value<T>(static_cast<T>(row[c]) * scale, length);
}
#endif

template <class From, class T>
void convert(const Operation& op, const Clouds& given, bool unit, T* to) {
  const Rows<From> rows = given.rows<From>();
  if (!unit) {
    return for_each(
        op, rows.count * rows.dims,
        PLAIT_LAMBDA(int64_t i) { to[i] = static_cast<T>(rows.data[i]); });
  }
#ifdef __CUDACC__
  write_unit_rows(op, given, to);
#else
  for_each(op, rows.count,
           [=](int64_t row) { write_unit_row(rows[row], rows.dims, to + row * rows.dims); });
#endif
}

template <class T>
void mask(const Operation& op, Rows<T> rows, const uint8_t* allowed, T* to) {
  for_each(
      op, rows.count * rows.dims, PLAIT_LAMBDA(int64_t i) {
        to[i] = allowed[i / rows.dims] != 0 ? rows.data[i] : not_a_number<T>();
      });
}

/// A zero query is equally far from all references, so it takes the first that are not missing.
template <class T>
PLAIT_INLINE void serve_zero_query(const SearchProblem& problem, int64_t query) {
  const RowRange range = references_of(problem, query);
  int64_t slot = 0;
  for (int64_t row = range.begin; row < range.end && slot < problem.k; ++row) {
    const bool present = mark_of(problem.references, row) <= infinity<double>;
    if (present && !(problem.exclude_self && row == query)) {
      problem.write(query, slot++, T{right_angle_square}, row);
    }
  }
}

/// Merges the first k zero references into a query's row, from the back so that it works in place.
template <class T>
PLAIT_INLINE void merge_zero_references(const SearchProblem& problem, int64_t query,
                                        const int64_t* zeros_before) {
  const RowRange range = references_of(problem, query);
  const T* const distances = static_cast<const T*>(problem.distances) + query * problem.k;
  const Integers indices{problem.indices.data, problem.indices.size == 8};
  if (distances[problem.k - 1] < right_angle_square) return;
  const int64_t self = problem.exclude_self ? query : -1;
  const bool skips =
      self >= range.begin && self < range.end && zeros_before[self + 1] > zeros_before[self];
  const int64_t first = zeros_before[range.begin];
  int64_t zeros = min(zeros_before[range.end] - first - (skips ? 1 : 0), problem.k);
  for (int64_t others = problem.k; zeros > 0; --zeros) {
    int64_t rank = first + zeros - 1;
    if (skips && rank >= zeros_before[self]) ++rank;
    const int64_t row = partition_point(range.begin, range.end,
                                        [&](int64_t i) { return zeros_before[i + 1] <= rank; });
    for (; others > 0; --others) {
      const int64_t index = indices[query * problem.k + others - 1];
      if (comes_before(distances[others - 1], index, T{right_angle_square}, row)) break;
      const int64_t slot = others + zeros - 1;
      if (slot < problem.k) problem.write(query, slot, distances[others - 1], index);
    }
    const int64_t slot = others + zeros - 1;
    if (slot < problem.k) problem.write(query, slot, T{right_angle_square}, row);
  }
}

template <class T>
void add_zeros(const Operation& op, SearchProblem problem, const int64_t* zeros_before) {
  if (problem.limit<T>() < right_angle_square) return;
  for_each(
      op, problem.queries.count(), PLAIT_LAMBDA(int64_t query) {
        const double mark = mark_of(problem.queries, query);
        if (mark == infinity<double>) serve_zero_query<T>(problem, query);
        if (mark < infinity<double>) merge_zero_references<T>(problem, query, zeros_before);
      });
}

template <class T>
void halve(const Operation& op, T* distances, int64_t count) {
  for_each(
      op, count,
      PLAIT_LAMBDA(int64_t i) { distances[i] = reported(distances[i], Metric::cosine); });
}

template <class T>
void negate(const Operation& op, T* distances, int64_t count) {
  for_each(op, count, PLAIT_LAMBDA(int64_t i) { distances[i] = 0 - distances[i]; });  // 0 stays +0
}

template <class T>
void merge(const Operation& op, SearchProblem problem, const SearchProblem& first,
           const SearchProblem& second) {
  const auto* const old_distances = static_cast<const T*>(first.distances);
  const auto* const new_distances = static_cast<const T*>(second.distances);
  const auto* const old_indices = static_cast<const int32_t*>(first.indices.data);
  const auto* const new_indices = static_cast<const int32_t*>(second.indices.data);
  const int64_t offset = first.references.count();
  for_each(
      op, problem.queries.count(), PLAIT_LAMBDA(int64_t query) {
        int64_t i = query * problem.k;
        int64_t j = i;
        for (int64_t slot = 0; slot < problem.k; ++slot) {
          if (new_distances[j] < old_distances[i]) {
            problem.write(query, slot, new_distances[j], new_indices[j] + offset);
            ++j;
          } else {
            problem.write(query, slot, old_distances[i], old_indices[i]);
            ++i;
          }
        }
      });
}

}  // namespace

void convert_rows(const Operation& op, const Clouds& rows, bool unit, void* to) {
  visit_floating(rows.dtype, [&]<class From>(From) {
    using T = std::conditional_t<sizeof(From) == 8, double, float>;
    convert<From>(op, rows, unit, static_cast<T*>(to));
  });
}

void mask_rows(const Operation& op, const Clouds& rows, const uint8_t* allowed, void* to) {
  visit_points(rows.dtype,
               [&]<class T>(T) { mask(op, rows.rows<T>(), allowed, static_cast<T*>(to)); });
}

void mask_marks(const Operation& op, const Clouds& marks, const uint8_t* allowed, double* to) {
  for_each(
      op, marks.count(), PLAIT_LAMBDA(int64_t row) {
        to[row] = allowed[row] != 0 ? mark_of(marks, row) : not_a_number<double>();
      });
}

void count_zero_rows(const Operation& op, const Clouds& rows, int64_t first,
                     int64_t* zeros_before) {
  // The scan runs over the earlier rows' total, a flag for each new row, and a place for the sum.
  const int64_t count = rows.count() - first;
  const auto scratch = op.scratch<int64_t>(count + 2);
  int64_t* const sums = scratch.data();
  for_each(
      op, count + 2, PLAIT_LAMBDA(int64_t i) {
        if (i == 0) {
          sums[i] = first > 0 ? zeros_before[first] : 0;
        } else {
          sums[i] = i <= count && mark_of(rows, first + i - 1) == infinity<double> ? 1 : 0;
        }
      });
  exclusive_scan(op, sums, count + 2);
  for_each(op, count + 1, PLAIT_LAMBDA(int64_t i) { zeros_before[first + i] = sums[i + 1]; });
}

void add_zero_rows(const Operation& op, const SearchProblem& problem, const int64_t* zeros_before) {
  visit_points(problem.queries.dtype, [&]<class T>(T) { add_zeros<T>(op, problem, zeros_before); });
}

void halve_distances(const Operation& op, const SearchProblem& problem) {
  visit_points(problem.queries.dtype, [&]<class T>(T) {
    halve(op, static_cast<T*>(problem.distances), problem.queries.count() * problem.k);
  });
}

void negate_distances(const Operation& op, const Array& distances) {
  visit_points(distances.dtype(),
               [&]<class T>(T) { negate(op, distances.mutable_data<T>(), distances.size()); });
}

void merge_searches(const Operation& op, const SearchProblem& problem, const SearchProblem& first,
                    const SearchProblem& second) {
  visit_points(problem.queries.dtype, [&]<class T>(T) { merge<T>(op, problem, first, second); });
}

}  // namespace plait::detail::neighbors::PLAIT_BACKEND
