# plait_layer(<folder> [USES <folder>...] [LINKS <library>...] [PRECOMPILE <header>...])
#
# Makes the target plait_<folder> from every source under the folder, and adds it to the shared
# library. The folder may include only from those in USES; tests/test_layers.py checks that.
function(plait_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;LINKS;PRECOMPILE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  list(TRANSFORM layer_USES PREPEND plait_)

  add_library(plait_${folder} OBJECT ${sources})
  target_include_directories(plait_${folder} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(plait_${folder} PUBLIC ${layer_USES} PRIVATE ${layer_LINKS})
  if(layer_PRECOMPILE)
    target_precompile_headers(plait_${folder} PRIVATE ${layer_PRECOMPILE})
  endif()
  target_link_libraries(plait PRIVATE plait_${folder})
endfunction()
