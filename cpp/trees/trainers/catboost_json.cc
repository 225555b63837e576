// CatBoost's JSON format, and the metadata that its binary format also holds as JSON.
#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <map>
#include <set>

#include "trees/trainers/catboost.h"
#include "trees/trainers/document.h"
#include "trees/trainers/text.h"

namespace ortboost::trees {
namespace {

uint32_t IndexOf(const Value& object, std::string_view key) {
  return ToIndex(object[key].Number(), kMaxNodes, key);
}

int32_t ToHash(double number) {
  return int32_t(ToIndex(number < 0 ? number + 0x1p32 : number, size_t{1} << 32, "a hash"));
}

std::vector<float> BordersOf(const Value& feature) {
  const std::span<const double> borders = feature.NumbersOf("borders");
  return {borders.begin(), borders.end()};
}

std::string ToDecimal(double number) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr};
}

Classes ReadClasses(const Value& names, std::string_view type) {
  Classes classes;
  if (!names.IsNumbers()) {
    classes.type = LabelType::kText;
    for (const Value& name : names.Items()) classes.names.emplace_back(name.Text());
  } else if (type == "Float") {
    classes.type = LabelType::kReal;
    for (const double name : names.Numbers()) classes.names.push_back(ToDecimal(name));
  } else {
    classes.type = type == "Boolean" ? LabelType::kBoolean : LabelType::kInteger;
    for (const double name : names.Numbers()) {
      Require(std::abs(name) < 0x1p63, "the label ", name, " is out of range");
      classes.labels.push_back(int64_t(name));
    }
  }
  for (size_t i = 0; i < classes.names.size(); ++i) classes.labels.push_back(int64_t(i));
  return classes;
}

bool IsJsonInfo(std::string_view key) {
  return key == "params" || key == "loss_function" || key == "class_params" ||
         key == "multiclass_params";
}

void ReadJsonInfo(std::string_view key, const Value& value, CatboostModel& model) {
  if (key == "params") {
    if (const std::optional loss = value.Find("loss_function")) {
      model.loss = loss->TextOf("type");
      model.has_parameters = true;
    }
  } else if (key == "loss_function") {  // A sum of models has this in place of the parameters.
    if (model.loss.empty()) model.loss = value.TextOf("type");
  } else {
    model.classes = ReadClasses(value["class_names"], value.TextOf("class_label_type"));
    model.class_count = ToIndex(value["classes_count"].Number(), kMaxOutputs, "classes_count");
    const std::span<const double> positions = value["class_to_label"].Numbers();
    model.class_of_outputs.assign(positions.begin(), positions.end());
  }
}

CatboostModel::Feature ReadFeature(const Value& feature) {
  const std::string_view name = feature.TextOf("feature_id");
  return {IndexOf(feature, "feature_index"), IndexOf(feature, "flat_feature_index"),
          std::string(name.empty() ? feature.TextOf("feature_name") : name)};
}

void ReadFeatures(const Value& features, CatboostModel& model) {
  for (const Value& entry : features.ItemsOf("float_features")) {
    CatboostModel::Feature& feature = model.numbers.emplace_back(ReadFeature(entry));
    feature.borders = BordersOf(entry);
    feature.missing_passes =
        entry["has_nans"].Number() != 0 && entry.TextOf("nan_value_treatment") == "AsTrue";
  }
  for (const Value& entry : features.ItemsOf("categorical_features")) {
    model.categories.push_back(ReadFeature(entry));
    CatboostModel::OneHot one_hot{model.categories.back().index, {}};
    for (const double hash : entry.NumbersOf("values")) one_hot.hashes.push_back(ToHash(hash));
    if (!one_hot.hashes.empty()) model.one_hots.push_back(std::move(one_hot));
  }
}

CatboostModel::Combination ReadCombination(const Value& elements) {
  CatboostModel::Combination combination;
  for (const Value& element : elements.Items()) {
    const std::string_view kind = element["combination_element"].Text();
    if (kind == "cat_feature_value") {
      combination.categories.push_back(IndexOf(element, "cat_feature_index"));
    } else if (kind == "float_feature") {
      combination.number_tests.emplace_back(IndexOf(element, "float_feature_index"),
                                            float(element["border"].Number()));
    } else if (kind == "cat_feature_exact_value") {
      combination.hash_tests.emplace_back(IndexOf(element, "cat_feature_index"),
                                          ToHash(element["value"].Number()));
    } else {
      Refuse("CatBoost's combination element '", Printable(kind), "' is not supported");
    }
  }
  return combination;
}

