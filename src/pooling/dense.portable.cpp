// The dense form and its gradient. One pass finds each row's offset in the grid. In the next, a
// thread owns some lanes of one row, and moves them to or from that offset.
#include "pooling/lanes.hpp"
#include "pooling/problems.hpp"

namespace plait::detail::pooling::PLAIT_BACKEND {
namespace {

constexpr int64_t nowhere = INT64_MIN;

PLAIT_INLINE int64_t coordinate(const Clouds& clouds, int64_t row, int axis) {
  return Integers{clouds.data, clouds.dtype == DType::int64}[row * clouds.dims + axis];
}

/// A row's offset within its cloud's grid, or `nowhere` if it is no cell of that.
PLAIT_INLINE int64_t cell_offset(const DenseGrid& grid, int64_t row) {
  int64_t offset = 0;
  for (int axis = 0; axis < grid.clouds.dims; ++axis) {
    const int64_t value = coordinate(grid.clouds, row, axis);
    const uint64_t moved = static_cast<uint64_t>(value) - static_cast<uint64_t>(grid.origin[axis]);
    const auto stride = static_cast<uint64_t>(grid.stride[axis]);
    const uint64_t cell = stride == 1 ? moved : moved / stride;
    if (value < grid.origin[axis] || cell >= static_cast<uint64_t>(grid.shape[axis]) ||
        cell * stride != moved) {
      return nowhere;
    }
    offset += static_cast<int64_t>(cell) * grid.cell_steps[axis];
  }
  return offset;
}

/// Each row's offset in the whole array, or `nowhere` if it is off the grid or overwritten.
Scratch<int64_t> find_offsets(const Operation& op, const DenseGrid& grid) {
  auto memory = op.scratch<int64_t>(grid.clouds.count());
  int64_t* offsets = memory.data();
  const auto find = PLAIT_LAMBDA(int64_t row) {
    const Clouds& clouds = grid.clouds;
    const int64_t cloud = clouds.batches.cloud_of(row);
    bool overwritten = row + 1 < clouds.batches.begin(cloud + 1);
    for (int axis = 0; overwritten && axis < clouds.dims; ++axis) {
      overwritten = coordinate(clouds, row, axis) == coordinate(clouds, row + 1, axis);
    }
    const int64_t offset = overwritten ? nowhere : cell_offset(grid, row);
    offsets[row] = offset == nowhere ? nowhere : offset + cloud * grid.cloud_step;
  };
  for_each(op, grid.clouds.count(), find);
  return memory;
}

/// Whether every cell of a dense array begins a packed row that lanes can load or store.
template <class T>
bool has_packed_cells(const DenseGrid& grid, const T* cells) {
  const auto is_aligned = [](int64_t bytes) { return !on_gpu || bytes % 16 == 0; };
  constexpr int64_t size = sizeof(T);
  bool packed = grid.channel_step == 1 && is_aligned(grid.cloud_step * size) &&
                is_aligned(reinterpret_cast<std::intptr_t>(cells));
  for (int axis = 0; axis < grid.clouds.dims; ++axis) {
    packed = packed && is_aligned(grid.cell_steps[axis] * size);
  }
  return packed;
}

template <class T, class L>
void scatter(const Operation& op, const Operands& operands, const DenseGrid& grid,
             const int64_t* offsets) {
  const auto* features = static_cast<const T*>(operands.input);
  auto* cells = static_cast<T*>(operands.output);
  const RowNumbers order = grid.order;
  const int64_t step = grid.channel_step;
  const bool packed = has_packed_cells(grid, cells);
  const auto move = PLAIT_LAMBDA(int64_t place, L lanes) {
    const int32_t row = order[place];
    const int64_t offset = offsets[place];
    if (offset == nowhere || !order.is_row(row)) return;
    const auto values = lanes.load(features, row);
    if (packed) return lanes.store(cells + offset, 0, [&](int lane) { return values[lane]; });
    PLAIT_UNROLL
    for (int lane = 0; lane < lanes.size(); ++lane) {
      cells[offset + (lanes.first + lane) * step] = values[lane];
    }
  };
  for_each_lanes<L>(op, grid.clouds.count(), operands.channels, 1, move, step != 1);
}

template <class T, class L>
void gather_back(const Operation& op, const Operands& operands, const DenseGrid& grid,
                 const int64_t* offsets) {
  const auto* cells = static_cast<const T*>(operands.input);
  auto* features = static_cast<T*>(operands.output);
  const RowNumbers order = grid.order;
  const int64_t step = grid.channel_step;
  const bool packed = has_packed_cells(grid, cells);
  const auto move = PLAIT_LAMBDA(int64_t place, L lanes) {
    const int32_t row = order[place];
    const int64_t offset = offsets[place];
    if (!order.is_row(row)) return;
    if (offset == nowhere) {
      lanes.store(features, row, [](int) { return T{}; });
    } else if (packed) {
      const auto values = lanes.load(cells + offset, 0);
      lanes.store(features, row, [&](int lane) { return values[lane]; });
    } else {
      lanes.store(features, row,
                  [&](int lane) { return cells[offset + (lanes.first + lane) * step]; });
    }
  };
  for_each_lanes<L>(op, grid.clouds.count(), operands.channels, 1, move, step != 1);
}

}  // namespace

int64_t find_row_off_grid(const Operation& op, const DenseGrid& grid) {
  const auto check = PLAIT_LAMBDA(int64_t row) {
    return cell_offset(grid, row) == nowhere ? 1 : 0;
  };
  const Fault fault = first_fault(op, grid.clouds.count(), check);
  return fault ? fault.place() : -1;
}

void scatter_cells(const Operation& op, const Operands& operands, const DenseGrid& grid) {
  const auto offsets = find_offsets(op, grid);
  visit_size(operands.dtype, [&]<class T>(T) {
    visit_lanes<T>(operands.channels, {operands.input},
                   [&]<class L>(L) { scatter<T, L>(op, operands, grid, offsets.data()); });
  });
}

void gather_cells(const Operation& op, const Operands& operands, const DenseGrid& grid) {
  const auto offsets = find_offsets(op, grid);
  visit_size(operands.dtype, [&]<class T>(T) {
    visit_lanes<T>(operands.channels, {operands.output},
                   [&]<class L>(L) { gather_back<T, L>(op, operands, grid, offsets.data()); });
  });
}

}  // namespace plait::detail::pooling::PLAIT_BACKEND
