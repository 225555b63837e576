// CatBoost rounds its input to float32 and goes right if x > border. It sums in float64, and then
// multiplies by a scale and adds a bias.
#include "trees/trainers/catboost.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "trees/trainers/forest_builder.h"
#include "trees/trainers/head_builder.h"
#include "trees/trainers/text.h"

namespace ortboost::trees {
namespace {

using Test = ForestBuilder::Test;
using Node = ForestBuilder::Node;

// Each CTR has a rank for each key of its table, so a short file could ask for any number of them.
constexpr size_t kMaxRanksPerByte = 64;

// Finds features by CatBoost's numbers for them. Dropping unused features leaves gaps in those.
class Features {
 public:
  explicit Features(std::span<const CatboostModel::Feature> features) {
    for (const CatboostModel::Feature& feature : features) by_index_[feature.index] = &feature;
  }

  const CatboostModel::Feature& operator[](uint32_t index) const {
    const auto found = by_index_.find(index);
    Require(found != by_index_.end(), "it uses feature ", index, ", which it does not list");
    return *found->second;
  }

 private:
  std::map<uint32_t, const CatboostModel::Feature*> by_index_;
};

std::vector<InputColumn> MakeInputs(const CatboostModel& model) {
  std::vector<InputColumn> inputs;
  const auto add = [&](const CatboostModel::Feature& feature) -> InputColumn& {
    if (feature.column >= kMaxFileColumns) {
      Refuse("it has over ", WithSeparators(kMaxFileColumns), " features");
    }
    inputs.resize(std::max(inputs.size(), size_t{feature.column} + 1));
    inputs[feature.column].name = feature.name;
    return inputs[feature.column];
  };
  for (const CatboostModel::Feature& feature : model.numbers) add(feature);
  for (const CatboostModel::Feature& feature : model.categories) {
    InputColumn& column = add(feature);
    column.kind = ColumnKind::kHashedCategory;
    column.refuses_missing = true;
    column.on_unknown = OnUnknown::kNextCode;
  }
  Require(!inputs.empty(), "it has no features");
  return inputs;
}

// A CTR for one key, in CatBoost's own arithmetic. `running` has the running sums of the key's
// counts, from 0 on.
float ValueOf(const CatboostModel::Ctr& ctr, const CatboostModel::Table& table,
              std::span<const double> counts, std::span<const double> running) {
  using enum CatboostModel::Statistic;
  double good = counts[0], total = running.back();
  if (table.statistic == kBorders) {
    good = total - running[ctr.target_border + 1];
  } else if (table.statistic == kBuckets) {
    good = counts[ctr.target_border];
  } else {
    const bool is_mean =
        table.statistic == kBinarizedTargetMeanValue || table.statistic == kFloatTargetMeanValue;
    total = is_mean ? counts.back() : table.counter_denominator;
  }
  const float ratio = (float(good) + ctr.prior_numerator) / (float(total) + ctr.prior_denominator);
  return (ratio + ctr.shift) * ctr.scale;
}

// Turns all CTRs of one combination into a Counter, so that a row needs one look-up for them.
class RankWriter {
 public:
  // `ctrs` index those of the model, and become the counter's features in that order.
  RankWriter(const CatboostModel& model, std::span<const size_t> ctrs, Counter& counter)
      : model_(model), ctrs_(ctrs), counter_(counter) {
    counter.features = uint32_t(ctrs.size());
    for (size_t feature = 0; feature < ctrs.size(); ++feature) {
      const CatboostModel::Ctr& ctr = model.ctrs[ctrs[feature]];
      const CatboostModel::Table& table = model.tables[ctr.table];
      const bool by_class = table.statistic <= CatboostModel::Statistic::kBuckets;
      Require(table.width > (by_class ? ctr.target_border : 0) && table.width <= model.file_bytes,
              "a CTR does not fit its table");
      Require(ctr.borders.size() <= UINT16_MAX && std::ranges::is_sorted(ctr.borders),
              "a CTR's borders are too many, or out of order");
      features_of_table_[ctr.table].push_back(feature);
    }
  }

