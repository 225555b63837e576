// The packed sparse matrix: decoding it, unpacking it and packing it again.
#include "fuzz/target.h"
#include "sparse/operators.h"
#include "tests/fake_node.h"

namespace ortboost::fuzz {

void Exercise(std::span<const uint8_t> input) {
  std::vector<Operator> operators;
  sparse::AddOperators(operators);
  FakeNode node;
  node.inputs = {{DType::kFloat32, {std::ssize(input) / 4}}};
  const std::span bytes = node.inputs[0].Elements<uint8_t>();
  std::copy_n(input.begin(), bytes.size(), bytes.begin());

  const auto step = [&](const char* name) {
    node.inputs = node.Run(operators, name, DType::kFloat32);
    return node.inputs[0];
  };
  OwnedTensor first = step("SparseToDense");
  step("DenseToSparse");
  OwnedTensor second = step("SparseToDense");
  const auto is_kept = [](uint32_t a, uint32_t b) { return b == (a << 1 == 0 ? 0 : a); };
  Expect(first.View().shape == second.View().shape &&
             std::ranges::equal(first.Elements<uint32_t>(), second.Elements<uint32_t>(), is_kept),
         "packing keeps every element but -0");
}

}  // namespace ortboost::fuzz
