target_sources(ortboost_kernels PRIVATE
  expression.cc operators.cc plan.cc program.cc
  cpu/kernel.cc cpu/machine.cc cpu/softmax.cc cpu/tiles.cc)
ortboost_cuda_source(cuda/addressing.cc cuda/kernels.cu cuda/program.cc)
