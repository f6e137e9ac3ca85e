# The shared library: the one copy of Camshaft, which the programs and the Python module link.
include(GNUInstallDirs)

add_library(camshaft_shared SHARED)
# These layers define the public API, so all of them goes in, whether or not the library itself calls it.
foreach(layer base media engine video)
  target_sources(camshaft_shared PRIVATE $<TARGET_OBJECTS:camshaft_${layer}>)
  target_link_libraries(camshaft_shared PRIVATE camshaft_${layer})
endforeach()
target_link_libraries(camshaft_shared PRIVATE camshaft_settings)
target_include_directories(camshaft_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(camshaft_shared INTERFACE cxx_std_20)
set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
target_link_options(camshaft_shared PRIVATE LINKER:--version-script=${exports})
# Until release 1, a minor release may change the C++ ABI.
set_target_properties(camshaft_shared PROPERTIES
  OUTPUT_NAME camshaft
  EXPORT_NAME camshaft
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  LINK_DEPENDS ${exports})

if(SKBUILD)
  # Where pip puts NVRTC 13 and 12.
  set_target_properties(camshaft_shared PROPERTIES
    INSTALL_RPATH "$ORIGIN/../../nvidia/cu13/lib;$ORIGIN/../../nvidia/cuda_nvrtc/lib")
else()
  # A version would make the library's name a link, which a wheel cannot hold.
  set_target_properties(camshaft_shared PROPERTIES VERSION ${PROJECT_VERSION} INSTALL_RPATH $ORIGIN)
endif()
# scripts/setup.sh puts NVRTC there for a machine that has a GPU but no CUDA toolkit. The older kind of search path
# also serves the libraries that those libraries load.
set_target_properties(camshaft_shared PROPERTIES BUILD_RPATH ${PROJECT_SOURCE_DIR}/.venv/nvrtc)
target_link_options(camshaft_shared PRIVATE LINKER:--disable-new-dtags)

# Links `target` to the library. It finds it from `folder` under the prefix, and in the build, wherever they are moved.
function(camshaft_client target folder)
  target_link_libraries(${target} PRIVATE camshaft_shared camshaft_settings)
  cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  file(RELATIVE_PATH way ${folder} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(${target} PROPERTIES BUILD_RPATH_USE_ORIGIN ON INSTALL_RPATH $ORIGIN/${way})
endfunction()

add_custom_target(camshaft_programs)

# Makes the executable `target` one of the programs that are installed, and that the wheel carries.
function(camshaft_program target)
  camshaft_client(${target} ${CMAKE_INSTALL_BINDIR})
  add_dependencies(camshaft_programs ${target})
  install(TARGETS ${target} COMPONENT runtime)
endfunction()
