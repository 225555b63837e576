target_sources(ortboost_kernels PRIVATE
  expression.cc kernel.cc machine.cc operators.cc plan.cc program.cc softmax.cc tiles.cc)
