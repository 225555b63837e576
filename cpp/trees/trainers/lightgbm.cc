// LightGBM goes left if x <= threshold, and compares and sums in float64. Its file is lines of
// text:
//
//   tree, and the header's lines of key=value
//   Tree=0, and its lines of key=value
//   ...
//   end of trees
//   parameters:, lines of [key: value], and end of parameters
//   pandas_categorical:[["Oslo", "Lima"], [3, 5]]
#include "trees/trainers/lightgbm.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "trees/trainers/document.h"
#include "trees/trainers/forest_builder.h"
#include "trees/trainers/head_builder.h"
#include "trees/trainers/text.h"

namespace ortboost::trees {
namespace {

// LightGBM reads any number up to this magnitude as zero.
constexpr double kTiny = 1e-35F;

// The lines of the header, or of one tree.
class Fields {
 public:
  void Add(std::string_view line) {
    const std::string_view key = TakeUntil(line, '=');
    fields_.emplace_back(key, line);
  }

  std::optional<std::string_view> Find(std::string_view key) const {
    for (const auto& [name, value] : fields_) {
      if (name == key) return value;
    }
    return std::nullopt;
  }

  std::string_view operator[](std::string_view key) const {
    const std::optional<std::string_view> value = Find(key);
    if (!value) Fail("it lacks a line '", key, "='");
    return *value;
  }

  uint32_t Count(std::string_view key, size_t most) const {
    const uint64_t count = ParseUnsigned((*this)[key]);
    if (count > most) {
      Refuse("its ", key, " is ", count, ", but the limit is ", WithSeparators(most));
    }
    return uint32_t(count);
  }

  // A line that is absent has no numbers.
  void ReadNumbers(std::string_view key, std::vector<double>& numbers) const {
    ParseNumbers(Find(key).value_or(""), " ", numbers);
  }

  void ReadNumbers(std::string_view key, size_t count, std::vector<double>& numbers) const {
    ReadNumbers(key, numbers);
    Require(numbers.size() == count, "a tree's ", key, " has ", numbers.size(), " numbers, not ",
            count);
  }

 private:
  std::vector<std::pair<std::string_view, std::string_view>> fields_;
};

struct Sections {
  Fields header;
  std::vector<Fields> trees;
  std::string_view categorical_features;  // The parameter, such as "5,7,8".
  std::string_view category_lists;        // JSON.
};

std::string_view TakeLine(std::string_view& text, char line_end) {
  return Trim(TakeUntil(text, line_end));
}

std::vector<std::string_view> Words(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    if (const std::string_view word = TakeUntil(text, ' '); !word.empty()) words.push_back(word);
  }
  return words;
}

// The lists of categories come last, so a file that is cut anywhere before could give wrong
// answers.
void ReadLastSections(std::string_view text, char line_end, Sections& sections) {
  constexpr std::string_view kFeatures = "[categorical_feature:", kLists = "pandas_categorical:";
  bool is_whole = false;
  while (!text.empty()) {
    const std::string_view line = TakeLine(text, line_end);
    if (line.starts_with(kFeatures)) {
      sections.categorical_features = line.substr(kFeatures.size());
    } else if (line.starts_with(kLists) && line != kLists) {
      sections.category_lists = line.substr(kLists.size());
      is_whole = true;
    } else if (line == "end of parameters") {
      is_whole = true;
    } else if (!line.empty() && kLists.starts_with(line)) {
      is_whole = false;
    }
  }
  Require(is_whole, "it ends too early, after its trees");
}

Sections FindSections(std::string_view text) {
  const char line_end = Trim(text).find('\n') == std::string_view::npos ? '\r' : '\n';
  Sections sections;
  while (true) {
    Require(!text.empty(), "it ends before the line 'end of trees'");
    const std::string_view line = TakeLine(text, line_end);
    if (line == "end of trees") break;
    if (line.starts_with("Tree=")) {
      sections.trees.emplace_back();
    } else if (!line.empty()) {
      (sections.trees.empty() ? sections.header : sections.trees.back()).Add(line);
    }
  }
  ReadLastSections(text, line_end, sections);
  if (const std::optional<std::string_view> sizes = sections.header.Find("tree_sizes")) {
    Require(Words(*sizes).size() == sections.trees.size(), "it has ", sections.trees.size(),
            " trees, which does not fit its tree_sizes");
  }
  return sections;
}

// The file has a list of categories for each column that was a category in pandas, in the order of
// the columns. It does not say which columns those were.
class CategoryPairing {
 public:
  CategoryPairing(const Sections& sections, std::span<const std::string_view> names)
      : sections_(sections), names_(names) {
    if (sections.category_lists.empty()) return;
    const Document document = Document::FromJson(sections.category_lists);
    for (const Document::Value& list : document.root().Items()) ReadList(list);
  }

