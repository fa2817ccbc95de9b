find_package(GTest REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(PLAIT_HAS_CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS *.cu)
endif()
add_executable(plait_tests ${sources} ${cuda_sources})
target_link_libraries(plait_tests PRIVATE plait_c_objects plait plait_internal GTest::gtest_main)
plait_precompile(plait_tests algorithm random ${CMAKE_CURRENT_SOURCE_DIR}/backend.hpp)
# The references are slow on purpose; heavy optimisation would only slow the build.
target_compile_options(plait_tests PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O1>)
# These tests compute nothing, and under the sanitizers even -O1 doubles their time to build.
set_source_files_properties(c_interface_test.cpp PROPERTIES
  COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
add_test(NAME plait_tests COMMAND plait_tests)

# The example checks itself. It sees only the public headers, as a user's program does.
add_executable(frames ${PROJECT_SOURCE_DIR}/examples/frames.cpp)
target_link_libraries(frames PRIVATE plait::plait)
add_test(NAME frames COMMAND frames)

# tests/python/test_deploy_examples.py runs this one, on the network that it has just trained.
add_executable(label_frames ${PROJECT_SOURCE_DIR}/examples/label_frames.cpp)
target_link_libraries(label_frames PRIVATE plait::plait)
