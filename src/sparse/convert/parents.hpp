// Listing the parent of each position of a level. It is for *.portable.cpp files.
#pragma once

#include <algorithm>

#include "primitives/loops.hpp"
#include "sparse/tensor/reader.hpp"

namespace plait::detail::sparse_ops::PLAIT_BACKEND {

#ifdef __CUDACC__

template <class Index>
struct alignas(16) Four {
  Index values[4];
};

/// Expands `pos` into the parent of each child, as CSR to COO does for rows. Each tile of children
/// first finds its range of parents, which keeps the other searches short.
template <class Index, class Pos>
void find_parents(const Operation& op, const Pos& pos, int64_t parents, int64_t children,
                  Index* out) {
  constexpr int64_t tile = 1024;
  const auto parent_of = PLAIT_LAMBDA(int64_t child, Index low, Index high) {
    return last_where(low, high, [&](Index parent) { return pos[parent] <= child; });
  };
  const int64_t tiles = ceil_div(children, tile);
  const auto memory = op.scratch<Index>(tiles + 1);
  Index* firsts = memory.data();
  for_each(
      op, tiles + 1, PLAIT_LAMBDA(int64_t t) {
        firsts[t] = parent_of(min(t * tile, children - 1), 0, static_cast<Index>(parents - 1));
      });
  for_each(
      op, ceil_div<int64_t>(children, 4), PLAIT_LAMBDA(int64_t group) {
        const int64_t first = 4 * group;
        const Index high = firsts[first / tile + 1];
        Index parent = parent_of(first, firsts[first / tile], high);
        Four<Index> found{};
        int64_t end = pos[parent + 1];
        PLAIT_UNROLL
        for (int i = 0; i < 4; ++i) {
          if (end <= first + i && end < children) {
            end = pos[++parent + 1];
            if (end <= first + i) {
              parent = parent_of(first + i, parent, high);
              end = pos[parent + 1];
            }
          }
          found.values[i] = parent;
        }
        if (first + 4 <= children) {
          reinterpret_cast<Four<Index>*>(out)[group] = found;
          return;
        }
        PLAIT_UNROLL
        for (int i = 0; i < 3; ++i) {
          if (first + i < children) out[first + i] = found.values[i];
        }
      });
}

#else

/// Expands `pos` into the parent of each child, as CSR to COO does for rows. A task finds its range
/// of parents, and walks through it.
template <class Index, class Pos>
void find_parents(const Operation& op, const Pos& offsets, int64_t parents, int64_t children,
                  Index* out) {
  parallel_for(op.threads(), children, loop_grain, [&](int64_t begin, int64_t end) {
    constexpr int64_t width = 8;
    const Pos pos = offsets;
    const auto parent_of = [&](int64_t child, int64_t low, int64_t high) {
      return last_where(low, high, [&](int64_t parent) { return pos[parent] <= child; });
    };
    const int64_t last = parent_of(end - 1, 0, parents - 1);
    int64_t parent = parent_of(begin, 0, last);
    for (int64_t child = begin; child < end; ++parent) {
      if (parent + width <= last && pos[parent + width] <= child)
        parent = parent_of(child, parent, last);  // past many parents without children
      const int64_t stop = parent < last ? pos[parent + 1] : end;
      // Whole vectors spare short rows a loop. The next parents overwrite what is too much.
      for (; child + width <= end; child += width) {
        std::fill_n(out + child, width, static_cast<Index>(parent));
        if (child + width >= stop) break;
      }
      if (child + width > end) std::fill(out + child, out + stop, static_cast<Index>(parent));
      child = stop;
    }
  });
}

#endif

/// Gives each position of a level that has a pos its parent.
inline HeldColumn parents_of(const Operation& op, const Offsets& pos) {
  const int64_t parents = pos.batches * pos.parents;
  const int64_t children = pos.batches * pos.children;
  HeldColumn result(op, index_type_for(parents), children);
  if (children == 0) return result;
  if (result.size == 4 && pos.batches == 1 && !pos.raw.wide) {
    find_parents(op, static_cast<const int32_t*>(pos.raw.data), parents, children,
                 static_cast<int32_t*>(result.mutable_data()));
  } else if (result.size == 4) {
    find_parents(op, pos, parents, children, static_cast<int32_t*>(result.mutable_data()));
  } else {
    find_parents(op, pos, parents, children, static_cast<int64_t*>(result.mutable_data()));
  }
  return result;
}

/// Gives each position of a STRUCTURED level its parent.
inline HeldColumn parents_of_slots(const Operation& op, int64_t slots, int64_t per_parent) {
  HeldColumn result(op, index_type_for(slots / per_parent), slots);
  const IntegerSink to = result.sink();
  for_each(op, slots, PLAIT_LAMBDA(int64_t q) { to.set(q, q / per_parent); });
  return result;
}

}  // namespace plait::detail::sparse_ops::PLAIT_BACKEND
