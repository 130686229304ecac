# libplait_emulated_cuda.so is the GPU back end's sources, compiled as C++ over the emulator in
# place of a driver and a GPU. Tests choose it by PLAIT_CUDA_LIBRARY. It is never installed.
file(GLOB emulator_sources CONFIGURE_DEPENDS emulator/*.cc)
if(NOT cuda_nccl)
  list(FILTER emulator_sources EXCLUDE REGEX "/nccl\\.cc$")
endif()
add_library(plait_emulated_cuda SHARED EXCLUDE_FROM_ALL ${cuda_sources} ${emulator_sources})
target_include_directories(plait_emulated_cuda PRIVATE emulator/include)
target_include_directories(plait_emulated_cuda SYSTEM PUBLIC ${cuda_includes})
# cuDNN, cuBLAS and NVRTC themselves serve the calls that need no GPU.
set(real_libraries ${cuda_libraries})
list(FILTER real_libraries EXCLUDE REGEX "/libcudart[^/]*$")
target_link_libraries(plait_emulated_cuda PUBLIC plait PRIVATE plait_dmlc Threads::Threads
                      nlohmann_json::nlohmann_json ${real_libraries})
target_link_options(plait_emulated_cuda PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined
                    LINKER:--wrap=cudnnBackendSetAttribute
                    $<$<BOOL:${cuda_nccl}>:LINKER:--wrap=dlopen>
                    LINKER:--wrap=nvrtcCreateProgram,--wrap=nvrtcCompileProgram)
set(places PLAIT_EMULATOR_COMPILER="${CMAKE_CXX_COMPILER}"
           PLAIT_EMULATOR_KERNELS="${CMAKE_CURRENT_BINARY_DIR}/kernels")
set_source_files_properties(emulator/nvrtc.cc PROPERTIES COMPILE_DEFINITIONS "${places}")
# A GPU's integers wrap, and it faults on a misaligned address.
target_compile_options(plait_emulated_cuda PRIVATE -O1 -fwrapv -Wno-unknown-pragmas
                       -fsanitize=alignment -fsanitize-undefined-trap-on-error)

set(kernels ${cuda_sources})
list(FILTER kernels INCLUDE REGEX "\\.cu$")
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX
                            COMPILE_OPTIONS "-include;tests/gpu/emulator/kernel.h")

add_executable(plait_backend_tests EXCLUDE_FROM_ALL backend_test.cc)
target_link_libraries(plait_backend_tests PRIVATE plait GTest::gmock GTest::gtest_main)

add_executable(plait_emulator_tests EXCLUDE_FROM_ALL emulator_test.cc)
target_link_libraries(plait_emulator_tests PRIVATE plait_emulated_cuda GTest::gtest_main)
