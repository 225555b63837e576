add_library(ortboost_test_main STATIC main.cc)
target_link_libraries(ortboost_test_main PUBLIC ortboost_kernels)

function(ortboost_test name)
  add_executable(${name}_test ${name}_test.cc ${ARGN})
  target_link_libraries(${name}_test PRIVATE ortboost_test_main)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()

ortboost_test(operators)
ortboost_test(targets)
ortboost_test(trees)
