// CSR to DIA on the GPU, for a few diagonals. One launch marks the occupied diagonals. Another
// transposes tiles of rows in shared memory, so that both its reads and its writes are consecutive.
//
// In both, a block owns a range of rows. A team of lanes owns a row, and has a batch of rows in
// flight.
#include "primitives/select.hpp"
#include "sparse/convert/cuda/csr.cuh"

#include "sparse/tuning.hpp"

namespace plait::detail::sparse_ops::cuda {
namespace {

constexpr int threads = 256;
constexpr int batch = 8;

/// The source, and how an entry's diagonal is numbered, from 0 for the first that the matrix could
/// have.
struct DiaParams {
  CsrView source;
  int row_sign;
  int column_sign;
  int bias;
  /// The base-2 logarithm of the lanes in a team, which are about as many as a row has entries, up
  /// to a warp.
  int team_bits;

  __device__ int of(int row, int column) const {
    return row_sign * row + column_sign * column + bias;
  }
  __device__ int teams() const { return threads >> team_bits; }

  /// Calls visit(row, diagonal, value) for the entries of the rows from `first` to `last`.
  template <class Value, bool Loads, class Visit>
  __device__ __forceinline__ void visit_rows(int first, int last, const Visit& visit) const {
    const int team_size = 1 << team_bits;
    for (int row = first + (thread_id() >> team_bits) * batch; row < last; row += teams() * batch) {
      int begins[batch + 1];
#pragma unroll
      for (int i = 0; i <= batch; ++i) begins[i] = index_at(source.pos, min(row + i, last));
      int longest = 0;
#pragma unroll
      for (int i = 0; i < batch; ++i) longest = max(longest, begins[i + 1] - begins[i]);
      for (int k = thread_id() & (team_size - 1); k < longest; k += team_size) {
        int columns[batch];
        Value values[batch] = {};
#pragma unroll
        for (int i = 0; i < batch; ++i) {
          const int q = begins[i] + k;
          columns[i] = q < begins[i + 1] ? index_at(source.crd, q) : -1;
          if (Loads && q < begins[i + 1]) values[i] = static_cast<const Value*>(source.val)[q];
        }
#pragma unroll
        for (int i = 0; i < batch; ++i) {
          if (columns[i] >= 0) visit(row + i, of(row + i, columns[i]), values[i]);
        }
      }
    }
  }
};

__global__ void __launch_bounds__(threads) mark_diagonals(DiaParams params, uint8_t* marks) {
  const int first = static_cast<int>(blockIdx.x) * params.teams() * batch;
  int previous = -1;  // a lane tends to stay on its diagonal from row to row
  params.visit_rows<int, false>(first, min(first + params.teams() * batch, params.source.rows),
                                [&](int, int diagonal, int) {
                                  if (diagonal != previous && marks[diagonal] == 0)
                                    marks[diagonal] = 1;
                                  previous = diagonal;
                                });
}

/// The result's layout. A stripe is the `length` slots that store one occupied diagonal.
struct Stripes {
  const int* diagonals;
  int count;
  int length;
  /// Whether a stripe has a slot for each column, and not for each row.
  bool by_column;
  int tile_rows;
};

template <class Value>
__global__ void __launch_bounds__(threads)
    fill_stripes(DiaParams params, Stripes stripes, Value* val) {
  extern __shared__ uint4 shared_memory[];
  const int pitch = stripes.tile_rows + 1;
  auto* tile = reinterpret_cast<Value*>(shared_memory);
  int* diagonals = reinterpret_cast<int*>(
      shared_memory + ceil_div<size_t>(sizeof(Value) * stripes.count * pitch, 16));
  for (int i = thread_id(); i * 16 < sizeof(Value) * stripes.count * pitch; i += threads)
    shared_memory[i] = {};
  for (int d = thread_id(); d < stripes.count; d += threads) diagonals[d] = stripes.diagonals[d];
  __syncthreads();
  const int first = static_cast<int>(blockIdx.x) * stripes.tile_rows;
  const int last = min(first + stripes.tile_rows, params.source.rows);
  int previous = -1;
  int stripe = 0;
  params.visit_rows<Value, true>(first, last, [&](int row, int diagonal, const Value& value) {
    if (diagonal != previous) stripe = last_at_most(diagonals, stripes.count, diagonal);
    previous = diagonal;
    tile[stripe * pitch + row - first] = value;
  });
  __syncthreads();
  for (int d = warp_id(); d < stripes.count; d += threads / warp_size) {
    Value* out = val + int64_t{d} * stripes.length;
    // The slot of row r is origin + r * step.
    const int origin = stripes.by_column ? params.column_sign * (diagonals[d] - params.bias) : 0;
    const int step = stripes.by_column ? -params.column_sign * params.row_sign : 1;
#pragma unroll 4
    for (int row = first + lane_id(); row < last; row += warp_size) {
      const int slot = origin + row * step;
      if (slot >= 0 && slot < stripes.length) out[slot] = tile[d * pitch + row - first];
    }
  }
}

}  // namespace

bool csr_to_dia(const Operation& op, const CsrView& source, int row_dimension, Tensor& target) {
  const std::vector<Level>& levels = target.tensor_format().levels();
  const Expression& expression = levels[0].expression;
  const int possible = source.rows + source.columns - 1;
  if (possible / 16 > source.count) return false;  // the marks would outweigh the entries
  DiaParams params{source, 1, 1, 0, min(bit_length((source.count - 1) / source.rows), 5)};
  if (expression.kind == Expression::Kind::difference) {
    const bool less_row = expression.operand == row_dimension;
    (less_row ? params.row_sign : params.column_sign) = -1;
    params.bias = (less_row ? source.rows : source.columns) - 1;
  }
  const int block_rows = (threads >> params.team_bits) * batch;
  expect_waitable(op.name(), op.stream());
  const auto memory = op.scratch<uint8_t>(possible);
  uint8_t* marks = memory.data();
  fill_bytes(op, marks, possible);
  launch(op, mark_diagonals, {ceil_div(source.rows, block_rows), threads}, params, marks);
  const IntegerSink pos = allocate_indices(op, target, TensorAccess::pos(0), 2);
  const Selection occupied =
      select(op, possible, PLAIT_LAMBDA(int64_t d) { return marks[d] != 0; });

  const auto count = static_cast<int>(occupied.count);
  const int size = size_of(source.dtype);
  const int fitting = (dia_tile_bytes / count - 4) / size - 1;
  if (fitting < 8) return false;
  const bool by_column = levels[1].expression.dimension != row_dimension;
  const int length = by_column ? source.columns : source.rows;
  void* val =
      allocate_array(op, target, TensorAccess::val(target), source.dtype, int64_t{count} * length);
  const IntegerSink crd = allocate_indices(op, target, TensorAccess::crd(0), count);
  const int bias = params.bias;
  const auto listed = op.scratch<int>(count);
  int* diagonals = listed.data();
  for_each_selected(
      op, occupied, PLAIT_LAMBDA(int64_t rank, int64_t d) {
        diagonals[rank] = static_cast<int>(d);
        crd.set(rank, d - bias);
        if (rank > 0) return;
        pos.set(0, 0);
        pos.set(1, count);
      });
  if (by_column) fill_bytes(op, val, int64_t{count} * length * size);  // some slots have no row
  const Stripes stripes{diagonals, count, length, by_column,
                        min(1 << (bit_length(fitting) - 1), 2 * block_rows)};
  const size_t shared_bytes = count * ((stripes.tile_rows + 1) * size + 4) + 16;
  visit_value(source.dtype, [&]<class Value>(Value) {
    launch(op, fill_stripes<Value>,
           {ceil_div(source.rows, stripes.tile_rows), threads, shared_bytes}, params, stripes,
           static_cast<Value*>(val));
  });
  return true;
}

}  // namespace plait::detail::sparse_ops::cuda
