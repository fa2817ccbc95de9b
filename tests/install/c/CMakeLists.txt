# An outside project in C alone, which uses an installed Plait.
cmake_minimum_required(VERSION 3.26)
project(outside_c LANGUAGES C)

find_package(plait 0.2 REQUIRED COMPONENTS c)
add_executable(from_c ../../../examples/from_c.c)
target_link_libraries(from_c PRIVATE plait::c)
