#include "trees/ops/extended_operators.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <unordered_map>

#include "core/domains.h"
#include "core/error.h"
#include "core/packed_matrix.h"
#include "trees/onnx/names.h"
#include "trees/onnx/read.h"
#include "trees/ops/forest_kernel.h"

namespace ortboost::trees {
namespace {

// These operators join `nodes_modes` by commas, and allow short forms in it. This shows their
// attributes as ai.onnx.ml has them.
class StandardAttributes final : public TreeAttributes {
 public:
  explicit StandardAttributes(const Attributes& node)
      : node_(node), joined_modes_(node.String("nodes_modes").value_or("")) {
    for (std::string_view rest = joined_modes_; !rest.empty();) {
      const std::string_view word = rest.substr(0, rest.find(','));
      rest.remove_prefix(std::min(rest.size(), word.size() + 1));
      const auto full = std::ranges::find(
          kModeNames, word, [](std::string_view name) { return name.substr(name.find('_') + 1); });
      modes_.push_back(word == "F" ? kLeafName : full != kModeNames.end() ? *full : word);
    }
  }

  bool IsLeaf(size_t node) const { return modes_[node] == kLeafName; }

  std::vector<std::string_view> Strings(const char* name) const override {
    return name == std::string_view("nodes_modes") ? modes_ : std::vector<std::string_view>();
  }
  std::optional<std::string> String(const char* name) const override { return node_.String(name); }
  std::optional<int64_t> Int(const char* name) const override { return node_.Int(name); }
  std::optional<float> Float(const char* name) const override { return node_.Float(name); }
  std::span<const int64_t> Ints(const char* name) const override { return node_.Ints(name); }
  std::span<const float> Floats(const char* name) const override { return node_.Floats(name); }
  std::optional<TensorView> Tensor(const char* name) const override { return node_.Tensor(name); }

 private:
  const Attributes& node_;
  std::string joined_modes_;
  std::vector<std::string_view> modes_;
};

// These operators are stricter than ai.onnx.ml's. The reader has checked the lists' lengths.
void RequireWholeTrees(const StandardAttributes& node) {
  const auto trees = node.Ints("nodes_treeids"), ids = node.Ints("nodes_nodeids");
  const auto if_true = node.Ints("nodes_truenodeids"), if_false = node.Ints("nodes_falsenodeids");
  const size_t flags = node.Ints("nodes_missing_value_tracks_true").size();
  Require(flags == 0 || flags == trees.size(), "nodes_missing_value_tracks_true has ", flags,
          " entries, but nodes_treeids has ", trees.size());
  for (size_t root = 0, end = 0; root < trees.size(); root = end) {
    std::unordered_map<int64_t, size_t> unreached;
    for (end = root + 1; end < trees.size() && trees[end] == trees[root]; ++end) {
      unreached[ids[end]] = end;
    }
    for (std::vector<size_t> open = {root}; !open.empty();) {
      const size_t parent = open.back();
      open.pop_back();
      if (node.IsLeaf(parent)) continue;
      for (const int64_t child : {if_true[parent], if_false[parent]}) {
        if (const auto entry = unreached.extract(child)) open.push_back(entry.mapped());
      }
    }
    if (!unreached.empty()) {
      Fail("node ", unreached.begin()->first, " of tree ", trees[root],
           " cannot be reached from its root");
    }
  }
}

void RequireBaseValues(const Attributes& node, const NodeContent& content) {
  const std::optional<TensorView> tensor = node.Tensor("base_values_as_tensor");
  const size_t count = tensor ? tensor->shape.ElementCount() : node.Floats("base_values").size();
  const size_t classes = content.head.labels.size();
  const size_t scores = classes > 0 ? classes : content.forest.outputs;
  Require(count == 0 || count == scores || (count == 1 && classes == 2), "base_values has ", count,
          " entries for ", scores, " scores");
}

void AdjustRegressor(const Forest& forest, OnnxHead& head) {
  if (forest.outputs == 1 && head.transform != Transform::kProbit) {
    head.transform = Transform::kNone;
  }
}

void AdjustClassifier(const Attributes& node, const Forest& forest, OnnxHead& head) {
  const std::string aggregate = node.String("aggregate_function").value_or("SUM");
  Require(aggregate == "SUM", "a classifier's aggregate_function must be SUM, not '",
          Printable(aggregate), "'");
  for (int64_t i = 0; i < std::ssize(head.labels); ++i) {
    Require(head.labels[i] == i, "classlabels_int64s must be 0, 1, 2 and so on, but entry ", i,
            " is ", head.labels[i]);
  }
  if (head.form != ScoreForm::kMargin) return;
  head.form = FormOfOneSum(forest, head.transform);  // Here, even with a base value.
  if (head.transform != Transform::kLogistic && head.transform != Transform::kProbit) {
    head.transform = Transform::kNone;
  }
}

Model ReadModel(const Attributes& attributes, bool is_classifier) {
  const StandardAttributes node(attributes);
  NodeContent content = is_classifier ? ReadClassifier(node) : ReadRegressor(node);
  RequireWholeTrees(node);
  RequireBaseValues(node, content);
  if (is_classifier) {
    AdjustClassifier(node, content.forest, content.head);
  } else {
    AdjustRegressor(content.forest, content.head);
  }
  return BuildModel(std::move(content.forest), content.head);
}

class DenseKernel final : public Kernel {
 public:
  explicit DenseKernel(const Model& model) : kernel_(model, DType::kFloat32, DType::kFloat32) {}

