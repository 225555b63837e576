target_sources(ortboost_kernels PRIVATE kernel.cc operators.cc plan.cc)
ortboost_cuda_source(cuda_kernels.cu)
