# Everything that builds and tests Plait, with no need of root. See docs/installing.md.
name: plait
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.10
  - pip

  - c-compiler
  - cxx-compiler
  - cmake>=3.25
  - ninja
  - ccache
  - pkg-config

  - tbb-devel>=2021.5
  - openblas=*=*pthreads* # The other build brings OpenMP.
  - libhwy>=1.0.3
  - dmlc
  - dlpack
  - nlohmann_json>=3.10
  - libjpeg-turbo
  - libpng
  - zlib # For libpng's pkg-config file.

  - openmpi
  - gtest
  - gmock
