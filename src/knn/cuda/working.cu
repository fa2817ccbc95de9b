// Makes unit rows, or finds their lengths, on the GPU.
//
// A group of lanes owns a row, and reads as many columns at once. Each of the lanes then adds up
// all the squares, since their order is fixed.
#include "core/cuda/launch.cuh"
#include "knn/cuda/stored_rows.cuh"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::neighbors::cuda {
namespace {

constexpr int threads = 128;
/// The lanes of a group where the rows are enough to fill the GPU. They read a sector of float32.
constexpr int busy_group = 8;

/// Writes the rows' lengths, or else their unit rows.
template <class T, class Word, int Group>
__global__ void __launch_bounds__(threads) unit_kernel(Clouds rows, double* lengths, T* units) {
  constexpr int batch = 4;
  const int64_t number = (int64_t{blockIdx.x} * threads + thread_id()) / Group;
  const StoredRow<T, Word> row({rows}, min(number, rows.count() - 1));
  const int dims = rows.dims;
  const int own = lane_id() % Group;
  double scale = 1;
  if constexpr (sizeof(T) == 8) {
    int exponent = 0;
    for (int axis = own; axis < dims; axis += Group) {
      exponent = max(exponent, exponent_of(row.words[axis]));
    }
    for (int mask = 1; mask < Group; mask *= 2) {
      exponent = max(exponent, __shfl_xor_sync(all_lanes, exponent, mask));
    }
    scale = unit_scale(exponent);
  }
  const auto load = [&](int first, Word(&words)[batch]) {
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const int axis = first + i * Group + own;
      words[i] = axis < dims ? row.words[axis] : 0;
    }
  };

  double sum = 0;
  Word ahead[batch];
  load(0, ahead);
#pragma unroll 1
  for (int first = 0; first < dims; first += batch * Group) {
    double squares[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const double value = row.widen(ahead[i]) * scale;
      squares[i] = value * value;
    }
    load(first + batch * Group, ahead);
#pragma unroll
    for (int i = 0; i < batch * Group; ++i) {
      sum += __shfl_sync(all_lanes, squares[i / Group], i % Group, Group);
    }
  }
  if (number >= rows.count()) return;
  const double length = length_or_mark(sum);
  if (lengths != nullptr) {
    if (own == 0) lengths[number] = length;
    return;
  }
  for (int first = 0; first < dims; first += batch * Group) {
    load(first, ahead);
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const int axis = first + i * Group + own;
      if (axis < dims)
        units[number * dims + axis] = unit_value<T>(row.widen(ahead[i]) * scale, length);
    }
  }
}

void normalise(const Operation& op, const Clouds& rows, double* lengths, void* units) {
  if (rows.count() == 0) return;
  const bool few = rows.count() < int64_t{32} * limits_of(op.device()).multiprocessors;
  visit_stored(rows.dtype, [&]<class T, class Word>(T, Word) {
    const auto run = [&](auto kernel, int group) {
      launch(op, kernel, {ceil_div<int64_t>(rows.count() * group, threads), threads}, rows, lengths,
             static_cast<T*>(units));
    };
    if (rows.dims <= busy_group) return run(unit_kernel<T, Word, 1>, 1);
    if (few) return run(unit_kernel<T, Word, warp_size>, warp_size);
    run(unit_kernel<T, Word, busy_group>, busy_group);
  });
}

}  // namespace

void write_unit_rows(const Operation& op, const Clouds& rows, void* to) {
  normalise(op, rows, nullptr, to);
}

void measure_lengths(const Operation& op, const Clouds& rows, double* lengths) {
  normalise(op, rows, lengths, nullptr);
}

}  // namespace plait::detail::neighbors::cuda
