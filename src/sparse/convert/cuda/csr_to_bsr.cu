// CSR to BSR on the GPU. A warp owns a row of blocks, whose entries are consecutive.
//
// One launch lists each row's block columns, by way of a hash set in shared memory. The other, once
// the result is allocated, puts the values in their blocks.
#include "primitives/cuda/loops.cuh"
#include "primitives/fast_divmod.hpp"
#include "primitives/scan.hpp"
#include "sparse/convert/cuda/csr.cuh"

namespace plait::detail::sparse_ops::cuda {
namespace {

constexpr int warps = 4;
/// The size of a warp's hash set.
constexpr int slots = 256;
/// The most blocks in a row of blocks. It leaves room in the set for one more key from each lane.
constexpr int max_blocks = slots - warp_size - 1;
constexpr int max_height = 64;
/// The entries that a lane has in flight.
constexpr int batch = 8;

struct BsrParams {
  CsrView source;
  int height;
  FastDivmod width;
  int block_rows;
  /// The strides within a block.
  int row_stride;
  int column_stride;
  /// [block_rows + 1]: first each row's number of blocks, then of those before it.
  int64_t* counts;
  /// Each row's block columns, from the place of its first entry on.
  int* listed;

  __device__ int row_begin(int block_row, int row) const {
    return index_at(source.pos, min(block_row * height + row, source.rows));
  }
};

/// Lists and counts the block columns of each row of blocks, in ascending order.
__global__ void __launch_bounds__(warps* warp_size) list_blocks(BsrParams params, int* too_many) {
  __shared__ int sets[warps][slots];
  __shared__ int lists[warps][slots];
  const int block_row = static_cast<int>(blockIdx.x) * warps + warp_id();
  if (block_row >= params.block_rows) return;
  const int begin = params.row_begin(block_row, 0);
  const int end = params.row_begin(block_row, params.height);
  for (int i = lane_id(); i < slots; i += warp_size) sets[warp_id()][i] = -1;
  __syncwarp();
  int count = 0;
  for (int first = begin; first < end; first += batch * warp_size) {
    int columns[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      columns[i] = index_at(params.source.crd, min(first + i * warp_size + lane_id(), end - 1));
    }
#pragma unroll
    for (const int column : columns) {
      const int block = static_cast<int>(params.width.divide(column));
      const bool follows = __shfl_up_sync(all_lanes, block, 1) == block && lane_id() > 0;
      int found = block;
      for (uint32_t slot = block * 0x9E3779B1U >> 24; !follows; slot = (slot + 1) % slots) {
        found = atomicCAS(&sets[warp_id()][slot], -1, block);
        if (found == block || found < 0) break;
      }
      const unsigned fresh = __ballot_sync(all_lanes, found < 0);
      if (found < 0) lists[warp_id()][count + __popc(fresh & lanes_below())] = block;
      count += __popc(fresh);
      if (count > max_blocks) {
        *too_many = 1;
        return;
      }
    }
  }
  __syncwarp();
  for (int i = lane_id(); i < count; i += warp_size) {
    const int block = lists[warp_id()][i];
    int rank = 0;
    for (int other = 0; other < count; ++other) rank += lists[warp_id()][other] < block ? 1 : 0;
    params.listed[begin + rank] = block;
  }
  if (lane_id() == 0) params.counts[block_row] = count;
}

/// Writes the result's `pos` and `crd`, and puts each value in its block.
template <class Value>
__global__ void __launch_bounds__(warps* warp_size)
    fill_blocks(BsrParams params, IntegerSink pos, IntegerSink crd, Value* val) {
  __shared__ int lists[warps][slots];
  __shared__ int row_begins[warps][max_height];
  const int block_row = static_cast<int>(blockIdx.x) * warps + warp_id();
  if (block_row >= params.block_rows) return;
  const int begin = params.row_begin(block_row, 0);
  const int end = params.row_begin(block_row, params.height);
  const int64_t before = params.counts[block_row];
  const auto count = static_cast<int>(params.counts[block_row + 1] - before);
  if (lane_id() < 2) pos.set(block_row + lane_id(), before + lane_id() * count);
  for (int i = lane_id(); i < params.height; i += warp_size)
    row_begins[warp_id()][i] = params.row_begin(block_row, i);
  for (int i = lane_id(); i < count; i += warp_size)
    crd.set(before + i, lists[warp_id()][i] = params.listed[begin + i]);
  const int volume = params.height * static_cast<int>(params.width.value);
  val += before * volume;
  clear(val, end - begin < count * volume ? count * volume : 0);

  for (int first = begin + lane_id(); first < end; first += batch * warp_size) {
    int columns[batch];
    Value values[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const int q = min(first + i * warp_size, end - 1);
      columns[i] = index_at(params.source.crd, q);
      values[i] = static_cast<const Value*>(params.source.val)[q];
    }
    // The searches of a batch go in step, so that their loads overlap.
    int rows[batch] = {};
    for (int size = params.height; size > 1; size -= size / 2) {
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        rows[i] +=
            row_begins[warp_id()][rows[i] + size / 2] <= first + i * warp_size ? size / 2 : 0;
      }
    }
    int blocks[batch];
    int places[batch] = {};
#pragma unroll
    for (int i = 0; i < batch; ++i) blocks[i] = static_cast<int>(params.width.divide(columns[i]));
    for (int size = count; size > 1; size -= size / 2) {
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        places[i] += lists[warp_id()][places[i] + size / 2] <= blocks[i] ? size / 2 : 0;
      }
    }
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const int column = columns[i] - blocks[i] * static_cast<int>(params.width.value);
      const int slot =
          places[i] * volume + rows[i] * params.row_stride + column * params.column_stride;
      if (first + i * warp_size < end) val[slot] = values[i];
    }
  }
}

}  // namespace

bool csr_to_bsr(const Operation& op, const CsrView& source, int row_dimension, Tensor& target) {
  const std::vector<Level>& levels = target.tensor_format().levels();
  if (levels[0].expression.operand > max_height || levels[1].expression.operand > 1024)
    return false;
  const auto height = static_cast<int>(levels[0].expression.operand);
  const auto width = static_cast<int>(levels[1].expression.operand);
  const bool row_major = levels[2].expression.dimension == row_dimension;
  const int block_rows = ceil_div(source.rows, height);
  expect_waitable(op.name(), op.stream());
  const auto memory = op.scratch<int64_t>(block_rows + 1 + ceil_div(source.count, 2));
  const BsrParams params{source,
                         height,
                         FastDivmod(width),
                         block_rows,
                         row_major ? width : 1,
                         row_major ? 1 : height,
                         memory.data(),
                         reinterpret_cast<int*>(memory.data() + block_rows + 1)};
  const Grid grid{ceil_div(block_rows, warps), warps * warp_size};
  const HostFlag too_many(op);
  launch(op, list_blocks, grid, params, too_many.data());
  exclusive_scan(op, params.counts, block_rows + 1);
  const IntegerSink pos = allocate_indices(op, target, TensorAccess::pos(1), block_rows + 1);
  const int64_t blocks = op.read(params.counts + block_rows);
  if (*too_many.data() != 0) return false;

  void* val =
      allocate_array(op, target, TensorAccess::val(target), source.dtype, blocks * height * width);
  const IntegerSink crd = allocate_indices(op, target, TensorAccess::crd(1), blocks);
  visit_value(source.dtype, [&]<class Value>(Value) {
    launch(op, fill_blocks<Value>, grid, params, pos, crd, static_cast<Value*>(val));
  });
  return true;
}

}  // namespace plait::detail::sparse_ops::cuda
