# Writes <folder>/fused_prelude.inc: as one string literal, the text that every fused GPU kernel's
# source starts with. It is made of the very headers that the other kernels are compiled from.
function(plait_write_fused_prelude folder)
  set(here operator/elementwise)
  file(GLOB formulas CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${here}/formulas/*.h)

  set(prelude "")
  macro(append)
    foreach(header ${ARGN})
      set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
      file(READ ${header} text)
      string(APPEND prelude "${text}")
    endforeach()
  endmacro()
  append(${here}/cuda/prelude_start.cuh base/arithmetic.h base/half.h operator/scalar_math.h
         ${here}/scalar_functions.h ${here}/cuda/fused_arguments.h)
  string(APPEND prelude "using namespace plait;\nusing namespace plait::op;\n")
  append(${formulas} ${here}/cuda/prelude_end.cuh)
  string(REGEX REPLACE "#(include|pragma once)[^\n]*" "" prelude "${prelude}")

  file(CONFIGURE OUTPUT ${folder}/fused_prelude.inc CONTENT "R\"prelude(@prelude@)prelude\"\n" @ONLY)
endfunction()
