#include "sparse/operators.h"

#include "core/domains.h"
#include "sparse/kernels.h"

namespace ortboost::sparse {
namespace {

class DenseToSparseKernel final : public Kernel {
 public:
  void Run(const RunContext& context) const override { Pack(context.Input(0), context); }
};

class SparseToDenseKernel final : public Kernel {
 public:
  void Run(const RunContext& context) const override {
    constexpr size_t kBlockSize = 65536;  // Zeroed, and still in L2 when its values arrive.
    const PackedMatrix matrix = DecodePacked(context.Input(0));
    auto* out = static_cast<float*>(context.AllocateOutput(0, matrix.shape));
    ParallelBlocks(context, matrix.shape.ElementCount(), kBlockSize,
                   [&](size_t begin, size_t end) { Unpack(matrix, begin, end, 0, out + begin); });
  }
};

}  // namespace

void AddOperators(std::vector<Operator>& operators) {
  const std::vector<Parameter> floats = {{DType::kFloat32}};
  operators.push_back(
      {"DenseToSparse", SparseDomains(), floats, floats, CreateKernel<DenseToSparseKernel>});
  operators.push_back(
      {"SparseToDense", SparseDomains(), floats, floats, CreateKernel<SparseToDenseKernel>});
}

}  // namespace ortboost::sparse
