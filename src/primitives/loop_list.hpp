// Several loops with one kind of body, which a GPU runs in one launch. It is for *.portable.cpp and
// *.cu files. The loops must not depend on each other, and a body must be a plain struct.
#pragma once

#include <vector>

#include "primitives/loops.hpp"

#ifdef __CUDACC__
#include "primitives/cuda/jobs.cuh"
#endif

namespace plait::detail::PLAIT_BACKEND {

template <class Body>
struct Loop {
  int64_t count;
  Body body;
};

#ifdef __CUDACC__
template <class Body>
__global__ void loops_kernel(const __grid_constant__ Jobs<Loop<Body>> loops) {
  const int number = loops.number();
  const int64_t i = loops.block_in(number) * blockDim.x + threadIdx.x;
  if (i < loops.jobs[number].count) loops.jobs[number].body(i);
}
#endif

template <class Body>
class LoopList {
 public:
  void add(int64_t count, const Body& body) { loops_.push_back({count, body}); }

  /// Calls each loop's body(i) for every i below its count.
  void run(const Operation& op) const {
#ifdef __CUDACC__
    if (loops_.size() > 1) {
      constexpr int threads = 256;
      return launch_jobs(
          op, loops_kernel<Body>, threads, std::span(loops_),
          [](const Loop<Body>& loop) { return ceil_div<int64_t>(loop.count, threads); });
    }
#endif
    for (const Loop<Body>& loop : loops_) for_each(op, loop.count, loop.body);
  }

 private:
  std::vector<Loop<Body>> loops_;
};

}  // namespace plait::detail::PLAIT_BACKEND
