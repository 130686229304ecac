# Finds the system libraries, and names the Debian package of any that is missing.

function(plait_require found library package)
  if(NOT ${found})
    message(FATAL_ERROR "Plait needs ${library}. On Debian and Ubuntu: apt install ${package}")
  endif()
endfunction()

find_package(Threads REQUIRED)

find_package(TBB 2021.5 QUIET)
plait_require(TBB_FOUND oneTBB libtbb-dev)

if(PLAIT_ENGINE_ONLY)
  return()
endif()

find_package(nlohmann_json 3.10 QUIET)
plait_require(nlohmann_json_FOUND nlohmann-json nlohmann-json3-dev)

find_package(PkgConfig QUIET)
plait_require(PKG_CONFIG_FOUND pkg-config pkg-config)

pkg_check_modules(openblas QUIET IMPORTED_TARGET openblas)
plait_require(openblas_FOUND OpenBLAS libopenblas-dev)

pkg_check_modules(highway QUIET IMPORTED_TARGET libhwy>=1.0.3)
plait_require(highway_FOUND Highway libhwy-dev)
add_library(plait_highway INTERFACE)
target_link_libraries(plait_highway INTERFACE PkgConfig::highway)
# Each target compiles every kernel again. These two and the baseline are enough.
target_compile_definitions(plait_highway INTERFACE
  "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_NEON|HWY_EMU128|HWY_SCALAR))")

# Parameters and the registry are all in headers. The library would bring in OpenMP.
find_path(DMLC_INCLUDE_DIR dmlc/parameter.h)
plait_require(DMLC_INCLUDE_DIR dmlc-core libdmlc-dev)
add_library(plait_dmlc INTERFACE)
target_include_directories(plait_dmlc SYSTEM INTERFACE ${DMLC_INCLUDE_DIR})
target_compile_definitions(plait_dmlc INTERFACE DMLC_LOG_STACK_TRACE=0 DMLC_USE_CXX11=1)

find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h)
plait_require(DLPACK_INCLUDE_DIR DLPack libdlpack-dev)

pkg_check_modules(jpeg QUIET IMPORTED_TARGET libjpeg)
plait_require(jpeg_FOUND libjpeg-turbo libjpeg-dev)

pkg_check_modules(png QUIET IMPORTED_TARGET libpng>=1.6.32)
plait_require(png_FOUND libpng libpng-dev)
