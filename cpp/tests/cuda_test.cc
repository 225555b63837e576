// The registered CUDA operators against the CPU's. The build decides whether they run on a GPU or
// on the emulated grid.
#include <doctest/doctest.h>

#include <bit>

#include "cuda/divisor.h"
#include "cuda/elements.h"
#include "cuda/runtime.h"
#include "elementwise/expression.h"
#include "tests/random_forest.h"
#include "tests/stand_in_ort.h"
#include "trees/storage/codec.h"

namespace ortboost {
namespace {

using elementwise::Opcode;
using trees::Recipe;

size_t Below(size_t limit) {
  static std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  return random() % limit;
}

// One value in `special_every` is a zero, an infinity or NaN.
HostTensor Random(DType type, const Shape& shape, size_t special_every = 16) {
  if (type == DType::kBool) {
    std::vector<uint8_t> flags(shape.ElementCount());
    for (uint8_t& flag : flags) flag = Below(2);
    return {type, shape, flags};
  }
  constexpr float kSpecial[] = {0.0F, -0.0F, INFINITY, -INFINITY, NAN};
  HostTensor tensor{};
  cuda::WithFloatType(type, [&]<class T>(T) {
    std::vector<T> values(shape.ElementCount());
    for (T& value : values) {
      value = cuda::Narrow<T>(Below(special_every) == 1 ? kSpecial[Below(5)]
                                                        : float(Below(80'001)) / 10'000 - 4);
    }
    tensor = HostTensor::Of(type, shape, values);
  });
  return tensor;
}

HostTensor Integers(const std::vector<int64_t>& values) {
  return HostTensor::Of(DType::kInt64, {std::ssize(values)}, values);
}

// Floats may differ by `tolerance`, or in the sign of zero and NaN payloads. Others have equal
// bits.
size_t CountDifferences(const HostTensor& found, const HostTensor& expected, float tolerance) {
  if (found.bytes == expected.bytes) return 0;
  if (std::ranges::count(kFloatTypes, found.type) == 0) return found.shape.ElementCount();
  size_t count = 0;
  cuda::WithFloatType(found.type, [&]<class T>(T) {
    const auto* x = reinterpret_cast<const T*>(found.bytes.data());
    const auto* y = reinterpret_cast<const T*>(expected.bytes.data());
    if (tolerance != 0 && sizeof(T) == 2) tolerance = found.type == DType::kFloat16 ? 1e-3F : 8e-3F;
    for (size_t i = 0; i < found.bytes.size() / sizeof(T); ++i) {
      const float a = cuda::Widen(x[i]), b = cuda::Widen(y[i]);
      const bool close = std::isfinite(b) && std::abs(a - b) <= tolerance * (std::abs(b) + 0.1F);
      count += !(a == b || close || (std::isnan(a) && std::isnan(b)));
    }
  });
  return count;
}

void Compare(const StandInNode& node, const std::vector<HostTensor>& found,
             const std::vector<HostTensor>& expected, float tolerance = 0) {
  std::string label = node.name;
  for (const HostTensor& input : node.inputs) label += Concatenate(" ", input.type, input.shape);
  INFO(label);
  REQUIRE(found.size() == node.output_types.size());
  for (size_t i = 0; i < found.size(); ++i) {
    REQUIRE(found[i].shape == expected[i].shape);
    REQUIRE(CountDifferences(found[i], expected[i], tolerance) == 0);
  }
}

void Check(const StandInNode& node, float tolerance = 0) {
  const std::vector<HostTensor> expected = RunNode(node, Where::kCpu);
  for (const size_t misalignment : {0, 1}) {
    INFO("misalignment ", misalignment);
    Compare(node, RunNode(node, Where::kCuda, misalignment), expected, tolerance);
  }
}

StandInNode Node(const char* name, DType type, const std::vector<Shape>& shapes,
                 size_t outputs = 1) {
  StandInNode node{name, {}, std::vector(outputs, type)};
  for (const Shape& shape : shapes) node.inputs.push_back(Random(type, shape));
  return node;
}

// Writes the stored form of an expression beside the node's inputs.
struct Writer {
  std::vector<int64_t> words;
  std::vector<HostTensor> inputs;
  int64_t steps = 0;

  int64_t Add(Opcode opcode, const std::vector<int64_t>& arguments) {
    words.push_back(int64_t(opcode));
    words.insert(words.end(), arguments.begin(), arguments.end());
    return steps++;
  }
  int64_t Input(DType type, const Shape& shape) {
    inputs.push_back(Random(type, shape, 200));
    return Add(Opcode::kInput, {int(type)});
  }
  int64_t Constant(float value) { return Add(Opcode::kConstant, {std::bit_cast<uint32_t>(value)}); }

  StandInNode Give(DType type, const std::vector<int64_t>& outputs) const {
    std::vector<int64_t> stored = {1, int(type), steps};
    stored.insert(stored.end(), words.begin(), words.end());
    stored.insert(stored.end(), outputs.begin(), outputs.end());
    const char* name = type == DType::kFloat32   ? "Elementwise"
                       : type == DType::kFloat16 ? "ElementwiseFloat16"
                                                 : "ElementwiseBFloat16";
    return {name, inputs, std::vector(outputs.size(), type), {{"expression", stored}}};
  }
};

TEST_CASE("division by multiplication is exact beyond 32 bits") {
  const size_t edges[] = {1, 2, 3, 7, 4096, 1U << 31, UINT32_MAX, (1ULL << 40) - 1, 1ULL << 40};
  for (const size_t divisor : edges) {
    for (const size_t multiple : edges) {
      for (const size_t number : {multiple, multiple * divisor - 1, multiple * divisor, SIZE_MAX}) {
        const auto [quotient, remainder] = cuda::Divisor(divisor).Divide(number);
        REQUIRE((quotient == number / divisor && remainder == number % divisor));
      }
    }
  }
}

TEST_CASE("every named formula") {
  MESSAGE("GPU: ", cuda::DeviceName());
  const std::map<std::string, size_t> input_counts = {
      {"AddAdd", 3},     {"MulMul", 3},         {"AddAddAdd", 4},      {"MulMulMul", 4},
      {"AddMul", 3},     {"MulAdd", 3},         {"SubMul", 3},         {"MulSub", 3},
      {"NegXplus1", 1},  {"AddSharedInput", 3}, {"MulSharedInput", 3}, {"ReplaceZero", 1},
      {"MulSigmoid", 1}, {"MulMulSigmoid", 2}};
  for (const DType type : kFloatTypes) {
    for (const auto& [name, count] : input_counts) {
      for (const int64_t flag : {0, 1}) {
        StandInNode node = Node(name.c_str(), type, std::vector(count, Shape{3, 37}),
                                name.ends_with("SharedInput") ? 2 : 1);
        node.integers = {{"negative", {flag}}, {"equal", {flag}}};
        node.by = 0.3F;
        Check(node, name.ends_with("Sigmoid") ? 2e-6F : 0);
      }
    }
  }
  const std::vector<int32_t> integers = {0, 1, -1, INT32_MIN, INT32_MAX, 7, 9};
  Check({"NegXplus1", {HostTensor::Of(DType::kInt32, {7}, integers)}, {DType::kInt32}});
}

TEST_CASE("sizes around every quad, piece and tile") {
  for (const DType type : {DType::kFloat32, DType::kFloat16}) {
    for (const int64_t size : {0, 1, 3, 4, 5, 8, 9, 511, 513, 1023, 1024, 1025, 4097, 8192, 8209}) {
      Check(Node("NegXplus1", type, {{size}}));
      Check(Node("MulAdd", type, {{size}, {}, {size}}));
    }
  }
}

TEST_CASE("every broadcast form of rank 4, also transposed") {
  for (const Shape& full : {Shape{2, 3, 5, 7}, Shape{3, 2, 3, 4}, Shape{2, 5, 9, 24}}) {
    const auto part = [&](size_t kept) {
      Shape shape = full;
      for (size_t axis = 0; axis < 4; ++axis) shape[axis] = kept >> axis & 1 ? full[axis] : 1;
      return shape;
    };
    for (size_t kept = 0; kept < 16; ++kept) {
      for (const DType type : {DType::kFloat32, DType::kBFloat16}) {
        StandInNode node = Node("AddMul", type, {part(kept), part(~kept), {full[3]}});
        Check(node);
        node.integers = {{"transposeMiddle", {1}}};
        Check(node);
        Check(Node("MulSharedInput", type, {part(kept), part(Below(16)), part(Below(16))}, 2));
      }
    }
  }
  Check(Node("AddAdd", DType::kFloat32, {{2, 0, 3}, {1, 3}, {}}));
  CHECK_THROWS_WITH(RunNode(Node("AddAdd", DType::kFloat32, {{2}, {3}, {}}), Where::kCuda),
                    doctest::Contains("do not broadcast"));
}

TEST_CASE("each approximate step") {
  for (const Opcode opcode : {Opcode::kPow, Opcode::kExp, Opcode::kLog, Opcode::kSin, Opcode::kCos,
                              Opcode::kTanh, Opcode::kSigmoid, Opcode::kErf}) {
    Writer writer;
    std::vector arguments = {writer.Input(DType::kFloat32, {999})};
    if (opcode == Opcode::kPow) arguments.push_back(writer.Input(DType::kFloat16, {999}));
    INFO("opcode ", int(opcode));
    Check(writer.Give(DType::kFloat32, {writer.Add(opcode, arguments)}), 4e-6F);
  }
}

TEST_CASE("random expressions of exact steps") {
  using enum Opcode;
  const auto pick = [](const auto& choices) { return choices[Below(choices.size())]; };
  const std::vector<Shape> shapes = {{3, 48}, {3, 48}, {48}, {3, 1}, {}};
  for (size_t trial = 0; trial < 200; ++trial) {
    Writer writer;
    std::vector flags = {writer.Input(DType::kBool, pick(shapes))};
    std::vector<int64_t> floats;
    for (size_t i = 1 + Below(15); i != 0; --i) {
      floats.push_back(writer.Input(pick(kFloatTypes), pick(shapes)));
    }
    for (const auto steps = int64_t(Below(125)); writer.steps < steps;) {
      const int64_t x = Below(2) ? floats.back() : pick(floats), y = pick(floats);
      const size_t kind = Below(12);
      const auto add = [&](std::vector<int64_t>& to, const std::vector<Opcode>& opcodes,
                           const std::vector<int64_t>& arguments) {
        to.push_back(writer.Add(pick(opcodes), arguments));
      };
      // The sign of a zero is free, so nothing here may turn it into more: a divisor is positive.
      if (kind < 3) add(floats, {kAdd, kSub, kMul, kMin, kMax}, {y, x});
      if (kind == 3)
        add(floats, {kNeg, kAbs, kSqrt, kRelu, kRoundToFloat16, kRoundToBFloat16}, {x});
      if (kind == 4)
        add(floats, {kPow, kLeakyRelu, kMul}, {x, writer.Constant(float(2 + Below(2)))});
      if (kind == 5) add(floats, {kClip}, {x, writer.Constant(-1), writer.Constant(2)});
      if (kind == 6) add(floats, {kWhere}, {pick(flags), y, x});
      if (kind == 7) add(floats, {kBoolToFloat}, {writer.Add(kNot, {pick(flags)})});
      if (kind == 8) add(flags, {kEqual, kLess, kLessOrEqual, kGreater, kGreaterOrEqual}, {x, y});
      if (kind == 9) add(flags, {kAnd, kOr}, {pick(flags), flags.back()});
      if (kind == 10) add(floats, {kDiv}, {y, writer.Add(kAbs, {x})});
      if (kind == 11) add(floats, {kReciprocal}, {writer.Add(kAbs, {x})});
    }
    std::vector outputs = {floats.back()};
    for (size_t i = Below(8); i != 0; --i) outputs.push_back(pick(floats));
    INFO("trial ", trial);
    Check(writer.Give(pick(kFloatTypes), outputs));
  }
}

TEST_CASE("an expression that keeps as many values as it can") {
  Writer writer;
  std::vector values = {writer.Input(DType::kFloat32, {700})};
  const int64_t other = writer.Input(DType::kFloat32, {700});
  while (values.size() < 63) values.push_back(writer.Add(Opcode::kAdd, {values.back(), other}));
  int64_t total = other;
  for (const int64_t value : values) total = writer.Add(Opcode::kSub, {value, total});
  Check(writer.Give(DType::kFloat32, {total}));
}

TEST_CASE("MulSoftmax with every size of team, in shared memory and out of it") {
  for (const DType type : kFloatTypes) {
    for (const Shape& shape :
         {Shape{0, 4}, Shape{3, 0}, Shape{300, 1}, Shape{257, 8}, Shape{130, 17}, Shape{2, 20, 136},
          Shape{3, 4099}, Shape{2, 13000}, Shape{50000}}) {
      Check({"MulSoftmax", {Random(type, shape, shape.back() < 200 ? 300 : 1)}, {type}}, 4e-6F);
    }
  }
}

TEST_CASE("Rotary, TriMatrix and the transposes") {
  for (const Shape& shape : {Shape{0, 4}, Shape{3, 0}, Shape{1, 2}, Shape{7, 6}, Shape{64, 64},
                             Shape{65, 130}, Shape{132, 8}, Shape{21, 48}, Shape{131, 80}}) {
    for (const DType type : kFloatTypes) {
      StandInNode rotary = Node("Rotary", type, {shape});
      rotary.strings = {{"side", "left"}};
      Check(rotary);
      rotary.strings = {{"side", "right"}};
      rotary.inputs.push_back(Integers({shape[1] / 2, shape[1] / 2}));
      Check(rotary);
      Check({"TriMatrix", {Integers(shape), Random(type, {3}, 1)}, {type}});
    }
    for (const Shape& sides : {shape, Shape{shape[1], shape[0]}}) {
      Check({"Transpose2DCastFP16", {Random(DType::kFloat32, sides)}, {DType::kFloat16}});
      Check({"Transpose2DCastFP32", {Random(DType::kFloat16, sides)}, {DType::kFloat32}});
    }
  }
}

StandInNode Scatter(const char* name, DType type, const Shape& shape, int64_t depth,
                    int64_t count) {
  std::vector<int64_t> indices(count * depth);
  for (int64_t i = 0; i < count * depth; ++i) {
    indices[i] = int64_t(Below(2 * shape[i % depth])) - shape[i % depth];
  }
  Shape updates(shape.begin() + depth, shape.end());
  updates.insert(updates.begin(), count);
  return {name,
          {Integers(shape), HostTensor::Of(DType::kInt64, {count, depth}, indices),
           Random(type, updates, 2000)},
          {type}};
}

TEST_CASE("scatters add in the CPU's order") {
  for (const DType type : kFloatTypes) {
    for (const char* reduction : {"add", "mul", "min", "max", "none"}) {
      for (StandInNode node : {Scatter("ScatterNDOfShape", type, {9, 5, 16}, 2, 300),
                               Scatter("ScatterNDOfShape", type, {4, 3}, 2, 5),
                               Scatter("MaskedScatterNDOfShape", type, {70, 13}, 1, 99)}) {
        node.strings = {{"reduction", reduction}};
        Check(node);
      }
    }
  }
  for (const int64_t count : {0, 1, 255, 256, 257, 2048, 2049, 16'500}) {
    Check(Scatter("ScatterNDOfShape", DType::kFloat32, {1000, 1}, 1, count));
    Check(Scatter("MaskedScatterNDOfShape", DType::kFloat32, {3, 4}, 1, count));
  }
  Check(Scatter("ScatterNDOfShape", DType::kFloat32, {3, 0}, 1, 2));
}

TEST_CASE("a scatter skips indices that are out of range") {
  const auto floats = [](const Shape& shape, const std::vector<float>& values) {
    return HostTensor::Of(DType::kFloat32, shape, values);
  };
  const std::vector<int64_t> indices = {2, -3, 1, INT64_MAX, INT64_MIN};
  const StandInNode node{
      "ScatterNDOfShape",
      {Integers({2}), HostTensor::Of(DType::kInt64, {5, 1}, indices), floats({5}, {1, 2, 3, 4, 5})},
      {DType::kFloat32}};
  Compare(node, RunNode(node, Where::kCuda), {floats({2}, {0, 3})});
}

template <class Value = float>
void CheckForest(const Recipe& recipe, int64_t rows = 131, Where where = Where::kCuda,
                 trees::ScoreForm form = trees::ScoreForm::kRegression,
                 trees::Transform transform = trees::Transform::kNone, int64_t spare_columns = 0) {
  trees::ForestMaker maker(recipe, uint32_t(recipe.leaves + rows));
  trees::OnnxHead head = maker.head();
  head.form = form;
  head.transform = transform;
  const bool is_classifier = form != trees::ScoreForm::kRegression;
  while (is_classifier && head.labels.size() < std::max(recipe.outputs, 2U)) {
    head.labels.push_back(100 - std::ssize(head.labels));
  }
  constexpr bool kIsDouble = std::is_same_v<Value, double>;
  const DType type = std::is_integral_v<Value>
                         ? (sizeof(Value) == 4 ? DType::kInt32 : DType::kInt64)
                         : (kIsDouble ? DType::kFloat64 : DType::kFloat32);
  const Shape shape = {rows, recipe.features + spare_columns};
  const std::vector<uint8_t> stored = trees::Encode(BuildModel(maker.forest(), head));
  StandInNode node{Concatenate(is_classifier ? "ForestClassifier" : "ForestRegressor",
                               kIsDouble ? "Double" : ""),
                   {HostTensor::Of(type, shape, maker.Cells<Value>(shape.ElementCount())),
                    {DType::kUint8, {std::ssize(stored)}, stored}},
                   std::vector(is_classifier, DType::kInt64)};
  node.output_types.push_back(kIsDouble ? DType::kFloat64 : DType::kFloat32);
  const std::vector<HostTensor> found = RunNode(node, where, 1);
  // The oracle's links are not the kernels' own, so they may differ in the last places.
  if (transform == trees::Transform::kNone) node.integers = {{"oracle", {1}}};
  const std::vector<HostTensor> expected = RunNode(node, Where::kCpu);
  Compare(node, found, expected, 0);
  if (transform == trees::Transform::kNone) REQUIRE((found.back().bytes == expected.back().bytes));
}

TEST_CASE("forests give the oracle's bits") {
  using trees::Aggregate;
  for (const int64_t rows : {0, 1, 31, 128, 129, 300}) CheckForest({}, rows);
  for (const size_t count : {1, 3, 4, 8, 9})
    CheckForest({.trees = count, .leaves = 1 + count % 2 * 9});
  for (const auto form : {Recipe::kComplete, Recipe::kChain, Recipe::kShared}) {
    CheckForest({.form = form, .leaves = 128});
  }
  CheckForest({.all_modes = false, .nan_is_zero = true});
  for (const auto aggregate : {Aggregate::kSum, Aggregate::kMin, Aggregate::kMax}) {
    CheckForest({.trees = 11, .outputs = 3, .aggregate = aggregate});
    CheckForest({.trees = 2, .outputs = 5, .aggregate = aggregate});
    CheckForest({.outputs = 5, .votes = 5, .aggregate = aggregate});
    CheckForest<double>({.outputs = 200, .votes = 2, .aggregate = aggregate}, 9);
  }
  CheckForest<double>({.thresholds = 400});
  CheckForest({.outputs = 3, .averages = true});
  using enum trees::Precision;
  for (const uint32_t votes : {1, 3}) {
    CheckForest({.outputs = 3,
                 .votes = votes,
                 .precisions = {kOfInput, kFloat64, kFloat64},
                 .has_start_values = true});
    CheckForest<double>({.outputs = 3,
                         .votes = votes,
                         .precisions = {kFloat32, kFloat32, kFloat32},
                         .has_start_values = true});
  }
  CheckForest<int32_t>({});
  CheckForest<int64_t>({});
}

TEST_CASE("forests with smaller blocks, unstaged rows and wide nodes") {
  for (const uint32_t features : {70, 150, 300, 6000}) {
    CheckForest({.form = Recipe::kComplete,
                 .trees = features / 600 + 4,
                 .leaves = features < 999 ? 256U : 1024U,
                 .features = features,
                 .all_modes = false},
                67);
  }
}

TEST_CASE("every head and transform") {
  using enum trees::Transform;
  for (const auto transform : {kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit}) {
    CheckForest({.outputs = 3}, 50, Where::kCuda, trees::ScoreForm::kPerClass, transform);
    CheckForest({}, 50, Where::kCuda, trees::ScoreForm::kMargin, transform);
    CheckForest({}, 50, Where::kCuda, trees::ScoreForm::kProbability, transform);
  }
  CheckForest<double>({.outputs = 3}, 50, Where::kCuda, trees::ScoreForm::kPerClass, kSoftmax);
}

TEST_CASE("rows stream from the host in chunks, and few stay there") {
  const auto none = trees::Transform::kNone;
  CheckForest({}, 10, Where::kOffloaded);
  CheckForest({.trees = 250, .leaves = 2}, 1025, Where::kOffloaded, trees::ScoreForm::kMargin, none,
              2);
  // A row's scores take 4 KB, so these are five chunks in two tasks.
  CheckForest<double>({.trees = 60, .leaves = 2, .outputs = 512}, 4201, Where::kOffloaded,
                      trees::ScoreForm::kPerClass);
}

}  // namespace
}  // namespace ortboost
