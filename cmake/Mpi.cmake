# libplait_mpi.so, which the distributed stores load. It is built where Open MPI is installed.

pkg_check_modules(mpi QUIET IMPORTED_TARGET ompi-c)
if(NOT mpi_FOUND)
  message(STATUS "Plait is built without dist_sync, which needs Open MPI: "
                 "libopenmpi-dev on Debian and Ubuntu, openmpi on conda-forge")
  return()
endif()

add_library(plait_mpi MODULE kvstore/mpi/mpi_communicator.cc)
target_link_libraries(plait_mpi PRIVATE plait PkgConfig::mpi)
target_compile_definitions(plait_mpi PRIVATE OMPI_SKIP_MPICXX)
target_link_options(plait_mpi PRIVATE LINKER:--no-undefined)
set_target_properties(plait_mpi PROPERTIES INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH TRUE)
