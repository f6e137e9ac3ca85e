find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# What camexec shares. Like the commands, it sees the public headers only, as any other program would.
set(common console.cpp files.cpp inputs.cpp tensor_file.cpp text.cpp)
list(TRANSFORM common PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
add_library(camshaft_cli_common STATIC ${common})
target_include_directories(camshaft_cli_common PUBLIC ${PROJECT_SOURCE_DIR}/include)
camshaft_configure(camshaft_cli_common)

file(GLOB sources CONFIGURE_DEPENDS *.cpp detect/*.cpp)
list(REMOVE_ITEM sources ${common} ${CMAKE_CURRENT_SOURCE_DIR}/main.cpp)
add_library(camshaft_commands STATIC ${sources})
target_link_libraries(camshaft_commands PUBLIC camshaft_cli_common PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_include_directories(camshaft_commands PRIVATE .)
camshaft_configure(camshaft_commands)
file(RELATIVE_PATH libraries_from_programs ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(detect/video_module.cpp PROPERTIES
  COMPILE_DEFINITIONS CAMSHAFT_LIBRARIES_FROM_PROGRAMS="${libraries_from_programs}")
# These are nearly all library templates that run once: optimising them would double the build time.
set_source_files_properties(arguments.cpp json.cpp ultralytics.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

file(GLOB page_files CONFIGURE_DEPENDS page/*)
set(embedded_page ${CMAKE_CURRENT_BINARY_DIR}/page_template.cpp)
set(embed_page ${PROJECT_SOURCE_DIR}/cmake/embed_page.cmake)
add_custom_command(
  OUTPUT ${embedded_page}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${embedded_page} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/page -P ${embed_page}
  DEPENDS ${page_files} ${embed_page}
  COMMENT "Embedding the page of inspect --html"
  VERBATIM)
target_sources(camshaft_commands PRIVATE ${embedded_page})

add_executable(camshaft_cli main.cpp)
target_link_libraries(camshaft_cli PRIVATE camshaft_commands)
set_target_properties(camshaft_cli PROPERTIES OUTPUT_NAME camshaft)
camshaft_program(camshaft_cli)
