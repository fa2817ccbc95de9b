// The SIMD build and traversal of the spatial index, a bounding volume hierarchy (BVH). It serves
// one query at a time. Lanes are the references of a leaf, or the boxes of a node.
//
// A search scans the query's home leaf, then climbs: at each level it takes the boxes beside the
// one that it came from, nearest first, for as long as they could hold a better neighbour.
#include "knn/spatial/tree.hpp"

#include "knn/spatial/cpu/layout.hpp"
#include "primitives/cpu/isa.hpp"

namespace plait::detail::neighbors::cpu {
namespace {

/// The traversal, with its top-k list. It does not use cpu::List, which needs references to come in
/// the order of their indices.
template <class T>
class Searcher {
  using Index = IntegerLike<T>;
  static constexpr int width = lanes<T>;
  static constexpr auto sequence = std::make_index_sequence<width>();
  /// Up to this length, the list stays in registers while a leaf's candidates enter.
  static constexpr int short_list = 16;

 public:
  Searcher(const TreeSearch& search, T* list)
      : problem_(search.problem),
        tree_(search.tree),
        length_(min(problem_.k, problem_.references.count())),
        distances_(list),
        indices_(reinterpret_cast<Index*>(list + list_capacity(problem_))) {}

  void serve(const TreeQuery<T>& query) {
    query_ = query;
    filled_ = 0;
    worst_ = problem_.template limit<T>();
    worst_index_ = no_index;
    if (is_long()) long_list().clear({worst_, worst_index_});
    for (int64_t i = 0; !is_long() && i < max<int64_t>(length_, short_list); i += width) {
      store<T>(distances_ + i, splat(worst_));
      store<Index>(indices_ + i, splat(worst_index_));
    }
    if (query.begin < query.end) {
      int child = query.home >> fan_bits;
      scan(child);
      const int spread = (query.begin ^ (query.end - 1)) >> fan_bits;
      for (int level = 0; spread >> (fan_bits * level) != 0; ++level, child >>= fan_bits) {
        open(level, child >> fan_bits, ~(1U << child % fan_out));
      }
    }
    const SearchProblem problem = problem_;  // its fields can then stay in registers across stores
    if (is_long()) return long_list().finish(problem, query.row);
    for (int64_t i = 0; i < filled_; ++i) problem.write(query.row, i, distances_[i], indices_[i]);
    for (int64_t i = filled_; i < problem.k; ++i) problem.write(query.row, i, infinity<T>, -1);
  }

 private:
  PLAIT_INLINE bool is_long() const { return length_ > max_sorted_neighbors; }
  PLAIT_INLINE LongList<T> long_list() const { return {distances_, length_}; }

  /// Bit i says whether pair i comes before the list's last.
  PLAIT_INLINE uint32_t better(const T* distances, const Index* indices) const {
    uint32_t mask = 0;
    for (int i = 0; i < fan_out; i += width) {
      const Vector<T> own = load(distances + i);
      const Vector<T> if_tied = load(indices + i) < worst_index_ ? splat<T>(-1) : own;
      mask |= lanes_below<T>(own == worst_ ? if_tied : own, splat(worst_)) << i;
    }
    return mask;
  }

  static PLAIT_INLINE Vector<Index> bits_of(Vector<T> distances) {
    return reinterpret_cast<Vector<Index>>(distances);
  }

  void scan(int number) {
    const Leaf<T>& leaf = static_cast<const Leaf<T>*>(tree_.leaves)[number];
    alignas(vector_bytes) T distances[fan_out];
    for (int i = 0; i < fan_out; i += width) {
      const Vector<T> sum = distances_to(leaf, i, query_.point);
      store<T>(distances + i, load(leaf.indices + i) == query_.self ? splat(infinity<T>) : sum);
    }
    uint32_t mask = better(distances, leaf.indices);
    mask &= children_within(query_.begin, query_.end, number, 0);
    if (mask == 0) return;
    if (is_long()) {
      for (; mask != 0; mask &= mask - 1) {
        long_list().append({distances[lowest_bit(mask)], leaf.indices[lowest_bit(mask)]});
      }
      worst_ = long_list().worst().distance;
      worst_index_ = long_list().worst().index;
      return;
    }
    if (length_ > short_list || !insert_untied(distances, leaf.indices, mask)) {
      for (; mask != 0; mask &= mask - 1) {
        insert(distances[__builtin_ctz(mask)], leaf.indices[__builtin_ctz(mask)]);
      }
    }
    worst_ = distances_[length_ - 1];
    worst_index_ = indices_[length_ - 1];
  }

