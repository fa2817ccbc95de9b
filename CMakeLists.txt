cmake_minimum_required(VERSION 3.26)
project(plait VERSION 0.1.0 LANGUAGES CXX)

set(PLAIT_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO if nvcc is found")
option(PLAIT_PYTHON "Build the Python module" OFF)
option(PLAIT_TESTS "Build the C++ tests" OFF)
option(PLAIT_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

include(cmake/Toolchain.cmake)
include(cmake/Sources.cmake)

add_library(plait STATIC)
add_library(plait::plait ALIAS plait)
target_include_directories(plait PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(plait PUBLIC cxx_std_20)
target_link_libraries(plait PRIVATE $<BUILD_INTERFACE:plait_internal> Threads::Threads
  ${CMAKE_DL_LIBS})
if(PLAIT_HAS_CUDA)
  target_link_libraries(plait PRIVATE CUDA::cudart_static)
endif()
plait_add_sources(plait)
include(cmake/Install.cmake)

if(PLAIT_PYTHON)
  add_subdirectory(python)
endif()
if(PLAIT_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
