# Sets PLAIT_HAS_CUDA, and enables the CUDA language if it is on.
#
# Under PLAIT_CUDA=AUTO only the absence of nvcc gives a CPU build. One that is found but does not
# work is an error, since pip would hide a warning.

set(oldest_cuda 12.4)
set(without_cuda "To build for the CPU alone, give CMake -DPLAIT_CUDA=OFF, or give pip \
-Ccmake.define.PLAIT_CUDA=OFF.")

if(CMAKE_CUDA_COMPILER)
  set(nvcc ${CMAKE_CUDA_COMPILER})
elseif(NOT "$ENV{CUDACXX}" STREQUAL "")
  separate_arguments(nvcc UNIX_COMMAND "$ENV{CUDACXX}")
else()
  set(nvcc nvcc-NOTFOUND)
  find_program(nvcc nvcc HINTS ENV CUDA_PATH PATH_SUFFIXES bin NO_CACHE)
endif()

if(NOT PLAIT_CUDA OR (PLAIT_CUDA STREQUAL "AUTO" AND NOT nvcc))
  set(PLAIT_HAS_CUDA OFF)
  message(STATUS "Plait: CPU only")
  return()
endif()
set(PLAIT_HAS_CUDA ON)

if(NOT nvcc)
  message(FATAL_ERROR "No nvcc was found on the PATH or in CUDACXX. ${without_cuda}")
endif()
execute_process(COMMAND ${nvcc} --version
  RESULT_VARIABLE status OUTPUT_VARIABLE answer ERROR_VARIABLE answer)
if(NOT answer MATCHES "release ([0-9]+\\.[0-9]+)")
  message(FATAL_ERROR "`${nvcc} --version` failed (${status}):\n  ${answer}\n${without_cuda}")
elseif(CMAKE_MATCH_1 VERSION_LESS oldest_cuda)
  message(FATAL_ERROR "Plait needs CUDA ${oldest_cuda} or later, but ${nvcc} is ${CMAKE_MATCH_1}. \
Name a later nvcc in CUDACXX. ${without_cuda}")
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # The PTX of compute_80 serves Jetson Orin, where sm_80 code does not load, and that of
  # compute_90 serves the cards after the H100.
  set(CMAKE_CUDA_ARCHITECTURES "80;90a-real;90-virtual")
endif()
# If nvcc cannot compile, CMake stops in enable_language and quotes it, right below this line.
message(STATUS "Plait: trying ${nvcc}. ${without_cuda}")
enable_language(CUDA)
find_package(CUDAToolkit ${oldest_cuda} REQUIRED)
message(STATUS "Plait: CUDA for ${CMAKE_CUDA_ARCHITECTURES}")
