#include "scatter/operators.h"

#include "core/domains.h"
#include "scatter/cuda_kernels.h"
#include "scatter/kernel.h"

namespace ortboost::scatter {
namespace {

template <bool kIsMasked>
class ScatterKernel final : public Kernel {
 public:
  explicit ScatterKernel(const NodeInfo& node) : options_(ReadOptions(node, kIsMasked)) {}

  void Run(const RunContext& context) const override {
    const TensorView indices = context.Input(1), updates = context.Input(2);
    const Plan plan = MakePlan(options_, context.Input(0), indices.shape, updates.shape);
    Scatter(options_, plan, indices.Elements<int64_t>().data(), updates,
            context.AllocateOutput(0, plan.shape), context);
  }

 private:
  Options options_;
};

template <bool kIsMasked>
Operator ScatterOperator(const char* name, DType type) {
  return {name,
          FusedDomains(),
          {{.type = DType::kInt64, .on_host = true}, {DType::kInt64}, {type}},
          {{type}},
          CreateKernel<ScatterKernel<kIsMasked>>,
          /*infer_shapes=*/nullptr,
          [](const NodeInfo& node) { return MakeCudaKernel(ReadOptions(node, kIsMasked)); }};
}

}  // namespace

void AddOperators(std::vector<Operator>& operators) {
  for (const DType type : kFloatTypes) {
    operators.push_back(ScatterOperator<false>("ScatterNDOfShape", type));
    operators.push_back(ScatterOperator<true>("MaskedScatterNDOfShape", type));
  }
}

}  // namespace ortboost::scatter
