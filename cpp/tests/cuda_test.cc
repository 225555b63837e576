// The registered CUDA operators against the CPU's. The build decides whether they run on a GPU or
// on the emulated grid.
#include <doctest/doctest.h>

#include <bit>

#include "cuda/divisor.h"
#include "cuda/elements.h"
#include "cuda/runtime.h"
#include "elementwise/cuda/addressing.h"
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

// From this many elements on, the interpreter takes 32 of them per thread in place of 4.
int64_t WideCount() { return int64_t{4096} * cuda::MultiprocessorCount(); }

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

  StandInNode ToNode(DType type, const std::vector<int64_t>& outputs) const {
    std::vector<int64_t> stored = {1, int(type), steps};
    stored.insert(stored.end(), words.begin(), words.end());
    stored.insert(stored.end(), outputs.begin(), outputs.end());
    const char* name = type == DType::kFloat32   ? "Elementwise"
                       : type == DType::kFloat16 ? "ElementwiseFloat16"
                                                 : "ElementwiseBFloat16";
    return {name, inputs, std::vector(outputs.size(), type), {{"expression", stored}}};
  }
};

TEST_CASE("division by multiplication is exact") {
  const uint64_t edges[] = {1,         2,        3,          7,
                            49,        4096,     4097,       (1U << 30) + 1,
                            INT32_MAX, 1U << 31, UINT32_MAX, (1ULL << 40) - 1,
                            1ULL << 40};
  for (const uint64_t divisor : edges) {
    for (const uint64_t multiple : edges) {
      for (const uint64_t number : {multiple, multiple * divisor - 1, multiple * divisor,
                                    INT32_MAX / divisor * divisor - 1, UINT64_MAX}) {
        const auto [quotient, remainder] = cuda::Divisor(divisor).Divide(number);
        REQUIRE((quotient == number / divisor && remainder == number % divisor));
        if (divisor < 2 || divisor > 1U << 31 || number > INT32_MAX) continue;
        REQUIRE(cuda::SmallDivisor(divisor).Quotient(number) == number / divisor);
      }
    }
  }
}

TEST_CASE("a loop beyond a launch's limits is split into parts that cover it once") {
  using elementwise::AddressedLoop;
  constexpr size_t kA = 3, kB = 5, kC = 6, kD = 7;
  const std::vector<float> input(kA * kC);
  for (const elementwise::LaunchLimits limits :
       {elementwise::LaunchLimits{.elements = 100}, {.elements = 3}, {.jumps = 2}}) {
    // For each element of the transposed output, the input's elements that reached it.
    std::vector<float> output(kA * kB * kC * kD);
    std::vector<std::vector<size_t>> reached(output.size());
    elementwise::Loop loop{{kA, kB, kC, kD}, {}};
    loop.AddInput({DType::kFloat32, {kA, 1, kC, 1}, input.data()});
    loop.AddOutput(output.data(), DType::kFloat32, /*transposes_middle=*/true);
    const auto visit = [&](const AddressedLoop& part) {
      REQUIRE((part.count <= limits.elements && part.jumps.size() <= limits.jumps));
      for (uint32_t position = 0; position < part.count; ++position) {
        const auto element = [&](const elementwise::Addressing& tensor) {
          uint32_t offset[1];
          tensor.Offsets<1>(part.jumps.data(), position, offset);
          REQUIRE(offset[0] < limits.elements);
          return reinterpret_cast<const float*>(tensor.data) + offset[0];
        };
        reached.at(element(part.tensors[1]) - output.data())
            .push_back(element(part.tensors[0]) - input.data());
      }
    };
    elementwise::ForEachLaunch(loop, 4, visit, limits);
    for (size_t i = 0; i < reached.size(); ++i) REQUIRE(reached[i] == std::vector{i / (kB * kD)});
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
        // The first shape takes the formula's own kernel, and the second the interpreter.
        for (const Shape& shape : {Shape{3, 40}, Shape{3, 37}}) {
          StandInNode node = Node(name.c_str(), type, std::vector(count, shape),
                                  name.ends_with("SharedInput") ? 2 : 1);
          node.integers = {{"negative", {flag}}, {"equal", {flag}}};
          node.by = 0.3F;
          Check(node, name.ends_with("Sigmoid") ? 2e-6F : 0);
        }
      }
    }
  }
  const std::vector<int32_t> integers = {0, 1, -1, INT32_MIN, INT32_MAX, 7, 9};
  Check({"NegXplus1", {HostTensor::Of(DType::kInt32, {7}, integers)}, {DType::kInt32}});
}

