cmake_minimum_required(VERSION 3.25)
project(score_rows LANGUAGES CXX)

find_package(ortboost 0.1 REQUIRED)
# Not every distribution of ONNX Runtime has a CMake package that works.
find_path(ORT_INCLUDE_DIR onnxruntime_cxx_api.h
          PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
find_library(ORT_LIBRARY onnxruntime REQUIRED)

add_executable(score_rows score_rows.cc)
target_compile_features(score_rows PRIVATE cxx_std_17)
target_include_directories(score_rows SYSTEM PRIVATE "${ORT_INCLUDE_DIR}")
target_link_libraries(score_rows PRIVATE "${ORT_LIBRARY}")
# ONNX Runtime loads the library by its path, so the program does not link to it.
target_compile_definitions(score_rows PRIVATE
  ORTBOOST_LIBRARY="$<TARGET_FILE:ortboost::ortboost>")
