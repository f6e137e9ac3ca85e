# Names every missing library at once, where find_package would stop at the first.
file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/libraries.txt rows REGEX "^[^#]")
set(missing "")
foreach(row IN LISTS rows)
  string(REGEX MATCH "([^ ]+) +([^ ]+)" row ${row})
  set(package ${CMAKE_MATCH_1})
  unset(folder)
  find_path(folder ${CMAKE_MATCH_2} NO_CACHE)
  if(NOT folder)
    list(APPEND missing ${package})
  endif()
endforeach()

if(NOT CAMSHAFT_PROGRAM)
  list(REMOVE_ITEM missing libcli11-dev)
endif()
if(CAMSHAFT_PYTHON)
  find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
  if(Python_Interpreter_FOUND AND NOT Python_Development.Module_FOUND)
    list(APPEND missing python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}-dev)
  endif()
endif()

if(missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "Building Camshaft needs libraries that this machine lacks. On Debian or Ubuntu, run:\n"
    "  sudo apt-get install ${missing}\n"
    "If they are installed in a folder of their own, put it in CMAKE_PREFIX_PATH.")
endif()
