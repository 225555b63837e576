// NodeInfo and RunContext on top of ONNX Runtime's C API.
#pragma once

#include <list>
#include <mutex>

#include "core/operator.h"
#include "ort/values.h"

namespace ortboost::ort {

class OrtNodeInfo final : public NodeInfo {
 public:
  OrtNodeInfo(const OrtApi& api, const OrtKernelInfo* info) : api_(api), info_(info) {}

  std::string Name() const {
    return Text([&](char* out, size_t* size) {
             return api_.KernelInfo_GetNodeName(info_, out, size);
           })
        .value_or("");
  }

  std::optional<int64_t> Int(const char* name) const override {
    return Scalar<int64_t>(api_.KernelInfoGetAttribute_int64, name);
  }
  std::optional<float> Float(const char* name) const override {
    return Scalar<float>(api_.KernelInfoGetAttribute_float, name);
  }
  std::optional<std::string> String(const char* name) const override {
    return Text([&](char* out, size_t* size) {
      return api_.KernelInfoGetAttribute_string(info_, name, out, size);
    });
  }
  std::span<const int64_t> Ints(const char* name) const override {
    return List(api_.KernelInfoGetAttributeArray_int64, name, ints_.emplace_back());
  }
  std::span<const float> Floats(const char* name) const override {
    return List(api_.KernelInfoGetAttributeArray_float, name, floats_.emplace_back());
  }
  std::optional<TensorView> Tensor(const char* name) const override {
    OrtAllocator* allocator = nullptr;
    Check(api_, api_.GetAllocatorWithDefaultOptions(&allocator));
    OrtValue* value = nullptr;
    if (!Succeeded(api_, api_.KernelInfoGetAttribute_tensor(info_, name, allocator, &value))) {
      return std::nullopt;
    }
    return View(api_, tensors_.emplace_back(value, api_.ReleaseValue).get());
  }

  size_t InputCount() const override {
    size_t count = 0;
    Check(api_, api_.KernelInfo_GetInputCount(info_, &count));
    return count;
  }
  size_t OutputCount() const override {
    size_t count = 0;
    Check(api_, api_.KernelInfo_GetOutputCount(info_, &count));
    return count;
  }
  DType InputType(size_t index) const override {
    OrtTypeInfo* type = nullptr;
    Check(api_, api_.KernelInfo_GetInputTypeInfo(info_, index, &type));
    const Owned<OrtTypeInfo> owner(type, api_.ReleaseTypeInfo);
    const OrtTensorTypeAndShapeInfo* tensor = nullptr;
    Check(api_, api_.CastTypeInfoToTensorInfo(type, &tensor));
    Require(tensor != nullptr, "input ", index, " must be a tensor");
    return ElementType(api_, tensor);
  }
  std::optional<TensorView> ConstantInput(size_t index) const override {
    int is_constant = 0;
    const OrtValue* value = nullptr;
    Check(api_, api_.KernelInfoGetConstantInput_tensor(info_, index, &is_constant, &value));
    if (!is_constant) return std::nullopt;
    return View(api_, value);
  }

 private:
  template <class T, class Getter>
  std::optional<T> Scalar(Getter get, const char* name) const {
    T value{};
    if (!Succeeded(api_, get(info_, name, &value))) return std::nullopt;
    return value;
  }

  template <class T, class Getter>
  std::span<const T> List(Getter get, const char* name, std::vector<T>& values) const {
    size_t size = 0;
    if (!Succeeded(api_, get(info_, name, nullptr, &size))) return {};
    values.resize(size);
    Check(api_, get(info_, name, values.data(), &size));
    return values;
  }

  template <class Getter>
  std::optional<std::string> Text(Getter get) const {
    size_t size = 0;
    if (!Succeeded(api_, get(nullptr, &size))) return std::nullopt;
    std::string text(size, '\0');
    Check(api_, get(text.data(), &size));
    text.pop_back();  // The size counts the terminator.
    return text;
  }

  const OrtApi& api_;
  const OrtKernelInfo* info_;
  mutable std::list<std::vector<int64_t>> ints_;
  mutable std::list<std::vector<float>> floats_;
  mutable std::list<Owned<OrtValue>> tensors_;
};

class OrtRunContext final : public RunContext {
 public:
  OrtRunContext(const OrtApi& api, OrtKernelContext* context) : api_(api), context_(context) {}

  size_t InputCount() const override {
    size_t count = 0;
    Check(api_, api_.KernelContext_GetInputCount(context_, &count));
    return count;
  }

  TensorView Input(size_t index) const override {
    const OrtValue* value = nullptr;
    Check(api_, api_.KernelContext_GetInput(context_, index, &value));
    return value ? View(api_, value) : TensorView{};
  }

  StringTensor InputStrings(size_t index) const override {
    const OrtValue* value = nullptr;
    Check(api_, api_.KernelContext_GetInput(context_, index, &value));
    size_t bytes = 0;
    Check(api_, api_.GetStringTensorDataLength(value, &bytes));
    const size_t count = View(api_, value).shape.ElementCount();
    StringTensor strings{std::string(bytes, '\0'), std::vector<size_t>(count + 1, bytes)};
    Check(api_, api_.GetStringTensorContent(value, strings.characters.data(), bytes,
                                            strings.offsets.data(), count));
    return strings;
  }

  void* AllocateOutput(size_t index, const Shape& shape) const override {
    OrtValue* value = nullptr;
    try {
      Check(api_,
            api_.KernelContext_GetOutput(context_, index, shape.data(), shape.size(), &value));
    } catch (const Error& error) {
      Fail("cannot allocate an output of shape ", shape, ": ", error.what());
    }
    Require(value != nullptr, "output ", index, " is missing from the node");
    void* data = nullptr;
    Check(api_, api_.GetTensorMutableData(value, &data));
    return data;
  }

  void ParallelFor(size_t count, const std::function<void(size_t)>& task) const override {
    if (count <= 1) {
      SerialExecutor().ParallelFor(count, task);
      return;
    }
    // An exception must not unwind through the pool's threads.
    struct Job {
      const std::function<void(size_t)>& task;
      std::once_flag failed;
      std::exception_ptr failure;
    } job{task, {}, {}};
    const auto run = [](void* opaque, size_t index) {
      auto& shared = *static_cast<Job*>(opaque);
      try {
        shared.task(index);
      } catch (...) {
        std::call_once(shared.failed, [&] { shared.failure = std::current_exception(); });
      }
    };
    Check(api_, api_.KernelContext_ParallelFor(context_, run, count, /*num_batch=*/0, &job));
    if (job.failure) std::rethrow_exception(job.failure);
  }

 private:
  const OrtApi& api_;
  OrtKernelContext* context_;
};

}  // namespace ortboost::ort