  // Returns false, and changes nothing, if neither the caller nor the file tells the columns.
  bool Pair(const ReadOptions& options, Columns& columns) {
    const std::vector<size_t> paired =
        options.categories ? FindNamedColumns(*options.categories) : InferColumns();
    if (paired.size() != lists_.size()) return false;
    for (size_t i = 0; i < paired.size(); ++i) columns.inputs[paired[i]] = std::move(lists_[i]);
    return true;
  }

 private:
  // A column takes only codes if we cannot look all its categories up.
  void ReadList(const Document::Value& list) {
    InputColumn& column = lists_.emplace_back();
    if (list.IsNumbers()) {
      const std::span<const double> numbers = list.Numbers();
      sizes_.push_back(numbers.size());
      if (!std::ranges::all_of(numbers, IsExactCategory)) return;
      column.kind = ColumnKind::kNumberCategory;
      column.numbers.assign(numbers.begin(), numbers.end());
    } else {
      const std::vector<Document::Value> items = list.Items();
      sizes_.push_back(items.size());
      if (!std::ranges::all_of(items, &Document::Value::IsText)) return;
      column.kind = ColumnKind::kTextCategory;
      for (const Document::Value& item : items) column.texts.emplace_back(item.Text());
    }
    column.matrix_holds_codes = true;
  }

  std::vector<size_t> FindNamedColumns(const std::vector<std::string>& wanted) const {
    if (wanted.size() != lists_.size()) {
      Refuse("it has ", lists_.size(), " lists of categories, but ", wanted.size(),
             " columns were named for them");
    }
    std::map<std::string_view, size_t> unpaired;
    for (size_t i = 0; i < names_.size(); ++i) unpaired.emplace(names_[i], i);
    std::vector<size_t> columns;
    for (const std::string& name : wanted) {
      std::string stored = name;
      std::ranges::replace(stored, ' ', '_');
      const auto found = unpaired.extract(stored);
      if (!found) {
        Refuse("the category column '", Printable(name),
               "' is none of its features, or was named twice");
      }
      columns.push_back(found.mapped());
    }
    std::ranges::sort(columns);
    return columns;
  }

  // The lists usually belong to the features that LightGBM splits by sets. But an ordered category
  // has a list and is split as a number, and a column of raw codes has sets and no list. Returns
  // nothing if the counts, or the values seen in training, show either.
  std::vector<size_t> InferColumns() const {
    std::vector<size_t> columns;
    if (lists_.empty()) return columns;
    // A number has "[lowest:highest]", a category "-1:3:0:1", and a constant "none".
    const std::vector<std::string_view> seen = Words(sections_.header["feature_infos"]);
    Require(seen.size() == names_.size(), "its feature_infos do not fit its features");
    const bool all_have_lists = lists_.size() == names_.size();
    const std::vector<bool> is_declared = FindDeclaredColumns();
    std::vector<std::string_view> ranges;
    for (size_t i = 0; i < seen.size(); ++i) {
      const bool is_number = seen[i].starts_with('[');
      if (is_number) ranges.push_back(seen[i]);
      if (all_have_lists || (seen[i] == "none" ? is_declared[i] : !is_number)) columns.push_back(i);
    }
    if (all_have_lists || columns.size() != lists_.size()) return columns;

    std::ranges::sort(ranges);
    std::vector<double> codes;
    for (size_t i = 0; i < columns.size(); ++i) {
      if (seen[columns[i]] == "none") continue;
      ParseNumbers(seen[columns[i]], ":", codes);
      const double used = codes.empty() ? 0 : std::ranges::max(codes) + 1;
      const bool a_number_fits_better =
          used < double(sizes_[i]) &&
          std::ranges::binary_search(ranges, Concatenate("[0:", sizes_[i] - 1, "]"));
      if (used > double(sizes_[i]) || a_number_fits_better) return {};
    }
    return columns;
  }

