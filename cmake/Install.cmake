# The package that find_package(plait) finds, and the C library's file for pkg-config.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/plait)
install(TARGETS plait EXPORT plait INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/plait TYPE INCLUDE)
install(EXPORT plait NAMESPACE plait:: FILE plaitTargets.cmake DESTINATION ${package_dir})

if(PLAIT_C)
  install(TARGETS plait_c EXPORT plait_c INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT plait_c NAMESPACE plait:: FILE plaitCTargets.cmake DESTINATION ${package_dir})
  # The paths are relative to the file, since `cmake --install --prefix` may choose the place later.
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}
    OUTPUT_VARIABLE headers_from_library)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/plait.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${libdir}/@headers_from_library@

Name: plait
Description: The C interface of Plait, the index work of sparse and spatial computing
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -lplait_c
]])
  install(FILES ${PROJECT_BINARY_DIR}/plait.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/plaitConfig.cmake @ONLY CONTENT [[
set(plait_HAS_CUDA @PLAIT_HAS_CUDA@)
set(plait_c_FOUND @PLAIT_C@)
if(plait_c_FOUND)
  include(${CMAKE_CURRENT_LIST_DIR}/plaitCTargets.cmake)
elseif(plait_FIND_REQUIRED_c)
  set(plait_FOUND FALSE)
  set(plait_NOT_FOUND_MESSAGE "This Plait was built with PLAIT_C=OFF, and has no component c.")
endif()
# The shared library needs neither a C++ compiler nor the CUDA toolkit.
if(plait_FIND_COMPONENTS STREQUAL "c")
  return()
endif()
include(CMakeFindDependencyMacro)
find_dependency(Threads)
if(plait_HAS_CUDA)
  find_dependency(CUDAToolkit @CUDAToolkit_VERSION_MAJOR@.@CUDAToolkit_VERSION_MINOR@)
endif()
include(${CMAKE_CURRENT_LIST_DIR}/plaitTargets.cmake)
]])
# Programs written against one release work with every later one.
write_basic_package_version_file(${PROJECT_BINARY_DIR}/plaitConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/plaitConfig.cmake ${PROJECT_BINARY_DIR}/plaitConfigVersion.cmake
  DESTINATION ${package_dir})
