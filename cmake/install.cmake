# The installed package: the shared library, its headers, the program, and the files that CMake and pkg-config find.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# These three layers define the public API, so all of them goes in, whether or not the library itself calls it.
add_library(camshaft_shared SHARED
  $<TARGET_OBJECTS:camshaft_base> $<TARGET_OBJECTS:camshaft_media> $<TARGET_OBJECTS:camshaft_engine>)
target_link_libraries(camshaft_shared PRIVATE camshaft_engine camshaft_settings)
target_compile_features(camshaft_shared INTERFACE cxx_std_20)
set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
target_link_options(camshaft_shared PRIVATE LINKER:--version-script=${exports})
# Until release 1, a minor release may change the C++ ABI.
set_target_properties(camshaft_shared PROPERTIES
  OUTPUT_NAME camshaft
  EXPORT_NAME camshaft
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  LINK_DEPENDS ${exports})

# A plugin needs one C header, and links to nothing.
add_library(camshaft_plugin_api INTERFACE)
add_library(camshaft::plugin ALIAS camshaft_plugin_api)
target_include_directories(camshaft_plugin_api INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(camshaft_plugin_api PROPERTIES EXPORT_NAME plugin)

install(TARGETS camshaft_shared camshaft_plugin_api EXPORT camshaft INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS camshaft_cli)
install(DIRECTORY include/camshaft TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/camshaft)
install(EXPORT camshaft NAMESPACE camshaft:: FILE camshaft-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(camshaft-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/camshaft-config-version.cmake DESTINATION ${package_folder})

# Paths are relative to the file itself, so that they hold for any --prefix.
file(RELATIVE_PATH includes_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/camshaft.pc.in camshaft.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/camshaft.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
