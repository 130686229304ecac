# libplait_cuda.so, the GPU back end: every .cu and .dual.cc file, and every source in a folder
# named cuda.
#
# It is built and installed with the rest if PLAIT_CUDA is ON, or is AUTO and the machine has a GPU
# and the parts. PLAIT_CUDA_TESTS alone only defines the target plait_cuda.

include(${CMAKE_CURRENT_LIST_DIR}/CudaParts.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/FusedPrelude.cmake)

plait_find_gpus(gpus)
string(TOUPPER "${PLAIT_CUDA}" choice)
if(NOT choice MATCHES "^(AUTO|ON|OFF)$")
  message(FATAL_ERROR "PLAIT_CUDA must be AUTO, ON or OFF, got '${PLAIT_CUDA}'")
elseif(choice STREQUAL "ON" OR (choice STREQUAL "AUTO" AND gpus))
  set(cuda_is_shipped TRUE)
elseif(NOT PLAIT_CUDA_TESTS)
  return()
endif()

plait_find_cuda_parts(missing)
if(missing AND (choice STREQUAL "ON" OR PLAIT_CUDA_TESTS))
  message(FATAL_ERROR "Plait's GPU back end needs ${missing}")
elseif(missing)
  message(WARNING "This machine has a GPU, but Plait is built without its GPU back end, "
                  "which needs ${missing}")
  return()
endif()

if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  if(NOT gpus)
    set(gpus 90) # Later GPUs run this too, from its PTX.
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${gpus})
endif()
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
set(CMAKE_CUDA_RUNTIME_LIBRARY None) # It is among cuda_libraries.

set(cuda_folders ${cuda_libraries})
list(TRANSFORM cuda_folders REPLACE "/[^/]+$" "")
list(REMOVE_DUPLICATES cuda_folders)
# CMake has nvcc link a trial program, and the nvcc from PyPI looks in the wrong folder.
string(JOIN : search_path ${cuda_folders} $ENV{LIBRARY_PATH})
set(ENV{LIBRARY_PATH} ${search_path})
enable_language(CUDA)
message(STATUS "GPU back end: architectures ${CMAKE_CUDA_ARCHITECTURES}, with ${cuda_libraries}")

plait_write_fused_prelude(${PROJECT_BINARY_DIR}/generated)
list(APPEND cuda_includes ${PROJECT_BINARY_DIR}/generated)

file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS base/*.cc kvstore/*.cc operator/*.cc operator/*.cu)
list(FILTER cuda_sources INCLUDE REGEX "\\.cu$|/cuda/[^/]+$")
# A source has one language in a folder's targets, so nvcc gets each dual one through a wrapper.
file(GLOB_RECURSE dual_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} operator/*.dual.cc)
foreach(source IN LISTS dual_sources)
  set(wrapper ${PROJECT_BINARY_DIR}/generated/${source}.cu)
  file(CONFIGURE OUTPUT ${wrapper} CONTENT "#define PLAIT_GPU_SIDE\n#include \"${source}\"\n")
  list(APPEND cuda_sources ${wrapper})
endforeach()
add_library(plait_cuda MODULE ${cuda_sources})
target_include_directories(plait_cuda SYSTEM PRIVATE ${cuda_includes})
target_link_libraries(plait_cuda PRIVATE plait plait_dmlc Threads::Threads ${CMAKE_DL_LIBS}
                                         ${cuda_libraries})
target_compile_options(plait_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr
                                                                     --extended-lambda>)
# The two sides of a dual source define functions of the same names, and each must call its own.
target_link_options(plait_cuda PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined)

# NVIDIA's packages beside Plait's come first: a PyTorch there loads those, and a process has one.
set(places $ORIGIN $ORIGIN/../nvidia/cu13/lib $ORIGIN/../nvidia/cudnn/lib
           $ORIGIN/../nvidia/nccl/lib ${cuda_folders})
set_target_properties(plait_cuda PROPERTIES INSTALL_RPATH "${places}" LINKER_LANGUAGE CXX)
if(NOT cuda_is_shipped)
  set_target_properties(plait_cuda PROPERTIES EXCLUDE_FROM_ALL TRUE)
endif()
