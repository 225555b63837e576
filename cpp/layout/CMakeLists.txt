target_sources(ortboost_kernels PRIVATE kernels.cc operators.cc plan.cc)
