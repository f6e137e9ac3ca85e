find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# The commands see the public headers only, as any other program would.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(camshaft_commands STATIC ${sources})
target_include_directories(camshaft_commands PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(camshaft_commands PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
camshaft_configure(camshaft_commands)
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