  // `budget` is how many more ranks the model may have.
  void Write(size_t& budget) {
    std::vector<Entry> entries;
    for (const auto& [table, features] : features_of_table_) {
      const std::vector<uint64_t>& keys = model_.tables[table].keys;
      for (uint32_t row = 0; row < keys.size(); ++row) {
        entries.push_back({keys[row], uint32_t(table), row});
      }
    }
    entries = SortedByKey(entries);
    for (const Entry& entry : entries) {
      if (counter_.keys.empty() || counter_.keys.back() != entry.key) {
        counter_.keys.push_back(entry.key);
      }
    }
    const size_t width = ctrs_.size(), ranks = (counter_.keys.size() + 1) * width;
    if (ranks > budget) Refuse("its CTRs have over ", kMaxRanksPerByte, " values for each byte");
    budget -= ranks;

    // A key that a table lacks has counts of zero there.
    std::vector<uint16_t> unseen(width);
    for (const auto& [table, features] : features_of_table_) {
      WriteRanks(table, std::vector<double>(model_.tables[table].width), unseen.data());
    }
    counter_.ranks.reserve(ranks);
    while (counter_.ranks.size() < ranks) {
      counter_.ranks.insert(counter_.ranks.end(), unseen.begin(), unseen.end());
    }
    size_t position = 0;
    for (const Entry& entry : entries) {
      if (counter_.keys[position] != entry.key) ++position;
      const CatboostModel::Table& table = model_.tables[entry.table];
      WriteRanks(entry.table, std::span(table.counts).subspan(entry.row * table.width, table.width),
                 &counter_.ranks[position * width]);
    }
  }

 private:
  struct Entry {
    uint64_t key;
    uint32_t table, row;
  };

  // Keys are hashes, so dealing them into buckets by their top bits leaves little to compare.
  static std::vector<Entry> SortedByKey(const std::vector<Entry>& entries) {
    const int shift = std::countl_zero(uint64_t{entries.size() | 1});
    std::vector<uint32_t> ends((size_t{1} << (64 - shift)) + 1);
    for (const Entry& entry : entries) ++ends[(entry.key >> shift) + 1];
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    std::vector<Entry> sorted(entries.size());
    for (const Entry& entry : entries) sorted[ends[entry.key >> shift]++] = entry;
    size_t start = 0;
    for (const size_t end : ends) {
      const std::span bucket = std::span(sorted).first(end).subspan(std::exchange(start, end));
      if (bucket.size() > 1) std::ranges::sort(bucket, {}, &Entry::key);
    }
    return sorted;
  }

  // A rank is the number of borders that a CTR is above.
  void WriteRanks(size_t table, std::span<const double> counts, uint16_t* ranks) {
    running_.resize(counts.size() + 1);
    std::partial_sum(counts.begin(), counts.end(), running_.begin() + 1);
    for (const size_t feature : features_of_table_[table]) {
      const CatboostModel::Ctr& ctr = model_.ctrs[ctrs_[feature]];
      const float value = ValueOf(ctr, model_.tables[table], counts, running_);
      ranks[feature] = uint16_t(std::ranges::lower_bound(ctr.borders, value) - ctr.borders.begin());
    }
  }

  const CatboostModel& model_;
  std::span<const size_t> ctrs_;
  Counter& counter_;
  std::map<size_t, std::vector<size_t>> features_of_table_;
  std::vector<double> running_;
};

// Makes the columns, and a test of ours for each of CatBoost's.
class FeatureConverter {
 public:
  FeatureConverter(const CatboostModel& model, Columns& columns)
      : model_(model), columns_(columns), numbers_(model.numbers), categories_(model.categories) {
    columns.inputs = MakeInputs(model);
    AddNumberTests();
    AddOneHotTests();
    AddCtrTests();
  }

  const Test& TestAt(uint32_t index) const {
    Require(index < tests_.size(), "a split uses test ", index, " of ", tests_.size());
    return tests_[index];
  }

