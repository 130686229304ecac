find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir
                OUTPUT_VARIABLE pybind11_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(pybind11 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cc)
pybind11_add_module(_core NO_EXTRAS ${sources})
target_link_libraries(_core PRIVATE plait plait_highway)
target_include_directories(_core SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
target_compile_definitions(_core PRIVATE PLAIT_VERSION="${PROJECT_VERSION}")
target_precompile_headers(_core PRIVATE bindings/bindings.h)
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN)

# The prefix for this component is the package's own folder.
install(TARGETS _core plait libplait_engine
        LIBRARY DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
if(cuda_is_shipped AND TARGET plait_cuda)
  add_dependencies(_core plait_cuda)
  install(TARGETS plait_cuda LIBRARY DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
else()
  # One that an earlier build left there would no longer match the other libraries.
  install(CODE "file(REMOVE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/libplait_cuda.so\")"
          COMPONENT python EXCLUDE_FROM_ALL)
endif()
install(CODE "execute_process(
          COMMAND \"${Python_EXECUTABLE}\" -B \"${CMAKE_CURRENT_SOURCE_DIR}/write_stubs.py\"
                  \"$<TARGET_FILE_DIR:_core>\" \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/_stubs\"
          COMMAND_ERROR_IS_FATAL ANY)"
        COMPONENT python EXCLUDE_FROM_ALL)
