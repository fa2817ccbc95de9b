# A file's name under src/ says how it is built:
#   *.cpp           once
#   *.cu            once, if there is CUDA
#   *.portable.cpp  as C++ and again as CUDA (see src/primitives/loops.hpp)
#   *.simd.cpp      once per instruction set (see src/primitives/cpu/isa.hpp)

set(PLAIT_ISAS Baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND PLAIT_ISAS Avx2 Avx512)
endif()
set(PLAIT_FLAGS_Avx2 -mavx2 -mfma -mbmi -mbmi2)
set(PLAIT_FLAGS_Avx512 ${PLAIT_FLAGS_Avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)

function(plait_add_sources target)
  set(root ${PROJECT_SOURCE_DIR}/src)
  file(GLOB_RECURSE plain CONFIGURE_DEPENDS ${root}/*.cpp)
  file(GLOB_RECURSE simd CONFIGURE_DEPENDS ${root}/*.simd.cpp)
  list(REMOVE_ITEM plain ${simd})

  if(PLAIT_HAS_CUDA)
    list(REMOVE_ITEM plain ${root}/core/cuda/absent.cpp)
    file(GLOB_RECURSE cuda CONFIGURE_DEPENDS ${root}/*.cu)
    file(GLOB_RECURSE portable CONFIGURE_DEPENDS RELATIVE ${root} ${root}/*.portable.cpp)
    foreach(file IN LISTS portable)
      set(wrapper ${PROJECT_BINARY_DIR}/portable/${file}.cu)
      file(CONFIGURE OUTPUT ${wrapper} CONTENT "#include \"${file}\"\n")
      list(APPEND cuda ${wrapper})
    endforeach()
  endif()
  target_sources(${target} PRIVATE ${plain} ${cuda})

  # Optimised in every build type, so that no small library function is left as a shared copy.
  set(level -O3)
  if(CMAKE_CXX_FLAGS MATCHES -fsanitize)
    set(level -O1)  # instrumented and unrolled, they take four times as long to compile
  endif()
  foreach(isa IN LISTS PLAIT_ISAS)
    add_library(${target}_${isa} OBJECT ${simd})
    target_link_libraries(${target}_${isa} PRIVATE plait_internal)
    target_compile_definitions(${target}_${isa} PRIVATE PLAIT_ISA=${isa})
    target_compile_options(${target}_${isa} PRIVATE ${level} -Wno-psabi ${PLAIT_FLAGS_${isa}})
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${target}_${isa}>)
  endforeach()
endfunction()