  // The players that stand for several columns.
  const Lists<uint32_t>& combinations() const { return combinations_; }

 private:
  void AddNumberTests() {
    for (const CatboostModel::Feature& feature : model_.numbers) {
      const Side missing = feature.missing_passes ? Side::kRight : Side::kLeft;
      for (const float border : feature.borders) {
        Require(!std::isnan(border), "a border is NaN");
        tests_.push_back(
            ForestBuilder::Threshold(feature.column, Mode::kLeq, border, Side::kLeft, missing));
      }
    }
  }

  void AddOneHotTests() {
    for (const CatboostModel::OneHot& one_hot : model_.one_hots) {
      const uint32_t column = categories_[one_hot.feature].column;
      std::vector<int32_t>& known = columns_.inputs[column].hashes;
      for (const int32_t hash : one_hot.hashes) {
        const auto code = double(known.size());
        known.push_back(hash);
        tests_.push_back(
            ForestBuilder::Threshold(column, Mode::kEq, code, Side::kRight, Side::kLeft));
      }
    }
  }

  void AddCtrTests() {
    const std::vector<CatboostModel::Ctr>& ctrs = model_.ctrs;
    std::map<CatboostModel::Combination, std::vector<size_t>> by_combination;
    std::vector<std::vector<size_t>*> group_of_table(model_.tables.size());
    for (size_t i = 0; i < ctrs.size(); ++i) {
      auto& group = group_of_table[ctrs[i].table];
      if (!group) group = &by_combination[model_.tables[ctrs[i].table].combination];
      group->push_back(i);
    }
    std::vector<uint32_t> features(ctrs.size()), players(ctrs.size());
    auto next_feature = uint32_t(columns_.inputs.size());
    size_t budget = kMaxRanksPerByte * model_.file_bytes;
    for (const auto& [combination, group] : by_combination) {
      Counter& counter = columns_.counters.emplace_back(CounterOf(combination));
      RankWriter(model_, group, counter).Write(budget);
      const uint32_t player = PlayerOf(counter.categories);
      for (const size_t i : group) {
        features[i] = next_feature++;
        players[i] = player;
      }
    }
    for (size_t i = 0; i < ctrs.size(); ++i) {
      for (size_t border = 0; border < ctrs[i].borders.size(); ++border) {
        tests_.push_back(ForestBuilder::Threshold(features[i], Mode::kLeq, double(border),
                                                  Side::kLeft, Side::kLeft));
        tests_.back().player = players[i];
      }
    }
  }

  Counter CounterOf(const CatboostModel::Combination& combination) const {
    Counter counter;
    for (const uint32_t index : combination.categories) {
      counter.categories.push_back(categories_[index].column);
    }
    for (const auto& [index, border] : combination.number_tests) {
      counter.number_tests.push_back(
          {numbers_[index].column, border, numbers_[index].missing_passes});
    }
    for (const auto& [index, hash] : combination.hash_tests) {
      counter.hash_tests.push_back({categories_[index].column, hash});
    }
    return counter;
  }

  // CatBoost's SHAP values credit only the categories of a combination, and not its tests.
  uint32_t PlayerOf(std::vector<uint32_t> columns) {
    Require(!columns.empty(), "a CTR has no categories");
    if (columns.size() == 1) return columns[0];
    std::ranges::sort(columns);
    const auto [found, is_new] =
        players_.emplace(columns, columns_.inputs.size() + combinations_.size());
    if (is_new) combinations_.Append(columns);
    return found->second;
  }

  const CatboostModel& model_;
  Columns& columns_;
  const Features numbers_, categories_;
  std::vector<Test> tests_;
  Lists<uint32_t> combinations_;
  std::map<std::vector<uint32_t>, uint32_t> players_;
};

// Adds the trees to a builder. The methods for nodes are those that ForestBuilder::AddTree takes.
class TreeConverter {
 public:
  TreeConverter(const CatboostModel& model, const FeatureConverter& features,
                ForestBuilder& builder)
      : model_(model),
        features_(features),
        builder_(builder),
        leaves_(model.leaf_values.size() / model.outputs),
        unread_leaves_(leaves_) {
    builder.Reserve(leaves_, leaves_, model.leaf_values.size());
  }

