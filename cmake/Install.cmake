# What `cmake --install` gives, and the licences that go with the compiled code.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(library_licences onnxruntime-cpp/LICENSE libhwy/LICENSE ${runtime_licences})
set(reader_licences
    fast_float/LICENSE-MIT flatbuffers/LICENSE nlohmann_json/LICENSE.MIT rapidjson/license.txt)

function(ortboost_install_licences files destination)
  foreach(file IN LISTS files)
    cmake_path(ABSOLUTE_PATH file BASE_DIRECTORY "${headers_prefix}/licenses" OUTPUT_VARIABLE licence)
    cmake_path(GET licence PARENT_PATH package)
    cmake_path(GET package FILENAME package)
    if(EXISTS "${licence}")
      install(FILES "${licence}" DESTINATION "${destination}/${package}" RENAME LICENSE ${ARGN})
    else()
      message(WARNING "${licence} is missing. Add it before you distribute this build.")
    endif()
  endforeach()
endfunction()

# A wheel leaves this component out, but its build folder can still install it by name.
set(component COMPONENT library)
if(SKBUILD)
  list(APPEND component EXCLUDE_FROM_ALL)
endif()

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/ortboost")
set(version_file "${PROJECT_BINARY_DIR}/ortboostConfigVersion.cmake")
# Every release opens the models of all earlier ones.
write_basic_package_version_file("${version_file}" COMPATIBILITY AnyNewerVersion)
install(TARGETS ortboost EXPORT ortboost
        LIBRARY ${component} RUNTIME ${component} ARCHIVE ${component})
install(EXPORT ortboost FILE ortboostConfig.cmake NAMESPACE ortboost::
        DESTINATION "${package_folder}" ${component})
install(FILES "${version_file}" DESTINATION "${package_folder}" ${component})
install(FILES LICENSE TYPE DOC ${component})
ortboost_install_licences("${library_licences}" "${CMAKE_INSTALL_DOCDIR}" ${component})

if(SKBUILD_STATE STREQUAL "wheel")
  set(licences "${SKBUILD_METADATA_DIR}/licenses")
  ortboost_install_licences("${library_licences};${reader_licences}" "${licences}")

  # The Python module also holds nanobind and its hash map, whose licence is only in its headers.
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" "${CMAKE_CURRENT_LIST_DIR}/nanobind_licences.py"
            "${PROJECT_BINARY_DIR}/nanobind_licences"
    COMMAND_ERROR_IS_FATAL ANY)
  install(DIRECTORY "${PROJECT_BINARY_DIR}/nanobind_licences/" DESTINATION "${licences}")
endif()
