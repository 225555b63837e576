target_sources(ortboost_kernels PRIVATE
  model/builder.cc
  model/codec.cc
  model/forest.cc
  model/merge.cc

  onnx/read_ensemble.cc
  onnx/read_lists.cc
  onnx/write.cc

  kernels/common/leaf_table.cc
  kernels/common/tile.cc
  kernels/scan/scan.cc
  kernels/scan/scan_plan.cc
  kernels/sweep/sweep.cc
  kernels/sweep/sweep_plan.cc
  kernels/walk/tree_top.cc
  kernels/walk/walk.cc
  kernels/walk/walk_plan.cc

  predict/finish.cc
  predict/oracle.cc
  predict/predictor.cc
  predict/schedule.cc

  ops/cuda_operators.cc
  ops/extended_operators.cc
  ops/operators.cc)
set_source_files_properties(kernels/walk/walk.cc TARGET_DIRECTORY ortboost_kernels
  PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)
ortboost_cuda_source(predict/cuda_predictor.cu)
