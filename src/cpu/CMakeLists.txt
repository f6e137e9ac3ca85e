camshaft_layer(cpu USES plan)

find_package(hwy CONFIG REQUIRED)
target_link_libraries(camshaft_cpu PRIVATE hwy::hwy)
# One instruction set for each width of vector. Tiles of sums are arrays, which SVE's vectors cannot be in.
set(simd_sources simd_elementwise.cpp simd_integers.cpp simd_products.cpp simd_stencil.cpp)
set_source_files_properties(${simd_sources} PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON
  COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=~(HWY_AVX3|HWY_AVX2|HWY_SSE4|HWY_NEON|HWY_EMU128|HWY_SCALAR)")
set_source_files_properties(simd_integers.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  # Highway compiles its NEON functions for this, and a std::array of vectors can inline them only if it is too.
  set_property(SOURCE ${simd_sources} APPEND PROPERTY COMPILE_OPTIONS -march=armv8-a+crypto)
endif()

# oneDNN's own CMake package would ask for OpenCL's headers too.
if(CAMSHAFT_ONEDNN)
  find_path(DNNL_INCLUDE_DIR dnnl.hpp)
  find_library(DNNL_LIBRARY dnnl)
endif()
if(CAMSHAFT_ONEDNN AND DNNL_INCLUDE_DIR AND DNNL_LIBRARY)
  target_include_directories(camshaft_cpu SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
  target_link_libraries(camshaft_cpu PRIVATE ${DNNL_LIBRARY})
  set_source_files_properties(tactics.cpp PROPERTIES COMPILE_DEFINITIONS CAMSHAFT_HAS_ONEDNN)
else()
  message(STATUS "Building the CPU back end without oneDNN")
  set_source_files_properties(onednn/post_ops.cpp onednn/tactic.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()
