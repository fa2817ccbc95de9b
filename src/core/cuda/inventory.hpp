// What this build and this machine offer, in words. Only a build with CUDA has these.
#pragma once

#include <string>

namespace plait::detail::cuda {

/// Such as "13.0, for sm_80, sm_90".
std::string describe_build();

/// Such as "NVIDIA H100 80GB HBM3, sm_90, 85.0 GB".
std::string describe_device(int device);

}  // namespace plait::detail::cuda
