if(PLAIT_ENGINE_ONLY)
  set(patterns base/*_test.cc engine/*_test.cc storage/*_test.cc)
  set(libraries plait::engine plait_storage)
else()
  set(patterns *_test.cc)
  set(libraries plait plait_dmlc)
endif()

# One program for all layers: linking and the precompiled header are then paid for once.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
list(FILTER sources EXCLUDE REGEX "/tests/gpu/[^/]+$")
add_executable(plait_tests ${sources} support/thread_gpu.cc)
target_link_libraries(plait_tests PRIVATE ${libraries} GTest::gmock GTest::gtest_main
                                          Threads::Threads)
target_precompile_headers(plait_tests PRIVATE support/errors.h)

if(NOT PLAIT_ENGINE_ONLY) # The Python tests build it themselves. This lists it for the linters.
  add_executable(predict_client EXCLUDE_FROM_ALL predict/client.c)
  target_link_libraries(predict_client PRIVATE plait::predict)
endif()

include(GoogleTest)
gtest_discover_tests(plait_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)

if(PLAIT_CUDA_TESTS)
  add_subdirectory(gpu)
endif()
