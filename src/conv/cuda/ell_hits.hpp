// The last step of list_hits for maps in ELL form. This header needs no CUDA headers.
#pragma once

#include "conv/inverse.hpp"

namespace plait::detail::conv::cuda {

/// A map, and the parts of its HitsView.
struct EllHits {
  EllMap map;
  int taps;
  const int64_t* starts;
  Hit* list;
};

void list_ell_hits(const Operation& op, std::span<const EllHits> jobs);

}  // namespace plait::detail::conv::cuda