CatboostModel::Statistic ReadStatistic(std::string_view name) {
  constexpr std::array<std::string_view, 6> kNames = {
      "Borders", "Buckets",    "BinarizedTargetMeanValue", "FloatTargetMeanValue",
      "Counter", "FeatureFreq"};
  const auto position = size_t(std::ranges::find(kNames, name) - kNames.begin());
  if (position == kNames.size()) {
    Refuse("CatBoost's type of CTR '", Printable(name), "' is not supported");
  }
  return CatboostModel::Statistic(position);
}

// `hash_map` is a run of records. Each is a key in decimal, and then its counts.
CatboostModel::Table ReadTable(const Value& ctr, const Value& data) {
  CatboostModel::Table table{ReadCombination(ctr["elements"]),
                             ReadStatistic(ctr["ctr_type"].Text()),
                             data["counter_denominator"].Number()};
  const std::vector<Value> items = data["hash_map"].Items();
  const size_t stride = IndexOf(data, "hash_stride");
  Require(stride >= 2 && items.size() % stride == 0, "a hash_map does not fit its hash_stride");
  table.width = stride - 1;
  for (size_t record = 0; record < items.size(); record += stride) {
    const uint64_t key = ParseUnsigned(items[record].Text());
    if (key == CatboostModel::Table::kNoKey) continue;
    table.keys.push_back(key);
    for (size_t i = 1; i < stride; ++i) table.counts.push_back(items[record + i].Number());
  }
  return table;
}

// Whether training can have made several tables for one combination and one type of CTR: one for
// each target, or for each time that the parameters list the type.
bool MayHaveTwinTables(const Value& root, std::string_view loss) {
  if (loss.starts_with("MultiRMSE") || loss == "MultiLogloss" || loss == "MultiCrossEntropy" ||
      loss == "SurvivalAft") {
    return true;
  }
  std::optional<Value> options = root;
  for (const std::string_view key : {"model_info", "params", "cat_feature_params"}) {
    if (options) options = options->IsText() ? std::nullopt : options->Find(key);
  }
  if (!options) return false;
  std::vector<Value> lists = options->ItemsOf("per_feature_ctrs");
  lists.insert(lists.end(), {(*options)["simple_ctrs"], (*options)["combinations_ctrs"]});
  for (const Value& list : lists) {
    std::set<std::string_view> types;
    for (const Value& ctr : list.Items()) {
      if (!types.insert(ctr["ctr_type"].Text()).second) return true;
    }
  }
  return false;
}

// JSON names a table by its combination and its type alone, so it keeps only one of such twins.
// CatBoost itself then reads it wrongly.
void RefuseLostTables(const Value& root, const CatboostModel& model) {
  const bool may_have_twins = MayHaveTwinTables(root, model.loss);
  std::set<std::array<uint32_t, 6>> seen;
  for (const CatboostModel::Ctr& ctr : model.ctrs) {
    const auto bits = [](float number) { return std::bit_cast<uint32_t>(number); };
    std::array identity = {uint32_t(ctr.table),       ctr.target_border,
                           bits(ctr.prior_numerator), bits(ctr.prior_denominator),
                           bits(ctr.shift),           bits(ctr.scale)};
    const bool needs_target =
        model.tables[ctr.table].statistic < CatboostModel::Statistic::kCounter;
    if (may_have_twins && needs_target) identity = {uint32_t(ctr.table)};
    if (!seen.insert(identity).second) {
      Refuse(
          "CatBoost's JSON cannot tell apart the CTRs of several targets, or those of one type "
          "that is listed twice. Save the model as .cbm");
    }
  }
}

void ReadCtrs(const Value& root, CatboostModel& model) {
  std::map<std::string_view, Value> data;
  for (const Value& table : root.ItemsOf("ctr_data")) data.emplace(table.key(), table);
  std::map<std::string_view, size_t> tables;
  for (const Value& ctr : root["features_info"].ItemsOf("ctrs")) {
    const std::string_view identifier = ctr["identifier"].Text();
    const auto [table, is_new] = tables.emplace(identifier, model.tables.size());
    if (is_new) {
      const auto found = data.find(identifier);
      Require(found != data.end(), "it lacks the table of a CTR");
      model.tables.push_back(ReadTable(ctr, found->second));
    }
    const auto real = [&](std::string_view key) { return float(ctr[key].Number()); };
    model.ctrs.push_back({table->second, IndexOf(ctr, "target_border_idx"), real("prior_numerator"),
                          real("prior_denomerator"),  // The misspelling is CatBoost's.
                          real("shift"), real("scale"), BordersOf(ctr)});
  }
}

