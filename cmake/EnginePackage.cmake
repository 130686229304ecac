# Installs the engine as a package: `find_package(plait)` gives the target plait::engine.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Installs a header, and those of ours that it includes, under include/plait/. The copies name each
# other by that path, so that they cannot be confused with a user's own base/ or engine/.
function(plait_install_header header)
  set(source ${PROJECT_SOURCE_DIR}/${header})
  set(copy ${PROJECT_BINARY_DIR}/include/plait/${header})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})

  file(READ ${source} text)
  string(REPLACE "#include \"" "#include \"plait/" rewritten "${text}")
  file(CONFIGURE OUTPUT ${copy} CONTENT "@rewritten@" @ONLY)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${copy} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/plait/${folder})

  string(REGEX MATCHALL "#include \"[^\"]+" included "${text}")
  list(TRANSFORM included REPLACE "#include \"" "")
  foreach(next IN LISTS included)
    plait_install_header(${next})
  endforeach()
endfunction()

add_library(plait::engine ALIAS libplait_engine)
set_target_properties(libplait_engine PROPERTIES OUTPUT_NAME plait_engine EXPORT_NAME engine)
target_compile_features(libplait_engine INTERFACE cxx_std_17)

plait_install_header(engine/engine.h)
install(TARGETS libplait_engine EXPORT plait INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/plait)
install(EXPORT plait NAMESPACE plait:: FILE plaitConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(plaitConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/plaitConfigVersion.cmake DESTINATION ${package_folder})
