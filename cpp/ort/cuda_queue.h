// CudaQueue on top of ONNX Runtime's C API.
#pragma once

#include <algorithm>

#include "core/operator.h"
#include "ort/api.h"

namespace ortboost::ort {

class OrtCudaQueue final : public CudaQueue {
 public:
  OrtCudaQueue(const OrtApi& api, OrtKernelContext* context, const Operator& definition)
      : api_(api), context_(context), definition_(definition) {}
  OrtCudaQueue(const OrtCudaQueue&) = delete;
  OrtCudaQueue& operator=(const OrtCudaQueue&) = delete;

  // The allocator knows the stream, and lends the memory again only to work that comes later on it.
  ~OrtCudaQueue() override {
    for (void* memory : scratch_) allocator_->Free(allocator_, memory);
    if (allocator_) api_.ReleaseAllocator(allocator_);
  }

  void* stream() const override {
    void* stream = nullptr;
    Check(api_, api_.KernelContext_GetGPUComputeStream(context_, &stream));
    return stream;
  }

  void* Scratch(size_t bytes) const override {
    if (bytes == 0) return nullptr;
    const OrtMemoryInfo* place = DeviceMemory();
    if (!allocator_) Check(api_, api_.KernelContext_GetAllocator(context_, place, &allocator_));
    void* memory = nullptr;
    try {
      Check(api_, api_.KernelContext_GetScratchBuffer(context_, place, bytes, &memory));
    } catch (const std::exception& error) {
      Fail("cannot allocate ", bytes, " bytes on the GPU: ", error.what());
    }
    Require(memory != nullptr, "cannot allocate ", bytes, " bytes on the GPU");
    return scratch_.emplace_back(memory);
  }

 private:
  // Where the first input that is on the GPU lies.
  const OrtMemoryInfo* DeviceMemory() const {
    const auto& inputs = definition_.inputs;
    const size_t index = std::ranges::find(inputs, false, &Parameter::on_host) - inputs.begin();
    const OrtValue* value = nullptr;
    Check(api_, api_.KernelContext_GetInput(context_, index, &value));
    const OrtMemoryInfo* place = nullptr;
    Check(api_, api_.GetTensorMemoryInfo(value, &place));
    return place;
  }

  const OrtApi& api_;
  OrtKernelContext* context_;
  const Operator& definition_;
  mutable OrtAllocator* allocator_ = nullptr;
  mutable std::vector<void*> scratch_;
};

}  // namespace ortboost::ort
