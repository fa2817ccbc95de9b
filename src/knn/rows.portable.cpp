// The small loops over a search's result and boundaries, for both devices.
#include "knn/algorithms.hpp"
#include "primitives/loops.hpp"

namespace plait::detail::neighbors::PLAIT_BACKEND {

void fill_missing(const Operation& op, const SearchProblem& problem) {
  for_each(
      op, problem.queries.count() * problem.k, PLAIT_LAMBDA(int64_t i) {
        if (problem.queries.dtype == DType::float32) {
          problem.write(0, i, infinity<float>, -1);
        } else {
          problem.write(0, i, infinity<double>, -1);
        }
      });
}

int64_t first_difference(const Operation& op, const Batches& a, const Batches& b) {
  const Fault fault = first_fault(
      op, a.clouds, PLAIT_LAMBDA(int64_t i)->int { return a.begin(i + 1) != b.begin(i + 1); });
  return fault ? fault.place() : -1;
}

int64_t first_larger(const Operation& op, const Batches& batches, int64_t rows) {
  const Fault fault = first_fault(
      op, batches.clouds,
      PLAIT_LAMBDA(int64_t i)->int { return batches.begin(i + 1) - batches.begin(i) > rows; });
  return fault ? fault.place() : -1;
}

void rebase_boundaries(const Operation& op, const Batches& batches, int64_t first, int64_t count,
                       int64_t* to) {
  for_each(
      op, count + 1,
      PLAIT_LAMBDA(int64_t i) { to[i] = batches.begin(first + i) - batches.begin(first); });
}

void shift_indices(const Operation& op, IntegerSink indices, int64_t count, int64_t offset) {
  for_each(
      op, count, PLAIT_LAMBDA(int64_t i) {
        const int64_t index = Integers{indices.data, indices.size == 8}[i];
        if (index >= 0) indices.set(i, index + offset);
      });
}

}  // namespace plait::detail::neighbors::PLAIT_BACKEND
