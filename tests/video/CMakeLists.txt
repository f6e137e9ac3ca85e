camshaft_test(video USES video)
target_sources(video_test PRIVATE ../onnx/model_writer.cpp)
add_dependencies(video_test camshaft_standin)

# As in tests/cuda, what needs a GPU runs again on the host, through the stand-in.
set_tests_properties(video PROPERTIES ENVIRONMENT "GTEST_FILTER=-OnGpu.*")
add_test(NAME video_on_gpu COMMAND video_test --gtest_filter=OnGpu.*)
set_tests_properties(video_on_gpu PROPERTIES SKIP_REGULAR_EXPRESSION "skipped for want of a GPU")
add_test(NAME video_on_host COMMAND video_test --gtest_filter=OnGpu.*)
set_tests_properties(video_on_host PROPERTIES ENVIRONMENT
  "CAMSHAFT_CUDA_DRIVER=$<TARGET_FILE:camshaft_standin>;CAMSHAFT_NVRTC=$<TARGET_FILE:camshaft_standin>")

add_executable(video_bench ${PROJECT_SOURCE_DIR}/bench/video.cpp)
camshaft_client(video_bench ${CMAKE_INSTALL_BINDIR})

# The manual's example is compiled from the page itself, so that it cannot go stale.
set(page ${PROJECT_SOURCE_DIR}/docs/video.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
file(READ ${page} text)
string(REGEX MATCH "```cpp\n([^`]*)```" block "${text}")
file(CONFIGURE OUTPUT video_example.cpp CONTENT "@CMAKE_MATCH_1@" @ONLY)
add_executable(video_example ${CMAKE_CURRENT_BINARY_DIR}/video_example.cpp)
camshaft_client(video_example ${CMAKE_INSTALL_BINDIR})
