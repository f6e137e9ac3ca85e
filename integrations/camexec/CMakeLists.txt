find_package(nlohmann_json REQUIRED)

# A client of the public API, which shares the text, files and console of the camshaft program.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(camexec ${sources})
target_include_directories(camexec PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(camexec PRIVATE camshaft_cli_common nlohmann_json::nlohmann_json)
camshaft_program(camexec)
camshaft_compile_together(camexec)
# Optimising the JSON library would double the build time.
set_source_files_properties(exports.cpp PROPERTIES COMPILE_OPTIONS -O0)