  std::vector<bool> FindDeclaredColumns() const {
    std::vector<bool> is_declared(names_.size());
    // The parameter is saved as the user gave it, so it may also be "auto" or a list of names.
    const std::string_view declared = sections_.categorical_features;
    if (declared.find_first_not_of("0123456789 ,]") != std::string_view::npos) return is_declared;
    std::vector<double> indices;
    ParseNumbers(declared, " ,]", indices);
    for (const double index : indices) {
      if (index >= 0 && index < double(names_.size())) is_declared[size_t(index)] = true;
    }
    return is_declared;
  }

  const Sections& sections_;
  std::span<const std::string_view> names_;
  std::vector<InputColumn> lists_;
  std::vector<size_t> sizes_;
};

void ReadColumns(const Sections& sections, const ReadOptions& options, ModelParts& parts) {
  const size_t count = size_t{sections.header.Count("max_feature_idx", kMaxFileColumns - 1)} + 1;
  const std::vector<std::string_view> names = Words(sections.header["feature_names"]);
  Require(names.size() == count, "it has ", names.size(), " names for ", count, " features");
  parts.columns.inputs.resize(count);
  if (!CategoryPairing(sections, names).Pair(options, parts.columns)) {
    parts.notes.emplace("unpaired_categories", "1");
  }
  for (size_t i = 0; i < count; ++i) parts.columns.inputs[i].name = names[i];
}

bool IsLinear(const Fields& tree) { return tree.Find("is_linear") == "1"; }

// Reads one tree after another, in the form that ForestBuilder::AddTree takes. As in the file, a
// node is the number of a split, or the complement of the number of a leaf.
class TreeReader {
 public:
  using Node = ForestBuilder::Node;

  TreeReader(size_t columns, bool has_linear_leaves, ForestBuilder& builder)
      : columns_(columns), has_linear_leaves_(has_linear_leaves), builder_(builder) {}

  void Read(const Fields& tree, uint32_t output) {
    const size_t leaves = tree.Count("num_leaves", kMaxNodes);
    Require(leaves > 0, "a tree has no leaves");
    output_ = output;
    tree.ReadNumbers("leaf_value", leaves, values_);
    tree.ReadNumbers("leaf_count", leaf_counts_);
    leaf_counts_.resize(leaves, NAN);
    if (has_linear_leaves_) ReadLinearLeaves(tree, leaves);
    if (leaves > 1) ReadSplits(tree, leaves - 1);
    builder_.AddTree(*this, leaves > 1 ? 0 : ~0, leaves - 1);
  }

  static bool IsLeafAt(int32_t node) { return node < 0; }
  int32_t LeftOf(int32_t split) const { return ToNode(lefts_[split]); }
  int32_t RightOf(int32_t split) const { return ToNode(rights_[split]); }

  Node AddLeaf(int32_t node) {
    const uint32_t leaf = ~node;
    if (has_linear_leaves_) {
      Require(terms_[leaf].size() <= unread_terms_, "a tree has a leaf with two parents");
      unread_terms_ -= terms_[leaf].size();
      builder_.forest().linear.terms.Append(terms_[leaf]);
      builder_.forest().linear.fallbacks.push_back(values_[leaf]);
    }
    const double& weight = has_linear_leaves_ ? constants_[leaf] : values_[leaf];
    return builder_.AddLeaf(leaf, leaf_counts_[leaf], output_, {&weight, 1});
  }

  Node AddSplit(int32_t split, const Node& left, const Node& right) {
    return builder_.AddSplit(TestOf(split), split_counts_[split], left, right);
  }

 private:
  void ReadSplits(const Fields& tree, size_t splits) {
    tree.ReadNumbers("split_feature", splits, features_);
    tree.ReadNumbers("threshold", splits, thresholds_);
    tree.ReadNumbers("decision_type", splits, decisions_);
    tree.ReadNumbers("left_child", splits, lefts_);
    tree.ReadNumbers("right_child", splits, rights_);
    tree.ReadNumbers("cat_boundaries", set_bounds_);
    tree.ReadNumbers("cat_threshold", set_words_);
    unread_words_ = set_words_.size();
    tree.ReadNumbers("internal_count", split_counts_);
    split_counts_.resize(splits, NAN);
  }