  /// Inserts candidates by distance alone, which halves the chain of dependent steps. If that meets
  /// a tie, it returns false and leaves the list as it was.
  PLAIT_INLINE bool insert_untied(const T* distances, const Index* indices, uint32_t mask) {
    constexpr int parts = short_list / width;
    Vector<T> list[parts + 1] = {splat<T>(-1)};
    Vector<Index> list_indices[parts + 1] = {};
    for (int part = 0; part < parts; ++part) {
      list[part + 1] = load(distances_ + part * width);
      list_indices[part + 1] = load(indices_ + part * width);
    }
    Vector<T> ties{};
    for (uint32_t left = mask; left != 0; left &= left - 1) {
      const Vector<T> own = splat(distances[__builtin_ctz(left)]);
      const Vector<Index> index = splat(indices[__builtin_ctz(left)]);
      for (int part = parts; part > 0; --part) {
        const Vector<T> before = shift_in(list[part - 1], list[part], sequence);
        const Vector<Index> moved =
            own < before ? shift_in(list_indices[part - 1], list_indices[part], sequence) : index;
        ties = own == list[part] ? splat<T>(-1) : ties;
        list_indices[part] = own < list[part] ? moved : list_indices[part];
        list[part] = lane_min(lane_max(before, own), list[part]);
      }
    }
    if (lanes_below<T>(ties, Vector<T>{}) != 0) return false;
    for (int part = 0; part < parts; ++part) {
      store<T>(distances_ + part * width, list[part + 1]);
      store<Index>(indices_ + part * width, list_indices[part + 1]);
    }
    filled_ = min(filled_ + __builtin_popcount(mask), length_);
    return true;
  }

  /// Inserts one pair, working down from the last entry. In a long list it stops at the pair's
  /// place.
  PLAIT_INLINE void insert(T distance, Index index) {
    const Vector<Index> own = bits_of(splat(distance));
    const auto follows = [&](Vector<T> others, Vector<Index> other_indices) {
      return (other_indices < index ? own : own - 1) >= bits_of(others);
    };
    filled_ = min(filled_ + 1, length_);
    for (int64_t i = (filled_ - 1) / width * width; i >= 0; i -= width) {
      const Vector<T> old = load(distances_ + i);
      const Vector<Index> old_indices = load(indices_ + i);
      const Vector<T> lower = i > 0 ? load(distances_ + i - width) : splat<T>(-1);
      const Vector<T> before = shift_in(lower, old, sequence);
      const Vector<Index> indices_before =
          shift_in(load(indices_ + max<int64_t>(i - width, 0)), old_indices, sequence);
      const Vector<Index> moved = follows(before, indices_before) ? splat(index) : indices_before;
      store<Index>(indices_ + i, follows(old, old_indices) ? old_indices : moved);
      store<T>(distances_ + i, lane_min(lane_max(before, splat(distance)), old));
      if (length_ > 4 * width && lower[width - 1] < distance) break;
    }
  }

  void open(int level, int number, uint32_t mask) {
    const Node<T>& node =
        static_cast<const Node<T>*>(tree_.nodes)[tree_.shape.first_node[level] + number];
    alignas(vector_bytes) T distances[fan_out];
    for (int i = 0; i < fan_out; i += width) {
      store<T>(distances + i, distances_to(node, i, query_.point));
    }
    mask &= children_within(query_.begin, query_.end, number, fan_bits * (level + 1));
    while ((mask &= better(distances, node.min_indices)) != 0) {
      const int child = nearest_of(distances, mask);
      mask &= ~(1U << child);
      if (level == 0) {
        scan(number * fan_out + child);
      } else {
        open(level - 1, number * fan_out + child, ~0U);
      }
    }
  }

