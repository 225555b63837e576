find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NB_SUPPRESS_WARNINGS
  explainer.cc model.cc module.cc onnx_trees.cc parts.cc predictor.cc thread_pool.cc)
target_link_libraries(_native PRIVATE ortboost_kernels)
target_sources(_native PRIVATE columns.cc tables.cc)
target_sources(_native PRIVATE cuda.cc ort_session.cc ../ort/operator_table.cc)
target_link_libraries(_native PRIVATE ortboost_ort_session)
target_sources(_native PRIVATE trainers.cc)
target_link_libraries(_native PRIVATE ortboost_trainers)
target_sources(_native PRIVATE shortcut.cc)
target_link_libraries(_native PRIVATE Python::NumPy)
install(TARGETS _native LIBRARY DESTINATION ortboost)
