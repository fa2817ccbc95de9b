# Finds the compilers, and defines plait_internal: the flags and private headers of all our code.

include(${CMAKE_CURRENT_LIST_DIR}/Cuda.cmake)
find_package(Threads REQUIRED)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${PLAIT_WERROR})

add_library(plait_internal INTERFACE)
target_include_directories(plait_internal INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
# The wrapped namespace keeps our CUB apart from any other in the process.
target_compile_definitions(plait_internal INTERFACE
  PLAIT_HAS_CUDA=$<BOOL:${PLAIT_HAS_CUDA}>
  $<$<COMPILE_LANGUAGE:CUDA>:THRUST_CUB_WRAPPED_NAMESPACE=plait_cub>)
# No compiler may fuse a multiply and an add by itself: devices must agree bit for bit.
target_compile_options(plait_internal INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -ffp-contract=off>
  $<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda --fmad=false -Xcompiler=-ffp-contract=off>)
