// The loops over a radius graph's radii, on both devices.
#include "knn/graph/graph.hpp"
#include "knn/radius.hpp"
#include "primitives/loops.hpp"

namespace plait::detail::neighbors::PLAIT_BACKEND {

int64_t find_bad_radius(const Operation& op, const double* radii, int64_t count, Metric metric) {
  const Fault fault = first_fault(
      op, count, PLAIT_LAMBDA(int64_t i) { return is_radius(radii[i], metric) ? 0 : 1; });
  return fault ? fault.place() : -1;
}

void square_radii(const Operation& op, double* radii, int64_t count, bool inclusive, Metric metric,
                  DType dtype) {
  for_each(
      op, count, PLAIT_LAMBDA(int64_t i) {
        radii[i] = largest_square_within(radii[i], inclusive, metric, dtype);
      });
}

bool reaches_zero_rows(const Operation& op, const GraphProblem& problem) {
  const SquareLimits limits = problem.limits;
  const Clouds queries = problem.queries;
  const Clouds marks = StoredRows{problem.references, problem.lengths}.marks();
  const auto reaches = PLAIT_LAMBDA(int64_t query) {
    return limits[query] >= right_angle_square ? 1 : 0;
  };
  const auto is_zero = PLAIT_LAMBDA(int64_t i) {
    const double mark = i < marks.count() ? mark_of(marks, i) : mark_of(queries, i - marks.count());
    return mark == infinity<double> ? 1 : 0;
  };
  const bool any_reaches = limits.each != nullptr
                               ? static_cast<bool>(first_fault(op, queries.count(), reaches))
                               : limits.same >= right_angle_square;
  return any_reaches && first_fault(op, marks.count() + queries.count(), is_zero);
}

}  // namespace plait::detail::neighbors::PLAIT_BACKEND
