# Compiles the files of a folder together, as one translation unit.
#
# A typical file has 150 lines, so the compiler spends most of its time on the standard headers. A
# group pays for those once. The price is that two files of a group cannot give one name to
# different things, not even in unnamed namespaces.

set(ORTBOOST_GROUP_SOURCES "$ENV{ORTBOOST_GROUP_SOURCES}" CACHE STRING
    "OFF compiles each file alone, so that an edit rebuilds sooner and editors find its flags. Empty: ON")

function(ortboost_group_sources target)
  get_target_property(target_folder ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cc$")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY "${target_folder}" NORMALIZE)
    get_source_file_property(own_options "${source}" TARGET_DIRECTORY ${target} COMPILE_OPTIONS)
    # Highway includes a kernel's file once for each instruction set. windows.h brings its macros.
    file(STRINGS "${source}" stands_alone REGEX "<(hwy/foreach_target|windows)\\.h>")
    if(NOT own_options AND NOT stands_alone)
      file(RELATIVE_PATH name "${PROJECT_SOURCE_DIR}/cpp" "${source}")
      string(REGEX MATCH "^(trees/)?[a-z_]+" folder "${name}")
      string(REPLACE "/" "_" group "${folder}")
      set_property(SOURCE "${source}" TARGET_DIRECTORY ${target} PROPERTY UNITY_GROUP ${group})
    endif()
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

if(ORTBOOST_GROUP_SOURCES OR ORTBOOST_GROUP_SOURCES STREQUAL "")
  foreach(target IN ITEMS ortboost ortboost_kernels ortboost_trainers _native)
    if(TARGET ${target})
      ortboost_group_sources(${target})
    endif()
  endforeach()
endif()