  void Run(const RunContext& context) const override {
    const Shape shape = context.Input(0).shape;
    Require(shape.size() == 2, "the input must have rank 2, but its shape is ", shape);
    kernel_.Run(context);
  }

 private:
  ForestKernel kernel_;
};

// Unpacks a block of rows at a time, and of those only the columns that the trees read, so the
// matrix's width costs neither time nor memory. An element that is not stored is missing.
class SparseKernel final : public Kernel {
 public:
  explicit SparseKernel(const Model& model)
      : slots_(model.column_count(), kUnread),
        outputs_(model, DType::kFloat32),
        predictor_(ReadingSlots(model), DType::kFloat32) {}

  void Run(const RunContext& context) const override {
    const PackedMatrix matrix = DecodePacked(context.Input(0));
    RequireColumns(slots_.size(), matrix.shape[1]);
    const size_t rows = matrix.shape[0], columns = predictor_.widths().scores;
    const Outputs outputs = outputs_.Allocate(rows, context);
    auto* scores = static_cast<float*>(outputs.scores);
    int64_t* labels = outputs.labels;
    const size_t block_rows = std::clamp<size_t>(kBlockSize / width_, 1, kMaxBlockRows);
    ParallelBlocks(context, rows, block_rows, [&](size_t begin, size_t end) {
      const std::vector<float> block = UnpackRows(matrix, begin, end);
      predictor_.Run(Matrix{block.data(), DType::kFloat32, end - begin, width_, width_, 1},
                     {scores + begin * columns, DType::kFloat32, labels ? labels + begin : nullptr},
                     SerialExecutor());
    });
  }

 private:
  static constexpr uint32_t kUnread = 0;  // Those columns all land in one slot that no tree reads.
  static constexpr size_t kBlockSize = size_t{1} << 20, kMaxBlockRows = 1024;

  // Gives a slot to each column that the trees read, and returns the model that reads those slots.
  Model ReadingSlots(const Model& model) {
    ModelParts parts = model.parts();
    for (Split& split : parts.forests[0].splits) {
      uint32_t& slot = slots_[split.feature];
      if (slot == kUnread) slot = width_++;
      split.feature = slot;
    }
    return Model::Build(std::move(parts));
  }

  std::vector<float> UnpackRows(const PackedMatrix& matrix, size_t begin, size_t end) const {
    std::vector<float> block((end - begin) * width_, std::numeric_limits<float>::quiet_NaN());
    const size_t columns = matrix.shape[1];
    const std::span positions = matrix.positions;
    size_t i = std::ranges::lower_bound(positions, begin * columns) - positions.begin();
    for (size_t row = begin; row < end; ++row) {
      for (; i < positions.size() && positions[i] < (row + 1) * columns; ++i) {
        const size_t column = positions[i] - row * columns;
        const uint32_t slot = column < slots_.size() ? slots_[column] : kUnread;
        block[(row - begin) * width_ + slot] = std::bit_cast<float>(matrix.values[i]);
      }
    }
    return block;
  }

  std::vector<uint32_t> slots_;  // Where each column of the matrix goes in an unpacked row.
  uint32_t width_ = kUnread + 1;
  NodeOutputs outputs_;
  Predictor predictor_;
};

template <class ConcreteKernel>
Operator TreeOperator(const char* name, bool is_classifier) {
  Operator op{name, {kExtendedCpuDomain}, {{DType::kFloat32}}, {}, [=](const NodeInfo& node) {
                return std::make_unique<ConcreteKernel>(ReadModel(node, is_classifier));
              }};
  if (is_classifier) op.outputs.push_back({DType::kInt64});
  op.outputs.push_back({DType::kFloat32});
  if constexpr (std::is_same_v<ConcreteKernel, DenseKernel>) {
    op.infer_shapes = [=](std::span<const SymbolicShape> inputs, const NumericAttributes& node) {
      return ForestOutputShapes(RowsOf(inputs[0]), is_classifier,
                                is_classifier ? std::ssize(node.Ints("classlabels_int64s"))
                                              : node.Int("n_targets").value_or(1));
    };
  }
  return op;
}

}  // namespace

void AddExtendedOperators(std::vector<Operator>& operators) {
  operators.push_back(TreeOperator<DenseKernel>("TreeEnsembleRegressor", false));
  operators.push_back(TreeOperator<DenseKernel>("TreeEnsembleClassifier", true));
  operators.push_back(TreeOperator<SparseKernel>("TreeEnsembleRegressorSparse", false));
  operators.push_back(TreeOperator<SparseKernel>("TreeEnsembleClassifierSparse", true));
}

}  // namespace ortboost::trees
