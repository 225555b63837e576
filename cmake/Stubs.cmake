# The type stubs of ortboost.builder, written from the operator schemas. In an editable install
# editors read the source tree, so they go there, and git ignores them.
find_package(Python REQUIRED COMPONENTS Interpreter)

if(SKBUILD_STATE STREQUAL "editable")
  set(stub_root "${PROJECT_SOURCE_DIR}/src")
else()
  set(stub_root "\${CMAKE_INSTALL_PREFIX}")
endif()

foreach(front_end IN ITEMS algebra light)
  install(CODE "
    execute_process(
      COMMAND \"${Python_EXECUTABLE}\" -B -m ortboost.builder.${front_end}._stub
        \"${stub_root}/ortboost/builder/${front_end}\"
      WORKING_DIRECTORY \"${PROJECT_SOURCE_DIR}/src\"
      COMMAND_ERROR_IS_FATAL ANY)")
endforeach()
