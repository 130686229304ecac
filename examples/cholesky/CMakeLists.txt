cmake_minimum_required(VERSION 3.16)
project(cholesky LANGUAGES CXX)

find_package(plait REQUIRED)

add_executable(cholesky cholesky.cc)
target_link_libraries(cholesky PRIVATE plait::engine)
