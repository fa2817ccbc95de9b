// One pick of farthest-point sampling. Lanes are the rows of a leaf or block, or the boxes of a
// node.
//
// Each box of the tree keeps the farthest row inside it: the distance in `largest`, and the row in
// `min_indices`. A pick that is no nearer to the box than that distance changes nothing inside.
#include "knn/farthest/cpu/scan.hpp"

#include "knn/cpu/blocks.hpp"
#include "knn/spatial/cpu/layout.hpp"
#include "primitives/cpu/isa.hpp"

namespace plait::detail::neighbors::cpu {
namespace {

/// Returns the farthest of fan_out candidates.
template <class T>
PLAIT_INLINE Candidate<T> farthest_of(const T* distances, const IntegerLike<T>* rows) {
  using Index = IntegerLike<T>;
  const T largest = fold_row<T>(distances, -1, lane_max);
  Vector<Index> least = splat<Index>(no_index);
  for (int i = 0; i < fan_out; i += lanes<T>) {
    least = load(distances + i) == largest ? lane_min(load(rows + i), least) : least;
  }
  return {largest, static_cast<int32_t>(fold<Index>(least, lane_min))};
}

template <class T>
class TreePick {
 public:
  TreePick(const SampledCloud<T>& cloud, int32_t row) : cloud_(cloud), row_(row) {
    for (int axis = 0; axis < cloud.points.dims; ++axis) point_[axis] = cloud.points[row][axis];
  }

  Candidate<T> update_node(int level, int number) const {
    const Tree& tree = cloud_.tree;
    Node<T>& node = static_cast<Node<T>*>(tree.nodes)[tree.shape.first_node[level] + number];
    uint32_t mask = 0;
    for (int i = 0; i < fan_out; i += lanes<T>) {
      // The picked row's own boxes must change even if their largest distance is 0.
      const Vector<T> distances =
          load(node.min_indices + i) == row_ ? splat<T>(-1) : distances_to(node, i, point_);
      mask |= lanes_below<T>(distances, load(node.largest + i)) << i;
    }
    for (; mask != 0; mask &= mask - 1) {
      const int box = lowest_bit(mask);
      const int child = number * fan_out + box;
      const Candidate<T> best = level == 0 ? update_leaf(child) : update_node(level - 1, child);
      node.largest[box] = best.distance;
      node.min_indices[box] = best.row;
    }
    return farthest_of(node.largest, node.min_indices);
  }

 private:
  PLAIT_INLINE Candidate<T> update_leaf(int number) const {
    const Leaf<T>& leaf = static_cast<const Leaf<T>*>(cloud_.tree.leaves)[number];
    T* const least = cloud_.least + int64_t{number} * fan_out;
    for (int i = 0; i < fan_out; i += lanes<T>) {
      const Vector<T> nearer = lane_min(distances_to(leaf, i, point_), load(least + i));
      store<T>(least + i, load(leaf.indices + i) == row_ ? splat<T>(-1) : nearer);
    }
    return farthest_of(least, leaf.indices);
  }

  const SampledCloud<T>& cloud_;
  const int32_t row_;
  T point_[tree_axes] = {};
};

template <class T>
Candidate<T> pick_in_blocks(const SampledCloud<T>& cloud, int32_t row) {
  using Index = IntegerLike<T>;
  const int dims = cloud.points.dims;
  const T* const point = cloud.points[row];
  const T* const blocks = cloud.blocks;
  T* const least = cloud.least;
  const int64_t count = cloud.end - cloud.begin;
  least[row - cloud.begin] = -1;
  // For each place in a block: the largest distance, and the first row of the block that has it.
  alignas(vector_bytes) T largest[fan_out];
  alignas(vector_bytes) Index rows[fan_out] = {};
  for (T& distance : largest) distance = -1;
  for (int64_t first = 0; first < count; first += fan_out) {
    alignas(vector_bytes) T distances[fan_out];
    distances_to_block(blocks + first * dims, dims, point, distances);
    for (int i = 0; i < fan_out; i += lanes<T>) {
      const Vector<T> nearer = lane_min(load(distances + i), load(least + first + i));
      store<T>(least + first + i, nearer);
      store<Index>(rows + i,
                   nearer > load(largest + i) ? splat(static_cast<Index>(first)) : load(rows + i));
      store<T>(largest + i, lane_max(nearer, load(largest + i)));
    }
  }
  for (int i = 0; i < fan_out; ++i) rows[i] += i;
  const Candidate<T> best = farthest_of(largest, rows);
  return {best.distance, static_cast<int32_t>(cloud.begin + best.row)};
}

}  // namespace

template <class Isa, class T>
void begin_sampling(Isa, const SampledCloud<T>& cloud) {
  const int64_t places = blocks_for(cloud.end - cloud.begin) * fan_out;
  const auto* const leaves = static_cast<const Leaf<T>*>(cloud.tree.leaves);
  for (int64_t place = 0; place < places; ++place) {
    const int64_t row = cloud.begin + place;
    const bool finite = cloud.blocks != nullptr
                            ? row < cloud.end && is_finite_row(cloud.points[row], cloud.points.dims)
                            : leaves[place / fan_out].indices[place % fan_out] != no_index;
    cloud.least[place] = finite ? infinity<T> : -1;
  }
  if (cloud.blocks != nullptr) return;
  auto* const nodes = static_cast<Node<T>*>(cloud.tree.nodes);
  for (int node = 0; node < cloud.tree.shape.first_node[cloud.tree.shape.levels]; ++node) {
    for (int box = 0; box < fan_out; ++box) {
      nodes[node].largest[box] = nodes[node].min_indices[box] != no_index ? infinity<T> : -1;
    }
  }
}

template <class Isa, class T>
Candidate<T> pick_row(Isa, const SampledCloud<T>& cloud, int32_t row) {
  if (cloud.blocks != nullptr) return pick_in_blocks(cloud, row);
  return TreePick<T>(cloud, row).update_node(cloud.tree.shape.levels - 1, 0);
}

template void begin_sampling(PLAIT_ISA, const SampledCloud<float>&);
template void begin_sampling(PLAIT_ISA, const SampledCloud<double>&);
template Candidate<float> pick_row(PLAIT_ISA, const SampledCloud<float>&, int32_t);
template Candidate<double> pick_row(PLAIT_ISA, const SampledCloud<double>&, int32_t);

}  // namespace plait::detail::neighbors::cpu
