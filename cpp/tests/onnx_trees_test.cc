// The readers of ONNX's tree operators, their verdicts, and the writers.
#include <list>

#include "tests/random_forest.h"
#include "tests/small_models.h"
#include "trees/onnx/verdict.h"
#include "trees/onnx/write.h"

namespace ortboost::trees {
namespace {

using Numbers = std::vector<double>;
using Integers = std::vector<int64_t>;

// Shows what a writer gave as a node would.
class Written final : public TreeAttributes {
 public:
  explicit Written(AttributeMap entries) : entries_(std::move(entries)) {}

  std::optional<int64_t> Int(const char* name) const override { return Copy<int64_t>(name); }
  std::optional<float> Float(const char*) const override { return std::nullopt; }
  std::optional<std::string> String(const char* name) const override {
    return Copy<std::string>(name);
  }
  std::vector<std::string_view> Strings(const char* name) const override {
    return Copy<std::vector<std::string_view>>(name).value_or(std::vector<std::string_view>());
  }
  std::span<const int64_t> Ints(const char* name) const override {
    const auto* list = Find<Integers>(name);
    return list ? *list : std::span<const int64_t>();
  }
  std::span<const float> Floats(const char* name) const override {
    const auto* list = Find<Numbers>(name);
    return list ? floats_.emplace_back(list->begin(), list->end()) : std::span<const float>();
  }
  std::optional<TensorView> Tensor(const char* name) const override {
    if (const auto* modes = Find<Integers>(name)) {
      modes_.assign(modes->begin(), modes->end());
      return TensorView{DType::kUint8, {std::ssize(modes_)}, modes_.data()};
    }
    if (!Find<Numbers>(name)) return std::nullopt;
    const std::span<const float> floats = Floats(name);
    return TensorView{DType::kFloat32, {std::ssize(floats)}, floats.data()};
  }

 private:
  template <class T>
  const T* Find(const char* name) const {
    const auto found = entries_.find(name);
    return found == entries_.end() ? nullptr : std::get_if<T>(&found->second);
  }
  template <class T>
  std::optional<T> Copy(const char* name) const {
    const T* value = Find<T>(name);
    return value ? std::optional(*value) : std::nullopt;
  }

  AttributeMap entries_;
  mutable std::list<std::vector<float>> floats_;
  mutable std::vector<uint8_t> modes_;
};

Verdict Judge(std::string_view op_type, AttributeMap attributes, const NodeSetting& setting = {}) {
  return JudgeNode(op_type, Written(std::move(attributes)), setting);
}

AttributeMap StumpNode() { return WriteRegressor(Stump(Mode::kLeq, {0}), {}); }

AttributeMap TwoClassNode(const Numbers& weights) {
  AttributeMap node = StumpNode();
  for (const std::string list : {"treeids", "nodeids", "ids"}) {
    node["class_" + list] = node["target_" + list];
  }
  node["class_weights"] = weights;
  node["classlabels_strings"] = std::vector<std::string_view>{"no", "yes"};
  return node;
}

TEST_CASE("both operators read back what was written") {
  for (uint32_t seed = 0; seed < 10; ++seed) {
    ForestMaker maker({.form = seed % 2 ? Recipe::kShared : Recipe::kRandom, .outputs = 3}, seed);
    Forest forest = maker.forest();
    for (Split& split : forest.splits) {
      if (split.mode == Mode::kRanges) split.mode = Mode::kMember;
    }
    const OnnxHead head{.averages = seed % 3 == 0};
    const Numbers cells = maker.Cells<double>(50 * CountFeatures(forest));
    const Matrix rows = RowsOf(cells, CountFeatures(forest));
    const Numbers expected = Predict(BuildModel(forest, head), rows).scores;
    CHECK(
        Predict(Judge("TreeEnsembleRegressor", WriteRegressor(forest, head)).model, rows).scores ==
        expected);
    CHECK(Predict(Judge("TreeEnsemble", WriteEnsemble(forest, head)).model, rows).scores ==
          expected);
  }
}

TEST_CASE("a node is replaced, corrected or left") {
  CHECK(Judge("TreeEnsembleRegressor", StumpNode()).outcome == Outcome::kReplaced);

  const Verdict margin = Judge("TreeEnsembleClassifier", TwoClassNode({-1, 2}));
  CHECK(margin.outcome == Outcome::kReplaced);
  CHECK(ScoresOf(margin.model, {1}) == Numbers{-2, 2});

  const Verdict share = Judge("TreeEnsembleClassifier", TwoClassNode({0.25, 1}));
  CHECK(share.outcome == Outcome::kCorrected);
  CHECK(ScoresOf(share.model, {0}) == Numbers{0.75, 0.25});
  CHECK(Judge("TreeEnsembleClassifier", TwoClassNode({0.25, 1}), {.allows_corrections = false})
            .outcome == Outcome::kLeft);

  AttributeMap disputed = StumpNode();
  disputed["post_transform"] = std::string("LOGISTIC");
  const Verdict left = Judge("TreeEnsembleRegressor", disputed);
  CHECK(left.outcome == Outcome::kLeft);
  CHECK(left.why_left == "a transform on one column, which ONNX Runtime skips");
}

TEST_CASE("a verdict says why stock cannot run a node") {
  const auto reason = [](const NodeSetting& setting) {
    return Judge("TreeEnsembleRegressor", StumpNode(), setting).stock_cannot_run;
  };
  CHECK(reason({}).empty());
  CHECK(reason({.input_type = DType::kInt64}) == "it refuses integer inputs to this operator");
  CHECK(reason({.expects_float64_scores = true}) == "it refuses float64 scores from this operator");
}

TEST_CASE("a malformed node is refused with the cause") {
  const auto read_with = [](const char* name, const AttributeValue& value) {
    AttributeMap node = StumpNode();
    node[name] = value;
    return Judge("TreeEnsembleRegressor", node);
  };
  CHECK_FAILS(read_with("nodes_truenodeids", Integers{7, 0, 0}), "has the child 7");
  CHECK_FAILS(read_with("nodes_truenodeids", Integers{0, 0, 0}), "node 0 of tree 0 is its own");
  CHECK_FAILS(read_with("nodes_featureids", Integers{-1, 0, 0}), "the feature id -1");
  CHECK_FAILS(read_with("nodes_values", Numbers{0}), "nodes_values has 1 entries");
  CHECK_FAILS(read_with("target_ids", Integers{0, 1}), "votes for target 1");
}

}  // namespace
}  // namespace ortboost::trees
