// CatBoost's .cbm format: "CBM1", a length, and a FlatBuffer. With CTRs there follow a count and
// that many tables, each a length and a FlatBuffer. Fields are read by their slots in its schema.
#include <flatbuffers/table.h>
#include <flatbuffers/verifier.h>

#include <bit>
#include <cstring>
#include <map>
#include <tuple>

#include "trees/trainers/catboost.h"
#include "trees/trainers/text.h"

namespace ortboost::trees {
namespace {

static_assert(std::endian::native == std::endian::little, "lists are copied as they lie");

// One FlatBuffer.
class Buffer {
 public:
  explicit Buffer(std::string_view bytes)
      : start_(Aligned(bytes)),
        verifier_(start_, bytes.size(), {.max_tables = UINT32_MAX}),
        unread_(2 * bytes.size()) {}

  flatbuffers::Verifier& verifier() { return verifier_; }
  static void Check(bool holds) { Require(holds, "its FlatBuffer is malformed"); }

  const uint8_t* Root() {
    const size_t offset = verifier_.VerifyOffset<flatbuffers::uoffset_t>(0);
    Check(offset != 0);
    return start_ + offset;
  }

  // Many fields can point at one list, which could make a short file take any time to read.
  void CountRead(size_t bytes) {
    Require(bytes <= unread_, "its FlatBuffer reuses its lists");
    unread_ -= bytes;
  }

 private:
  const uint8_t* Aligned(std::string_view bytes) {
    const auto* start = reinterpret_cast<const uint8_t*>(bytes.data());
    if (reinterpret_cast<uintptr_t>(start) % alignof(double) == 0) return start;
    copy_.assign(start, start + bytes.size());
    return copy_.data();
  }

  std::vector<uint8_t> copy_;
  const uint8_t* start_;
  flatbuffers::Verifier verifier_;
  size_t unread_;
};

// A table of a FlatBuffer. Each field is verified as it is read, and an absent list is empty.
class Record {
 public:
  explicit Record(Buffer& buffer) : Record(buffer, buffer.Root()) {}

  template <class T>
  T Scalar(int slot, T otherwise = 0) const {
    Buffer::Check(table_->VerifyField<T>(buffer_->verifier(), Field(slot), sizeof(T)));
    return table_->GetField<T>(Field(slot), otherwise);
  }

  uint32_t Index(int slot) const { return Scalar<uint32_t>(slot, UINT32_MAX); }
  std::string_view Bytes(int slot) const { return ListBytes(Follow(slot), 1); }

  template <class T>
  std::vector<T> List(int slot) const {
    return CopyAs<T>(ListBytes(Follow(slot), sizeof(T)));
  }

  // The same for a list of bytes that CatBoost uses as one of T.
  template <class T>
  static std::vector<T> CopyAs(std::string_view bytes) {
    std::vector<T> items(bytes.size() / sizeof(T));
    bytes.copy(reinterpret_cast<char*>(items.data()), items.size() * sizeof(T));
    return items;
  }

  Record Child(int slot) const { return {*buffer_, Follow(slot)}; }

  std::vector<Record> Children(int slot) const {
    std::vector<Record> children;
    for (const uint8_t* child : FollowEach(slot)) children.push_back({*buffer_, child});
    return children;
  }

  std::vector<std::string_view> Texts(int slot) const {
    std::vector<std::string_view> texts;
    for (const uint8_t* text : FollowEach(slot)) texts.push_back(ListBytes(text, 1));
    return texts;
  }

 private:
  Record(Buffer& buffer, const uint8_t* start)
      : buffer_(&buffer), table_(reinterpret_cast<const flatbuffers::Table*>(start)) {
    Buffer::Check(start && buffer.verifier().VerifyTableStart(start) &&
                  buffer.verifier().EndTable());
  }

  static flatbuffers::voffset_t Field(int slot) { return flatbuffers::voffset_t(4 + 2 * slot); }

