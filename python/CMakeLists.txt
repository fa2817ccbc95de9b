find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
# From Python 3.12 on, the module uses the stable ABI. It is not FREE_THREADED: the bindings' caches
# rely on the GIL.
nanobind_add_module(_core STABLE_ABI NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE NB_DOMAIN plait
  ${sources})
target_link_libraries(_core PRIVATE plait plait_internal)
plait_precompile(_core ${CMAKE_CURRENT_SOURCE_DIR}/bindings/subjects.hpp)
target_compile_definitions(_core PRIVATE PLAIT_VERSION="${PROJECT_VERSION}")
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Our CUDA runtime stays private, so the module loads beside any other version.
  target_link_options(_core PRIVATE -Wl,--exclude-libs,ALL)
endif()
install(TARGETS _core LIBRARY DESTINATION plait COMPONENT python)
