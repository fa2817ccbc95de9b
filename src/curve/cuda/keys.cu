// Morton and Hilbert keys on the GPU, by bit interleaving and a table-driven state machine.
//
// A block owns a tile of rows, and a thread every `threads`-th row of it, so that loads and stores
// coalesce at any alignment. The same kernel checks the values' range, which saves a second pass.
#include "curve/keys.hpp"

#include "curve/hilbert_table.hpp"
#include "curve/tuning.hpp"
#include "primitives/cuda/loops.cuh"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::curves::cuda {
namespace {

constexpr int threads = tuning::gpu_threads;
constexpr int rows_per_thread = tuning::gpu_rows_per_thread;
constexpr int tile_rows = threads * rows_per_thread;

template <int Axes, bool Inverse>
__device__ const HilbertTable<Axes> stored_table = make_hilbert_table<Axes>(Inverse);

/// Turns Morton keys into Hilbert keys, or back. The whole block calls it, and first copies the
/// table into shared memory.
template <int Axes, bool Inverse>
__device__ __forceinline__ void rewrite(uint64_t (&keys)[rows_per_thread], int depth) {
  __shared__ HilbertTable<Axes> table;
  static_assert(sizeof table <= threads * sizeof(uint4));
  if (threadIdx.x < sizeof table / sizeof(uint4)) {
    reinterpret_cast<uint4*>(&table)[threadIdx.x] =
        reinterpret_cast<const uint4*>(&stored_table<Axes, Inverse>)[threadIdx.x];
  }
  __syncthreads();
  table.rewrite(keys, depth);
}

template <int Axes, class T>
__global__ void __launch_bounds__(threads) encode_kernel(EncodeProblem problem, int* fault) {
  const Batches& batches = problem.cells.batches;
  const int64_t first = int64_t{blockIdx.x} * tile_rows + thread_id();
  const auto left = static_cast<int>(min<int64_t>(batches.rows - first, tile_rows));
  const T* const rows = static_cast<const T*>(problem.cells.data) + first * Axes;
  uint32_t cells[rows_per_thread][Axes];
  T seen = 0;
#pragma unroll
  for (int i = 0; i < rows_per_thread; ++i) {
#pragma unroll
    for (int axis = 0; axis < Axes; ++axis) {
      const T value = i * threads < left ? __ldg(rows + i * threads * Axes + axis) : 0;
      seen |= value;
      cells[i][axis] = static_cast<uint32_t>(value);
    }
  }
  if (seen >> problem.depth != 0 && fault != nullptr) *fault = 1;

  uint64_t keys[rows_per_thread];
#pragma unroll
  for (int i = 0; i < rows_per_thread; ++i) keys[i] = joined(interleave(cells[i]));
  if (problem.curve == Curve::hilbert) rewrite<Axes, false>(keys, problem.depth);

  if (batches.clouds > 1) {
    int64_t cloud = 0;
    int64_t cloud_end = 0;
#pragma unroll
    for (int i = 0; i < rows_per_thread; ++i) {
      if (first + i * threads >= cloud_end) {
        cloud = batches.cloud_of(first + i * threads);
        cloud_end = batches.begin(cloud + 1);
      }
      keys[i] |= static_cast<uint64_t>(cloud) << (Axes * problem.depth);
    }
  }
#pragma unroll
  for (int i = 0; i < rows_per_thread; ++i) {
    if (i * threads < left) problem.keys[first + i * threads] = static_cast<int64_t>(keys[i]);
  }
}

/// Turns keys into cells. They are staged in shared memory, so that each store fills whole sectors.
template <int Axes>
__global__ void __launch_bounds__(threads) decode_kernel(DecodeProblem problem, int* fault) {
  __shared__ uint32_t staged[tile_rows][Axes];
  const int64_t first = int64_t{blockIdx.x} * tile_rows;
  const auto count = static_cast<int>(min<int64_t>(problem.count - first, tile_rows));
  uint64_t keys[rows_per_thread];
  int64_t seen = 0;
#pragma unroll
  for (int i = 0; i < rows_per_thread; ++i) {
    const int64_t key = problem.keys[first + min(i * threads + thread_id(), count - 1)];
    seen |= key;
    keys[i] = static_cast<uint64_t>(key) & low_bits(Axes * problem.depth);
  }
  if (seen < 0 && fault != nullptr) *fault = 1;
  if (problem.curve == Curve::hilbert) rewrite<Axes, true>(keys, problem.depth);
#pragma unroll
  for (int i = 0; i < rows_per_thread; ++i) {
    deinterleave(halves_of(keys[i]), staged[i * threads + thread_id()]);
  }
  __syncthreads();
  const auto* const values = reinterpret_cast<const int32_t*>(staged);
#pragma unroll
  for (int i = 0; i < rows_per_thread * Axes; ++i) {
    const int place = i * threads + thread_id();
    if (place < count * Axes) problem.cells[first * Axes + place] = values[place];
  }
}

/// Launches a kernel over `rows`. With `validate` it waits, and returns whether all were in range.
template <class Problem>
bool run(const Operation& op, void (*kernel)(Problem, int*), const Problem& problem, int64_t rows,
         bool validate) {
  const Grid grid{ceil_div<int64_t>(rows, tile_rows), threads};
  if (!validate) {
    launch(op, kernel, grid, problem, static_cast<int*>(nullptr));
    return true;
  }
  expect_waitable(op.name(), op.stream());
  const HostFlag fault(op);
  launch(op, kernel, grid, problem, fault.data());
  synchronize(op.name(), op.stream());
  return *fault.data() == 0;
}

}  // namespace

bool encode_cells(const Operation& op, const EncodeProblem& problem, bool validate) {
  const auto kernel = visit_index(problem.cells.dtype, [&]<class T>(T) {
    return problem.cells.dims == 2 ? encode_kernel<2, T> : encode_kernel<3, T>;
  });
  return run(op, kernel, problem, problem.cells.count(), validate);
}

bool decode_keys(const Operation& op, const DecodeProblem& problem, bool validate) {
  const auto kernel = problem.dims == 2 ? decode_kernel<2> : decode_kernel<3>;
  return run(op, kernel, problem, problem.count, validate);
}

}  // namespace plait::detail::curves::cuda
