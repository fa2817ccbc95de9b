# An outside project. It uses an installed Plait, or the checkout that PLAIT_SOURCE names.
cmake_minimum_required(VERSION 3.26)
project(outside LANGUAGES CXX)

if(PLAIT_SOURCE)
  add_subdirectory(${PLAIT_SOURCE} plait)
else()
  find_package(plait 0.2 REQUIRED)
endif()
add_executable(outside main.cpp)
target_link_libraries(outside PRIVATE plait::plait)
