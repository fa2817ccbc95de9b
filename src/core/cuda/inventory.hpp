// Descriptions of the build and of the GPUs, for messages. Only a build with CUDA has these.
#pragma once

#include <string>

namespace plait::detail::cuda {

/// Returns the CUDA version and the architectures built, such as "13.0, for sm_80, sm_90".
std::string describe_build();

/// Returns a GPU's name, architecture and memory, such as "NVIDIA H100 80GB HBM3, sm_90, 85.0 GB".
std::string describe_device(int device);

}  // namespace plait::detail::cuda
