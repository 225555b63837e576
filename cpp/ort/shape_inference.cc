#include "ort/shape_inference.h"

#include <algorithm>
#include <list>

#include "ort/values.h"

namespace ortboost::ort {
namespace {

class InferenceAttributes final : public NumericAttributes {
 public:
  InferenceAttributes(const OrtApi& api, const OrtShapeInferContext* context)
      : api_(api), context_(context) {}

  std::optional<int64_t> Int(const char* name) const override {
    return Scalar<int64_t>(name, ORT_OP_ATTR_INT);
  }
  std::optional<float> Float(const char* name) const override {
    return Scalar<float>(name, ORT_OP_ATTR_FLOAT);
  }
  std::span<const int64_t> Ints(const char* name) const override {
    int64_t probe = 0;
    size_t bytes = 0;
    Read(name, ORT_OP_ATTR_INTS, &probe, sizeof(probe), bytes);  // Too short, but gives the size.
    std::vector<int64_t>& values = lists_.emplace_back(bytes / sizeof(int64_t));
    if (values.empty() || !Read(name, ORT_OP_ATTR_INTS, values.data(), bytes, bytes)) return {};
    return values;
  }

 private:
  bool Read(const char* name, OrtOpAttrType type, void* out, size_t room, size_t& bytes) const {
    const OrtOpAttr* attribute = nullptr;
    return Succeeded(api_, api_.ShapeInferContext_GetAttribute(context_, name, &attribute)) &&
           attribute && Succeeded(api_, api_.ReadOpAttr(attribute, type, out, room, &bytes));
  }

  template <class T>
  std::optional<T> Scalar(const char* name, OrtOpAttrType type) const {
    T value{};
    size_t bytes = 0;
    return Read(name, type, &value, sizeof(value), bytes) ? std::optional(value) : std::nullopt;
  }

  const OrtApi& api_;
  const OrtShapeInferContext* context_;
  mutable std::list<std::vector<int64_t>> lists_;
};

SymbolicShape ReadShape(const OrtApi& api, const OrtTensorTypeAndShapeInfo* info) {
  size_t rank = 0;
  Check(api, api.GetDimensionsCount(info, &rank));
  std::vector<int64_t> sizes(rank);
  std::vector<const char*> names(rank, "");
  Check(api, api.GetDimensions(info, sizes.data(), rank));
  Check(api, api.GetSymbolicDimensions(info, names.data(), rank));
  SymbolicShape shape(rank);
  for (size_t i = 0; i < rank; ++i) {
    shape[i] = sizes[i] >= 0 ? Dimension{sizes[i]} : Dimension{-1, names[i]};
  }
  return shape;
}

void WriteShape(const OrtApi& api, OrtShapeInferContext* context, size_t index, DType type,
                const SymbolicShape& shape) {
  std::vector<int64_t> sizes;
  std::vector<const char*> names;
  for (const Dimension& dimension : shape) {
    sizes.push_back(dimension.size);
    names.push_back(dimension.name.c_str());
  }
  OrtTensorTypeAndShapeInfo* info = nullptr;
  Check(api, api.CreateTensorTypeAndShapeInfo(&info));
  const Owned<OrtTensorTypeAndShapeInfo> owner(info, api.ReleaseTensorTypeAndShapeInfo);
  Check(api, api.SetTensorElementType(info, static_cast<ONNXTensorElementDataType>(type)));
  Check(api, api.SetDimensions(info, sizes.data(), sizes.size()));
  Check(api, api.SetSymbolicDimensions(info, names.data(), names.size()));
  Check(api, api.ShapeInferContext_SetOutputTypeShape(context, index, info));
}

// ONNX Runtime calls one registration of a name for all of its types. So an output that is
// declared with an input's type takes the type that this input has at the node.
DType OutputType(const Operator& definition, size_t index, std::span<const DType> input_types) {
  const DType declared = definition.outputs[index].type;
  for (size_t i = 0; i < std::min(input_types.size(), definition.inputs.size()); ++i) {
    if (definition.inputs[i].type == declared) return input_types[i];
  }
  return declared;
}

}  // namespace

void SetOutputShapes(const OrtApi& api, const Operator& definition, OrtShapeInferContext* context) {
  size_t count = 0;
  Check(api, api.ShapeInferContext_GetInputCount(context, &count));
  std::vector<SymbolicShape> inputs;
  std::vector<DType> types;
  for (size_t i = 0; i < count; ++i) {
    OrtTensorTypeAndShapeInfo* info = nullptr;  // The context owns it.
    if (!Succeeded(api, api.ShapeInferContext_GetInputTypeShape(context, i, &info)) || !info)
      return;
    if (inputs.emplace_back(ReadShape(api, info)).empty()) return;
    types.push_back(ElementType(api, info));
  }
  if (inputs.empty()) return;
  std::vector<SymbolicShape> outputs;
  try {
    outputs = definition.infer_shapes(inputs, InferenceAttributes(api, context));
  } catch (const Error&) {
    return;
  }
  // The API neither tells how many outputs the node has nor checks an index against that. Of
  // variadic outputs, only the first is sure to exist.
  for (size_t i = 0; i < std::min(outputs.size(), definition.outputs.size()); ++i) {
    // The API would record a dimension with neither size nor name as the size -1.
    if (std::ranges::all_of(outputs[i], &Dimension::IsKnown)) {
      WriteShape(api, context, i, OutputType(definition, i, types), outputs[i]);
    }
  }
}

}  // namespace ortboost::ort
