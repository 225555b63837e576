// XGBoost rounds its input to float32, goes left if x < threshold, and sums in float32: first the
// base margin, and then the trees in order.
#include "trees/trainers/xgboost.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "trees/trainers/forest_builder.h"
#include "trees/trainers/head_builder.h"
#include "trees/trainers/text.h"

namespace ortboost::trees {
namespace {

using Version = std::array<uint32_t, 3>;

constexpr float kEpsilon = 1e-6F;  // XGBoost's.
constexpr size_t kMaxCategoryCode = size_t{1} << 24;

enum class Link : uint8_t {
  kNone,
  kSigmoid,
  kClassSigmoid,  // The same, but the results are the probabilities of classes.
  kExp,
  kHinge,
  kSoftmax,
  kLargest,
  kQuantiles,
  kExpectiles,
};

Link LinkOf(std::string_view objective) {
  using enum Link;
  constexpr std::pair<std::string_view, Link> kLinks[] = {
      {"binary:hinge", kHinge},
      {"binary:logistic", kClassSigmoid},
      {"binary:logitraw", kNone},
      {"count:poisson", kExp},
      {"multi:softmax", kLargest},
      {"multi:softprob", kSoftmax},
      {"rank:map", kNone},
      {"rank:ndcg", kNone},
      {"rank:pairwise", kNone},
      {"reg:absoluteerror", kNone},
      {"reg:expectileerror", kExpectiles},
      {"reg:gamma", kExp},
      {"reg:linear", kNone},
      {"reg:logistic", kSigmoid},
      {"reg:pseudohubererror", kNone},
      {"reg:quantileerror", kQuantiles},
      {"reg:squarederror", kNone},
      {"reg:squaredlogerror", kNone},
      {"reg:tweedie", kExp},
      {"survival:aft", kExp},
      {"survival:cox", kExp},
  };
  for (const auto& [name, link] : kLinks) {
    if (name == objective) return link;
  }
  Refuse("XGBoost's objective '", Printable(objective), "' is not supported");
}

// XGBoost writes its parameters as texts. One that is absent is 0.
uint32_t CountOf(const Value& parameters, std::string_view key, size_t most) {
  const std::string_view text = parameters.TextOf(key);
  const uint64_t count = text.empty() ? 0 : ParseUnsigned(text);
  if (count > most) Refuse("its ", key, " is ", count, ", but the limit is ", WithSeparators(most));
  return uint32_t(count);
}

// What the parts of the reader share.
struct Settings {
  Version version;
  Link link;
  uint32_t columns, outputs;
  Wrapper wrapper;
  float missing;
};

Version ReadVersion(const Value& root) {
  const std::span<const double> numbers = root["version"].Numbers();
  Version version{};
  Require(numbers.size() == version.size(), "its version is not three numbers");
  std::ranges::transform(numbers, version.begin(),
                         [](double number) { return ToIndex(number, 10'000, "its version"); });
  if (version < Version{1, 6, 0}) {
    Refuse("XGBoost ", version[0], ".", version[1],
           " wrote it, which is too old. Load it in XGBoost 1.6 or later, and save it again");
  }
  return version;
}

Settings ReadSettings(const Value& root, const ReadOptions& options) {
  const Value learner = root["learner"], parameters = learner["learner_model_param"];
  Settings settings{.version = ReadVersion(root),
                    .link = LinkOf(learner["objective"]["name"].Text()),
                    .columns = CountOf(parameters, "num_feature", kMaxFileColumns),
                    .outputs = std::max({CountOf(parameters, "num_class", kMaxOutputs),
                                         CountOf(parameters, "num_target", kMaxOutputs), 1U}),
                    .wrapper = options.wrapper,
                    .missing = NAN};
  Require(settings.columns > 0, "it has no features");
  // The scikit-learn wrappers leave this in their files. Before 2.0 it holds all their parameters.
  const std::string_view wrapper_json = learner["attributes"].TextOf("scikit_learn");
  if (options.wrapper == Wrapper::kAsFileSays && !wrapper_json.empty()) {
    const Document document = Document::FromJson(wrapper_json);
    const Value wrapper = document.root();
    const bool classifies =
        wrapper.TextOf("_estimator_type") == "classifier" || wrapper.Find("n_classes_");
    settings.wrapper = classifies ? Wrapper::kClassifier : Wrapper::kRegressor;
    const std::optional<Value> missing = wrapper.Find("missing");
    if (missing && missing->IsNumber()) settings.missing = float(missing->Number());
  }
  if (settings.wrapper == Wrapper::kAsFileSays) settings.wrapper = Wrapper::kBooster;
  if (options.missing) settings.missing = float(*options.missing);
  return settings;
}

// New releases have changed answers by adding a field, as 3.4 did when it moved `weight_drop`.
void RefuseUnknownFields(const Value& object, std::initializer_list<std::string_view> known,
                         const Version& version) {
  if (version < Version{3, 5, 0}) return;
  for (const Value& field : object.Items()) {
    if (std::ranges::count(known, field.key()) > 0) continue;
    Refuse("XGBoost ", version[0], ".", version[1], " wrote the unknown field '",
           Printable(field.key()), "' into it: upgrade ortboost");
  }
}

// The file holds the base as a prediction, so this undoes the link, in XGBoost's own arithmetic.
std::vector<double> ReadBaseMargins(const Value& learner, const Settings& settings) {
  std::vector<double> bases;
  ParseNumbers(learner["learner_model_param"]["base_score"].Text(), "[], ", bases,
               Precision::kFloat32);
  if (bases.size() == 1) bases.resize(settings.outputs, double{bases[0]});
  Require(bases.size() == settings.outputs, "it has ", bases.size(), " base scores for ",
          settings.outputs, " outputs");
  for (size_t i = bases.size(); i-- > 0;) {
    auto base = float(bases[i]);
    if (settings.link == Link::kSigmoid || settings.link == Link::kClassSigmoid) {
      if (settings.version >= Version{3, 2, 0}) base = std::clamp(base, kEpsilon, 1 - kEpsilon);
      base = -std::log(1 / base - 1);
    } else if (settings.link == Link::kExp) {
      base = std::log(base);
    } else if (settings.link == Link::kExpectiles && i > 0) {
      const float step = std::max(base - float(bases[i - 1]) - kEpsilon, kEpsilon);
      base = step + std::log(-std::expm1(-step));
    }
    bases[i] = base;
  }
  return bases;
}

// Returns nothing if the names are not whole. Before 3.4, XGBoost measured them in characters but
// stored them in bytes, which garbles all from the first that is not ASCII.
std::vector<std::string> ReadCategoryTexts(const Value& entry, const Version& version) {
  std::string bytes;
  for (const double byte : entry["values"].Numbers()) {
    if (byte < 0 && version < Version{3, 4, 0}) return {};
    bytes.push_back(char(ToIndex(byte < 0 ? byte + 256 : byte, 256, "a byte of a category")));
  }
  const std::span<const double> offsets = entry["offsets"].Numbers();
  std::vector<std::string> texts;
  for (size_t i = 1; i < offsets.size(); ++i) {
    const size_t end = ToIndex(offsets[i], bytes.size() + 1, "the end of a category");
    const size_t start = ToIndex(offsets[i - 1], end + 1, "the start of a category");
    if (!IsUtf8(texts.emplace_back(bytes, start, end - start))) return {};
  }
  return texts;
}

// Returns nothing if they are too large to look up.
std::vector<double> ReadCategoryNumbers(const Value& entry) {
  const std::span<const double> stored = entry["values"].Numbers();
  if (!std::ranges::all_of(stored, IsExactCategory)) return {};
  // UBJSON lacks these two types, so their upper halves come as negative numbers.
  constexpr double kUint16 = 12, kUint32 = 14;
  const double type = entry["type"].Number();
  const double wrap = type == kUint16 ? 0x1p16 : type == kUint32 ? 0x1p32 : 0;
  std::vector<double> numbers(stored.begin(), stored.end());
  for (double& number : numbers) number += number < 0 ? wrap : 0;
  return numbers;
}

Columns ReadColumns(const Value& learner, const Value& model, const Settings& settings) {
  Columns columns{.inputs = std::vector<InputColumn>(settings.columns), .counters = {}};
  const std::vector<Value> names = learner.ItemsOf("feature_names");
  const std::optional<Value> stored = model.Find("cats");
  const std::vector<Value> categories = stored ? stored->ItemsOf("enc") : std::vector<Value>();
  for (const size_t size : {names.size(), categories.size()}) {
    Require(size == 0 || size == settings.columns, "it has names or categories for ", size,
            " of its ", settings.columns, " features");
  }
  for (size_t i = 0; i < names.size(); ++i) columns.inputs[i].name = names[i].Text();
  for (size_t i = 0; i < categories.size(); ++i) {
    InputColumn& column = columns.inputs[i];
    if (categories[i].Find("offsets")) {
      column.texts = ReadCategoryTexts(categories[i], settings.version);
    } else {
      column.numbers = ReadCategoryNumbers(categories[i]);
    }
    if (column.CountCategories() == 0) continue;
    column.kind = column.texts.empty() ? ColumnKind::kNumberCategory : ColumnKind::kTextCategory;
    column.on_unknown = OnUnknown::kFail;
    column.matrix_holds_codes = true;
  }
  return columns;
}

// One tree, in the form that ForestBuilder::AddTree takes. Pruned nodes remain in its arrays.
class Tree {
 public:
  using Node = ForestBuilder::Node;

  // `output` is the tree's, unless its leaves are vectors. dart gives each tree a `weight`.
  Tree(const Value& tree, uint32_t output, float weight, const Settings& settings,
       ForestBuilder& builder)
      : settings_(settings),
        builder_(builder),
        tree_(tree),
        output_(output),
        weight_(weight),
        lefts_(tree["left_children"].Numbers()),
        rights_(PerNode("right_children")),
        features_(PerNode("split_indices")),
        conditions_(PerNode("split_conditions")),
        default_lefts_(PerNode("default_left")),
        types_(PerNode("split_type")),
        covers_(tree.NumbersOf("sum_hessian")) {
    RefuseUnknownFields(tree,
                        {"base_weights", "categories", "categories_nodes", "categories_segments",
                         "categories_sizes", "default_left", "id", "leaf_weights", "left_children",
                         "loss_changes", "parents", "right_children", "split_conditions",
                         "split_indices", "split_type", "sum_hessian", "tree_param"},
                        settings.version);
    Require(!lefts_.empty(), "a tree has no nodes");
    FindLeafValues();
    FindSets();
  }

  size_t most_splits() const { return std::min(lefts_.size() / 2, leaf_rows_); }
  bool IsLeafAt(int32_t node) const { return lefts_[node] == -1; }
  int32_t LeftOf(int32_t node) const { return ToNode(lefts_[node]); }
  int32_t RightOf(int32_t node) const { return ToNode(rights_[node]); }

  Node AddLeaf(int32_t node) {
    const size_t row = ToIndex(leaves_have_own_rows_ ? rights_[node] : node, leaf_rows_, "a leaf");
    for (size_t k = 0; k < weights_.size(); ++k) {
      weights_[k] = float(leaf_values_[row * weights_.size() + k]) * weight_;
    }
    return builder_.AddLeaf(node, CoverOf(node), output_, weights_);
  }

  Node AddSplit(int32_t node, const Node& left, const Node& right) {
    return builder_.AddSplit(TestOf(node), CoverOf(node), left, right);
  }

 private:
  std::span<const double> PerNode(std::string_view key) const {
    const std::span<const double> numbers = tree_[key].Numbers();
    Require(numbers.size() == lefts_.size(), "a tree has ", numbers.size(), " ", key, " for ",
            lefts_.size(), " nodes");
    return numbers;
  }

  int32_t ToNode(double child) const {
    return int32_t(ToIndex(child, lefts_.size(), "a node's child"));
  }
  double CoverOf(size_t node) const { return node < covers_.size() ? covers_[node] : NAN; }

  // A vector leaf is its node's row of `base_weights`. From 3.2 on, it is the row of `leaf_weights`
  // that stands in place of its right child.
  void FindLeafValues() {
    const size_t width =
        std::max(CountOf(tree_["tree_param"], "size_leaf_vector", kMaxOutputs), 1U);
    Require(output_ + width <= settings_.outputs, "a tree has more outputs than the model");
    leaves_have_own_rows_ = width > 1 && tree_.Find("leaf_weights");
    leaf_values_ = conditions_;
    if (width > 1) {
      leaf_values_ = tree_[leaves_have_own_rows_ ? "leaf_weights" : "base_weights"].Numbers();
    }
    leaf_rows_ = leaf_values_.size() / width;
    Require(leaf_rows_ > 0, "a tree lacks values for its leaves");
    weights_.resize(width);
  }

  void FindSets() {
    const std::span nodes = tree_.NumbersOf("categories_nodes");
    const std::span starts = tree_.NumbersOf("categories_segments");
    const std::span sizes = tree_.NumbersOf("categories_sizes");
    const std::span members = tree_.NumbersOf("categories");
    Require(starts.size() == nodes.size() && sizes.size() == nodes.size(),
            "a tree's sets of categories do not fit its nodes");
    unread_members_ = members.size();
    sets_.resize(nodes.empty() ? 0 : lefts_.size());
    for (size_t i = 0; i < nodes.size(); ++i) {
      const size_t start = ToIndex(starts[i], members.size() + 1, "the start of a set");
      const size_t size = ToIndex(sizes[i], members.size() - start + 1, "the size of a set");
      sets_[ToIndex(nodes[i], sets_.size(), "a set's node")] = members.subspan(start, size);
    }
  }

  ForestBuilder::Test TestOf(size_t node) {
    const uint32_t feature = ToIndex(features_[node], settings_.columns, "a split's feature");
    const Side missing_side = default_lefts_[node] != 0 ? Side::kLeft : Side::kRight;
    const float missing = settings_.missing;
    if (types_[node] == 0) {
      const auto threshold = float(conditions_[node]);
      if (std::isnan(missing) || (missing < threshold) == (missing_side == Side::kLeft)) {
        return ForestBuilder::Threshold(feature, Mode::kLt, threshold, Side::kLeft, missing_side);
      }
      routing_.Reset(Side::kLeft, missing_side);
      routing_.Send(std::isnan(threshold) ? -INFINITY : threshold, INFINITY, Side::kRight);
    } else {
      Require(types_[node] == 1 && !sets_.empty(), "a split has an unknown type, or lacks its set");
      Require(sets_[node].size() <= unread_members_, "a tree's sets of categories overlap");
      unread_members_ -= sets_[node].size();
      RouteSet(sets_[node], missing_side);
    }
    if (!std::isnan(missing)) routing_.Send(missing, missing, missing_side);
    return builder_.TestFor(feature, routing_);
  }

  // A value goes right if it is not negative, and is a member once it is truncated.
  void RouteSet(std::span<const double> members, Side missing_side) {
    routing_.Reset(Side::kLeft, missing_side);
    uint32_t next = 0;
    for (const double member : members) {
      const uint32_t code = ToIndex(member, kMaxCategoryCode, "a category");
      Require(code >= next, "a set's categories are out of order");
      next = code + 1;
      routing_.Send(float(code), Routing<float>::JustBelow(float(next)), Side::kRight);
    }
    // Back then, all that lay outside the 32-bit words of the set counted as missing.
    if (settings_.version < Version{1, 7, 3}) {
      const uint32_t end_of_words = (next + 31) / 32 * 32;
      routing_.Send(float(end_of_words), INFINITY, missing_side);
      routing_.Send(-INFINITY, Routing<float>::JustBelow(0), missing_side);
    }
  }

  const Settings& settings_;
  ForestBuilder& builder_;
  const Value tree_;
  const uint32_t output_;
  const float weight_;
  const std::span<const double> lefts_, rights_, features_, conditions_, default_lefts_, types_,
      covers_;

  std::span<const double> leaf_values_;
  size_t leaf_rows_ = 0;
  bool leaves_have_own_rows_ = false;
  std::vector<double> weights_;  // Of one leaf.

  std::vector<std::span<const double>> sets_;  // By node, if the tree has any.
  size_t unread_members_ = 0;
  Routing<float> routing_;
};

// A Booster uses all trees, but the wrappers stop after the round that early stopping found best.
size_t CountUsedTrees(const Value& learner, const Value& model, const Settings& settings,
                      size_t trees) {
  const Value attributes = learner["attributes"];
  if (settings.wrapper == Wrapper::kBooster || !attributes.Find("best_iteration")) return trees;
  const size_t rounds = size_t{CountOf(attributes, "best_iteration", kMaxNodes)} + 1;
  const std::span<const double> round_starts = model.NumbersOf("iteration_indptr");
  if (rounds < round_starts.size())
    return ToIndex(round_starts[rounds], trees + 1, "a round's end");
  if (!round_starts.empty()) return trees;
  const uint32_t parallel = CountOf(model["gbtree_model_param"], "num_parallel_tree", kMaxNodes);
  return size_t(
      std::min(double(trees), double(rounds) * settings.outputs * std::max(parallel, 1U)));
}

Forest ReadForest(const Value& learner, const Value& model, const Settings& settings) {
  const std::vector<Value> trees = model["trees"].Items();
  const std::span<const double> outputs = model["tree_info"].Numbers();
  std::span<const double> weights = learner["gradient_booster"].NumbersOf("weight_drop");
  if (weights.empty()) weights = model.NumbersOf("weight_drop");
  Require(outputs.size() == trees.size() && (weights.empty() || weights.size() == trees.size()),
          "its tree_info or weight_drop does not fit its ", trees.size(), " trees");

  ForestBuilder builder(settings.outputs,
                        {Precision::kFloat32, Precision::kFloat32, Precision::kFloat32});
  const size_t used = CountUsedTrees(learner, model, settings, trees.size());
  size_t splits = 0;
  for (size_t i = 0; i < used; ++i) splits += trees[i]["left_children"].Numbers().size() / 2;
  builder.Reserve(splits, splits + used, splits + used);
  for (size_t i = 0; i < used; ++i) {
    Tree tree(trees[i], ToIndex(outputs[i], settings.outputs, "a tree's output"),
              weights.empty() ? 1 : float(weights[i]), settings, builder);
    builder.AddTree(tree, 0, tree.most_splits());
  }
  builder.forest().start_values = ReadBaseMargins(learner, settings);
  return builder.Finish(settings.columns);
}

void ApplyLink(const Settings& settings, HeadBuilder& head) {
  switch (settings.link) {
    case Link::kNone:
      return;
    case Link::kSigmoid:
    case Link::kClassSigmoid:
      return head.Apply(Operation::kSigmoid);
    case Link::kExp:
      return head.Apply(Operation::kExp);
    case Link::kHinge:
      return head.Apply(Operation::kIsPositive);
    case Link::kLargest:
      head.LabelLargest(NumberedClasses(head.width()));
      [[fallthrough]];
    case Link::kSoftmax:
      return head.Apply(Operation::kSoftmax);
    case Link::kQuantiles:
      if (settings.version >= Version{3, 4, 0} && head.width() > 1) head.Apply(Operation::kSort);
      return;
    case Link::kExpectiles:
      head.Apply(Operation::kSoftplus, {}, 1);
      head.Apply(Operation::kAdd, {kEpsilon}, 1);
      return head.Apply(Operation::kRunningSum);
  }
}

// An XGBClassifier takes the results of any objective for probabilities.
Prediction AddLabels(const Settings& settings, HeadBuilder& head) {
  if (settings.link == Link::kLargest) return Prediction::kLabels;
  const bool is_classifier = settings.wrapper == Wrapper::kClassifier;
  // With a softmax over two classes, it mistakes them for two targets and labels each.
  if (settings.link == Link::kSoftmax && !(is_classifier && head.width() == 2)) {
    head.LabelLargest(NumberedClasses(head.width()));
  } else if (is_classifier || settings.link == Link::kClassSigmoid) {
    head.LabelEachAbove(0.5, NumberedClasses(2));
    if (head.width() == 1) {
      head.MakeTwoClasses();
      if (!is_classifier) return Prediction::kSecondScore;
    }
  }
  return is_classifier ? Prediction::kLabels : Prediction::kScores;
}

}  // namespace

ModelParts ReadXgboost(const Document& document, const ReadOptions& options) {
  const Value learner = document.root()["learner"], booster = learner["gradient_booster"];
  const std::string_view kind = booster["name"].Text();
  if (kind != "gbtree" && kind != "dart") {
    Refuse("its booster is '", Printable(kind), "', but only gbtree and dart are made of trees");
  }
  const Settings settings = ReadSettings(document.root(), options);
  const Version& version = settings.version;
  const Value model = booster.Find("gbtree").value_or(booster)["model"];
  RefuseUnknownFields(
      learner["learner_model_param"],
      {"base_score", "boost_from_average", "num_class", "num_feature", "num_target"}, version);
  RefuseUnknownFields(
      model,
      {"cats", "gbtree_model_param", "iteration_indptr", "tree_info", "trees", "weight_drop"},
      version);

  ModelParts parts{.columns = ReadColumns(learner, model, settings)};
  parts.forests.push_back(ReadForest(learner, model, settings));
  parts.head.offsets_replace_start_values = true;
  parts.notes = {{"trainer", "xgboost"},
                 {"version", Concatenate(version[0], ".", version[1], ".", version[2])},
                 {"default_dtype", "float32"},
                 {"sparse_absent", "missing"}};
  HeadBuilder head(parts, settings.outputs, Precision::kFloat32);
  ApplyLink(settings, head);
  head.Finish(AddLabels(settings, head));
  return parts;
}

}  // namespace ortboost::trees
