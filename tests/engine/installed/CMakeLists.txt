cmake_minimum_required(VERSION 3.16)
project(early_exit LANGUAGES CXX)

find_package(plait 0.1 REQUIRED)

add_executable(early_exit early_exit.cc)
target_link_libraries(early_exit PRIVATE plait::engine)
