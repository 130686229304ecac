# One program for each system of the engine suite. The default build makes none of them, and a peer
# that is not installed has no target.

function(plait_engine_benchmark system)
  add_executable(bench_${system} EXCLUDE_FROM_ALL ${system}.cc)
  target_include_directories(bench_${system} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(bench_${system} PRIVATE Threads::Threads ${ARGN})
  set_target_properties(bench_${system} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
endfunction()

plait_engine_benchmark(plait plait::engine)
plait_engine_benchmark(tbb TBB::tbb)

find_package(OpenMP QUIET)
if(OpenMP_FOUND)
  plait_engine_benchmark(openmp OpenMP::OpenMP_CXX)
endif()

pkg_check_modules(starpu QUIET IMPORTED_TARGET starpu-1.3)
if(starpu_FOUND)
  plait_engine_benchmark(starpu PkgConfig::starpu)
endif()

set(taskflow ${PROJECT_SOURCE_DIR}/.peers/taskflow/include)
if(EXISTS ${taskflow})
  plait_engine_benchmark(taskflow)
  target_include_directories(bench_taskflow SYSTEM PRIVATE ${taskflow})
  # clang-tidy 14 cannot parse Taskflow's C++20.
  set_target_properties(bench_taskflow PROPERTIES CXX_STANDARD 20 EXPORT_COMPILE_COMMANDS OFF)
endif()
