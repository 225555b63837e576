add_library(ortboost_test_main STATIC main.cc)
target_link_libraries(ortboost_test_main PUBLIC ortboost_kernels)

function(ortboost_test name)
  add_executable(${name}_test ${name}_test.cc ${ARGN})
  target_link_libraries(${name}_test PRIVATE ortboost_test_main)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()

ortboost_test(explain)
ortboost_test(model encoder_test.cc fold_test.cc head_test.cc onnx_trees_test.cc storage_test.cc)
ortboost_test(operators)
ortboost_test(targets)
ortboost_test(trainers)
target_link_libraries(trainers_test PRIVATE ortboost_trainers)
ortboost_test(trees division_test.cc)

if(NOT cuda_mode STREQUAL "OFF")
  ortboost_test(cuda stand_in_ort.cc)
  target_link_libraries(cuda_test PRIVATE ortboost)
  target_compile_options(cuda_test PRIVATE -O0)  # It compiles for longer than it runs.
  set_tests_properties(cuda PROPERTIES SKIP_REGULAR_EXPRESSION "no GPU can be used")
endif()

# Never built here: this gives clang-tidy the example's flags.
add_library(example OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/cpp/score_rows.cc)
target_compile_definitions(example PRIVATE ORTBOOST_LIBRARY="")
target_include_directories(example SYSTEM PRIVATE
  $<TARGET_PROPERTY:ortboost_headers,INTERFACE_INCLUDE_DIRECTORIES>/onnxruntime/core/session)
