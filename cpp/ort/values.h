#pragma once

#include "core/tensor.h"
#include "ort/api.h"

namespace ortboost::ort {

inline DType ElementType(const OrtApi& api, const OrtTensorTypeAndShapeInfo* info) {
  ONNXTensorElementDataType type{};
  Check(api, api.GetTensorElementType(info, &type));
  return static_cast<DType>(type);
}

inline TensorView View(const OrtApi& api, const OrtValue* value) {
  OrtTensorTypeAndShapeInfo* info = nullptr;
  Check(api, api.GetTensorTypeAndShape(value, &info));
  const Owned<OrtTensorTypeAndShapeInfo> owner(info, api.ReleaseTensorTypeAndShapeInfo);
  size_t rank = 0;
  Check(api, api.GetDimensionsCount(info, &rank));
  TensorView view{ElementType(api, info), Shape(rank)};
  Check(api, api.GetDimensions(info, view.shape.data(), rank));
  if (view.type == DType::kString) return view;
  void* data = nullptr;
  Check(api, api.GetTensorMutableData(const_cast<OrtValue*>(value), &data));
  view.data = data;
  return view;
}

}  // namespace ortboost::ort
