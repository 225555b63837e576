#include "scatter/operators.h"

#include "core/domains.h"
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

}  // namespace

void AddOperators(std::vector<Operator>& operators) {
  for (const DType type : kFloatTypes) {
    const std::vector<Parameter> inputs = {{DType::kInt64}, {DType::kInt64}, {type}};
    operators.push_back(
        {"ScatterNDOfShape", FusedDomains(), inputs, {{type}}, CreateKernel<ScatterKernel<false>>});
    operators.push_back({"MaskedScatterNDOfShape",
                         FusedDomains(),
                         inputs,
                         {{type}},
                         CreateKernel<ScatterKernel<true>>});
  }
}

}  // namespace ortboost::scatter