  /// Returns the nearest child in `mask`. Each child's number replaces the last bits of its
  /// distance, so that one minimum finds it.
  static PLAIT_INLINE int nearest_of(const T* distances, uint32_t mask) {
    Vector<Index> best = bits_of(splat(infinity<T>));
    for (int i = 0; i < fan_out; i += width) {
      Vector<Index> children;
      Vector<Index> bits;
      for (int lane = 0; lane < width; ++lane) {
        children[lane] = i + lane;
        bits[lane] = Index{1} << (i + lane);
      }
      const Vector<Index> keys = (bits_of(load(distances + i)) & -fan_out) | children;
      best = (bits & static_cast<Index>(mask)) != 0 ? lane_min(keys, best) : best;
    }
    return static_cast<int>(fold<Index>(best, lane_min) & (fan_out - 1));
  }

  const SearchProblem& problem_;
  const Tree tree_;
  const int64_t length_;
  T* const distances_;
  Index* const indices_;
  TreeQuery<T> query_{};
  int64_t filled_ = 0;
  T worst_ = 0;
  Index worst_index_ = 0;
};

template <class T>
void fill_leaf(const Clouds& references, const int32_t* order, int64_t first, Leaf<T>& leaf) {
  for (int i = 0; i < fan_out; ++i) {
    T point[tree_axes] = {};
    const bool kept =
        first + i < references.count() && read_point(references, order[first + i], point);
    for (int axis = 0; axis < tree_axes; ++axis) {
      leaf.points[axis][i] = kept ? point[axis] : static_cast<T>(__builtin_nan(""));
    }
    leaf.indices[i] = kept ? order[first + i] : no_index;
  }
}

}  // namespace

template <class Isa, class T>
void build_node(Isa, const Clouds& references, const int32_t* order, const Tree& tree, int level,
                int node) {
  auto* const nodes = static_cast<Node<T>*>(tree.nodes);
  Node<T>& parent = nodes[tree.shape.first_node[level] + node];
  for (int box = 0; box < fan_out; ++box) {
    const auto bound = [&](const auto& low, const auto& high, const IntegerLike<T>* indices) {
      for (int axis = 0; axis < tree_axes; ++axis) {
        parent.low[axis][box] = fold_row(low[axis], infinity<T>, lane_min);
        parent.high[axis][box] = fold_row(high[axis], -infinity<T>, lane_max);
      }
      parent.min_indices[box] = fold_row<IntegerLike<T>>(indices, no_index, lane_min);
    };
    const int child = node * fan_out + box;
    if (child >= tree.shape.boxes_at(level)) {
      Leaf<T> empty;
      fill_leaf(references, order, references.count(), empty);
      bound(empty.points, empty.points, empty.indices);
    } else if (level == 0) {
      Leaf<T>& leaf = static_cast<Leaf<T>*>(tree.leaves)[child];
      fill_leaf(references, order, int64_t{child} * fan_out, leaf);
      bound(leaf.points, leaf.points, leaf.indices);
    } else {
      const Node<T>& below = nodes[tree.shape.first_node[level - 1] + child];
      bound(below.low, below.high, below.min_indices);
    }
  }
}

template <class Isa, class T>
void search_turns(Isa, const TreeSearch& search, int64_t begin, int64_t end, T* list) {
  // Queries are read in groups, so that their cache misses overlap.
  constexpr int group = 16;
  Searcher<T> searcher(search, list);
  for (; begin < end; begin += group) {
    TreeQuery<T> queries[group];
    const auto count = static_cast<int>(min<int64_t>(group, end - begin));
    for (int i = 0; i < count; ++i) queries[i] = search.query<T>(begin + i);
    for (int i = 0; i < count; ++i) searcher.serve(queries[i]);
  }
}

template void build_node<PLAIT_ISA, float>(PLAIT_ISA, const Clouds&, const int32_t*, const Tree&,
                                           int, int);
template void build_node<PLAIT_ISA, double>(PLAIT_ISA, const Clouds&, const int32_t*, const Tree&,
                                            int, int);
template void search_turns(PLAIT_ISA, const TreeSearch&, int64_t, int64_t, float*);
template void search_turns(PLAIT_ISA, const TreeSearch&, int64_t, int64_t, double*);

}  // namespace plait::detail::neighbors::cpu
