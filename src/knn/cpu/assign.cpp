// Prepares the references of an assignment, and hands runs of queries to threads.
#include "knn/cpu/assign.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "knn/cpu/stored.hpp"
#include "knn/filter_bound.hpp"
#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/parallel.hpp"

namespace plait::detail::neighbors::cpu {
namespace {

/// With fewer queries, the lanes are poorly filled and rounding the references does not pay.
constexpr int64_t min_queries = 256;
/// With more references, the spatial search is faster in few dimensions, and in more dimensions the
/// references no longer stay in the cache.
constexpr int64_t max_references_in_few_dims = 1024;
constexpr int64_t max_reference_values = int64_t{1} << 20;
/// Scores save about two thirds of a distance. From here on, that repays rounding the query and
/// checking the winner.
constexpr int min_rounded_dims = 8;
constexpr int64_t min_rounded_references = 96;
constexpr int task_queries = 512;

/// Centres the frame on the queries' median. Centres of clusters lie much nearer to it than their
/// points do, so the scale must suit both: it fits every reference, and typical queries.
template <class T>
std::vector<T> frame_for(Rows<T> queries, Rows<T> references) {
  std::vector<T> frame(queries.dims + 1);
  for (int axis = 0; axis < queries.dims; ++axis) {
    std::array<T, frame_samples> values{};
    for (int i = 0; i < frame_samples; ++i) {
      const T value = queries[frame_sample(i, queries.count)][axis];
      values[i] = std::isfinite(value) ? value : 0;
    }
    std::ranges::nth_element(values, values.begin() + frame_samples / 2);
    frame[axis] = values[frame_samples / 2];
  }
  const auto length = [&](const T* row) {
    double sum = 0;
    for (int axis = 0; axis < queries.dims; ++axis) {
      const double offset = static_cast<double>(row[axis]) - frame[axis];
      sum += offset * offset;
    }
    return std::isfinite(sum) ? std::sqrt(sum) : 0;
  };
  std::array<double, frame_samples> lengths{};
  for (int i = 0; i < frame_samples; ++i)
    lengths[i] = length(queries[frame_sample(i, queries.count)]);
  std::ranges::sort(lengths);
  double longest = 1.5 * lengths[frame_samples - 2];
  for (int64_t row = 0; row < references.count; ++row)
    longest = max(longest, length(references[row]));
  frame[queries.dims] = scale_for<T>(longest, 16384);
  return frame;
}

template <class T>
void assign_all(const Operation& op, const SearchProblem& problem) {
  const Rows<T> references = problem.references.rows<T>();
  const int64_t columns = ceil_div(references.dims, 2);
  bool rounds = references.dims >= min_rounded_dims && references.dims <= max_filter_dims &&
                references.count >= min_rounded_references;
  const int64_t padded = rounds ? references.count + assigned_references : 0;
  const std::vector<T> frame =
      rounds ? frame_for(problem.queries.rows<T>(), references) : std::vector<T>();
  std::vector<int32_t> pairs(padded * columns);
  std::vector<int32_t> norms(padded, INT32_MAX);
  const RoundedRows<T> rounded{frame.data(), pairs.data(), norms.data()};

  const int64_t count = problem.queries.count();
  const int64_t tasks = ceil_div<int64_t>(count, task_queries);
  const int64_t workers = min<int64_t>(op.threads(), tasks);
  const int64_t each = int64_t{2} * max_assigned_lanes * (references.dims + 1);
  const auto rows = op.scratch<T>(workers * each);
  const auto words = op.scratch<int32_t>(workers * each);
  rounds = rounds &&
           visit_isa([&](auto isa) { return round_rows(isa, references, rounded, words.data()); });
  parallel_tasks(op.threads(), tasks, [&](int64_t task, int worker) {
    int64_t queries[task_queries];
    auto left = static_cast<int>(min<int64_t>(task_queries, count - task * task_queries));
    std::iota(queries, queries + left, task * task_queries);
    // A vector that spans two cache lines would take two loads.
    const auto aligned = [&]<class U>(const Scratch<U>& memory) {
      const auto address = reinterpret_cast<uintptr_t>(memory.data() + worker * each);
      return reinterpret_cast<U*>(ceil_div<uintptr_t>(address, 64) * 64);
    };
    visit_isa([&](auto isa) {
      if (rounds) left = assign_rounded(isa, problem, rounded, queries, left, aligned(words));
      assign_direct(isa, problem, queries, left, aligned(rows));
    });
  });
}

}  // namespace

bool is_assignment(const SearchProblem& problem) {
  const Clouds& references = problem.references;
  const int64_t most =
      references.dims <= 3 ? max_references_in_few_dims : max_reference_values / references.dims;
  return problem.k == 1 && !problem.exclude_self && !problem.products &&
         references.batches.clouds == 1 && problem.queries.count() >= min_queries &&
         references.count() > 0 && references.count() <= most;
}

void assign(const Operation& op, const SearchProblem& problem) {
  Array memory;
  SearchProblem plain = problem;
  plain.references = working_rows(op, stored_references(problem), problem.allowed, memory);
  visit_points(problem.queries.dtype, [&]<class T>(T) { assign_all<T>(op, plain); });
}

}  // namespace plait::detail::neighbors::cpu
