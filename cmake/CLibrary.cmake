# The shared library of plait/plait.h. It holds what it needs of the static one, and exports only
# the functions of that header. The C++ tests link the same objects.

file(GLOB c_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/c/*.cpp)
if(PLAIT_HAS_CUDA)
  file(GLOB c_cuda_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/c/*.cu)
endif()
add_library(plait_c_objects OBJECT ${c_sources} ${c_cuda_sources})
target_link_libraries(plait_c_objects PRIVATE plait_internal)
plait_precompile(plait_c_objects c/context.hpp)
# They only convert arguments, so more optimisation would only slow the build.
target_compile_options(plait_c_objects PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O1>)
target_compile_definitions(plait_c_objects PRIVATE PLAIT_VERSION_MAJOR=${PROJECT_VERSION_MAJOR}
  PLAIT_VERSION_MINOR=${PROJECT_VERSION_MINOR} PLAIT_VERSION_PATCH=${PROJECT_VERSION_PATCH})
if(NOT PLAIT_C)
  return()
endif()

add_library(plait_c SHARED $<TARGET_OBJECTS:plait_c_objects>)
add_library(plait::c ALIAS plait_c)
target_include_directories(plait_c PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(plait_c PRIVATE $<BUILD_INTERFACE:plait>)
# Later releases only add to the interface, so the library's name keeps its number.
set(exports ${CMAKE_CURRENT_LIST_DIR}/plait_c.map)
set_target_properties(plait_c PROPERTIES EXPORT_NAME c SOVERSION 1 LINK_DEPENDS ${exports})
# Plait's threads outlive its calls, so the library stays loaded after a dlclose.
target_link_options(plait_c PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
