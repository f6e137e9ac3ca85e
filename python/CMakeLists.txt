find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG REQUIRED HINTS ${nanobind_folder})

# Like the commands, the module sees the public headers only.
file(GLOB sources CONFIGURE_DEPENDS core/*.cpp)
nanobind_add_module(camshaft_python NB_SUPPRESS_WARNINGS NB_DOMAIN camshaft ${sources})
camshaft_client(camshaft_python .)
# Most of its compile time would go on the same headers, file after file.
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# With links to the Python files beside the module, the build's python folder can go on PYTHONPATH.
set(package ${CMAKE_CURRENT_BINARY_DIR}/camshaft)
set_target_properties(camshaft_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/camshaft
  camshaft/*.py camshaft/*.pyi camshaft/py.typed)
foreach(file IN LISTS files)
  cmake_path(GET file PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/camshaft/${file} ${package}/${file} SYMBOLIC)
endforeach()

install(TARGETS camshaft_python LIBRARY DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
