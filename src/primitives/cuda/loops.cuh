// for_each and first_fault of primitives/loops.hpp on the GPU, as a grid-stride loop.
#pragma once

#include "core/cuda/launch.cuh"
#include "primitives/fault.hpp"

namespace plait::detail::cuda {

/// A word of host memory that kernels can set, borrowed from a pool. It starts at 0.
/// A check that passes then costs one launch and one wait, with no memset and no copy.
class HostFlag {
 public:
  explicit HostFlag(const Operation& op);
  HostFlag(const HostFlag&) = delete;
  HostFlag& operator=(const HostFlag&) = delete;
  ~HostFlag();

  int* data() const { return data_; }

 private:
  int* data_;
};

template <class Body>
__global__ void for_each_kernel(int64_t count, const __grid_constant__ Body body) {
  const int64_t stride = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += stride) body(i);
}

template <class Body>
void for_each(const Operation& op, int64_t count, const Body& body) {
  constexpr int threads = 256;
  if (count == 0) return;
  const int64_t max_blocks = int64_t{64} * limits_of(op.device()).multiprocessors;
  const Grid grid{min(ceil_div<int64_t>(count, threads), max_blocks), threads};
  launch(op, for_each_kernel<Body>, grid, count, body);
}

/// The loop body of first_fault. The first run only sets `flag`. If that found a fault, a second
/// run finds the first one with an atomic minimum.
template <class Check>
struct FaultFinder {
  Check check;
  int* flag;
  unsigned long long* first_word;

  __device__ void operator()(int64_t i) const {
    const int kind = check(i);
    if (kind == 0) return;
    if (first_word == nullptr) {
      *flag = 1;
    } else {
      atomicMin(first_word, Fault::of(kind, i).word);
    }
  }
};

template <class Check>
Fault first_fault(const Operation& op, int64_t count, const Check& check) {
  expect_waitable(op.name(), op.stream());
  const HostFlag flag(op);
  for_each(op, count, FaultFinder<Check>{check, flag.data(), nullptr});
  synchronize(op.name(), op.stream());
  if (*flag.data() == 0) return {};

  const auto first_word = op.scratch<unsigned long long>(1);
  const Fault none;
  upload(op.name(), op.stream(), first_word.data(), &none.word, sizeof none.word);
  for_each(op, count, FaultFinder<Check>{check, nullptr, first_word.data()});
  return {op.read(first_word.data())};
}

}  // namespace plait::detail::cuda
