# The C predict API's library, and what programs need to build against it: its header, a pkg-config
# file, and the target plait::predict for `find_package(plait)`.

add_library(libplait_predict SHARED predict/loader/entry_points.cc)
add_library(plait::predict ALIAS libplait_predict)
add_dependencies(libplait_predict plait)
target_include_directories(libplait_predict PRIVATE ${PROJECT_SOURCE_DIR}
                           INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
target_link_libraries(libplait_predict PRIVATE ${CMAKE_DL_LIBS})
target_link_options(libplait_predict PRIVATE
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/predict/loader/exports.map)
# With no soname, a program asks for the library by the name that it was linked with.
set_target_properties(libplait_predict PROPERTIES OUTPUT_NAME plait_predict EXPORT_NAME predict
                                                  NO_SONAME ON)
foreach(folder plait mxnet)
  configure_file(predict/c_predict_api.h include/${folder}/c_predict_api.h COPYONLY)
endforeach()

add_executable(classify examples/classify/classify.c)
target_link_libraries(classify PRIVATE plait::predict)
set_target_properties(classify PROPERTIES C_STANDARD 99 INSTALL_RPATH $ORIGIN/..)

# plait_install_predict(<export set> <folder of libraries> <folder of package files> [<option>...])
#
# The options are those of `install`.
function(plait_install_predict export library_folder package_folder)
  install(TARGETS plait LIBRARY DESTINATION ${library_folder} ${ARGN})
  install(TARGETS libplait_predict EXPORT ${export} LIBRARY DESTINATION ${library_folder} ${ARGN}
          INCLUDES DESTINATION include)
  foreach(folder plait mxnet)
    install(FILES ${PROJECT_SOURCE_DIR}/predict/c_predict_api.h DESTINATION include/${folder} ${ARGN})
  endforeach()

  file(RELATIVE_PATH to_prefix /${package_folder}/pkgconfig /)
  configure_file(${PROJECT_SOURCE_DIR}/predict/loader/plait.pc.in ${export}/plait.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${export}/plait.pc DESTINATION ${package_folder}/pkgconfig
          ${ARGN})
endfunction()

plait_install_predict(plait ${CMAKE_INSTALL_LIBDIR} ${CMAKE_INSTALL_LIBDIR})
