cmake_minimum_required(VERSION 3.25)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(plait VERSION ${version} LANGUAGES NONE) # Dependencies.cmake enables C and C++.

option(PLAIT_ENGINE_ONLY "Build only the engine, which needs only oneTBB" OFF)
option(PLAIT_PYTHON "Build the Python module" ON)
set(PLAIT_CUDA AUTO CACHE STRING "Build the GPU back end: ON, OFF, or AUTO where there is a GPU")
option(PLAIT_TESTS "Build the C++ tests" OFF)
option(PLAIT_CUDA_TESTS "With those, define the GPU back end's tests and its emulator" OFF)
set(PLAIT_SANITIZE "" CACHE STRING "Sanitizers to build with, as in -fsanitize=")

include(cmake/Dependencies.cmake)
include(cmake/Toolchain.cmake)
include(cmake/Layers.cmake)

plait_layer(base LINKS TBB::tbb Threads::Threads ${CMAKE_DL_LIBS})
plait_layer(engine USES base)
plait_layer(storage USES base)

# The libraries are shared, so that a process has one engine and one registry.
plait_library(libplait_engine LAYERS base engine)
include(cmake/EnginePackage.cmake)

if(NOT PLAIT_ENGINE_ONLY)
  plait_layer(operator USES base LINKS plait_dmlc plait_highway PkgConfig::openblas
              PRECOMPILE operator/registry.h)
  # Integer arithmetic wraps, as it does in NumPy.
  target_compile_options(plait_operator PRIVATE -fwrapv)
  plait_layer(ndarray USES base engine storage operator LINKS plait_dmlc
              PRECOMPILE ndarray/invoke.h)
  plait_layer(symbolic USES base engine storage operator ndarray LINKS nlohmann_json::nlohmann_json
              PRECOMPILE symbolic/graph.h)
  plait_layer(io USES base engine ndarray
              LINKS plait_dmlc plait_highway PkgConfig::jpeg PkgConfig::png)
  plait_layer(kvstore USES base engine ndarray)
  plait_layer(predict USES base ndarray symbolic)

  plait_library(plait LAYERS storage operator ndarray symbolic io kvstore predict)
  target_link_libraries(plait PUBLIC plait::engine)
  include(cmake/PredictPackage.cmake)

  include(cmake/Cuda.cmake)
  include(cmake/Mpi.cmake)
  if(PLAIT_PYTHON)
    add_subdirectory(python)
  endif()
  if(PLAIT_TESTS)
    add_subdirectory(benchmark/engine)
  endif()
endif()

if(PLAIT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