  // Training can go on with or without linear leaves, so a model may have both kinds of tree.
  void ReadLinearLeaves(const Fields& tree, size_t leaves) {
    std::vector<double> counts(leaves), features, coefficients;
    constants_ = values_;
    if (IsLinear(tree)) {
      tree.ReadNumbers("leaf_const", leaves, constants_);
      tree.ReadNumbers("num_features", leaves, counts);
      tree.ReadNumbers("leaf_features", features);
      tree.ReadNumbers("leaf_coeff", features.size(), coefficients);
    }
    terms_ = {};
    for (const double count : counts) {
      const size_t first = terms_.items.size();
      const size_t end = first + ToIndex(count, features.size() - first + 1, "a count of terms");
      for (size_t i = first; i < end; ++i) {
        terms_.items.push_back(
            {ToIndex(features[i], columns_, "a leaf's feature"), coefficients[i]});
      }
      terms_.Close();
    }
    unread_terms_ = terms_.items.size();
  }

  int32_t ToNode(double child) const {
    if (child >= 0) return int32_t(ToIndex(child, lefts_.size(), "a node's child"));
    return ~int32_t(ToIndex(-child - 1, values_.size(), "a node's leaf"));
  }

  ForestBuilder::Test TestOf(size_t split) {
    // Bit 0 marks a set, bit 1 sends missing values left, and the next two say which those are.
    const uint32_t decision = ToIndex(decisions_[split], 12, "a decision_type");
    if (decision & 1) {
      RouteSet(thresholds_[split]);
    } else {
      RouteNumber(thresholds_[split], Missing(decision >> 2),
                  decision & 2 ? Side::kLeft : Side::kRight);
    }
    return builder_.TestFor(ToIndex(features_[split], columns_, "a split's feature"), routing_);
  }

  enum class Missing : uint8_t { kNone, kZeroAndNan, kNan };

  void RouteNumber(double threshold, Missing missing, Side default_side) {
    const Side natural_side_of_zero = 0 <= threshold ? Side::kLeft : Side::kRight;
    // Where nothing is missing, NaN is read as zero.
    routing_.Reset(Side::kRight, missing == Missing::kNone ? natural_side_of_zero : default_side);
    if (!std::isnan(threshold)) routing_.Send(-HUGE_VAL, threshold, Side::kLeft);
    if (missing == Missing::kZeroAndNan) {
      routing_.Send(-kTiny, kTiny, default_side);
    } else if (std::abs(threshold) <= kTiny) {
      routing_.Send(-kTiny, kTiny, natural_side_of_zero);
    }
  }

  // A value goes left if it is a member once it is truncated, so all above -1 count as 0.
  void RouteSet(double index) {
    const size_t set = ToIndex(index, std::max(set_bounds_.size(), size_t{1}) - 1, "a split's set");
    const size_t end = ToIndex(set_bounds_[set + 1], set_words_.size() + 1, "the end of a set");
    const size_t start = ToIndex(set_bounds_[set], end + 1, "the start of a set");
    Require(end - start <= unread_words_, "a tree's sets of categories overlap");
    unread_words_ -= end - start;
    routing_.Reset(Side::kRight, Side::kRight);
    for (size_t i = start; i < end; ++i) {
      uint32_t word = ToIndex(set_words_[i], size_t{1} << 32, "a word of a set");
      for (; word != 0; word &= word - 1) {
        const auto code = double(32 * (i - start) + std::countr_zero(word));
        routing_.Send(code == 0 ? std::nextafter(-1.0, 0.0) : code,
                      Routing<double>::JustBelow(code + 1), Side::kLeft);
      }
    }
  }

  const size_t columns_;
  const bool has_linear_leaves_;
  ForestBuilder& builder_;
  Routing<double> routing_;

