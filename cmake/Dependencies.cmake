# Finds the compilers and libraries, or stops with the packages that provide the missing ones.

include(${CMAKE_CURRENT_LIST_DIR}/Requirements.cmake)

plait_find_compiler(c_compiler C CC cc gcc clang)
plait_require(c_compiler "a C compiler" gcc c-compiler)
plait_find_compiler(cxx_compiler CXX CXX c++ g++ clang++)
plait_require(cxx_compiler "a C++ compiler" g++ cxx-compiler)
if(c_compiler AND cxx_compiler)
  enable_language(C CXX)
  find_package(Threads REQUIRED)
endif()

# conda's compilers go with its libraries, which do not mix with the system's.
set(ignored_before ${CMAKE_IGNORE_PREFIX_PATH})
string(REGEX REPLACE "/bin/[^/]+$" "" compiler_prefix "${cxx_compiler}")
if(IS_DIRECTORY "${compiler_prefix}/conda-meta")
  list(APPEND CMAKE_PREFIX_PATH ${compiler_prefix})
  list(APPEND CMAKE_IGNORE_PREFIX_PATH / /usr /usr/local)
endif()

plait_find_package(TBB tbb/task_arena.h 2021.5)
plait_require(TBB_FOUND "oneTBB 2021.5" libtbb-dev tbb-devel)

if(PLAIT_TESTS)
  plait_find_package(GTest gmock/gmock.h)
  if(CMAKE_CXX_COMPILER_LOADED AND NOT TARGET GTest::gmock)
    set(GTest_FOUND FALSE)
  endif()
  plait_require(GTest_FOUND GoogleTest "libgtest-dev libgmock-dev" "gtest gmock")
endif()

if(PLAIT_ENGINE_ONLY)
  plait_stop_if_any_is_missing()
  return()
endif()

find_package(PkgConfig QUIET)
plait_require(PKG_CONFIG_FOUND pkg-config pkg-config pkg-config)

plait_find_module(openblas openblas_config.h openblas)
plait_require(openblas_FOUND OpenBLAS libopenblas-dev openblas)

plait_find_module(highway hwy/highway.h libhwy>=1.0.3)
plait_require(highway_FOUND "Highway 1.0.3" libhwy-dev libhwy)

plait_find_module(jpeg jpeglib.h libjpeg)
plait_require(jpeg_FOUND libjpeg-turbo libjpeg-dev libjpeg-turbo)

plait_find_module(png png.h libpng>=1.6.32)
plait_require(png_FOUND libpng libpng-dev "libpng zlib")

plait_find_package(nlohmann_json nlohmann/json.hpp 3.10)
plait_require(nlohmann_json_FOUND "nlohmann-json 3.10" nlohmann-json3-dev nlohmann_json)

find_path(DMLC_INCLUDE_DIR dmlc/parameter.h)
plait_require(DMLC_INCLUDE_DIR dmlc-core libdmlc-dev dmlc)

if(PLAIT_PYTHON)
  find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h)
  plait_require(DLPACK_INCLUDE_DIR DLPack libdlpack-dev dlpack)

  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
  plait_require(Python_FOUND "Python 3.10 or later with its headers" python3-dev python)

  execute_process(COMMAND "${Python_EXECUTABLE}" -m pybind11 --cmakedir
                  OUTPUT_VARIABLE pybind11_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(Python_FOUND AND CMAKE_CXX_COMPILER_LOADED)
    find_package(pybind11 CONFIG QUIET)
  else()
    find_path(pybind11_FOUND pybind11Config.cmake HINTS ${pybind11_ROOT} NO_CACHE)
  endif()
  plait_require(pybind11_FOUND "pybind11 (pip install pybind11)" "" pybind11)
endif()

plait_stop_if_any_is_missing()

# OpenBLAS is linked in and hidden, where its archive is installed. Otherwise a BLAS that is already
# in the process, such as PyTorch's, takes the calls, and a NumPy that shares it loses its threads.
find_library(openblas_archive libopenblas.a PATHS ${openblas_LIBDIR} NO_DEFAULT_PATH NO_CACHE)
find_library(fortran_runtime libgfortran.so.5 NO_CACHE)
# The archive of an OpenMP build would need that runtime too.
pkg_get_variable(openblas_options openblas openblas_config)
if(openblas_archive AND fortran_runtime AND NOT openblas_options MATCHES "USE_OPENMP=1")
  set_property(TARGET PkgConfig::openblas PROPERTY INTERFACE_LINK_LIBRARIES
               ${openblas_archive} -Wl,--exclude-libs,libopenblas.a ${fortran_runtime})
endif()
set(CMAKE_IGNORE_PREFIX_PATH ${ignored_before}) # CUDA may come from anywhere.

# Each target compiles every kernel again. Two and the baseline are enough.
set(targets HWY_AVX3|HWY_AVX2|HWY_NEON|HWY_EMU128|HWY_SCALAR)
if(highway_VERSION VERSION_GREATER_EQUAL 1.1) # Its baseline on x86 is no longer plain C++.
  string(APPEND targets |HWY_SSE2)
endif()
add_library(plait_highway INTERFACE)
target_link_libraries(plait_highway INTERFACE PkgConfig::highway)
target_compile_definitions(plait_highway INTERFACE "HWY_DISABLED_TARGETS=(~(${targets}))")

# Parameters and the registry are all in headers. The library would bring in OpenMP.
add_library(plait_dmlc INTERFACE)
target_include_directories(plait_dmlc SYSTEM INTERFACE ${DMLC_INCLUDE_DIR})
target_compile_definitions(plait_dmlc INTERFACE DMLC_LOG_STACK_TRACE=0 DMLC_USE_CXX11=1)
