// The elementwise loops around a product: row offsets, batches and changes of type.
#include "sparse/matmul/operand_kernels.hpp"

#include <algorithm>

#include "primitives/loops.hpp"
#include "primitives/strided.hpp"
#include "sparse/algebra/arithmetic.hpp"

namespace plait::detail::sparse_ops::PLAIT_BACKEND {
namespace {

PLAIT_INLINE int64_t place_of(IndexArray numbers, int64_t i) {
  return numbers.data == nullptr ? i : numbers[i] - 1;
}

template <class From, class To>
void cast_as(const Operation& op, const void* from, IndexArray numbers, void* to, int64_t count) {
  for_each(
      op, count, PLAIT_LAMBDA(int64_t i) {
        static_cast<To*>(to)[i] =
            static_cast<To>(static_cast<const From*>(from)[place_of(numbers, i)]);
      });
}

template <class Part>
void conjugate_as(const Operation& op, const void* from, void* to, int64_t count) {
  for_each(
      op, count, PLAIT_LAMBDA(int64_t i) {
        const Pair<Part> value = static_cast<const Pair<Part>*>(from)[i];
        static_cast<Pair<Part>*>(to)[i] = {{value.parts[0], -value.parts[1]}};
      });
}

}  // namespace

void offsets_of_listed(const Operation& op, IndexArray listed, int64_t count, IndexArray starts,
                       IndexArray pos, int64_t rows) {
#ifdef __CUDACC__
  for_each(
      op, rows + 1, PLAIT_LAMBDA(int64_t row) {
        const int64_t before = listed.first_above(0, count, row - 1);
        pos.set(row, starts.data == nullptr || before == 0 ? before : starts[before]);
      });
#else
  // A pass over the list costs a CPU less than a search for each row. Where rows are long, the pass
  // takes strides, and a short search within a stride follows.
  const int64_t tasks = 1 + 2 * count / loop_grain;
  parallel_for(op.threads(), rows + 1, clamp<int64_t>(rows / tasks, 64, loop_grain),
               [&](int64_t begin, int64_t end) {
                 const IndexArray numbers = listed;  // copies, which the stores below cannot alias
                 const IndexArray from = starts;
                 const IndexArray to = pos;
                 const int64_t first = numbers.first_above(0, count, begin - 1);
                 const int64_t last = numbers.first_above(first, count, end - 1);
                 const int64_t stride = int64_t{1}
                                        << bit_length((last - first) / (end - begin) / 8);
                 int64_t firsts[loop_grain];  // the mask below keeps even unsorted rows inside it
                 std::fill_n(firsts, end - begin, last);
#pragma GCC unroll 4
                 for (int64_t i = last - stride; i >= first; i -= stride)
                   firsts[(numbers[i] - begin) & (loop_grain - 1)] = i;
                 int64_t coarse = last;
                 int64_t before = last;
                 for (int64_t row = end - 1; row >= begin; --row) {
                   int64_t at = coarse = min(coarse, firsts[row - begin]);
                   for (int64_t step = stride / 2; step > 0; step /= 2) {
                     const int64_t earlier = max(at - step, first);
                     at -= (at - earlier) & -static_cast<int64_t>(numbers[earlier] >= row);
                   }
                   before = min(before, at);
                   to.set(row, from.data == nullptr || before == 0 ? before : from[before]);
                 }
               });
#endif
}

void join_offsets(const Operation& op, IndexArray each, int64_t batches, int64_t height,
                  IndexArray pos) {
  for_each(
      op, batches * height + 1, PLAIT_LAMBDA(int64_t row) {
        const int64_t batch = min(row / height, batches - 1);
        pos.set(row, batch * each[height] + each[row + batch]);
      });
}

void shift_columns(const Operation& op, const BlockRows& rows, const ProductShapes& shapes,
                   IndexArray crd) {
  constexpr int64_t run = 8;
  const SharedBatches shared = shapes.shared;
  const int64_t batches = shapes.batches;
  const int64_t height = shapes.height;
  const int64_t width = shapes.width;
  for_each(
      op, ceil_div(rows.entries, run), PLAIT_LAMBDA(int64_t i) {
        const int64_t end = min((i + 1) * run, rows.entries);
        for (int64_t entry = i * run; entry < end;) {
          const int64_t next = partition_point(
              1, batches, [&](int64_t batch) { return rows.pos[batch * height] <= entry; });
          const int64_t shift = shared.matrix_of(next - 1) * width;
          const int64_t limit = next == batches ? end : min(end, rows.pos[next * height]);
          do crd.set(entry, rows.crd[entry] + shift);
          while (++entry < limit);
        }
      });
}

void count_from_one(const Operation& op, IndexArray numbers, int64_t count) {
  for_each(op, count, PLAIT_LAMBDA(int64_t i) { numbers.set(i, i + 1); });
}

void gather_values(const Operation& op, const void* from, DType from_type, IndexArray numbers,
                   void* to, DType dtype, int64_t count) {
  const auto is = [&](DType source, DType target) {
    return from_type == source && dtype == target;
  };
  if (is(DType::float32, DType::float32))
    return cast_as<float, float>(op, from, numbers, to, count);
  if (is(DType::float64, DType::float64)) {
    return cast_as<double, double>(op, from, numbers, to, count);
  }
  if (is(DType::float16, DType::float32)) {
    return cast_as<Float16, float>(op, from, numbers, to, count);
  }
  if (is(DType::bfloat16, DType::float32)) {
    return cast_as<BFloat16, float>(op, from, numbers, to, count);
  }
  if (is(DType::float32, DType::float16))
    return cast_as<float, Float16>(op, from, numbers, to, count);
  if (is(DType::float32, DType::bfloat16))
    return cast_as<float, BFloat16>(op, from, numbers, to, count);
  const TypedColumn values{Column::packed(from, from_type), from_type};
  for_each(
      op, count,
      PLAIT_LAMBDA(int64_t i) { element_at(values, place_of(numbers, i)).store(dtype, to, i); });
}

void conjugate_values(const Operation& op, const void* from, void* to, DType dtype, int64_t count) {
  if (dtype == DType::complex64) return conjugate_as<float>(op, from, to, count);
  conjugate_as<double>(op, from, to, count);
}

void spread_values(const Operation& op, const void* from, DType from_type, const View& to,
                   void* data) {
  const DType dtype = to.dtype();
  if (to.is_contiguous()) return gather_values(op, from, from_type, {}, data, dtype, to.size());
  const TypedColumn values{Column::packed(from, from_type), from_type};
  const Strided places(to);
  for_each(
      op, to.size(),
      PLAIT_LAMBDA(int64_t i) { element_at(values, i).store(dtype, data, places[i]); });
}

}  // namespace plait::detail::sparse_ops::PLAIT_BACKEND
