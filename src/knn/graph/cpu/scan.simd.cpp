// Finds the references in one query's ball. Lanes are the references of a leaf or block, or the
// boxes of a node.
#include "knn/graph/cpu/scan.hpp"

#include "knn/spatial/cpu/layout.hpp"
#include "primitives/cpu/isa.hpp"

namespace plait::detail::neighbors::cpu {
namespace {

template <class T>
class BallScan {
 public:
  BallScan(const Scanned<T>& references, const Ball<T>& ball, const Hits<T>& hits)
      : references_(references),
        ball_(ball),
        hits_(hits),
        past_(splat(__builtin_bit_cast(T, __builtin_bit_cast(IntegerLike<T>, ball.limit) + 1))) {}

  int64_t run() {
    if (references_.blocks != nullptr) {
      for (int block = ball_.begin >> fan_bits; block <= (ball_.end - 1) >> fan_bits; ++block) {
        scan_block(block);
      }
      return count_;
    }
    for (int axis = 0; axis < references_.dims; ++axis) {
      point_[axis] = ball_.center[axis];
      if (point_[axis] * 0 != 0) return 0;
    }
    open(references_.tree.shape.levels - 1, 0);
    return count_;
  }

 private:
  /// Takes the references of `mask`. `index_of` gives the index in each place.
  template <class IndexOf>
  PLAIT_INLINE void take(uint32_t mask, const T* distances, const IndexOf& index_of) {
    int64_t place = count_;
    count_ += popcount(mask);
    if (count_ > hits_.room) return;
    T* const to_distances = hits_.distances;
    int32_t* const to_indices = hits_.indices;
    for (; mask != 0; mask &= mask - 1, ++place) {
      to_distances[place] = distances[lowest_bit(mask)];
      to_indices[place] = static_cast<int32_t>(index_of(lowest_bit(mask)));
    }
  }

  void scan_block(int number) {
    const int64_t first = int64_t{number} * fan_out;
    alignas(vector_bytes) T distances[fan_out];
    distances_to_block(references_.blocks + first * references_.dims, references_.dims,
                       ball_.center, distances);
    uint32_t mask = 0;
    for (int i = 0; i < fan_out; i += lanes<T>) {
      mask |= lanes_below<T>(load(distances + i), past_) << i;
    }
    if (ball_.self >> fan_bits == number) mask &= ~(1U << ball_.self % fan_out);
    mask &= children_within(ball_.begin, ball_.end, number, 0);
    take(mask, distances, [&](int place) { return first + place; });
  }

  PLAIT_INLINE void scan_leaf(int number) {
    const Leaf<T>& leaf = static_cast<const Leaf<T>*>(references_.tree.leaves)[number];
    alignas(vector_bytes) T distances[fan_out];
    uint32_t mask = 0;
    for (int i = 0; i < fan_out; i += lanes<T>) {
      const Vector<T> sum = distances_to(leaf, i, point_);
      store<T>(distances + i, sum);
      mask |= lanes_below<T>(load(leaf.indices + i) == ball_.self ? past_ : sum, past_) << i;
    }
    mask &= children_within(ball_.begin, ball_.end, number, 0);
    take(mask, distances, [&](int place) { return leaf.indices[place]; });
  }

  void open(int level, int number) {
    const Tree& tree = references_.tree;
    const Node<T>& node =
        static_cast<const Node<T>*>(tree.nodes)[tree.shape.first_node[level] + number];
    uint32_t mask = 0;
    for (int i = 0; i < fan_out; i += lanes<T>) {
      mask |= lanes_below<T>(distances_to(node, i, point_), past_) << i;
    }
    mask &= children_within(ball_.begin, ball_.end, number, fan_bits * (level + 1));
    for (; mask != 0; mask &= mask - 1) {
      if (level == 0) {
        scan_leaf(number * fan_out + lowest_bit(mask));
      } else {
        open(level - 1, number * fan_out + lowest_bit(mask));
      }
    }
  }

  const Scanned<T>& references_;
  const Ball<T> ball_;
  const Hits<T> hits_;
  /// The least value above the limit, in every lane.
  const Vector<T> past_;
  T point_[tree_axes] = {};
  int64_t count_ = 0;
};

}  // namespace

template <class Isa, class T>
int64_t scan_ball(Isa, const Scanned<T>& references, const Ball<T>& ball, const Hits<T>& hits) {
  if (ball.limit < 0 || ball.begin >= ball.end) return 0;
  return BallScan<T>(references, ball, hits).run();
}

template int64_t scan_ball(PLAIT_ISA, const Scanned<float>&, const Ball<float>&,
                           const Hits<float>&);
template int64_t scan_ball(PLAIT_ISA, const Scanned<double>&, const Ball<double>&,
                           const Hits<double>&);

}  // namespace plait::detail::neighbors::cpu