  // Those of the tree that is being read.
  uint32_t output_ = 0;
  std::vector<double> features_, thresholds_, decisions_, lefts_, rights_, split_counts_;
  std::vector<double> set_bounds_, set_words_;
  std::vector<double> values_, leaf_counts_, constants_;
  Lists<LinearLeaves::Term> terms_;
  // Each is used once. A damaged file could otherwise grow with the square of its size.
  size_t unread_words_ = 0, unread_terms_ = 0;
};

Forest ReadForest(const Sections& sections, size_t columns, uint32_t outputs) {
  ForestBuilder builder(outputs, {Precision::kOfInput, Precision::kFloat64, Precision::kFloat64});
  size_t leaves = 0;
  for (const Fields& tree : sections.trees) {
    leaves += std::min<size_t>(tree.Count("num_leaves", kMaxNodes), tree["leaf_value"].size());
  }
  builder.Reserve(leaves, leaves, leaves);
  TreeReader reader(columns, std::ranges::any_of(sections.trees, IsLinear), builder);
  for (size_t i = 0; i < sections.trees.size(); ++i) reader.Read(sections.trees[i], i % outputs);
  if (builder.forest().linear.terms.items.empty()) builder.forest().linear = {};
  return builder.Finish(columns);
}

bool IsOneOf(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

// The objective is a name and its parameters, such as "binary sigmoid:0.7". A custom one has no
// line. Returns whether the results are the probabilities of classes.
bool ApplyLink(std::string_view objective, HeadBuilder& head) {
  const std::string_view name = TakeUntil(objective, ' ');
  double slope = 1;
  bool is_square_root = false;
  for (std::string_view parameter : Words(objective)) {
    const std::string_view key = TakeUntil(parameter, ':');
    if (key == "sigmoid") slope = ParseNumber(parameter);
    if (key == "sqrt") is_square_root = true;
  }
  if (IsOneOf(name, {"binary", "multiclassova", "cross_entropy", "xentropy"})) {
    if (slope != 1) head.Apply(Operation::kMultiply, {slope});
    head.Apply(Operation::kSigmoid);
  } else if (name == "multiclass") {
    head.Apply(Operation::kSoftmax);
  } else if (IsOneOf(name, {"poisson", "gamma", "tweedie"})) {
    head.Apply(Operation::kExp);
  } else if (IsOneOf(name, {"cross_entropy_lambda", "xentlambda"})) {
    head.Apply(Operation::kSoftplus);
  } else if (IsOneOf(name, {"regression", "regression_l1", "huber", "fair", "quantile", "mape"})) {
    if (is_square_root) head.Apply(Operation::kSignedSquare);
  } else if (!IsOneOf(name, {"", "custom", "lambdarank", "rank_xendcg"})) {
    Refuse("LightGBM's objective '", Printable(name), "' is not supported");
  }
  return IsOneOf(name, {"binary", "multiclass", "multiclassova"});
}

void ReadHead(const Sections& sections, const ReadOptions& options, ModelParts& parts) {
  const uint32_t outputs = parts.forests[0].outputs;
  HeadBuilder head(parts, outputs, Precision::kFloat64);
  // A random forest's raw score is the sum, though its link gets the mean.
  if (sections.header.Find("average_output")) {
    const size_t rounds = sections.trees.size() / outputs;
    head.Apply(Operation::kDivide, {double(rounds)});
  }
  const bool has_classes = ApplyLink(sections.header.Find("objective").value_or(""), head);
  // An LGBMClassifier takes the results of any objective for probabilities.
  if (!has_classes && options.wrapper != Wrapper::kClassifier) {
    return head.Finish(Prediction::kScores);
  }
  if (outputs == 1) head.MakeTwoClasses();
  head.LabelLargest(options.classes.value_or(NumberedClasses(head.width())));
  if (options.wrapper != Wrapper::kRegressor) return head.Finish(Prediction::kLabels);
  head.Finish(outputs == 1 ? Prediction::kSecondScore : Prediction::kScores);
}

}  // namespace

ModelParts ReadLightgbm(std::string_view text, const ReadOptions& options) {
  const Sections sections = FindSections(text);
  const std::string_view format = sections.header["version"];
  if (!IsOneOf(format, {"v2", "v3", "v4"})) {
    Refuse("it is in LightGBM's format '", Printable(format), "', but only v2 to v4 are supported");
  }
  const uint32_t outputs = sections.header.Count("num_tree_per_iteration", kMaxOutputs);
  Require(outputs > 0 && sections.trees.size() % outputs == 0, "its ", sections.trees.size(),
          " trees are not rounds of ", outputs);

  ModelParts parts{.notes = {{"trainer", "lightgbm"},
                             {"version", std::string(format)},
                             {"default_dtype", "float64"},
                             {"sparse_absent", "zero"}}};
  ReadColumns(sections, options, parts);
  parts.forests.push_back(ReadForest(sections, parts.columns.inputs.size(), outputs));
  ReadHead(sections, options, parts);
  return parts;
}

}  // namespace ortboost::trees
