#include "trees/encode/used_columns.h"

#include <algorithm>

namespace ortboost::trees {
namespace {

// Calls `visit` with each reference to a feature. `Parts` is ModelParts, const or not.
template <class Parts, class Visit>
void ForEachFeature(Parts& parts, Visit visit) {
  for (auto& forest : parts.forests) {
    for (auto& split : forest.splits) visit(split.feature);
    for (auto& term : forest.linear.terms.items) visit(term.feature);
  }
  for (auto& counter : parts.columns.counters) {
    for (auto& column : counter.categories) visit(column);
    for (auto& test : counter.number_tests) visit(test.column);
    for (auto& test : counter.hash_tests) visit(test.column);
  }
}

}  // namespace

std::vector<uint32_t> FindUsedColumns(const Model& model) {
  std::vector<bool> is_used(model.column_count());
  const auto use = [&](uint32_t feature) {
    if (feature < is_used.size()) is_used[feature] = true;
  };
  for (const Model& stage : model.stages()) ForEachFeature(stage.parts(), use);
  ForEachFeature(model.parts(), use);
  const std::vector<InputColumn>& inputs = model.columns().inputs;
  std::vector<uint32_t> used;
  for (uint32_t i = 0; i < is_used.size(); ++i) {
    if (is_used[i] || (i < inputs.size() && inputs[i].on_unknown == OnUnknown::kFail)) {
      used.push_back(i);
    }
  }
  return used;
}

Model KeepColumns(const Model& model, std::span<const uint32_t> columns) {
  ModelParts parts{{{}, model.columns().counters}, model.forests(), model.head()};
  const std::vector<InputColumn>& inputs = model.columns().inputs;
  for (const uint32_t column : columns) {
    InputColumn& kept =
        parts.columns.inputs.emplace_back(inputs.empty() ? InputColumn() : inputs[column]);
    // Errors would otherwise give the new position.
    if (kept.name.empty()) kept.name = std::to_string(column);
  }
  const auto dropped = uint32_t(model.column_count() - columns.size());
  const auto build = [&](ModelParts old) {
    ForEachFeature(old, [&](uint32_t& feature) {
      const bool is_computed = feature >= model.column_count();
      feature = is_computed
                    ? feature - dropped
                    : uint32_t(std::ranges::lower_bound(columns, feature) - columns.begin());
    });
    for (Forest& forest : old.forests) forest.covers = {};
    return Model::Build(std::move(old));
  };
  for (const Model& stage : model.stages()) parts.stages.push_back(build(stage.parts()));
  return build(std::move(parts));
}

}  // namespace ortboost::trees
