#include "layout/operators.h"

#include "core/domains.h"
#include "core/error.h"
#include "layout/cuda_kernels.h"
#include "layout/kernels.h"

namespace ortboost::layout {
namespace {

class RotaryKernel final : public Kernel {
 public:
  explicit RotaryKernel(const NodeInfo& node) : side_(ReadSide(node)) {}

  void Run(const RunContext& context) const override {
    const TensorView x = context.Input(0);
    const size_t half =
        RotaryHalfWidth(x.shape, context.InputCount() > 1 ? context.Input(1) : TensorView{});
    Rotate(x, half, side_, context.AllocateOutput(0, x.shape), context);
  }

 private:
  Side side_;
};

class TriMatrixKernel final : public Kernel {
 public:
  void Run(const RunContext& context) const override {
    const TensorView constants = context.Input(1);
    const Shape shape = TriMatrixShape(context.Input(0), constants.shape);
    FillTriangles(shape, constants, context.AllocateOutput(0, shape), context);
  }
};

class TransposeCastKernel final : public Kernel {
 public:
  void Run(const RunContext& context) const override {
    const TensorView x = context.Input(0);
    TransposeAndCast(x, context.AllocateOutput(0, TransposedShape(x.shape)), context);
  }
};

Operator TransposeCast(const char* name, DType from, DType to) {
  return {name,
          FusedDomains(),
          {{from}},
          {{to}},
          CreateKernel<TransposeCastKernel>,
          [](auto inputs, const NumericAttributes&) {
            return std::vector<SymbolicShape>{SymbolicShape(inputs[0].rbegin(), inputs[0].rend())};
          },
          MakeTransposeCastCudaKernel};
}

}  // namespace

void AddOperators(std::vector<Operator>& operators) {
  for (const DType type : kFloatTypes) {
    operators.push_back(
        {"Rotary",
         FusedDomains(),
         {{type}, {.type = DType::kInt64, .presence = Parameter::kOptional, .on_host = true}},
         {{type}},
         CreateKernel<RotaryKernel>,
         /*infer_shapes=*/nullptr,
         MakeRotaryCudaKernel});
    operators.push_back(
        {"TriMatrix",
         FusedDomains(),
         {{.type = DType::kInt64, .on_host = true}, {.type = type, .on_host = true}},
         {{type}},
         CreateKernel<TriMatrixKernel>,
         /*infer_shapes=*/nullptr,
         MakeTriMatrixCudaKernel});
  }
  for (const char* name : {"Transpose2DCastFP16", "Transpose2DCast16"}) {
    operators.push_back(TransposeCast(name, DType::kFloat32, DType::kFloat16));
  }
  for (const char* name : {"Transpose2DCastFP32", "Transpose2DCast32"}) {
    operators.push_back(TransposeCast(name, DType::kFloat16, DType::kFloat32));
  }
}

}  // namespace ortboost::layout
