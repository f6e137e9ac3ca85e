# The only two things that link GStreamer, and both are loaded on demand: the element camshaftinfer, and the module
# through which `camshaft detect` reads and writes videos.
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(gstreamer QUIET IMPORTED_TARGET gstreamer-video-1.0>=1.20 gstreamer-app-1.0)
endif()
if(NOT gstreamer_FOUND)
  message(STATUS "GStreamer 1.20 or later was not found: there will be no camshaftinfer, and detect will take only pictures")
  return()
endif()

# Makes a module of the sources in `subfolder`, which goes in `folder` among the libraries.
function(camshaft_gstreamer_module target subfolder folder)
  file(GLOB sources CONFIGURE_DEPENDS ${subfolder}/*.cpp)
  add_library(${target} MODULE ${sources} mapped_frame.cpp)
  target_include_directories(${target} PRIVATE . ${PROJECT_SOURCE_DIR}/cli)
  target_link_libraries(${target} PRIVATE PkgConfig::gstreamer)
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL)
  camshaft_client(${target} ${CMAKE_INSTALL_LIBDIR}/${folder})
  set_target_properties(${target} PROPERTIES
    UNITY_BUILD ${CAMSHAFT_UNITY} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/${folder})
  add_dependencies(camshaft_programs ${target})
  install(TARGETS ${target} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/${folder})
endfunction()

camshaft_gstreamer_module(gstcamshaft element gstreamer-1.0)
target_link_libraries(gstcamshaft PRIVATE camshaft_cli_common)
target_compile_definitions(gstcamshaft PRIVATE CAMSHAFT_VERSION="${PROJECT_VERSION}")

camshaft_gstreamer_module(camshaft_video_files files camshaft)
set_target_properties(camshaft_video_files PROPERTIES PREFIX "" OUTPUT_NAME video-files)
