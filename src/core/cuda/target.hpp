// Which of the build's GPU code a device runs. An H100 may be running code that the driver compiled
// from older PTX, so its compute capability does not tell.
#pragma once

#include "core/operation.hpp"

namespace plait::detail::cuda {

/// Whether the code was built for sm_90 or later, which has programmatic dependent launch.
bool has_pdl(const Operation& op);

/// Whether the code was built for sm_90a, and a block may have hopper_shared_bytes.
bool has_wgmma(const Operation& op);

}  // namespace plait::detail::cuda
