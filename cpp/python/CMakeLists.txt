find_package(Python REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT} NumPy)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS
  explainer.cc model.cc module.cc onnx_trees.cc parts.cc predictor.cc thread_pool.cc)
target_link_libraries(_native PRIVATE ortboost_kernels)
target_sources(_native PRIVATE columns.cc tables.cc)
target_sources(_native PRIVATE cuda.cc ort_session.cc ../ort/operator_table.cc)
target_link_libraries(_native PRIVATE ortboost_ort_session)
target_sources(_native PRIVATE trainers.cc)
target_link_libraries(_native PRIVATE ortboost_trainers)
target_sources(_native PRIVATE shortcut.cc)
# The target Python::NumPy would tie the module to one version of Python on Windows.
target_include_directories(_native SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})
install(TARGETS _native LIBRARY DESTINATION ortboost)
