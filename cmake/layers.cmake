# What every target shares: warnings, and one precompiled copy of the standard headers.

add_library(camshaft_settings INTERFACE)
target_compile_options(camshaft_settings INTERFACE
  # Among files that are compiled together, a neighbour's private names would count as shadowed.
  -Wall -Wextra $<$<NOT:$<BOOL:${CAMSHAFT_UNITY}>>:-Wshadow> -Wno-missing-field-initializers -fno-semantic-interposition -fno-math-errno
  # The public headers make what they declare visible, and the shared library exports nothing else.
  -fvisibility=hidden -fvisibility-inlines-hidden
  $<$<BOOL:${CAMSHAFT_WERROR}>:-Werror>
  # g++ 12 reports these falsely inside its own string and vector.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized -Wno-array-bounds -Wno-stringop-overflow>)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  # As on x86: a multiply and an add round twice unless the code fuses them, and char has a sign.
  target_compile_options(camshaft_settings INTERFACE -ffp-contract=off -fsigned-char -Wno-psabi)
endif()
target_link_libraries(camshaft_settings INTERFACE fmt::fmt Threads::Threads OpenMP::OpenMP_CXX)

# Most of the compiler's time goes on templates that every file instantiates again, so it gets the files of a folder
# a few at a time. Those with settings of their own stay alone.
function(camshaft_compile_together target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${CAMSHAFT_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    list(APPEND seen_in_${folder} ${source})
    list(LENGTH seen_in_${folder} count)
    math(EXPR batch "(${count} - 1) / 12")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder}_${batch})
  endforeach()
endfunction()

# Gives `target` the shared settings. Targets that are compiled alike reuse the base layer's headers.
function(camshaft_configure target)
  target_link_libraries(${target} PRIVATE camshaft_settings)
  camshaft_compile_together(${target})
  if(target STREQUAL "camshaft_base")
    target_precompile_headers(${target} PRIVATE
      <algorithm> <array> <cmath> <filesystem> <functional> <list> <map> <memory> <mutex> <numeric> <optional>
      <ranges> <set> <span> <string> <unordered_map> <unordered_set> <variant> <vector> <fmt/format.h>)
  else()
    target_precompile_headers(${target} REUSE_FROM camshaft_base)
  endif()
endfunction()

# Makes the library camshaft_<name> of every source under the current folder.
function(camshaft_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(camshaft_${name} STATIC ${sources})
  target_include_directories(camshaft_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  list(TRANSFORM layer_USES PREPEND camshaft_)
  target_link_libraries(camshaft_${name} PUBLIC ${layer_USES})
  camshaft_configure(camshaft_${name})
endfunction()
