target_sources(ortboost_kernels PRIVATE kernel.cc operators.cc plan.cc)
