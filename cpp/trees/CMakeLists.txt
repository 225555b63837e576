target_sources(ortboost_kernels PRIVATE
  codec.cc draft.cc forest.cc merge.cc read_ensemble.cc read_lists.cc write.cc
  extended_operators.cc finish.cc leaf_table.cc operators.cc oracle.cc predictor.cc schedule.cc
  scan.cc scan_plan.cc sweep.cc sweep_plan.cc tile.cc tree_top.cc walk.cc walk_plan.cc)
set_source_files_properties(walk.cc TARGET_DIRECTORY ortboost_kernels
  PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)
target_sources(ortboost_kernels PRIVATE cuda_operators.cc)
ortboost_cuda_source(cuda_kernels.cu)
