find_package(GTest REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(camshaft_test_support STATIC ${support_sources})
target_include_directories(camshaft_test_support PUBLIC .)
target_link_libraries(camshaft_test_support PUBLIC camshaft_plan camshaft_settings GTest::gmock GTest::gtest)
target_compile_definitions(camshaft_test_support PUBLIC CAMSHAFT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Test bodies gain nothing from optimisation, and compile several times faster without it.
# Programs must match the position-independent code of the headers that they reuse.
target_compile_options(camshaft_test_support PUBLIC -O0 -fPIC)
target_precompile_headers(camshaft_test_support PRIVATE
  <filesystem> <random> <fmt/format.h> <gmock/gmock.h> <gtest/gtest.h>)
camshaft_compile_together(camshaft_test_support)

# Makes the program <name>_test of the sources in the current folder.
function(camshaft_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "USES")
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  list(TRANSFORM test_USES PREPEND camshaft_)
  target_link_libraries(${name}_test PRIVATE ${test_USES} camshaft_test_support GTest::gtest_main)
  target_precompile_headers(${name}_test REUSE_FROM camshaft_test_support)
  camshaft_compile_together(${name}_test)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()

add_subdirectory(standin)
foreach(folder base ir ops onnx passes plan cpu cuda engine video stress fuzz)
  add_subdirectory(${folder})
endforeach()

# test_install.py builds the example as a user would. This tells the linter how it is compiled.
add_library(example_plugin OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/plugin/normalize.cpp)
target_include_directories(example_plugin PRIVATE ${PROJECT_SOURCE_DIR}/include)
