#include <bit>

#include "embedsom/cpu/fit_float32.hpp"
#include "embedsom/fit_float64.hpp"
#include "embedsom/kernels.hpp"
#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/parallel.hpp"

namespace plait::detail::som::cpu {
namespace {

struct Alone {
  static constexpr int size = 1;
  static int rank() { return 0; }
  static double sum(double value) { return value; }
  static void sync() {}
};

}  // namespace

void project(const Operation& op, const Projection& problem) {
  const int64_t tasks = ceil_div<int64_t>(problem.count, quick_rows);
  const int64_t bytes = fit_float32_scratch_bytes(problem.m);
  const auto scratch = op.scratch<char>(bytes * min<int64_t>(op.threads(), tasks));
  parallel_tasks(op.threads(), tasks, [&](int64_t task, int worker) {
    const int64_t first = task * quick_rows;
    uint64_t doubtful = ~uint64_t{0} >> max<int64_t>(first + quick_rows - problem.count, 0);
    if (problem.table.data != nullptr) {
      doubtful = visit_isa([&](auto isa) {
        return fit_float32(isa, problem, first, scratch.data() + worker * bytes);
      });
    }
    visit_projection(problem, [&]<class T>(T, auto axes) {
      for (; doubtful != 0; doubtful &= doubtful - 1) {
        Float64Fit<T, axes, Alone>(problem, first + std::countr_zero(doubtful)).run();
      }
    });
  });
}

}  // namespace plait::detail::som::cpu
