// The EmbedSOM projection on the CPU. A task fits a run of points in float32, and then fits in
// float64 those that it does not trust.
#include <bit>

#include "embedsom/cpu/fit_float32.hpp"
#include "embedsom/fit_float64.hpp"
#include "embedsom/kernels.hpp"
#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/parallel.hpp"

namespace plait::detail::som::cpu {
namespace {

/// The `Team` of the float64 fit: a single thread.
struct SingleThread {
  static constexpr int size = 1;
  static int rank() { return 0; }
  static double sum(double value) { return value; }
  static void sync() {}
};

}  // namespace

void project(const Operation& op, const Projection& problem) {
  const int64_t tasks = ceil_div<int64_t>(problem.count, fit_float32_rows);
  const int64_t bytes = fit_float32_scratch_bytes(problem.m);
  const auto scratch = op.scratch<char>(bytes * min<int64_t>(op.threads(), tasks));
  parallel_tasks(op.threads(), tasks, [&](int64_t task, int worker) {
    const int64_t first = task * fit_float32_rows;
    uint64_t untrusted = ~uint64_t{0} >> max<int64_t>(first + fit_float32_rows - problem.count, 0);
    if (problem.table.data != nullptr) {
      untrusted = visit_isa([&](auto isa) {
        return fit_float32(isa, problem, first, scratch.data() + worker * bytes);
      });
    }
    visit_projection(problem, [&]<class T>(T, auto axes) {
      for (; untrusted != 0; untrusted &= untrusted - 1) {
        Float64Fit<T, axes, SingleThread>(problem, first + std::countr_zero(untrusted)).run();
      }
    });
  });
}

}  // namespace plait::detail::som::cpu
