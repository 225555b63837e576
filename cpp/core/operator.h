// What an operator family implements, free of ONNX Runtime's types. ort/adapter.cc connects the
// two.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/executor.h"
#include "core/symbolic_shape.h"
#include "core/tensor.h"

namespace ortboost {

inline constexpr const char* kDomain = "ai.ortboost";

// The attributes that can already be read while shapes are inferred. They come from a file, so
// nothing about them is trusted. An attribute that is absent reads as empty. Views stay valid for
// as long as this object does.
class NumericAttributes {
 public:
  virtual ~NumericAttributes() = default;

  virtual std::optional<int64_t> Int(const char* name) const = 0;
  virtual std::optional<float> Float(const char* name) const = 0;
  virtual std::span<const int64_t> Ints(const char* name) const = 0;
};

// All of a node's attributes.
class Attributes : public NumericAttributes {
 public:
  virtual std::optional<std::string> String(const char* name) const = 0;
  virtual std::span<const float> Floats(const char* name) const = 0;
  virtual std::optional<TensorView> Tensor(const char* name) const = 0;
};

// A node as its kernel is created.
class NodeInfo : public Attributes {
 public:
  virtual size_t InputCount() const = 0;
  virtual size_t OutputCount() const = 0;
  virtual DType InputType(size_t index) const = 0;
  // Empty unless the input is an initializer that no feed can override.
  virtual std::optional<TensorView> ConstantInput(size_t index) const = 0;
};

// One run of one node.
class RunContext : public Executor {
 public:
  virtual size_t InputCount() const = 0;
  // An optional input that was left out has the type kAny.
  virtual TensorView Input(size_t index) const = 0;
  // The content of an input of strings, which its view does not show.
  virtual StringTensor InputStrings(size_t index) const {
    Fail("input ", index, " holds strings, which cannot be read here");
  }
  virtual void* AllocateOutput(size_t index, const Shape& shape) const = 0;
};

// Immutable once created, because runs overlap.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual void Run(const RunContext& context) const = 0;
};

// Where a run on a GPU puts its work.
class CudaQueue {
 public:
  virtual ~CudaQueue() = default;

  virtual void* stream() const = 0;
  // Device memory, aligned to 16 bytes, for the work that this run puts on the stream.
  virtual void* Scratch(size_t bytes) const = 0;
};

// A kernel whose tensors are on a GPU. It queues its work and never waits for it.
class CudaKernel {
 public:
  virtual ~CudaKernel() = default;
  virtual void Run(const RunContext& context, const CudaQueue& queue) const = 0;
};

// An Operator's `create`, for a kernel that is constructed from its node or from nothing.
template <class ConcreteKernel>
std::unique_ptr<Kernel> CreateKernel(const NodeInfo& node) {
  if constexpr (std::is_constructible_v<ConcreteKernel, const NodeInfo&>) {
    return std::make_unique<ConcreteKernel>(node);
  } else {
    return std::make_unique<ConcreteKernel>();
  }
}

struct Parameter {
  enum Presence { kRequired, kOptional, kVariadic };

  DType type = DType::kAny;
  Presence presence = kRequired;
  bool on_host = false;  // An input that even a CudaKernel reads from host memory.
};

// From the shapes of a node's inputs to those of its outputs.
using ShapeRule = std::function<std::vector<SymbolicShape>(std::span<const SymbolicShape>,
                                                           const NumericAttributes&)>;

// One registration. A name may be registered several times with different types.
struct Operator {
  std::string name;
  std::vector<std::string> domains = {kDomain};
  std::vector<Parameter> inputs;
  std::vector<Parameter> outputs;
  std::function<std::unique_ptr<Kernel>(const NodeInfo&)> create;
  // Optional, and the same for all registrations of a name. Without the outputs' shapes, ONNX
  // Runtime's own optimisations stop after the node.
  //
  // ONNX Runtime shows an unknown rank as a scalar, so this is not called when any input has no
  // dimensions. Throwing Error gives no shapes, and leaves the report to the kernel.
  //
  // Give none with an optional input: ONNX Runtime 1.18 then crashes on a node that names it "".
  ShapeRule infer_shapes = nullptr;
  // Optional: the kernel for CUDAExecutionProvider.
  std::function<std::unique_ptr<CudaKernel>(const NodeInfo&)> create_cuda = nullptr;
  // Optional: replaces `create` in a session that lends a GPU to nodes with host tensors.
  std::function<std::unique_ptr<Kernel>(const NodeInfo&)> create_offloaded = nullptr;
};

}  // namespace ortboost
