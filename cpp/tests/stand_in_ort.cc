#include "tests/stand_in_ort.h"

#include <algorithm>

#include "cuda/runtime.h"
#include "ort/api.h"

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base);

using ortboost::DType;
using ortboost::Shape;
namespace cuda = ortboost::cuda;

struct OrtStatus {
  std::string message;
};
struct OrtCustomOpDomain {
  std::string name;
  std::vector<const OrtCustomOp*> operators;
};
struct OrtSessionOptions {
  std::map<std::string, std::string> entries;
  std::vector<const OrtCustomOp*> operators;
};
struct OrtTensorTypeAndShapeInfo {
  DType type;
  Shape shape;
};
struct OrtTypeInfo : OrtTensorTypeAndShapeInfo {};
struct OrtMemoryInfo {
  bool on_device;
};
struct OrtValue : OrtTensorTypeAndShapeInfo {
  OrtValue(const ortboost::HostTensor& tensor, bool on_device, size_t misalignment, void* stream)
      : OrtTensorTypeAndShapeInfo{tensor.type, tensor.shape}, place{on_device} {
    const size_t start = misalignment * SizeOf(type), size = start + tensor.bytes.size();
    memory = on_device ? cuda::AllocateOnDevice(size) : cuda::AllocatePinned(size);
    data = static_cast<uint8_t*>(memory.get()) + start;
    cuda::Copy(data, tensor.bytes.data(), tensor.bytes.size(), stream);
    cuda::Wait(stream);
  }

  OrtMemoryInfo place;
  cuda::Resource memory{nullptr, nullptr};
  void* data;
};
struct OrtKernelContext {
  const ortboost::StandInNode& node;
  bool on_device;
  size_t misalignment;
  cuda::Resource stream = cuda::CreateStream();
  std::vector<OrtValue> inputs = {};
  std::map<size_t, OrtValue> outputs = {};
  // Scratch that is given back stays allocated until the stream is done, as in an arena.
  struct Arena : OrtAllocator {
    std::vector<cuda::Resource> blocks;
    size_t lent = 0;
  };
  mutable Arena arena = {};
};
struct OrtKernelInfo {
  const OrtKernelContext& run;
};

