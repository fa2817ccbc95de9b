// The loops of the nodes that go between points and cells, on both devices.
#include "network/points/points.hpp"

#include "network/kernels/spans.hpp"

namespace plait::detail::network::PLAIT_BACKEND {

void cells_as_values(const Operation& op, Integers cells, int64_t count, Matrix to) {
  for_each(op, count, PLAIT_LAMBDA(int64_t i) { write(to, i, static_cast<double>(cells[i])); });
}

void write_voxel_keys(const Operation& op, VoxelOfRow rows, int64_t* keys) {
  const auto write_key = PLAIT_LAMBDA(int64_t row) {
    keys[2 * row] = rows.key(row);
    keys[2 * row + 1] = rows.user_row.data != nullptr ? rows.user_row[row] : row;
  };
  for_each(op, rows.count, write_key);
}

void find_voxel_boundaries(const Operation& op, VoxelOfRow rows, const int64_t* order,
                           int64_t* boundaries) {
  // Every voxel has a row, so the keys rise by at most 1 from one place to the next.
  const auto mark = PLAIT_LAMBDA(int64_t place) {
    const int64_t key = place < rows.count ? rows.key(order[place]) : rows.voxels;
    if (place == 0 || rows.key(order[place - 1]) != key) boundaries[key] = place;
  };
  for_each(op, rows.count + 1, mark);
}

void weight_slopes(const Operation& op, Shape shape, Matrix weights, int64_t bit, Matrix slopes) {
  // The weights of two corners that differ in one axis add up to the other axes' factors.
  const auto write_slope = PLAIT_LAMBDA(int64_t i) {
    const int64_t corner = i / shape.channels;
    const bool is_high = (corner & bit) != 0;
    const int64_t opposite = i + (is_high ? -bit : bit) * shape.channels;
    const double others = read<double>(weights, i) + read<double>(weights, opposite);
    write(slopes, i, is_high ? others : -others);
  };
  for_each(op, shape.rows * shape.channels, write_slope);
}

}  // namespace plait::detail::network::PLAIT_BACKEND