TEST_CASE("sizes around every group, tile and block") {
  const int64_t wide = WideCount();
  for (const DType type : {DType::kFloat32, DType::kFloat16}) {
    for (const int64_t size :
         std::vector<int64_t>{0, 1, 3, 4, 5, 8, 9, 127, 129, 513, 2048, 2056, 8200, wide - 1, wide,
                              wide + 1, wide + 1023, wide + 1029}) {
      Check(Node("NegXplus1", type, {{size}}));
      Check(Node("MulAdd", type, {{size}, {}, {size}}));
    }
  }
}

TEST_CASE("every broadcast form of rank 4, also transposed") {
  const int64_t planes = WideCount() / 4096;
  for (const Shape& full : {Shape{2, 3, 5, 7}, Shape{3, 2, 3, 4}, Shape{2, 5, 9, 24},
                            Shape{3 * planes, 29, 7, 7}, Shape{3 * planes, 13, 3, 36}}) {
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

TEST_CASE("more broadcast axes than one launch has room for") {
  Writer writer;
  int64_t total = writer.Input(DType::kFloat32, Shape(8, 2));
  for (size_t i = 0; i < 15; ++i) {
    const Shape shape = i % 2 == 0 ? Shape{2, 1, 2, 1, 2, 1, 2, 1} : Shape{1, 2, 1, 2, 1, 2, 1, 2};
    total = writer.Add(Opcode::kAdd, {total, writer.Input(DType::kFloat32, shape)});
  }
  Check(writer.ToNode(DType::kFloat32, {total}));
}

TEST_CASE("each approximate step") {
  for (const Opcode opcode : {Opcode::kPow, Opcode::kExp, Opcode::kLog, Opcode::kSin, Opcode::kCos,
                              Opcode::kTanh, Opcode::kSigmoid, Opcode::kErf}) {
    Writer writer;
    std::vector arguments = {writer.Input(DType::kFloat32, {999})};
    if (opcode == Opcode::kPow) arguments.push_back(writer.Input(DType::kFloat16, {999}));
    INFO("opcode ", int(opcode));
    Check(writer.ToNode(DType::kFloat32, {writer.Add(opcode, arguments)}), 4e-6F);
  }
}

TEST_CASE("random expressions of exact steps") {
  using enum Opcode;
  const auto pick = [](const auto& choices) { return choices[Below(choices.size())]; };
  for (size_t trial = 0; trial < 200; ++trial) {
    // Every third expression is short and on large tensors, for the wide interpreter.
    const bool is_wide = trial % 3 == 0;
    const int64_t width = pick(std::vector{48, 49, 52}), rows = is_wide ? WideCount() / 47 : 3;
    const std::vector<Shape> shapes = {{rows, width}, {rows, width}, {width}, {rows, 1}, {}};
    Writer writer;
    std::vector flags = {writer.Input(DType::kBool, pick(shapes))};
    std::vector<int64_t> floats;
    for (size_t i = 1 + Below(is_wide ? 5 : 15); i != 0; --i) {
      floats.push_back(writer.Input(pick(kFloatTypes), pick(shapes)));
    }
    for (const auto steps = int64_t(Below(is_wide ? 40 : 125)); writer.steps < steps;) {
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
    Check(writer.ToNode(pick(kFloatTypes), outputs));
  }
}

TEST_CASE("an expression that keeps as many values as it can") {
  using enum Opcode;
  Writer writer;
  const Shape shape = {WideCount()};
  std::vector<int64_t> inputs(elementwise::kMaxInputs), flags;
  for (int64_t& input : inputs) input = writer.Input(DType::kFloat32, shape);
  // Each Where ends the lives of two results: a condition and a value.
  std::vector<int64_t> values;
  for (size_t i = 0; i < 37; ++i) {
    flags.push_back(writer.Add(kLess, {inputs[i % 16], inputs[(i + 1 + i / 16) % 16]}));
    values.push_back(writer.Add(kSub, {inputs[i % 16], inputs[(i + 5 + i / 16) % 16]}));
  }
  int64_t result = inputs[0];
  for (size_t i = 0; i < flags.size(); ++i)
    result = writer.Add(kWhere, {flags[i], values[i], result});
  Check(writer.ToNode(DType::kFloat32, {result}));
}

TEST_CASE("MulSoftmax with every size of team, in one chunk and in several") {
  for (const DType type : kFloatTypes) {
    for (const Shape& shape :
         {Shape{0, 4}, Shape{3, 0}, Shape{300, 1}, Shape{257, 8}, Shape{130, 17}, Shape{40, 100},
          Shape{9, 65}, Shape{19, 129}, Shape{17, 197}, Shape{9, 255}, Shape{2, 20, 136},
          Shape{9, 512}, Shape{5, 1024}, Shape{3, 1032}, Shape{3, 4099}, Shape{2, 16384},
          Shape{9, 16385}, Shape{3, 16397}, Shape{50000}}) {
      Check({"MulSoftmax", {Random(type, shape, shape.back() < 200 ? 300 : 1)}, {type}}, 4e-6F);
    }
  }
}

TEST_CASE("MulSoftmax on a row whose largest value grows from chunk to chunk") {
  std::vector<float> row(40'000);
  for (size_t i = 0; i < row.size(); ++i) row[i] = i < 17'000 ? -INFINITY : float(i) / 500;
  row.back() = 90;
  Check({"MulSoftmax", {HostTensor::Of(DType::kFloat32, {40'000}, row)}, {DType::kFloat32}}, 4e-6F);
}

TEST_CASE("Rotary, TriMatrix and the transposes") {
  for (const Shape& shape :
       {Shape{0, 4}, Shape{3, 0}, Shape{1, 2}, Shape{7, 6}, Shape{64, 64}, Shape{65, 130},
        Shape{132, 8}, Shape{21, 48}, Shape{131, 80}, Shape{40, 2}, Shape{90, 22}}) {
    for (const DType type : kFloatTypes) {
      StandInNode rotary = Node("Rotary", type, {shape});
      rotary.strings = {{"side", "left"}};
      Check(rotary);
      rotary.strings = {{"side", "right"}};
      rotary.inputs.push_back(Integers({shape[1] / 2, shape[1] / 2}));
      Check(rotary);
      for (const Shape& sides : {shape, Shape{shape[1], shape[0]}}) {
        Check({"TriMatrix", {Integers(sides), Random(type, {3}, 1)}, {type}});
      }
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

// From this many rows on, a thread takes a whole row. Below, a team of threads shares its trees.
int64_t ManyRows() { return int64_t{256} * cuda::MultiprocessorCount(); }

// Requires the CPU's bits. The oracle's links are not the kernels' own, so only a model without one
// is compared with the oracle.
template <class Value>
void CheckModel(const trees::Model& model, const Shape& shape, const std::vector<Value>& cells,
                Where where, bool uses_oracle) {
  constexpr bool kIsDouble = std::is_same_v<Value, double>;
  const DType type = std::is_integral_v<Value>
                         ? (sizeof(Value) == 4 ? DType::kInt32 : DType::kInt64)
                         : (kIsDouble ? DType::kFloat64 : DType::kFloat32);
  const bool is_classifier = model.widths().labels != 0;
  const std::vector<uint8_t> stored = trees::Encode(model);
  StandInNode node{
      Concatenate(is_classifier ? "ForestClassifier" : "ForestRegressor",
                  kIsDouble ? "Double" : ""),
      {HostTensor::Of(type, shape, cells), {DType::kUint8, {std::ssize(stored)}, stored}},
      std::vector(is_classifier, DType::kInt64)};
  node.output_types.push_back(kIsDouble ? DType::kFloat64 : DType::kFloat32);
  std::vector<HostTensor> found = RunNode(node, where, 1);
  node.integers = {{"oracle", {uses_oracle ? 1 : 0}}};
  std::vector<HostTensor> expected = RunNode(node, Where::kCpu);
  // A GPU gives its NaNs other bits than a CPU does.
  for (std::vector<uint8_t>* bytes : {&found.back().bytes, &expected.back().bytes}) {
    using Score = std::conditional_t<kIsDouble, double, float>;
    const std::span scores(reinterpret_cast<Score*>(bytes->data()), bytes->size() / sizeof(Score));
    std::ranges::replace_if(scores, [](Score score) { return std::isnan(score); }, NAN);
  }
  Compare(node, found, expected);
  REQUIRE((found.back().bytes == expected.back().bytes));
}

template <class Value = float>
void CheckForest(const Recipe& recipe, int64_t rows, Where where = Where::kCuda,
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
  const Shape shape = {rows, recipe.features + spare_columns};
  CheckModel(BuildModel(maker.forest(), head), shape, maker.Cells<Value>(shape.ElementCount()),
             where, transform == trees::Transform::kNone);
}

// Through the kernel for small batches, with one row and with many in a block, and through the
// other.
template <class Value = float>
void CheckForest(const Recipe& recipe) {
  for (const int64_t rows : {int64_t{1}, ManyRows() / 7, ManyRows() + 3})
    CheckForest<Value>(recipe, rows);
}

TEST_CASE("forests give the oracle's bits") {
  using trees::Aggregate;
  for (const int64_t rows : {0, 1, 2, 3, 7, 16, 31, 33, 255, 256, 257, 385}) {
    CheckForest({.trees = 70, .leaves = 6}, rows * ManyRows() / 256);
  }
  for (const size_t count : {1, 3, 4, 8, 9}) {
    CheckForest({.trees = count, .leaves = 1 + count % 2 * 9});
  }
  for (const auto form : {Recipe::kComplete, Recipe::kChain, Recipe::kShared}) {
    CheckForest({.form = form, .leaves = 128});
  }
  CheckForest({.all_modes = false, .nan_is_zero = true});
  for (const auto aggregate : {Aggregate::kSum, Aggregate::kMin, Aggregate::kMax}) {
    CheckForest({.trees = 11, .outputs = 3, .aggregate = aggregate});
    CheckForest({.trees = 2, .outputs = 5, .aggregate = aggregate});
    CheckForest({.outputs = 5, .votes = 5, .aggregate = aggregate});
    CheckForest<double>({.outputs = 200, .votes = 2, .aggregate = aggregate});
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

TEST_CASE("trees that are spread over several chunks keep the order of each sum") {
  using enum trees::Precision;
  for (const int64_t rows : {int64_t{1}, ManyRows() / 7}) {
    for (const uint32_t outputs : {1, 11, 300})
      CheckForest({.trees = 1030, .leaves = 2, .outputs = outputs}, rows);
    CheckForest({.trees = 1030, .leaves = 2, .precisions = {kOfInput, kFloat64, kFloat64}}, rows);
    CheckForest({.trees = 1030, .leaves = 2, .outputs = 11, .votes = 11}, rows);
    CheckForest({.trees = 1030, .leaves = 2, .outputs = 200, .votes = 2}, rows);
  }
}

TEST_CASE("splits on ranges give the oracle's bits") {
  trees::ForestMaker maker({.trees = 40, .leaves = 12}, 1);
  trees::Forest forest = maker.forest();
  for (trees::Split& split : forest.splits) {
    if (split.mode == trees::Mode::kRanges) continue;
    split.mode = trees::Mode::kRanges;
    split.set = forest.AddSet(std::vector<double>{-2, 0, 1, double(2 + Below(2))});
  }
  const trees::Model model = BuildModel(forest, maker.head());
  for (const int64_t rows : {int64_t{5}, ManyRows()}) {
    CheckModel(model, {rows, 7}, maker.Cells<float>(rows * 7), Where::kCuda, /*uses_oracle=*/true);
    CheckModel(model, {rows, 7}, maker.Cells<double>(rows * 7), Where::kCuda, /*uses_oracle=*/true);
  }
}

TEST_CASE("every step of a head gives the CPU's bits, in both precisions") {
  using enum trees::Operation;
  trees::ForestMaker maker({.trees = 9, .outputs = 3}, 1);
  for (const auto precision : {trees::Precision::kFloat32, trees::Precision::kFloat64}) {
    const trees::Contribution mixed[] = {{0, 2, 0.3}, {1, 0, -1.7}, {0, 1, 2}};
    std::vector<trees::Step> steps = {CombineStep(precision, std::vector{0.1, 0.2}, mixed),
                                      {kClip, precision, 0, 3, {-1, 0.7}},
                                      {kInterpolate, precision, 0, 3, {-1, 0.2, 3, 0, 0.7, 1}},
                                      {kLabelAbove, precision, 1, 1, {0.1}, {4, 5}},
                                      {kLabelLargest, precision, 0, 3, {}, {4, 5, 6}}};
    for (const auto operation : {kAdd, kMultiply, kDivide, kWeightedMedian}) {
      steps.push_back({operation, precision, 0, 3, {0.3, 1.1, 0.9}});
    }
    for (const auto operation :
         {kExp, kLog, kSigmoid, kSoftplus, kSignedSquare, kIsPositive, kProbit, kSoftmax,
          kSoftmaxZero, kNormalize, kSort, kRunningSum, kMarkLargest}) {
      steps.push_back({operation, precision, 0, 3});
    }
    for (const trees::Step& step : steps) {
      INFO("operation ", int(step.operation), ", precision ", int(precision));
      trees::ModelParts parts{.forests = {maker.forest()}};
      parts.head.steps = {step};
      CheckModel(trees::Model::Build(parts), {40, 7}, maker.Cells<double>(280), Where::kCuda,
                 /*uses_oracle=*/false);
    }
  }
}

TEST_CASE("forests with smaller blocks, unstaged rows and wide nodes") {
  for (const uint32_t features : {70, 150, 300, 900, 14'000}) {
    const Recipe recipe{.form = Recipe::kComplete,
                        .trees = features / 600 + 4,
                        .leaves = features < 999 ? 256U : 1024U,
                        .features = features,
                        .all_modes = false};
    CheckForest(recipe, ManyRows() / 7);
    if (features < 999) CheckForest(recipe, ManyRows() + 3);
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
