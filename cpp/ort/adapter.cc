#include "ort/adapter.h"

#include "ort/contexts.h"
#include "ort/cuda_queue.h"
#include "ort/kernel_log.h"
#include "ort/shape_inference.h"

namespace ortboost::ort {
namespace {

struct Instance {
  const OrtApi& api;
  std::string label;
  const Operator& definition;
  std::shared_ptr<const Kernel> kernel = nullptr;  // One of these two is set.
  std::unique_ptr<CudaKernel> cuda_kernel = nullptr;
};

Placement PlacementOf(const OrtCustomOp* op) {
  return static_cast<const CustomOp*>(op)->placement();
}

const Operator& Definition(const OrtCustomOp* op) {
  return static_cast<const CustomOp*>(op)->definition();
}

ONNXTensorElementDataType TypeOf(const Parameter& parameter) {
  return static_cast<ONNXTensorElementDataType>(parameter.type);
}

OrtCustomOpInputOutputCharacteristic PresenceOf(const Parameter& parameter) {
  if (parameter.presence == Parameter::kOptional) return INPUT_OUTPUT_OPTIONAL;
  return parameter.presence == Parameter::kVariadic ? INPUT_OUTPUT_VARIADIC : INPUT_OUTPUT_REQUIRED;
}

template <class Body>
OrtStatus* Guard(const OrtApi& api, const std::string& label, Body body) {
  try {
    body();
    return nullptr;
  } catch (const Error& error) {
    return api.CreateStatus(ORT_INVALID_ARGUMENT, (label + ": " + error.what()).c_str());
  } catch (const std::exception& error) {
    return api.CreateStatus(ORT_RUNTIME_EXCEPTION, (label + ": " + error.what()).c_str());
  }
}

OrtStatus* Create(const OrtCustomOp* op, const OrtApi* api, const OrtKernelInfo* info, void** out) {
  std::string label = Definition(op).name;
  return Guard(*api, label, [&] {
    const OrtNodeInfo node(*api, info);
    if (const std::string name = node.Name(); !name.empty()) label += " '" + name + "'";
    const Operator& definition = Definition(op);
    Instance instance{*api, label, definition};
    if (PlacementOf(op) == Placement::kCuda) {
      instance.cuda_kernel = definition.create_cuda(node);
    } else if (PlacementOf(op) == Placement::kOffloaded) {
      instance.kernel = definition.create_offloaded(node);
    } else {
      instance.kernel = definition.create(node);
      Log({instance.kernel, definition.outputs});
    }
    *out = new Instance(std::move(instance));
  });
}

OrtStatus* Compute(void* opaque, OrtKernelContext* context) {
  const auto& instance = *static_cast<const Instance*>(opaque);
  return Guard(instance.api, instance.label, [&] {
    const OrtRunContext run(instance.api, context);
    if (instance.kernel) return instance.kernel->Run(run);
    instance.cuda_kernel->Run(run, OrtCudaQueue(instance.api, context, instance.definition));
  });
}

OrtStatus* InferShapes(const OrtCustomOp* op, OrtShapeInferContext* context) {
  const auto& custom = *static_cast<const CustomOp*>(op);
  return Guard(custom.api(), custom.definition().name,
               [&] { SetOutputShapes(custom.api(), custom.definition(), context); });
}

}  // namespace

CustomOp::CustomOp(const OrtApi& api, Operator definition, Placement placement)
    : OrtCustomOp{}, api_(api), definition_(std::move(definition)), placement_(placement) {
  using Op = const OrtCustomOp*;
  version = kApiVersion;
  GetName = [](Op op) { return Definition(op).name.c_str(); };
  GetExecutionProviderType = [](Op op) {
    return PlacementOf(op) == Placement::kCuda ? "CUDAExecutionProvider" : "CPUExecutionProvider";
  };
  GetStartVersion = [](Op) { return 1; };
  GetEndVersion = [](Op) { return INT32_MAX; };

  GetInputTypeCount = [](Op op) { return Definition(op).inputs.size(); };
  GetInputType = [](Op op, size_t i) { return TypeOf(Definition(op).inputs[i]); };
  GetInputCharacteristic = [](Op op, size_t i) { return PresenceOf(Definition(op).inputs[i]); };
  GetInputMemoryType = [](Op op, size_t i) {
    const bool on_host = PlacementOf(op) == Placement::kCuda && Definition(op).inputs[i].on_host;
    return on_host ? OrtMemTypeCPUInput : OrtMemTypeDefault;
  };
  GetVariadicInputMinArity = [](Op) { return 1; };
  GetVariadicInputHomogeneity = [](Op) { return 0; };

  GetOutputTypeCount = [](Op op) { return Definition(op).outputs.size(); };
  GetOutputType = [](Op op, size_t i) { return TypeOf(Definition(op).outputs[i]); };
  GetOutputCharacteristic = [](Op op, size_t i) { return PresenceOf(Definition(op).outputs[i]); };
  GetVariadicOutputMinArity = [](Op) { return 1; };
  // ONNX Runtime infers the type of variadic outputs only when they share one.
  GetVariadicOutputHomogeneity = [](Op) { return 1; };
  if (definition_.infer_shapes) InferOutputShapeFn = InferShapes;

  CreateKernelV2 = Create;
  KernelComputeV2 = Compute;
  KernelDestroy = [](void* instance) { delete static_cast<Instance*>(instance); };
}

}  // namespace ortboost::ort
