file(GLOB sources CONFIGURE_DEPENDS bindings/*.cc)
pybind11_add_module(_core NO_EXTRAS ${sources})
target_link_libraries(_core PRIVATE plait plait_highway)
target_include_directories(_core SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
target_compile_definitions(_core PRIVATE PLAIT_VERSION="${PROJECT_VERSION}")
target_precompile_headers(_core PRIVATE bindings/bindings.h)
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN)

# The prefix for this component is the package's own folder.
set(in_package COMPONENT python EXCLUDE_FROM_ALL)
add_dependencies(_core classify)
install(TARGETS _core libplait_engine LIBRARY DESTINATION . ${in_package})
install(TARGETS classify RUNTIME DESTINATION _demo ${in_package})
plait_install_predict(plait_in_package . lib ${in_package})
install(EXPORT plait_in_package NAMESPACE plait:: FILE plaitConfig.cmake DESTINATION lib/cmake/plait
        ${in_package})
install(FILES ${PROJECT_BINARY_DIR}/plaitConfigVersion.cmake DESTINATION lib/cmake/plait ${in_package})
if(cuda_is_shipped AND TARGET plait_cuda)
  add_dependencies(_core plait_cuda)
  install(TARGETS plait_cuda LIBRARY DESTINATION . ${in_package})
else()
  # One that an earlier build left there would no longer match the other libraries.
  install(CODE "file(REMOVE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/libplait_cuda.so\")"
          ${in_package})
endif()
if(TARGET plait_mpi)
  add_dependencies(_core plait_mpi)
  install(TARGETS plait_mpi LIBRARY DESTINATION . ${in_package})
else()
  install(CODE "file(REMOVE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/libplait_mpi.so\")"
          ${in_package})
endif()
install(CODE "execute_process(
          COMMAND \"${Python_EXECUTABLE}\" -B \"${CMAKE_CURRENT_SOURCE_DIR}/write_stubs.py\"
                  \"$<TARGET_FILE_DIR:_core>\" \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/_stubs\"
          COMMAND_ERROR_IS_FATAL ANY)"
        ${in_package})
