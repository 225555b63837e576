#include "scatter/plan.h"

#include "core/arguments.h"
#include "core/error.h"

namespace ortboost::scatter {

Options ReadOptions(const Attributes& attributes, bool is_masked) {
  const auto reduction = static_cast<Reduction>(
      ReadChoice(attributes, "reduction", {"add", "mul", "min", "max", "none"}, "add"));
  if (is_masked) return {reduction, attributes.Int("maskedValue").value_or(-1)};
  ReadChoice(attributes, "strategy", {"none", "optimize"}, "none");  // Only a hint.
  return {reduction, std::nullopt};
}

Plan MakePlan(const Options& options, const TensorView& shape, const Shape& indices,
              const Shape& updates) {
  const Shape output = ReadShapeInput(shape);
  const int64_t depth = indices.empty() ? 0 : indices.back();
  if (options.masked_value) {
    Require(output.size() == 2, "'shape' must give rows and columns, not ", output);
    Require(depth == 1, "'indices' must have a last dimension of 1, but its shape is ", indices);
  }
  Require(depth >= 1 && depth <= std::ssize(output),
          "the last dimension of 'indices' must be 1 to ", output.size(),
          ", the output's rank, but its shape is ", indices);
  Shape expected(indices.begin(), indices.end() - 1);
  const size_t update_count = expected.ElementCount();
  expected.insert(expected.end(), output.begin() + depth, output.end());
  Require(updates == expected, "'updates' must have the shape ", expected, ", not ", updates);
  return {output, static_cast<size_t>(depth),
          Shape(output.begin(), output.begin() + depth).ElementCount(),
          Shape(output.begin() + depth, output.end()).ElementCount(), update_count};
}

}  // namespace ortboost::scatter
