target_sources(ortboost_kernels PRIVATE
  model/arrange.cc
  model/category_hash.cc
  model/columns.cc
  model/fold.cc
  model/forest.cc
  model/head.cc
  model/lines.cc
  model/merge.cc
  model/model.cc
  model/onnx_head.cc

  storage/bytes.cc
  storage/codec.cc
  storage/parts.cc

  onnx/checks.cc
  onnx/read_ensemble.cc
  onnx/read_lists.cc
  onnx/standard_forest.cc
  onnx/verdict.cc
  onnx/write.cc

  encode/arrow.cc
  encode/chunked_table.cc
  encode/column_coder.cc
  encode/counter_coder.cc
  encode/decimals.cc
  encode/encoder.cc
  encode/used_columns.cc

  kernels/common/dense_sums.cc
  kernels/common/leaf_table.cc
  kernels/common/numbered_leaves.cc
  kernels/common/tile.cc
  kernels/common/unfolded_tree.cc
  kernels/head/packed_head.cc
  kernels/scan/scan.cc
  kernels/scan/scan_plan.cc
  kernels/sweep/bin.cc
  kernels/sweep/bin_plan.cc
  kernels/sweep/sweep.cc
  kernels/sweep/sweep_plan.cc
  kernels/walk/tree_top.cc
  kernels/walk/walk.cc
  kernels/walk/walk_plan.cc

  predict/costs.cc
  predict/division.cc
  predict/oracle.cc
  predict/packed_predictor.cc
  predict/predictor.cc
  predict/schedule.cc
  predict/sparse_predictor.cc
  predict/stages.cc

  explain/explained_sums.cc
  explain/explainer.cc
  explain/kernels.cc
  explain/leaves.cc
  explain/planner.cc
  explain/pruner.cc

  ops/explaining_operators.cc
  ops/extended_operators.cc
  ops/forest_kernel.cc
  ops/operators.cc
  ops/table_kernel.cc)
set_source_files_properties(kernels/walk/walk.cc TARGET_DIRECTORY ortboost_kernels
  PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)
# GCC would put off each chain of ORs or XORs until all of its terms are there. Those then do not
# fit in the registers, which costs a sweep a tenth of its speed.
set_source_files_properties(kernels/sweep/bin.cc kernels/sweep/sweep.cc
  TARGET_DIRECTORY ortboost_kernels PROPERTIES COMPILE_OPTIONS
  "$<$<AND:$<CXX_COMPILER_ID:GNU>,$<CONFIG:Release>>:-fno-tree-ter;-fno-tree-reassoc>")
ortboost_cuda_source(ops/cuda_operators.cc predict/cuda_predictor.cu)