void AppendLeaves(std::span<const double> values, size_t leaves, CatboostModel& model) {
  if (model.outputs == 0) model.outputs = uint32_t(values.size() / leaves);
  Require(model.outputs > 0 && values.size() == leaves * model.outputs,
          "a tree has the wrong number of leaf values");
  model.leaf_values.insert(model.leaf_values.end(), values.begin(), values.end());
}

void ReadSymmetricTree(const Value& tree, CatboostModel& model) {
  const std::vector<Value> splits = tree.ItemsOf("splits");
  for (const Value& split : splits) {
    model.symmetric_trees.items.push_back(IndexOf(split, "split_index"));
  }
  model.symmetric_trees.Close();
  const size_t depth = ToIndex(double(splits.size()), 31, "the depth of a tree");
  AppendLeaves(tree["leaf_values"].Numbers(), size_t{1} << depth, model);
  const std::span<const double> weights = tree.NumbersOf("leaf_weights");
  model.leaf_weights.insert(model.leaf_weights.end(), weights.begin(), weights.end());
}

// The document's limit on nesting bounds this recursion.
NodeRef ReadSubtree(const Value& node, CatboostModel& model) {
  if (const std::optional<Value> value = node.Find("value")) {
    const double single = value->IsNumber() ? value->Number() : 0;
    AppendLeaves(value->IsNumber() ? std::span(&single, 1) : value->Numbers(), 1, model);
    if (const std::optional weight = node.Find("weight")) {
      model.leaf_weights.push_back(weight->Number());
    }
    return LeafRef(model.leaf_values.size() / model.outputs - 1);
  }
  const size_t index = model.nodes.size();
  model.nodes.emplace_back();
  const NodeRef left = ReadSubtree(node["left"], model);
  const NodeRef right = ReadSubtree(node["right"], model);
  model.nodes[index] = {IndexOf(node["split"], "split_index"), left, right};
  return NodeRef(index);
}

// It is [scale, [biases]], or in older files [scale, bias].
void ReadScaleAndBias(const Value& pair, CatboostModel& model) {
  const size_t size = pair.IsNumbers() ? pair.Numbers().size() : pair.Items().size();
  Require(size == 2, "its scale_and_bias is not a pair");
  model.scale = pair.IsNumbers() ? pair.Numbers()[0] : pair.Items()[0].Number();
  const std::span biases = pair.IsNumbers() ? pair.Numbers().last(1) : pair.Items()[1].Numbers();
  model.biases.assign(biases.begin(), biases.end());
}

}  // namespace

void ReadCatboostInfo(std::string_view key, std::string_view text, CatboostModel& model) {
  constexpr std::string_view kTag = "tags/v";
  if (IsJsonInfo(key)) {
    const Document document = Document::FromJson(text);
    ReadJsonInfo(key, document.root(), model);
  } else if (key == "binclass_probability_threshold") {
    model.probability_threshold = ParseNumber(text);
  } else if (const size_t tag = text.find(kTag);
             key == "catboost_version_info" && tag != text.npos) {
    text.remove_prefix(tag + kTag.size());
    model.version = Printable(Trim(TakeUntil(text, '\n')));
  }
}

CatboostModel ReadCatboostJson(std::string_view text) {
  const Document document = Document::FromJson(text);
  const Value root = document.root();
  CatboostModel model;
  model.file_bytes = text.size();
  for (const Value& info : root.ItemsOf("model_info")) {
    if (info.IsText()) {
      ReadCatboostInfo(info.key(), info.Text(), model);
    } else if (IsJsonInfo(info.key())) {
      ReadJsonInfo(info.key(), info, model);
    }
  }
  ReadFeatures(root["features_info"], model);
  ReadCtrs(root, model);
  if (!model.ctrs.empty()) RefuseLostTables(root, model);
  if (const std::optional<Value> trees = root.Find("oblivious_trees")) {
    for (const Value& tree : trees->Items()) ReadSymmetricTree(tree, model);
  } else {
    for (const Value& tree : root["trees"].Items()) model.roots.push_back(ReadSubtree(tree, model));
  }
  if (const std::optional<Value> pair = root.Find("scale_and_bias")) ReadScaleAndBias(*pair, model);
  if (model.outputs == 0) model.outputs = std::max<uint32_t>(model.biases.size(), 1);
  return model;
}

}  // namespace ortboost::trees
