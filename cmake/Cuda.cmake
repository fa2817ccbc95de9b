# Sets PLAIT_HAS_CUDA, and enables the CUDA language if it is on.
#
# Under PLAIT_CUDA=AUTO only the absence of nvcc gives a CPU build. One that is found but does not
# work is an error, since pip would hide a warning.

set(oldest_cuda 12.4)
set(without_cuda "To build for the CPU alone, give CMake -DPLAIT_CUDA=OFF, or give pip \
-Ccmake.define.PLAIT_CUDA=OFF.")

set(PLAIT_HAS_CUDA OFF)
if(PLAIT_CUDA STREQUAL "AUTO")
  find_program(nvcc_found nvcc HINTS ENV CUDA_PATH PATH_SUFFIXES bin NO_CACHE)
  if(nvcc_found OR CMAKE_CUDA_COMPILER OR NOT "$ENV{CUDACXX}" STREQUAL "")
    set(PLAIT_HAS_CUDA ON)
  endif()
elseif(PLAIT_CUDA)
  set(PLAIT_HAS_CUDA ON)
endif()
if(NOT PLAIT_HAS_CUDA)
  message(STATUS "Plait: CPU only")
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # The PTX of compute_80 serves Jetson Orin, where sm_80 code does not load, and that of
  # compute_90 serves the cards after the H100.
  set(CMAKE_CUDA_ARCHITECTURES "80;90a-real;90-virtual")
endif()
# If nvcc fails, CMake stops in enable_language and quotes it, right below this line.
message(STATUS "Plait: trying nvcc. ${without_cuda}")
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS oldest_cuda)
  message(FATAL_ERROR "Plait needs CUDA ${oldest_cuda} or later, but ${CMAKE_CUDA_COMPILER} is \
${CMAKE_CUDA_COMPILER_VERSION}. Name a later nvcc in CUDACXX. ${without_cuda}")
endif()
find_package(CUDAToolkit ${oldest_cuda} REQUIRED)
message(STATUS "Plait: CUDA for ${CMAKE_CUDA_ARCHITECTURES}")
