add_library(ortboost SHARED
  adapter.cc entry_point.cc kernel_log.cc operator_table.cc shape_inference.cc)
target_link_libraries(ortboost PRIVATE ortboost_kernels)
# nodelete: ONNX Runtime keeps pointers into the library after it has closed its handle.
target_link_options(ortboost PRIVATE
  "LINKER:--no-undefined,-z,nodelete,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")

add_library(ortboost_ort_session STATIC EXCLUDE_FROM_ALL session.cc)
target_link_libraries(ortboost_ort_session PRIVATE ortboost_kernels ${CMAKE_DL_LIBS})

if(SKBUILD)
  install(TARGETS ortboost LIBRARY DESTINATION ortboost)
endif()
