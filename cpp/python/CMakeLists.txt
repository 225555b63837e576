find_package(Python REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT} NumPy)
find_package(nanobind CONFIG REQUIRED)

# Installing strips the module, unless install.strip=false keeps its symbols for a profiler.
nanobind_add_module(_native STABLE_ABI NOSTRIP NB_SUPPRESS_WARNINGS
  columns.cc cuda.cc explainer.cc model.cc module.cc onnx_trees.cc ort_session.cc parts.cc
  predictor.cc shortcut.cc tables.cc thread_pool.cc trainers.cc ../ort/operator_table.cc)
ortboost_adapt_module(_native)
target_link_libraries(_native PRIVATE ortboost_kernels ortboost_ort_session ortboost_trainers)
# The target Python::NumPy would tie the module to one version of Python on Windows.
target_include_directories(_native SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})
install(TARGETS _native LIBRARY DESTINATION ortboost)
