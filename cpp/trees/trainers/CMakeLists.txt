# The readers are for the Python module and the tests. The operator library needs none of them.
add_library(ortboost_trainers STATIC
  catboost.cc catboost_binary.cc catboost_json.cc document.cc forest_builder.cc lightgbm.cc
  node_arrays.cc read.cc text.cc xgboost.cc)
target_link_libraries(ortboost_trainers PUBLIC ortboost_kernels)
