// The SIMD entry point of the CPU's radius graph.
#pragma once

#include "knn/spatial/tree.hpp"

namespace plait::detail::neighbors::cpu {

/// The references: a spatial index or, if `blocks` is not null, plain blocks (knn/cpu/blocks.hpp).
template <class T>
struct Scanned {
  Tree tree;
  const T* blocks;
  int dims;
};

/// A query, the range of its cloud among the references, and the one that it may not have.
template <class T>
struct Ball {
  const T* center;
  T limit;
  int32_t begin;
  int32_t end;
  int32_t self;
};

/// Where a scan lists what it finds, in no order. It lists nothing past `room`, which may be 0.
template <class T>
struct Hits {
  T* distances;
  int32_t* indices;
  int64_t room;
};

/// Returns the number of references in a ball, and lists them.
template <class Isa, class T>
int64_t scan_ball(Isa, const Scanned<T>& references, const Ball<T>& ball, const Hits<T>& hits);

}  // namespace plait::detail::neighbors::cpu