  // Each test in turn joins neighbouring subtrees, so the last is the root, as it is in CatBoost's
  // SHAP values.
  void AddSymmetricTree(std::span<const uint32_t> tests) {
    Require(tests.size() < 32 && size_t{1} << tests.size() <= unread_leaves_,
            "a tree lacks values for its leaves");
    size_t width = size_t{1} << tests.size();
    level_.resize(width);
    for (size_t i = 0; i < width; ++i) level_[i] = AddLeaf(LeafRef(first_leaf_ + i));
    first_leaf_ += width;
    for (const uint32_t index : tests) {
      const Test& test = features_.TestAt(index);
      width /= 2;
      for (size_t i = 0; i < width; ++i) level_[i] = Join(test, level_[2 * i], level_[2 * i + 1]);
    }
    builder_.AddRoot(level_[0]);
  }

  void AddOtherTree(NodeRef root) { first_leaf_ += builder_.AddTree(*this, root, leaves_) + 1; }

  static bool IsLeafAt(NodeRef node) { return IsLeaf(node); }
  NodeRef LeftOf(NodeRef node) const { return model_.nodes[node].left; }
  NodeRef RightOf(NodeRef node) const { return model_.nodes[node].right; }

  Node AddLeaf(NodeRef node) {
    const size_t leaf = LeafIndex(node), outputs = model_.outputs;
    Require(leaf < leaves_ && unread_leaves_-- > 0, "a tree lacks values for its leaves");
    const double cover = model_.leaf_weights.size() == leaves_ ? model_.leaf_weights[leaf] : NAN;
    return builder_.AddLeaf(uint32_t(leaf - first_leaf_), cover, 0,
                            std::span(model_.leaf_values).subspan(leaf * outputs, outputs));
  }

  Node AddSplit(NodeRef node, const Node& left, const Node& right) {
    return Join(features_.TestAt(model_.nodes[node].test), left, right);
  }

 private:
  Node Join(const Test& test, const Node& left, const Node& right) {
    return builder_.AddSplit(test, left.cover + right.cover, left, right);
  }

