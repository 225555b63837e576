#include "trees/kernels/common/numbered_leaves.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <utility>

namespace ortboost::trees {
namespace {

// Each addition to a sum waits for the one before, so several rows' sums must advance together.
constexpr size_t kRowsAtOnce = 8;

// Adds some trees of one output to the sums of kRows rows. The weights of tree t begin at
// weights[starts[t]], and each has the bits of a Sum.
template <size_t kRows, size_t kTreeStride, size_t kRowStride, class Weight, class Sum>
void AddToRows(const Weight* weights, std::span<const uint32_t> starts, const LeafNumber* numbers,
               Sum* sums) {
  std::array<Sum, kRows> running;
  for (size_t row = 0; row < kRows; ++row) running[row] = sums[row];
  for (const uint32_t start : starts) {
    const Weight* of_tree = weights + start;
    for (size_t row = 0; row < kRows; ++row) {
      running[row] += std::bit_cast<Sum>(of_tree[numbers[row * kRowStride]]);
    }
    numbers += kTreeStride;
  }
  for (size_t row = 0; row < kRows; ++row) sums[row] = running[row];
}

template <size_t kTreeStride, size_t kRowStride, class Weight, class Sum>
void AddWeights(const Weight* weights, std::span<const uint32_t> starts, const LeafNumber* numbers,
                size_t rows, Sum* sums) {
  static constexpr auto kByRows = []<size_t... kLess>(std::index_sequence<kLess...>) {
    return std::array{AddToRows<kLess + 1, kTreeStride, kRowStride, Weight, Sum>...};
  }(std::make_index_sequence<kRowsAtOnce>());
  for (size_t row = 0, count = 0; row < rows; row += count) {
    // Ten rows go as five and five, since a last two would take as long as five do.
    const size_t left = rows - row;
    count = left <= kRowsAtOnce ? left : std::min(kRowsAtOnce, left / 2);
    kByRows[count - 1](weights, starts, numbers + row * kRowStride, sums + row);
  }
}

}  // namespace

std::vector<size_t> NumberedLeaves::BestOrder(TreeRange trees) const {
  std::vector<size_t> order(trees.size());
  std::iota(order.begin(), order.end(), trees.first);
  if (table_->layout == LeafTable::kScalar) {
    std::ranges::stable_sort(order, {}, [this](size_t tree) { return table_->tree_outputs[tree]; });
  }
  return order;
}

void NumberedLeaves::Append(const Forest& forest, size_t tree, std::span<const NodeRef> leaves) {
  for (const NodeRef leaf : leaves) {
    const Token token = table_->TokenOf(forest, leaf);
    tokens_.items.push_back(token);
    if (table_->HasDoubleWeights()) doubles_.push_back(table_->doubles[token]);
  }
  tokens_.Close();
  outputs_.push_back(table_->layout == LeafTable::kScalar ? table_->tree_outputs[tree] : 0);
}

void NumberedLeaves::PadForVectors() {
  constexpr size_t kPadding = 256;
  tokens_.items.resize(tokens_.items.size() + kPadding);
  if (table_->HasDoubleWeights()) doubles_.resize(tokens_.items.size());
}

template <size_t kTreeStride, size_t kRowStride>
void NumberedLeaves::Add(TreeRange trees, const LeafNumber* numbers, size_t rows,
                         const Totals& totals) const {
  const std::span starts = std::span(tokens_.bounds).subspan(trees.first, trees.size());
  if (table_->layout != LeafTable::kScalar) {
    std::array<Token, 2 * kAdjacentRows> tokens;
    const size_t rows_at_once = tokens.size() / starts.size();
    for (size_t first = 0; first < rows; first += rows_at_once) {
      const size_t count = std::min(rows_at_once, rows - first);
      Token* next = tokens.data();
      for (size_t tree = 0; tree < starts.size(); ++tree) {
        const Token* of_tree = &tokens_.items[starts[tree]];
        const LeafNumber* found = numbers + tree * kTreeStride + first * kRowStride;
        for (size_t row = 0; row < count; ++row) *next++ = of_tree[found[row * kRowStride]];
      }
      table_->Add({trees, count, tokens.data(), count, 1}, totals.From(first));
    }
    return;
  }

  const std::span outputs = std::span(outputs_).subspan(trees.first, trees.size());
  for (size_t first = 0, last = 0; first < outputs.size(); first = last) {
    const uint32_t output = outputs[first];
    last = output == outputs.back() ? outputs.size()
                                    : std::ranges::upper_bound(outputs, output) - outputs.begin();
    const auto add = [&](const auto* weights, auto* sums) {
      AddWeights<kTreeStride, kRowStride>(weights, starts.subspan(first, last - first),
                                          numbers + first * kTreeStride, rows, sums);
    };
    if (table_->sums_in_float64) {
      add(doubles_.data(), &totals.At<double>(0, output));
    } else {
      add(tokens_.items.data(), &totals.At<float>(0, output));
    }
  }
}

void NumberedLeaves::AddByTree(TreeRange trees, const LeafNumber* numbers, size_t rows,
                               const Totals& totals) const {
  Add<kAdjacentRows, 1>(trees, numbers, rows, totals);
}

void NumberedLeaves::AddByRow(TreeRange trees, const LeafNumber* numbers, size_t rows,
                              const Totals& totals) const {
  Add<1, kAdjacentTrees>(trees, numbers, rows, totals);
}

}  // namespace ortboost::trees
