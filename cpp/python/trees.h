#pragma once

#include <nanobind/nanobind.h>

namespace ortboost::python {

// Describing, storing and merging models.
void BindModel(nanobind::module_& module);
// Building models from their parts, and folding preprocessing into them.
void BindParts(nanobind::module_& module);
// Reading and writing ONNX's tree operators.
void BindOnnxTrees(nanobind::module_& module);
// Reading the files of XGBoost, LightGBM and CatBoost.
void BindTrainers(nanobind::module_& module);
// Tables, from the columns of NumPy, pandas and Arrow.
void BindTables(nanobind::module_& module);
// Running models on matrices, tables and sparse matrices.
void BindPredictor(nanobind::module_& module);
// SHAP values, and the leaves that rows reach.
void BindExplainer(nanobind::module_& module);

}  // namespace ortboost::python
