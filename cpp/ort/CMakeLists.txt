add_library(ortboost SHARED
  adapter.cc entry_point.cc kernel_log.cc operator_table.cc shape_inference.cc)
target_link_libraries(ortboost PRIVATE ortboost_kernels)
target_link_options(ortboost PRIVATE ${library_link_options})

add_library(ortboost_ort_session STATIC EXCLUDE_FROM_ALL session.cc)
target_link_libraries(ortboost_ort_session PRIVATE ortboost_kernels)

if(SKBUILD)
  install(TARGETS ortboost LIBRARY DESTINATION ortboost RUNTIME DESTINATION ortboost
          ARCHIVE COMPONENT unused EXCLUDE_FROM_ALL)
endif()
