# The installed package: the shared library, its headers, and the files that CMake and pkg-config find.
include(CMakePackageConfigHelpers)

# A plugin needs one C header, and links to nothing.
add_library(camshaft_plugin_api INTERFACE)
add_library(camshaft::plugin ALIAS camshaft_plugin_api)
target_include_directories(camshaft_plugin_api INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(camshaft_plugin_api PROPERTIES EXPORT_NAME plugin)

install(TARGETS camshaft_shared camshaft_plugin_api EXPORT camshaft
  LIBRARY COMPONENT runtime NAMELINK_COMPONENT Unspecified
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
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