namespace ortboost {
namespace {

OrtStatus* const kSuccess = nullptr;

OrtStatus* Failure(const char* message) { return new OrtStatus{message}; }

template <class T, class Value>
OrtStatus* Answer(T* out, Value value) {
  *out = static_cast<T>(std::move(value));
  return kSuccess;
}

template <class T>
OrtStatus* AnswerWithAll(const T* values, size_t count, T* out, size_t* size) {
  if (out) std::copy_n(values, count, out);
  return Answer(size, count);
}

OrtStatus* AnswerWithText(const std::map<std::string, std::string>& texts, const char* key,
                          char* out, size_t* size) {
  if (!texts.contains(key)) return Failure("absent");
  return AnswerWithAll(texts.at(key).c_str(), texts.at(key).size() + 1, out, size);
}

// clang-format off
#define ENTRY(name, ...) api.name = [](__VA_ARGS__) noexcept

void AddRegistration(OrtApi& api) {
  ENTRY(CreateStatus, OrtErrorCode, const char* message) { return Failure(message); };
  ENTRY(GetErrorMessage, const OrtStatus* status) { return status->message.c_str(); };
  ENTRY(ReleaseStatus, OrtStatus* status) { delete status; };
  ENTRY(HasSessionConfigEntry, auto options, auto key, int* out) {
    return Answer(out, options->entries.contains(key)); };
  ENTRY(GetSessionConfigEntry, auto options, auto key, char* out, size_t* size) {
    return AnswerWithText(options->entries, key, out, size); };
  ENTRY(AddSessionConfigEntry, auto options, auto key, auto value) {
    return Answer(&options->entries[key], value); };
  ENTRY(GetAvailableProviders, char*** names, int* count) {
    static char name[] = "CUDAExecutionProvider", *only = name;
    *names = &only;
    return Answer(count, 1); };
  ENTRY(ReleaseAvailableProviders, char**, int) { return kSuccess; };
  ENTRY(CreateCustomOpDomain, auto name, auto out) {
    return Answer(out, new (std::nothrow) OrtCustomOpDomain{name, {}}); };
  ENTRY(CustomOpDomain_Add, auto domain, auto op) {
    return Answer(&domain->operators.emplace_back(), op); };
  ENTRY(AddCustomOpDomain, auto options, auto domain) {
    return domain->name == "ai.ortboost" ? Answer(&options->operators, domain->operators) : kSuccess; };
}

void AddNodes(OrtApi& api) {
  ENTRY(KernelInfo_GetNodeName, auto, char*, size_t*) { return Failure("absent"); };
  ENTRY(KernelInfoGetAttribute_float, auto info, auto, float* out) {
    return Answer(out, info->run.node.by); };
  ENTRY(KernelInfoGetAttribute_string, auto info, auto name, char* out, size_t* size) {
    return AnswerWithText(info->run.node.strings, name, out, size); };
  ENTRY(KernelInfoGetAttribute_int64, auto info, auto name, int64_t* out) {
    const auto& integers = info->run.node.integers;
    return integers.contains(name) ? Answer(out, integers.at(name)[0]) : Failure("absent"); };
  ENTRY(KernelInfoGetAttributeArray_int64, auto info, auto name, int64_t* out, size_t* size) {
    const auto& values = info->run.node.integers.at(name);
    return AnswerWithAll(values.data(), values.size(), out, size); };
  ENTRY(KernelInfo_GetInputCount, auto info, size_t* out) {
    return Answer(out, info->run.inputs.size()); };
  ENTRY(KernelInfo_GetOutputCount, auto info, size_t* out) {
    return Answer(out, info->run.node.output_types.size()); };
  ENTRY(KernelInfo_GetInputTypeInfo, auto info, size_t i, auto out) {
    return Answer(out, new (std::nothrow) OrtTypeInfo{info->run.inputs[i]}); };
  ENTRY(KernelInfoGetConstantInput_tensor, auto info, size_t i, int* is_constant, auto out) {
    *is_constant = 1;
    const OrtValue& value = info->run.inputs[i];
    return value.place.on_device ? Failure("the constant is on the GPU") : Answer(out, &value); };
}

void AddValues(OrtApi& api) {
  ENTRY(CastTypeInfoToTensorInfo, auto type, auto out) { return Answer(out, type); };
  ENTRY(ReleaseTypeInfo, OrtTypeInfo* type) { delete type; };
  ENTRY(GetTensorTypeAndShape, auto value, auto out) {
    return Answer(out, new (std::nothrow) OrtTensorTypeAndShapeInfo(*value)); };
  ENTRY(ReleaseTensorTypeAndShapeInfo, OrtTensorTypeAndShapeInfo* info) { delete info; };
  ENTRY(GetTensorElementType, auto info, auto out) { return Answer(out, info->type); };
  ENTRY(GetDimensionsCount, auto info, size_t* out) { return Answer(out, info->shape.size()); };
  ENTRY(GetDimensions, auto info, int64_t* out, size_t rank) {
    return AnswerWithAll(info->shape.data(), rank, out, &rank); };
  ENTRY(GetTensorMutableData, auto value, void** out) { return Answer(out, value->data); };
  ENTRY(GetTensorMemoryInfo, auto value, auto out) { return Answer(out, &value->place); };
}

void AddRuns(OrtApi& api) {
  ENTRY(KernelContext_GetInputCount, auto run, size_t* out) { return Answer(out, run->inputs.size()); };
  ENTRY(KernelContext_GetInput, auto run, size_t i, auto out) { return Answer(out, &run->inputs[i]); };
  ENTRY(KernelContext_GetOutput, OrtKernelContext* run, size_t i, auto sizes, size_t rank, auto out) {
    HostTensor garbage{run->node.output_types[i], Shape(sizes, sizes + rank), {}};
    garbage.bytes.assign(garbage.shape.ElementCount() * SizeOf(garbage.type),
                         run->on_device ? 0x5A : 0x3C);
    return Answer(out, &run->outputs.try_emplace(i, garbage, run->on_device, run->misalignment,
                                               run->stream.get()).first->second); };
  ENTRY(KernelContext_ParallelFor, auto, auto task, size_t count, size_t, void* data) {
    while (count-- != 0) task(data, count);
    return kSuccess; };
  ENTRY(KernelContext_GetGPUComputeStream, auto run, void** out) {
    return Answer(out, run->stream.get()); };
  ENTRY(KernelContext_GetAllocator, const OrtKernelContext* run, auto, OrtAllocator** out) {
    run->arena.Free = [](OrtAllocator* arena, void*) {
      --static_cast<OrtKernelContext::Arena*>(arena)->lent; };
    return Answer(out, &run->arena); };
  ENTRY(ReleaseAllocator, OrtAllocator*) {};
  ENTRY(KernelContext_GetScratchBuffer, auto run, auto place, size_t bytes, void** out) {
    if (!place->on_device) return Failure("scratch was asked of the host");
    ++run->arena.lent;
    return Answer(out, run->arena.blocks.emplace_back(cuda::AllocateOnDevice(bytes)).get()); };
}
// clang-format on

const OrtApi* GetApi(uint32_t) noexcept {
  static const OrtApi kApi = [] {
    OrtApi api{};
    for (const auto add : {AddRegistration, AddNodes, AddValues, AddRuns}) add(api);
    return api;
  }();
  return &kApi;
}

const OrtCustomOp* FindOperator(const StandInNode& node, Where where) {
  OrtSessionOptions options;
  if (where == Where::kOffloaded) options.entries["ortboost.device"] = "cuda";
  const OrtApiBase base{GetApi, nullptr};
  ort::Check(*GetApi(0), RegisterCustomOps(&options, &base));
  const std::string provider = where == Where::kCuda ? "CUDA" : "CPU";
  for (const OrtCustomOp* op : options.operators) {
    if (op->GetName(op) == node.name && DType(op->GetOutputType(op, 0)) == node.output_types[0] &&
        op->GetExecutionProviderType(op) == provider + "ExecutionProvider") {
      return op;
    }
  }
  Fail("no ", node.name, " is registered for ", provider);
}

}  // namespace

std::vector<HostTensor> RunNode(const StandInNode& node, Where where, size_t misalignment) {
  const OrtApi& api = *GetApi(0);
  const OrtCustomOp* op = FindOperator(node, where);
  OrtKernelContext run{node, where == Where::kCuda, misalignment};
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const size_t declared = std::min(i, op->GetInputTypeCount(op) - 1);
    const bool on_device =
        run.on_device && op->GetInputMemoryType(op, declared) == OrtMemTypeDefault;
    run.inputs.emplace_back(node.inputs[i], on_device, misalignment, run.stream.get());
  }
  const OrtKernelInfo info{run};
  void* kernel = nullptr;
  ort::Check(api, op->CreateKernelV2(op, &api, &info, &kernel));
  const cuda::Resource owner(kernel, op->KernelDestroy);
  ort::Check(api, op->KernelComputeV2(kernel, &run));
  Require(run.arena.lent == 0, "scratch memory was not given back");

  std::vector<HostTensor> outputs;
  for (const auto& [index, value] : run.outputs) {
    std::vector<uint8_t> bytes(value.shape.ElementCount() * SizeOf(value.type));
    cuda::Copy(bytes.data(), value.data, bytes.size(), run.stream.get());
    cuda::Wait(run.stream.get());
    outputs.push_back({value.type, value.shape, std::move(bytes)});
  }
  return outputs;
}

}  // namespace ortboost
