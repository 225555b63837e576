// The stored expression: decoding it, compiling it, and running it against the plain formulas.
#include "elementwise/operators.h"
#include "fuzz/target.h"
#include "tests/plain_elementwise.h"

namespace ortboost::fuzz {
namespace {

// A byte is a word. The byte 255 says that the next eight are one, so any list can be reached.
std::vector<int64_t> ReadWords(std::span<const uint8_t> bytes) {
  std::vector<int64_t> words;
  for (size_t i = 0; i < bytes.size(); ++i) {
    int64_t& word = words.emplace_back(bytes[i]);
    if (word == 255 && bytes.size() - i > sizeof(word)) {
      std::memcpy(&word, &bytes[i + 1], sizeof(word));
      i += sizeof(word);
    }
  }
  return words;
}

}  // namespace

// The first byte is the inputs' width, and the second says how each is broadcast.
void Exercise(std::span<const uint8_t> input) {
  static const auto operators = [] {
    std::vector<Operator> all;
    elementwise::AddOperators(all);
    return all;
  }();
  if (input.size() < 2) return;
  FakeNode node;
  const auto& words = node.integers["expression"] = ReadWords(input.subspan(2));
  const Shape shapes[] = {{2, input[0]}, {input[0]}, {2, 1}, {}};
  for (const DType type : elementwise::DecodeExpression(words).input_types) {
    const size_t i = node.inputs.size();
    node.inputs.push_back(PatternedTensor(type, shapes[input[1] >> (i % 4 * 2) & 3], i));
  }
  Expect(CountWrongElements(operators, node) == 0, "exact steps give the formulas' values");
}

}  // namespace ortboost::fuzz
