# A file's name under src/ says how it is built:
#   *.cpp           once
#   *.cu            once, if there is CUDA
#   *.portable.cpp  as C++ and again as CUDA (see src/primitives/loops.hpp)
#   *.simd.cpp      once per instruction set (see src/primitives/cpu/isa.hpp)
# src/c belongs to the shared library alone (see CLibrary.cmake).

set(PLAIT_FLAGS_Avx2 -mavx2 -mfma -mbmi -mbmi2)
set(PLAIT_FLAGS_Avx512 ${PLAIT_FLAGS_Avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)

set(PLAIT_ISAS Baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  if(PLAIT_NATIVE)
    # The one copy has the baseline's tag, and the flags of the best set that this processor has.
    target_compile_definitions(plait_internal INTERFACE PLAIT_NATIVE)
    file(STRINGS /proc/cpuinfo features REGEX "^flags" LIMIT_COUNT 1)
    string(REPLACE "bmi1" "bmi" features "${features}")
    string(REPLACE " " ";-m" features "${features}")
    foreach(isa IN ITEMS Avx2 Avx512)
      set(missing ${PLAIT_FLAGS_${isa}})
      list(REMOVE_ITEM missing ${features})
      if(NOT missing)
        set(PLAIT_FLAGS_Baseline ${PLAIT_FLAGS_${isa}})
      endif()
    endforeach()
  else()
    list(APPEND PLAIT_ISAS Avx2 Avx512)
  endif()
endif()

# Under PLAIT_PCH, parses the given headers once for all the C++ files of a target.
function(plait_precompile target)
  if(PLAIT_PCH)
    list(TRANSFORM ARGN REPLACE "^.+$" "$<$<COMPILE_LANGUAGE:CXX>:<\\0$<ANGLE-R>>")
    target_precompile_headers(${target} PRIVATE ${ARGN})
  endif()
endfunction()

function(plait_add_sources target)
  set(root ${PROJECT_SOURCE_DIR}/src)
  file(GLOB_RECURSE plain CONFIGURE_DEPENDS ${root}/*.cpp)
  file(GLOB_RECURSE simd CONFIGURE_DEPENDS ${root}/*.simd.cpp)
  file(GLOB c_interface CONFIGURE_DEPENDS ${root}/c/*)
  list(REMOVE_ITEM plain ${simd} ${c_interface})

  if(PLAIT_HAS_CUDA)
    list(REMOVE_ITEM plain ${root}/core/cuda/absent.cpp)
    file(GLOB_RECURSE cuda CONFIGURE_DEPENDS ${root}/*.cu)
    list(REMOVE_ITEM cuda ${c_interface})
    file(GLOB_RECURSE portable CONFIGURE_DEPENDS RELATIVE ${root} ${root}/*.portable.cpp)
    foreach(file IN LISTS portable)
      set(wrapper ${PROJECT_BINARY_DIR}/portable/${file}.cu)
      file(CONFIGURE OUTPUT ${wrapper} CONTENT "#include \"${file}\"\n")
      list(APPEND cuda ${wrapper})
    endforeach()
  endif()
  target_sources(${target} PRIVATE ${plain} ${cuda})
  plait_precompile(${target} algorithm atomic cmath complex memory mutex numeric optional vector
    core/operation.hpp)

  # Loops with a choice or a root in them are vectorised only so. No result changes.
  # The precompiled header was made without these options, and so cannot serve.
  file(GLOB activations ${root}/network/kernels/*.cpp ${root}/network/cpu/*.cpp)
  set_source_files_properties(${activations} PROPERTIES
    COMPILE_OPTIONS "-fno-trapping-math;-fno-math-errno" SKIP_PRECOMPILE_HEADERS ON)

  # Optimised in every build type, so that no small library function is left as a shared copy.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT PLAIT_SIMD_LEVEL STREQUAL "-O3")
    # With less optimisation GCC cannot see that this file's loops fill their arrays.
    set_source_files_properties(${root}/knn/cpu/direct.simd.cpp PROPERTIES
      COMPILE_OPTIONS -Wno-maybe-uninitialized)
  endif()
  foreach(isa IN LISTS PLAIT_ISAS)
    add_library(${target}_${isa} OBJECT ${simd})
    target_link_libraries(${target}_${isa} PRIVATE plait_internal)
    target_compile_definitions(${target}_${isa} PRIVATE PLAIT_ISA=${isa})
    target_compile_options(${target}_${isa} PRIVATE
      ${PLAIT_SIMD_LEVEL} -Wno-psabi ${PLAIT_FLAGS_${isa}})
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${target}_${isa}>)
  endforeach()
endfunction()
