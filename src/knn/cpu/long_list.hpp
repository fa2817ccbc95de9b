// A top-k list that is too long to keep sorted. Candidates are appended, and whenever they have
// grown by half, a selection keeps the best k.
#pragma once

#include "knn/problem.hpp"

namespace plait::detail::neighbors::cpu {

template <class T>
using IntegerLike = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

template <class T>
struct Neighbor {
  T distance;
  IntegerLike<T> index;
};

/// Moves the best `k` of more neighbours to the front, with the k-th last among them.
template <class T>
void select_neighbors(Neighbor<T>* neighbors, int64_t k, int64_t count);
template <class T>
void sort_neighbors(Neighbor<T>* neighbors, int64_t count);

/// Returns the Neighbors that a LongList of k takes, with those that hold its state.
PLAIT_INLINE int64_t long_list_capacity(int64_t k) { return k + k / 2 + 2; }

/// A view of such a list, whose whole state lies in its memory.
template <class T>
class LongList {
 public:
  PLAIT_INLINE LongList(void* memory, int64_t k)
      : worst_(static_cast<Neighbor<T>*>(memory)), k_(k) {}

  PLAIT_INLINE void clear(Neighbor<T> limit) const {
    *worst_ = limit;
    surplus() = static_cast<IntegerLike<T>>(-k_);
  }

  /// Only a neighbour that comes before this can be among the best.
  PLAIT_INLINE Neighbor<T> worst() const { return *worst_; }

  PLAIT_INLINE void append(Neighbor<T> neighbor) const {
    entries()[k_ + surplus()++] = neighbor;
    if (surplus() < k_ / 2) return;
    select();
    *worst_ = entries()[k_ - 1];
  }

  /// Writes a query's row of the result.
  PLAIT_INLINE void finish(const SearchProblem& problem, int64_t query) const {
    if (surplus() > 0) select();
    const int64_t count = k_ + surplus();
    sort_neighbors(entries(), count);
    for (int64_t i = 0; i < count; ++i) {
      problem.write(query, i, entries()[i].distance, entries()[i].index);
    }
    for (int64_t i = count; i < problem.k; ++i) problem.write(query, i, infinity<T>, -1);
  }

 private:
  /// The entries beyond k, which is negative while there are fewer.
  PLAIT_INLINE IntegerLike<T>& surplus() const { return worst_[1].index; }
  PLAIT_INLINE Neighbor<T>* entries() const { return worst_ + 2; }

  PLAIT_INLINE void select() const {
    select_neighbors(entries(), k_, k_ + surplus());
    surplus() = 0;
  }

  Neighbor<T>* worst_;
  int64_t k_;
};

}  // namespace plait::detail::neighbors::cpu
