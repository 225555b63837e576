target_sources(ortboost_kernels PRIVATE kernels.cc operators.cc plan.cc)
ortboost_cuda_source(cuda_kernels.cu)
