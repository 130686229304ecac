# Ways to look for what the build needs, so that one message can name all that is missing.

# Notes <part> as missing unless the variable <found> is true.
function(plait_require found part debian_package conda_package)
  if(NOT ${found})
    set_property(GLOBAL APPEND PROPERTY plait_missing_parts ${part})
    set_property(GLOBAL APPEND PROPERTY plait_missing_in_debian ${debian_package})
    set_property(GLOBAL APPEND PROPERTY plait_missing_in_conda ${conda_package})
  endif()
endfunction()

function(plait_stop_if_any_is_missing)
  foreach(kind parts in_debian in_conda)
    get_property(${kind} GLOBAL PROPERTY plait_missing_${kind})
  endforeach()
  if(NOT parts)
    return()
  endif()
  list(JOIN parts ", " parts)
  list(JOIN in_debian " " in_debian)
  list(JOIN in_conda " " in_conda)
  # CMake does not wrap lines that are indented.
  set(advice " With conda-forge: conda install ${in_conda}\n")
  if(in_debian)
    string(PREPEND advice " On Debian and Ubuntu: apt install ${in_debian}\n")
  endif()
  message(FATAL_ERROR " Plait cannot find ${parts}.\n${advice} See docs/installing.md.")
endfunction()

# Sets <out> to the compiler that CMake would take for <language>, without stopping if there is
# none. The environment's <variable> may name one, and the other arguments are the usual names.
function(plait_find_compiler out language variable)
  set(names ${ARGN})
  if(CMAKE_${language}_COMPILER)
    list(GET CMAKE_${language}_COMPILER 0 names)
  elseif(NOT "$ENV{${variable}}" STREQUAL "")
    separate_arguments(names UNIX_COMMAND PROGRAM "$ENV{${variable}}")
    list(SUBLIST names 0 1 names)
  endif()
  find_program(program NAMES ${names} NO_CACHE)
  set(${out} ${program} PARENT_SCOPE)
endfunction()

# These two set <name>_FOUND. Where the tool that they ask is itself missing, a header answers.

macro(plait_find_package name header)
  if(CMAKE_CXX_COMPILER_LOADED)
    find_package(${name} ${ARGN} QUIET)
  else()
    find_path(${name}_FOUND ${header} NO_CACHE)
  endif()
endmacro()

macro(plait_find_module name header module)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(${name} QUIET IMPORTED_TARGET ${module})
  else()
    find_path(${name}_FOUND ${header} PATH_SUFFIXES ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu NO_CACHE)
  endif()
endmacro()
