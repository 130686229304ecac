# Finds what the GPU back end is built from: nvcc, the CUDA runtime, NVRTC, cuBLAS and cuDNN. Each
# may be in a toolkit, in the system, or in NVIDIA's Python packages. CMake's FindCUDAToolkit is of
# no use with those, whose libraries have only versioned names.

# Sets <out> to the compute capabilities of this machine's GPUs, such as 90.
function(plait_find_gpus out)
  set(listing "")
  find_program(smi nvidia-smi PATHS /usr/local/nvidia/bin /usr/lib/wsl/lib NO_CACHE)
  if(smi)
    execute_process(COMMAND ${smi} --query-gpu=compute_cap --format=csv,noheader
                    OUTPUT_VARIABLE listing RESULT_VARIABLE failed ERROR_QUIET)
  endif()
  set(capabilities "")
  if(NOT failed)
    string(REGEX MATCHALL "[0-9]+\\.[0-9]" capabilities "${listing}")
    list(TRANSFORM capabilities REPLACE "\\." "")
    list(REMOVE_DUPLICATES capabilities)
  endif()
  set(${out} "${capabilities}" PARENT_SCOPE)
endfunction()

# Sets <out> to the folders that NVIDIA's Python packages install into.
function(plait_find_cuda_packages out)
  find_package(Python QUIET COMPONENTS Interpreter)
  set(roots "")
  if(Python_FOUND)
    # pip's isolated builds take the environment's own packages off sys.path.
    set(code "import sys, sysconfig; print(*sys.path, sysconfig.get_path('purelib'), sep=';')")
    execute_process(COMMAND ${Python_EXECUTABLE} -c "${code}"
                    OUTPUT_VARIABLE sites OUTPUT_STRIP_TRAILING_WHITESPACE)
    foreach(site IN LISTS sites)
      list(APPEND roots ${site}/nvidia/cu13 ${site}/nvidia/cudnn ${site}/nvidia/nccl)
    endforeach()
  endif()
  set(${out} "${roots}" PARENT_SCOPE)
endfunction()

# Sets <missing> to what cannot be found. If that is nothing, it sets CMAKE_CUDA_COMPILER, and the
# lists cuda_includes and cuda_libraries. cuda_nccl is false if there is no nccl.h.
function(plait_find_cuda_parts missing)
  plait_find_cuda_packages(packages)
  set(toolkits ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH})
  set(nvcc ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc)
  list(GET nvcc 0 nvcc)
  find_program(compiler ${nvcc} HINTS ${toolkits} PATHS /usr/local/cuda ${packages}
               PATH_SUFFIXES bin NO_CACHE)
  if(NOT compiler)
    set(${missing} "nvcc 13 (from the CUDA toolkit, or pip install nvidia-cuda-nvcc)" PARENT_SCOPE)
    return()
  endif()
  execute_process(COMMAND ${compiler} --version OUTPUT_VARIABLE banner)
  if(NOT banner MATCHES "release 13\\.")
    set(${missing} "nvcc 13 (${compiler} is another version; set CUDACXX)" PARENT_SCOPE)
    return()
  endif()
  file(REAL_PATH ${compiler} compiler)
  cmake_path(GET compiler PARENT_PATH toolkit)
  cmake_path(GET toolkit PARENT_PATH toolkit)
  set(roots ${toolkit} ${toolkits} $ENV{CUDNN_ROOT} ${packages} /usr/local/cuda)

  set(parts # header, library, Python package
      "cuda_runtime_api.h libcudart.so.13 nvidia-cuda-runtime"
      "nvrtc.h libnvrtc.so.13 nvidia-cuda-nvrtc"
      "cublas_v2.h libcublas.so.13 nvidia-cublas"
      "cublasLt.h libcublasLt.so.13 nvidia-cublas"
      "cudnn.h libcudnn.so.9 nvidia-cudnn-cu13")
  foreach(part IN LISTS parts)
    separate_arguments(part)
    list(POP_FRONT part header name package)
    unset(include)
    unset(library)
    find_library(library ${name} HINTS ${roots} PATH_SUFFIXES lib64 lib NO_CACHE)
    cmake_path(GET library PARENT_PATH folder)
    find_path(include ${header} HINTS ${folder}/.. ${roots} PATH_SUFFIXES include NO_CACHE)
    if(NOT include OR NOT library)
      list(APPEND absent "${name} with ${header} (pip install ${package})")
    endif()
    list(APPEND includes ${include})
    list(APPEND libraries ${library})
  endforeach()

  find_path(cccl nv/target HINTS ${roots} PATH_SUFFIXES include NO_CACHE)
  if(NOT cccl)
    list(APPEND absent "the CUDA C++ headers (pip install nvidia-cuda-cccl)")
  endif()
  list(APPEND includes ${cccl})

  # NCCL is optional, and is loaded at run time.
  find_path(nccl nccl.h HINTS ${roots} PATH_SUFFIXES include NO_CACHE)
  if(nccl)
    list(APPEND includes ${nccl})
  endif()
  set(cuda_nccl ${nccl} PARENT_SCOPE)

  list(JOIN absent ", " absent)
  set(${missing} "${absent}" PARENT_SCOPE)
  if(NOT absent)
    set(CMAKE_CUDA_COMPILER ${compiler} CACHE FILEPATH "The CUDA compiler")
  endif()
  set(cuda_includes ${includes} PARENT_SCOPE)
  set(cuda_libraries ${libraries} PARENT_SCOPE)
endfunction()
