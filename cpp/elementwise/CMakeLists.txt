target_sources(ortboost_kernels PRIVATE
  expression.cc kernel.cc machine.cc operators.cc plan.cc program.cc softmax.cc tiles.cc)
target_sources(ortboost_kernels PRIVATE cuda_program.cc)
ortboost_cuda_source(cuda_kernels.cu)