  const uint8_t* Follow(int slot) const {
    Buffer::Check(table_->VerifyOffset(buffer_->verifier(), Field(slot)));
    return table_->GetPointer<const uint8_t*>(Field(slot));
  }

  std::string_view ListBytes(const uint8_t* list, size_t item_size) const {
    if (!list) return {};
    Buffer::Check(buffer_->verifier().VerifyVectorOrString(list, item_size));
    const size_t size = flatbuffers::ReadScalar<uint32_t>(list) * item_size;
    buffer_->CountRead(size);
    return {reinterpret_cast<const char*>(list) + sizeof(uint32_t), size};
  }

  // Where each offset of a list leads.
  std::vector<const uint8_t*> FollowEach(int slot) const {
    const std::string_view offsets = ListBytes(Follow(slot), sizeof(uint32_t));
    const auto* start = reinterpret_cast<const uint8_t*>(offsets.data());
    std::vector<const uint8_t*> targets;
    for (size_t at = 0; at < offsets.size(); at += sizeof(uint32_t)) {
      const size_t offset = buffer_->verifier().VerifyOffset<flatbuffers::uoffset_t>(start, at);
      Buffer::Check(offset != 0);
      targets.push_back(start + at + offset);
    }
    return targets;
  }

  Buffer* buffer_;
  const flatbuffers::Table* table_;
};

uint32_t TakeLength(std::string_view& bytes) {
  uint32_t length = 0;
  Require(bytes.size() >= sizeof length, "it ends too early");
  std::memcpy(&length, bytes.data(), sizeof length);
  bytes.remove_prefix(sizeof length);
  return length;
}

std::string_view TakeBlock(std::string_view& bytes) {
  const size_t length = TakeLength(bytes);
  Require(length <= bytes.size(), "it ends too early");
  const std::string_view block = bytes.substr(0, length);
  bytes.remove_prefix(length);
  return block;
}

// The slots of each table, in the order of CatBoost's schema.
// clang-format off
namespace root { enum { kFormat, kForest, kInfo, kLaterParts }; }
namespace info { enum { kKey, kValue }; }
namespace forest {
enum {
  kOutputs, kTests, kTreeSizes, kTreeStarts, kCategories, kNumbers, kOneHots, kCtrs, kLeafValues,
  kLeafWeights, kSteps, kValueOffsets, kTexts, kEstimated, kScale, kBias, kBiases, kEmbeddings = 18
};
}
namespace number { enum { kHasNan, kIndex, kColumn, kBorders, kName, kNanTreatment }; }
namespace category { enum { kIndex, kColumn, kName }; }
namespace one_hot { enum { kFeature, kHashes }; }
namespace ctr_feature { enum { kCtr, kBorders }; }
namespace ctr { enum { kBase, kTargetBorder, kNumerator, kDenominator, kShift, kScale }; }
namespace base { enum { kCombination, kStatistic, kTargetClassifier }; }
namespace combination { enum { kCategories, kNumberTests, kHashTests }; }
namespace table { enum { kBase, kSlots, kCounts, kDenominator, kClasses }; }
// clang-format on

void ReadFeatures(const Record& trees, CatboostModel& model) {
  for (const int slot : {forest::kTexts, forest::kEstimated, forest::kEmbeddings}) {
    if (!trees.Children(slot).empty()) {
      Refuse("CatBoost's text and embedding features are not supported");
    }
  }
  constexpr uint8_t kNanAsTrue = 2;
  for (const Record& feature : trees.Children(forest::kNumbers)) {
    model.numbers.push_back({feature.Index(number::kIndex), feature.Index(number::kColumn),
                             std::string(feature.Bytes(number::kName)),
                             feature.List<float>(number::kBorders),
                             feature.Scalar<uint8_t>(number::kHasNan) != 0 &&
                                 feature.Scalar<uint8_t>(number::kNanTreatment) == kNanAsTrue});
  }
  for (const Record& feature : trees.Children(forest::kCategories)) {
    model.categories.push_back({feature.Index(category::kIndex), feature.Index(category::kColumn),
                                std::string(feature.Bytes(category::kName))});
  }
  for (const Record& feature : trees.Children(forest::kOneHots)) {
    model.one_hots.push_back(
        {feature.Index(one_hot::kFeature), feature.List<int32_t>(one_hot::kHashes)});
  }
}

// What tells the tables apart.
using TableKey = std::tuple<CatboostModel::Combination, CatboostModel::Statistic, int32_t>;

TableKey ReadTableKey(const Record& record) {
  struct NumberTest {
    uint32_t feature;
    float border;
  };
  struct HashTest {
    uint32_t feature;
    int32_t hash;
  };
  const Record elements = record.Child(base::kCombination);
  CatboostModel::Combination result{elements.List<uint32_t>(combination::kCategories), {}, {}};
  for (const auto [feature, border] : elements.List<NumberTest>(combination::kNumberTests)) {
    Require(!std::isnan(border), "a border is NaN");
    result.number_tests.emplace_back(feature, border);
  }
  for (const auto [feature, hash] : elements.List<HashTest>(combination::kHashTests)) {
    result.hash_tests.emplace_back(feature, hash);
  }
  const auto statistic = CatboostModel::Statistic(record.Scalar<uint8_t>(base::kStatistic));
  if (statistic > CatboostModel::Statistic::kFeatureFreq) {
    Refuse("CatBoost's type of CTR ", int(statistic), " is not supported");
  }
  return {std::move(result), statistic, record.Scalar<int32_t>(base::kTargetClassifier)};
}

// The slots are those of a hash table. Each is a key of 8 bytes, and its row of the counts.
void ReadCounts(const Record& record, CatboostModel::Table& out) {
  using enum CatboostModel::Statistic;
  struct Slot {
    uint32_t low, high, row;
  };
  const bool has_classes = out.statistic == kBorders || out.statistic == kBuckets;
  const bool has_sums =
      out.statistic == kBinarizedTargetMeanValue || out.statistic == kFloatTargetMeanValue;
  out.width = has_classes ? record.Scalar<uint32_t>(table::kClasses) : has_sums ? 2 : 1;
  const std::vector counts = Record::CopyAs<int32_t>(record.Bytes(table::kCounts));
  const size_t rows = out.width == 0 ? 0 : counts.size() / out.width;
  for (const auto [low, high, row] : Record::CopyAs<Slot>(record.Bytes(table::kSlots))) {
    const uint64_t key = uint64_t{high} << 32 | low;
    if (key == CatboostModel::Table::kNoKey) continue;
    Require(row < rows && out.keys.size() < rows, "a CTR's keys do not fit its counts");
    out.keys.push_back(key);
    const std::span own = std::span(counts).subspan(row * out.width, out.width);
    out.counts.insert(out.counts.end(), own.begin(), own.end());
    if (has_sums) out.counts.end()[-2] = std::bit_cast<float>(own[0]);
  }
}

void ReadCtrs(const Record& trees, std::string_view later_bytes, CatboostModel& model) {
  const std::vector<Record> features = trees.Children(forest::kCtrs);
  if (features.empty()) return;
  std::map<TableKey, size_t> tables;
  for (uint32_t left = TakeLength(later_bytes); left > 0; --left) {
    Buffer buffer(TakeBlock(later_bytes));
    const Record record(buffer);
    const TableKey key = ReadTableKey(record.Child(table::kBase));
    tables.emplace(key, model.tables.size());
    model.tables.push_back(
        {std::get<0>(key), std::get<1>(key), double(record.Scalar<int32_t>(table::kDenominator))});
    ReadCounts(record, model.tables.back());
  }
  for (const Record& feature : features) {
    const Record record = feature.Child(ctr_feature::kCtr);
    const auto found = tables.find(ReadTableKey(record.Child(ctr::kBase)));
    Require(found != tables.end(), "it lacks the table of a CTR");
    model.ctrs.push_back({found->second, record.Scalar<uint32_t>(ctr::kTargetBorder),
                          record.Scalar<float>(ctr::kNumerator),
                          record.Scalar<float>(ctr::kDenominator, 1),
                          record.Scalar<float>(ctr::kShift), record.Scalar<float>(ctr::kScale, 1),
                          feature.List<float>(ctr_feature::kBorders)});
  }
}

// A step is how far on each child lies. A distance of 0 ends at the node's own values, so a node
// with two of those is a leaf.
struct Step {
  uint16_t left, right;
};

void ReadOtherTrees(const Record& trees, std::span<const Step> steps, const Lists<uint32_t>& tests,
                    CatboostModel& model) {
  const std::vector offsets = trees.List<uint32_t>(forest::kValueOffsets);
  Require(steps.size() == tests.items.size() && offsets.size() == steps.size(),
          "its nodes do not fit its trees");
  const auto leaf_at = [&](size_t node) {
    Require(offsets[node] < model.leaf_values.size(), "a leaf's values do not exist");
    return LeafRef(offsets[node] / model.outputs);
  };
  std::vector<NodeRef> refs(steps.size());
  NodeRef splits = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    refs[i] = steps[i].left == 0 && steps[i].right == 0 ? leaf_at(i) : splits++;
  }
  for (size_t tree = 0; tree < tests.size(); ++tree) {
    const size_t first = tests.bounds[tree], end = tests.bounds[tree + 1];
    Require(first < end, "a tree has no nodes");
    model.roots.push_back(refs[first]);
    for (size_t i = first; i < end; ++i) {
      const auto child = [&](size_t distance) {
        Require(i + distance < end, "a node's child does not exist");
        return distance == 0 ? leaf_at(i) : refs[i + distance];
      };
      if (IsLeaf(refs[i])) continue;
      model.nodes.push_back({tests.items[i], child(steps[i].left), child(steps[i].right)});
    }
  }
}

void ReadTrees(const Record& trees, CatboostModel& model) {
  model.outputs = trees.Scalar<uint32_t>(forest::kOutputs);
  Require(model.outputs > 0, "it has no outputs");
  model.leaf_values = trees.List<double>(forest::kLeafValues);
  model.leaf_weights = trees.List<double>(forest::kLeafWeights);
  model.scale = trees.Scalar<double>(forest::kScale, 1);
  model.biases = trees.List<double>(forest::kBiases);
  if (model.biases.empty()) model.biases = {trees.Scalar<double>(forest::kBias)};

  Lists<uint32_t> tests{trees.List<uint32_t>(forest::kTests)};
  for (const uint32_t size : trees.List<uint32_t>(forest::kTreeSizes)) {
    Require(size <= tests.items.size() - tests.bounds.back(), "its splits do not fit its trees");
    tests.bounds.push_back(tests.bounds.back() + size);
  }
  const std::vector steps = trees.List<Step>(forest::kSteps);
  if (steps.empty()) {
    model.symmetric_trees = std::move(tests);
  } else {
    ReadOtherTrees(trees, steps, tests, model);
  }
}

}  // namespace

CatboostModel ReadCatboostBinary(std::string_view bytes) {
  CatboostModel model;
  model.file_bytes = bytes.size();
  bytes.remove_prefix(std::string_view("CBM1").size());
  Buffer buffer(TakeBlock(bytes));
  const Record core(buffer);
  // The misspelling is CatBoost's.
  if (const std::string_view format = core.Bytes(root::kFormat); format != "FlabuffersModel_v1") {
    Refuse("CatBoost's format '", Printable(format), "' is not supported");
  }
  const Record trees = core.Child(root::kForest);
  ReadFeatures(trees, model);
  for (const std::string_view part : core.Texts(root::kLaterParts)) {
    if (part != "static_provider_v1") {
      Refuse("CatBoost's model part '", Printable(part), "' is not supported");
    }
  }
  ReadCtrs(trees, bytes, model);
  ReadTrees(trees, model);
  for (const Record& entry : core.Children(root::kInfo)) {
    ReadCatboostInfo(entry.Bytes(info::kKey), entry.Bytes(info::kValue), model);
  }
  return model;
}

}  // namespace ortboost::trees