  const CatboostModel& model_;
  const FeatureConverter& features_;
  ForestBuilder& builder_;
  const size_t leaves_;
  size_t unread_leaves_;
  size_t first_leaf_ = 0;  // Of the tree that is being added.
  std::vector<Node> level_;
};

void ApplyScaleAndBias(const CatboostModel& model, HeadBuilder& head) {
  if (model.scale != 1) head.Apply(Operation::kMultiply, {model.scale});
  if (std::ranges::any_of(model.biases, [](double bias) { return bias != 0; })) {
    head.Apply(Operation::kAdd, model.biases);
  }
}

// Gives the classes that training never saw a margin of minus infinity. Returns all classes.
Classes PlaceClasses(const CatboostModel& model, HeadBuilder& head) {
  if (!model.classes) return NumberedClasses(model.outputs);
  const bool has_names = !model.classes->labels.empty();
  const std::vector<double>& positions = model.class_of_outputs;
  Require(positions.size() == model.outputs, "its classes do not fit its outputs");
  Classes classes = has_names ? *model.classes : NumberedClasses(model.class_count);
  if (classes.labels.empty()) {  // Old files have the labels themselves in place of positions.
    for (const double label : positions)
      classes.labels.push_back(ToIndex(label, INT32_MAX, "a label"));
    return classes;
  }
  std::vector<double> constants(classes.labels.size(), -HUGE_VAL);
  std::vector<Contribution> contributions;
  for (uint32_t output = 0; output < model.outputs; ++output) {
    const uint32_t position = ToIndex(positions[output], constants.size(), "an output's class");
    constants[position] = 0;
    contributions.push_back({position, output, 1});
  }
  const auto moves = [](const Contribution& part) { return part.to != part.from; };
  if (constants.size() != model.outputs || std::ranges::any_of(contributions, moves)) {
    head.Combine(constants, contributions);
  }
  return classes;
}

Prediction AddClassifierSteps(const CatboostModel& model, HeadBuilder& head) {
  const bool is_multilabel = model.loss == "MultiLogloss" || model.loss == "MultiCrossEntropy";
  if (model.outputs > 1 && !is_multilabel) {
    const Classes classes = PlaceClasses(model, head);
    head.MarkMargins();
    head.LabelLargest(classes);
    head.Apply(model.loss == "MultiClassOneVsAll" ? Operation::kSigmoid : Operation::kSoftmax);
    return Prediction::kLabelsAsColumn;
  }
  // The names of a multilabel model are those of its outputs.
  const bool has_labels = !is_multilabel && model.classes && !model.classes->labels.empty();
  const double threshold = -std::log(1 / model.probability_threshold - 1);
  head.LabelEachAbove(threshold, has_labels ? *model.classes : NumberedClasses(2));
  head.Apply(Operation::kSigmoid);
  if (model.outputs == 1) head.MakeTwoClasses();
  return Prediction::kLabels;
}

void ApplyRegressionLink(const CatboostModel& model, HeadBuilder& head) {
  if (model.loss == "Poisson" || model.loss == "Tweedie") head.Apply(Operation::kExp);
  if (model.loss == "RMSEWithUncertainty") {  // The second output is half the log of the variance.
    head.Apply(Operation::kMultiply, {2}, 1);
    head.Apply(Operation::kExp, {}, 1);
  }
}

bool LossHasClasses(std::string_view loss) {
  constexpr std::string_view kLosses[] = {
      "CrossEntropy",      "Focal",       "Logloss", "MultiClass", "MultiClassOneVsAll",
      "MultiCrossEntropy", "MultiLogloss"};
  return std::ranges::count(kLosses, loss) > 0;
}

// A file predicts as the CatBoostClassifier or the CatBoostRegressor that suits its loss. The plain
// class gives margins.
void AddHead(const CatboostModel& model, Wrapper wrapper, ModelParts& parts) {
  HeadBuilder head(parts, model.outputs, Precision::kFloat64);
  ApplyScaleAndBias(model, head);
  head.MarkExplained();
  head.MarkMargins();
  if (wrapper == Wrapper::kClassifier || LossHasClasses(model.loss)) {
    const Prediction labels = AddClassifierSteps(model, head);
    const bool gives_labels = wrapper == Wrapper::kClassifier || wrapper == Wrapper::kAsFileSays;
    return head.Finish(gives_labels ? labels : Prediction::kMargins);
  }
  // CatBoostRegressor looks for its loss among the parameters.
  if (wrapper != Wrapper::kBooster && model.has_parameters) ApplyRegressionLink(model, head);
  head.Finish(Prediction::kScores);
}

}  // namespace

ModelParts ConvertCatboost(const CatboostModel& model, const ReadOptions& options) {
  Require(model.outputs <= kMaxOutputs, "it has ", model.outputs, " outputs");
  ModelParts parts{.notes = {{"trainer", "catboost"},
                             {"version", model.version},
                             {"default_dtype", "float32"},
                             {"sparse_absent", "zero"}}};
  const FeatureConverter features(model, parts.columns);
  ForestBuilder builder(model.outputs,
                        {Precision::kFloat32, Precision::kFloat32, Precision::kFloat64});
  TreeConverter trees(model, features, builder);
  for (size_t i = 0; i < model.symmetric_trees.size(); ++i) {
    trees.AddSymmetricTree(model.symmetric_trees[i]);
  }
  for (const NodeRef root : model.roots) trees.AddOtherTree(root);
  parts.forests.push_back(builder.Finish(parts.columns.inputs.size(), features.combinations()));
  AddHead(model, options.wrapper, parts);
  return parts;
}

}  // namespace ortboost::trees
