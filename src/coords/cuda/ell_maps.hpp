// Several kernel maps in ELL form, which a GPU builds in one launch. It needs no CUDA headers.
#pragma once

#include <span>

#include "core/operation.hpp"
#include "primitives/ell_map.hpp"
#include "primitives/rows.hpp"

namespace plait::detail::coords::cuda {

/// A map between sorted 3-D int32 rows, in which no source repeats. Tap k joins the target t to the
/// source s for which `s * source_scale == t * target_scale + offsets[k]`. The scales are positive,
/// and their products fit int32.
struct EllProblem {
  static constexpr int dims = 3;

  Clouds sources;
  Clouds targets;
  int32_t source_scale[dims];
  int32_t target_scale[dims];
  int taps;
  int16_t offsets[EllMap::max_taps * dims];
  EllMap map;
};

/// Fills the maps without waiting for the stream.
void build_ell_maps(const Operation& op, std::span<const EllProblem> problems);

}  // namespace plait::detail::coords::cuda
