# Instrumented, one file of unrolled vector loops takes up to five minutes to compile, and it is the
# Python tests that cover them. Warnings are left to the release build: at -O1, GCC's are false.
function(plait_exempt_vector_kernels)
  foreach(source IN LISTS ARGN)
    file(STRINGS ${source} dispatch REGEX "hwy/foreach_target.h")
    if(dispatch)
      set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-w"
                                                       SKIP_PRECOMPILE_HEADERS ON)
    endif()
  endforeach()
endfunction()

# plait_layer(<folder> [USES <folder>...] [LINKS <library>...] [PRECOMPILE <header>...])
#
# Makes the target plait_<folder> from every source under the folder. The folder may include only
# from those in USES; tests/test_layers.py checks that.
function(plait_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;LINKS;PRECOMPILE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/(cuda|loader|mpi)/[^/]+$") # These are for other libraries.
  list(TRANSFORM layer_USES PREPEND plait_)

  add_library(plait_${folder} OBJECT EXCLUDE_FROM_ALL ${sources})
  target_include_directories(plait_${folder} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(plait_${folder} PUBLIC ${layer_USES} PRIVATE ${layer_LINKS})
  if(PLAIT_SANITIZE)
    plait_exempt_vector_kernels(${sources})
  endif()
  if(layer_PRECOMPILE)
    target_precompile_headers(plait_${folder} PRIVATE ${layer_PRECOMPILE})
  endif()
endfunction()

# plait_library(<target> LAYERS <folder>...)
#
# Makes a shared library of the layers. Once installed, it finds the others beside itself.
function(plait_library target)
  cmake_parse_arguments(PARSE_ARGV 1 library "" "" "LAYERS")
  list(TRANSFORM library_LAYERS PREPEND plait_)

  add_library(${target} SHARED)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_link_libraries(${target} PRIVATE ${library_LAYERS})
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN)
endfunction()
