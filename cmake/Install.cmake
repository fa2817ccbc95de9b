# The package that find_package(plait) finds.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/plait)
install(TARGETS plait EXPORT plait INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/plait TYPE INCLUDE)
install(EXPORT plait NAMESPACE plait:: FILE plaitTargets.cmake DESTINATION ${package_dir})

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/plaitConfig.cmake @ONLY CONTENT [[
include(CMakeFindDependencyMacro)
find_dependency(Threads)
set(plait_HAS_CUDA @PLAIT_HAS_CUDA@)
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
