// Tails, misalignment and bounds of the fused and sparse kernels. tests/ortops checks the rest.
#include "elementwise/operators.h"
#include "core/packed_matrix.h"
#include "layout/operators.h"
#include "scatter/operators.h"
#include "sparse/operators.h"
#include "tests/each_target.h"
#include "tests/plain_elementwise.h"

namespace ortboost {
namespace {

const std::vector<Operator>& Operators() {
  static const auto operators = [] {
    std::vector<Operator> all;
    elementwise::AddOperators(all);
    layout::AddOperators(all);
    scatter::AddOperators(all);
    sparse::AddOperators(all);
    return all;
  }();
  return operators;
}

// Calls `body(type, size, node)` on each instruction set and float type, with a fresh node.
template <class Body>
void ForEachCase(const std::vector<int64_t>& sizes, Body body) {
  ForEachTarget([&] {
    for (const DType type : kFloatTypes) {
      for (const int64_t size : sizes) {
        CAPTURE(type);
        CAPTURE(size);
        FakeNode node;
        node.misalignment = size % 3;
        body(type, size, node);
      }
    }
  });
}

// Every size up to two of the widest vectors, then those around chunks and tiles.
std::vector<int64_t> TailSizes() {
  std::vector<int64_t> sizes(35);
  std::iota(sizes.begin(), sizes.end(), 0);
  sizes.insert(sizes.end(), {63, 64, 65, 127, 128, 129, 255, 257, 511, 513});
  return sizes;
}

void CheckElements(const OwnedTensor& result, const Shape& shape,
                   const std::function<float(int64_t)>& expected, float tolerance = 0) {
  const TensorView found = result.View();
  REQUIRE(found.shape == shape);
  size_t wrong = 0;
  for (size_t i = 0; i < shape.ElementCount(); ++i) {
    const float value = Rounded(found.type, expected(static_cast<int64_t>(i)));
    wrong += !(std::abs(ElementAt(found, i) - value) <= tolerance * (1 + std::abs(value)));
  }
  CHECK(wrong == 0);
}

OwnedTensor Integers(const Shape& shape, const std::vector<int64_t>& values) {
  return {DType::kInt64, shape, values};
}

TEST_CASE("an expression handles every tail and kind of broadcast") {
  ForEachCase(TailSizes(), [](DType type, int64_t width, FakeNode& node) {
    const auto t = static_cast<int64_t>(type);
    // Where(p, x * y, z), and x * y again.
    node.integers["expression"] = {1, t, 6, 0, t, 0, t, 0, 1, 0, 9, 4, 0, 1, 31, 3, 4, 2, 5, 4};
    const Shape full = {3, width}, row = {width}, column = {3, 1}, scalar = {};
    for (const auto& [x, y, z, p] : {std::array{full, full, full, full},
                                     {full, row, column, scalar},
                                     {row, scalar, full, column},
                                     {column, row, scalar, row}}) {
      node.inputs = {PatternedTensor(type, x, 0, 1), PatternedTensor(type, y, 1),
                     PatternedTensor(DType::kFloat32, z, 2), PatternedTensor(DType::kBool, p, 3)};
      CHECK(CountWrongElements(Operators(), node) == 0);
    }
  });
}

TEST_CASE("a short row that is broadcast over many is read in every phase") {
  ForEachCase({3, 100, 511}, [](DType type, int64_t width, FakeNode& node) {
    const auto t = static_cast<int64_t>(type);
    node.integers["expression"] = {1, t, 3, 0, t, 0, t, 3, 0, 1, 2};
    node.inputs = {PatternedTensor(type, {2, 2100 / width + 1, width}, 0),
                   PatternedTensor(type, {2, 1, width}, 1)};
    CHECK(CountWrongElements(Operators(), node) == 0);
  });
}

TEST_CASE("transposeMiddle writes each element to its own place") {
  ForEachCase({1, 2, 7, 33, 64, 130, 300}, [](DType type, int64_t d, FakeNode& node) {
    node.integers["transposeMiddle"] = {1};
    node.inputs = {PatternedTensor(type, {2, 3, 5, d}, 0), PatternedTensor(type, {d}, 1),
                   PatternedTensor(type, {}, 2)};
    const TensorView a = node.inputs[0].View(), b = node.inputs[1].View(),
                     c = node.inputs[2].View();
    CheckElements(node.Run(Operators(), "MulAdd", type)[0], {2, 5, 3, d}, [&](int64_t i) {
      const int64_t row = i / d, source = row / 15 * 15 + row % 3 * 5 + row / 3 % 5;
      return ElementAt(a, source * d + i % d) * ElementAt(b, i % d) + ElementAt(c, 0);
    });
  });
}

TEST_CASE("MulSoftmax keeps each row to itself") {
  ForEachCase(TailSizes(), [](DType type, int64_t width, FakeNode& node) {
    node.inputs = {PatternedTensor(type, {5, width}, 0, 1)};
    const TensorView x = node.inputs[0].View();
    std::array<float, 5> sums = {};
    for (int64_t i = 0; i < 5 * width; ++i) sums[i / width] += std::exp(ElementAt(x, i));
    CheckElements(
        node.Run(Operators(), "MulSoftmax", type)[0], x.shape,
        [&](int64_t i) { return ElementAt(x, i) * std::exp(ElementAt(x, i)) / sums[i / width]; },
        type == DType::kFloat32 ? 1e-5f : 1e-2f);
  });
}

TEST_CASE("Rotary swaps halves of every width") {
  ForEachCase(TailSizes(), [](DType type, int64_t half, FakeNode& node) {
    node.strings["side"] = "right";
    node.inputs = {PatternedTensor(type, {3, 2 * half}, 0, 1)};
    const TensorView x = node.inputs[0].View();
    CheckElements(node.Run(Operators(), "Rotary", type)[0], x.shape, [&](int64_t i) {
      return i / half % 2 == 0 ? -ElementAt(x, i + half) : ElementAt(x, i - half);
    });
  });
}

TEST_CASE("TriMatrix fills matrices that are wide or tall") {
  ForEachCase(TailSizes(), [](DType type, int64_t columns, FakeNode& node) {
    node.inputs = {Integers({2}, {19, columns}), PatternedTensor(type, {3}, 0)};
    const TensorView values = node.inputs[1].View();
    CheckElements(node.Run(Operators(), "TriMatrix", type)[0], {19, columns}, [&](int64_t i) {
      const int64_t row = i / columns, column = i % columns;
      return ElementAt(values, (row <= column) + (row < column));
    });
  });
}

TEST_CASE("the transposes handle partial tiles on both sides") {
  ForEachCase({0, 1, 7, 8, 9, 33, 128, 131}, [](DType type, int64_t rows, FakeNode& node) {
    if (type == DType::kBFloat16) return;
    const bool narrows = type == DType::kFloat32;
    for (const int64_t columns : {1, 15, 64, 137}) {
      node.inputs = {PatternedTensor(type, {rows, columns}, 0, 1)};
      const TensorView x = node.inputs[0].View();
      CheckElements(node.Run(Operators(), narrows ? "Transpose2DCast16" : "Transpose2DCast32",
                             narrows ? DType::kFloat16 : DType::kFloat32)[0],
                    {columns, rows},
                    [&](int64_t i) { return ElementAt(x, i % rows * columns + i / rows); });
    }
  });
}

TEST_CASE("a scatter adds rows that are narrower or wider than a tile") {
  ForEachCase({0, 1, 9, 33, 4097, 8193}, [](DType type, int64_t width, FakeNode& node) {
    const std::vector<int64_t> indices = {6, -1, 0, 6, -7, 3};
    node.inputs = {Integers({2}, {7, width}), Integers({6, 1}, indices),
                   PatternedTensor(type, {6, width}, 0, 1)};
    const TensorView updates = node.inputs[2].View();
    CheckElements(node.Run(Operators(), "MaskedScatterNDOfShape", type)[0], {7, width},
                  [&](int64_t i) {
                    float sum = 0;
                    for (int64_t k = 0; k < 6; ++k) {
                      const bool hits = indices[k] != -1 && (indices[k] + 7) % 7 == i / width;
                      if (hits) sum += ElementAt(updates, k * width + i % width);
                    }
                    return sum;
                  });
    node.inputs[1].Elements<int64_t>()[5] = 7;
    CHECK_THROWS_AS(node.Run(Operators(), "MaskedScatterNDOfShape", type), Error);
  });
}

TEST_CASE("a packed matrix unpacks to what was packed, and no shorter tensor is read") {
  ForEachCase({0, 1, 21, 22, 64, 22000}, [](DType type, int64_t columns, FakeNode& node) {
    if (type != DType::kFloat32) return;
    const OwnedTensor dense = PatternedTensor(type, {3, columns}, 0, 1);
    const TensorView x = dense.View();
    node.inputs = {dense};
    node.inputs = node.Run(Operators(), "DenseToSparse", type);
    CheckElements(node.Run(Operators(), "SparseToDense", type)[0], x.shape,
                  [&](int64_t i) { return ElementAt(x, i); });
    TensorView shorter = node.inputs[0].View();
    --shorter.shape[0];
    CHECK_THROWS_AS(DecodePacked(shorter), Error);
  });
}

}  // namespace
}  // namespace ortboost
