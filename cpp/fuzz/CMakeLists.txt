# The build type Fuzzing links each target with libFuzzer. Any other replays inputs/ as a test.
add_library(ortboost_fuzz_main OBJECT main.cc)
target_link_libraries(ortboost_fuzz_main PUBLIC ortboost_kernels)
if(CMAKE_BUILD_TYPE STREQUAL Fuzzing)
  target_compile_definitions(ortboost_fuzz_main PRIVATE ORTBOOST_LIBFUZZER)
  target_link_options(ortboost_fuzz_main INTERFACE -fsanitize=fuzzer)
endif()

foreach(name expression forest sparse)
  add_executable(fuzz_${name} ${name}.cc)
  target_link_libraries(fuzz_${name} PRIVATE ortboost_fuzz_main)
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} ${CMAKE_CURRENT_SOURCE_DIR}/inputs/${name})
endforeach()

# A file's first bytes choose its reader, so these targets differ only in their seeds.
add_library(ortboost_fuzz_trainers OBJECT trainers.cc)
target_link_libraries(ortboost_fuzz_trainers PUBLIC ortboost_trainers)
foreach(name xgboost_json xgboost_ubjson lightgbm catboost_binary catboost_json)
  add_executable(fuzz_${name})
  target_link_libraries(fuzz_${name} PRIVATE ortboost_fuzz_main ortboost_fuzz_trainers)
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} ${CMAKE_CURRENT_SOURCE_DIR}/inputs/${name})
endforeach()
