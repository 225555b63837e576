#include "trees/encode/counter_coder.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <span>
#include <utility>

#include "simd/scratch.h"

namespace ortboost::trees {
namespace {

// Rows that are worked on at once. Each needs a temporary number on the stack.
constexpr size_t kCountedRows = 512;
// The floats in the table of one counter, and in those of all.
constexpr size_t kMostValuesInTable = size_t{1} << 17;
constexpr size_t kMostValuesInTables = size_t{1} << 21;
// Finding the hashes in a counter's keys takes twice as long with each test.
constexpr size_t kMostTestsUndone = 6;

// MixIntoKey is linear: it gives M * key + M * M * element. M is odd, so it can be undone.
constexpr uint64_t kMultiplier = MixIntoKey(1, 0);
constexpr uint64_t kInverse = [] {
  uint64_t inverse = kMultiplier;  // Each of Newton's steps doubles the bits that are right.
  for (int step = 0; step < 5; ++step) inverse *= 2 - kMultiplier * inverse;
  return inverse;
}();
static_assert(kMultiplier * kInverse == 1);

size_t CountTests(const Counter& counter) {
  return counter.number_tests.size() + counter.hash_tests.size();
}

// Adds each hash that gives this key, with some results of the tests that follow it.
void FindHashes(uint64_t key, size_t tests, std::vector<int32_t>& hashes) {
  if (tests == 0) {
    const auto element = int64_t(key * kInverse * kInverse);
    if (element == int32_t(element)) hashes.push_back(int32_t(element));
    return;
  }
  FindHashes(key * kInverse, tests - 1, hashes);
  FindHashes(key * kInverse - kMultiplier, tests - 1, hashes);
}

// A model does not list its categories. But the keys of a counter with one category give it away.
std::map<uint32_t, std::vector<int32_t>> FindHashesByColumn(const Columns& columns) {
  std::map<uint32_t, std::vector<int32_t>> by_column;
  for (const Counter& counter : columns.counters) {
    for (const uint32_t column : counter.categories) by_column.try_emplace(column);
    if (counter.categories.size() != 1 || CountTests(counter) > kMostTestsUndone ||
        counter.keys.size() > kMostValuesInTable) {
      continue;
    }
    std::vector<int32_t>& hashes = by_column[counter.categories[0]];
    for (const uint64_t key : counter.keys) FindHashes(key, CountTests(counter), hashes);
  }
  for (auto& [column, hashes] : by_column) {
    std::ranges::sort(hashes);
    hashes.erase(std::unique(hashes.begin(), hashes.end()), hashes.end());
  }
  return by_column;
}

// Calls `take(results)` for each test in order, where `results(row)` is 0 or 1.
template <class Real, class Take>
void ForEachTest(const Counter& counter, const EncodedBlock<Real>& block, Take take) {
  for (const Counter::NumberTest& test : counter.number_tests) {
    const Real* numbers = block.features + test.column * block.stride;
    const float border = test.border;
    if (test.missing_passes) {
      take([=](size_t row) { return (float(numbers[row]) > border) | std::isnan(numbers[row]); });
    } else {
      take([=](size_t row) { return float(numbers[row]) > border; });
    }
  }
  for (const Counter::HashTest& test : counter.hash_tests) {
    const int32_t* hashes = block.hashes + test.column * block.stride;
    take([hashes, wanted = test.hash](size_t row) { return hashes[row] == wanted; });
  }
}

template <class Real>
void CodeByKeys(const Counter& counter, const HashIndex& index, const EncodedBlock<Real>& block,
                Real* out) {
  std::array<uint64_t, kCountedRows> keys;
  std::fill_n(keys.begin(), block.rows, 0);
  const auto mix = [&](auto element_of) {
    for (size_t row = 0; row < block.rows; ++row)
      keys[row] = MixIntoKey(keys[row], element_of(row));
  };
  for (const uint32_t column : counter.categories) {
    mix([hashes = block.hashes + column * block.stride](size_t row) { return hashes[row]; });
  }
  ForEachTest(counter, block, mix);
  for (size_t row = 0; row < block.rows; ++row) {
    const uint16_t* ranks = &counter.ranks[size_t{index.Find(keys[row])} * counter.features];
    for (size_t k = 0; k < counter.features; ++k) out[k * block.stride + row] = ranks[k];
  }
}

}  // namespace

CounterCoder::CounterCoder(const Columns& columns) : column_count_(columns.inputs.size()) {
  std::map<uint32_t, size_t> position_of_column;
  for (const auto& [column, found] : FindHashesByColumn(columns)) {
    const std::vector<int32_t>& hashes = found;
    position_of_column[column] = known_.size();
    known_.push_back(
        {column, hashes, HashIndex(hashes.size(), [&](size_t i) { return uint32_t(hashes[i]); })});
  }
  size_t values_left = kMostValuesInTables;
  for (const Counter& counter : columns.counters) {
    Plan& plan = plans_.emplace_back(Plan{counter});
    plan.keys = HashIndex(counter.keys.size(), [&](size_t i) { return counter.keys[i]; });
    for (const uint32_t column : counter.categories) {
      plan.categories.push_back(position_of_column[column]);
    }
    if (Tabulate(plan, std::min(values_left, kMostValuesInTable))) {
      values_left -= plan.table.size();
      plan.keys = {};
      plan.counter.keys = std::vector<uint64_t>();
      plan.counter.ranks = std::vector<uint16_t>();
    }
  }
}

// It fails if the table would be too large, or if no cell has one of the keys. Otherwise a category
// of no known hash is in no key.
bool CounterCoder::Tabulate(Plan& plan, size_t most_values) const {
  const Counter& counter = plan.counter;
  // The key of each cell so far. A cell with a category of no known hash has none.
  std::vector<std::optional<uint64_t>> keys = {0};
  const auto extend = [&](std::span<const int32_t> elements, size_t others) {
    const size_t before = keys.size(), after = before * (elements.size() + others);
    if (after * counter.features > most_values) return false;
    std::vector<std::optional<uint64_t>> extended(after);
    for (size_t cell = 0; cell < before * elements.size(); ++cell) {
      if (const std::optional<uint64_t>& key = keys[cell % before]) {
        extended[cell] = MixIntoKey(*key, elements[cell / before]);
      }
    }
    keys = std::move(extended);
    return true;
  };
  for (const size_t known : plan.categories) {
    if (!extend(known_[known].hashes, 1)) return false;
  }
  static constexpr int32_t kResults[] = {0, 1};
  for (size_t test = 0; test < CountTests(counter); ++test) {
    if (!extend(kResults, 0)) return false;
  }
  if (keys.size() * counter.features > most_values) return false;

  std::vector<bool> is_found(counter.keys.size() + 1);
  std::vector<float> table(keys.size() * counter.features);
  for (size_t cell = 0; cell < keys.size(); ++cell) {
    const std::optional<uint64_t>& key = keys[cell];
    const size_t position = key ? plan.keys.Find(*key) : counter.keys.size();
    is_found[position] = true;
    for (size_t k = 0; k < counter.features; ++k) {
      table[k * keys.size() + cell] = counter.ranks[position * counter.features + k];
    }
  }
  is_found.pop_back();
  if (std::find(is_found.begin(), is_found.end(), false) != is_found.end()) return false;
  plan.table = std::move(table);
  return true;
}

template <class Real>
void CounterCoder::Code(const EncodedBlock<Real>& block) const {
  if (plans_.empty()) return;
  thread_local simd::Scratch scratch;
  int32_t* numbers = scratch.Reserve<int32_t>(known_.size() * kCountedRows);
  for (size_t first = 0; first < block.rows; first += kCountedRows) {
    const EncodedBlock<Real> chunk{block.features + first,
                                   block.hashes ? block.hashes + first : nullptr,
                                   std::min(kCountedRows, block.rows - first), block.stride};
    for (size_t i = 0; i < known_.size(); ++i) {
      const int32_t* hashes = chunk.hashes + known_[i].column * chunk.stride;
      for (size_t row = 0; row < chunk.rows; ++row) {
        numbers[i * kCountedRows + row] = int32_t(known_[i].index.Find(uint32_t(hashes[row])));
      }
    }
    Real* out = chunk.features + column_count_ * chunk.stride;
    for (const Plan& plan : plans_) {
      if (plan.table.empty()) {
        CodeByKeys(plan.counter, plan.keys, chunk, out);
      } else {
        CodeByTable(plan, chunk, numbers, out);
      }
      out += plan.counter.features * chunk.stride;
    }
  }
}

template <class Real>
void CounterCoder::CodeByTable(const Plan& plan, const EncodedBlock<Real>& block,
                               const int32_t* numbers, Real* out) const {
  const size_t rows = block.rows;
  std::array<int32_t, kCountedRows> cells;
  int32_t cell_count = 1;
  if (plan.categories.empty()) std::fill_n(cells.begin(), rows, 0);
  for (bool is_first = true; const size_t known : plan.categories) {
    const int32_t* of_column = numbers + known * kCountedRows;
    if (std::exchange(is_first, false)) {
      std::copy_n(of_column, rows, cells.begin());
    } else {
      for (size_t row = 0; row < rows; ++row) cells[row] += cell_count * of_column[row];
    }
    cell_count *= int32_t(known_[known].hashes.size() + 1);
  }
  ForEachTest(plan.counter, block, [&](auto passes) {
    const int32_t step = cell_count;
    for (size_t row = 0; row < rows; ++row) cells[row] += passes(row) ? step : 0;
    cell_count *= 2;
  });
  for (size_t k = 0; k < plan.counter.features; ++k, out += block.stride) {
    const float* values = &plan.table[k * cell_count];
    for (size_t row = 0; row < rows; ++row) out[row] = values[cells[row]];
  }
}

template void CounterCoder::Code(const EncodedBlock<float>&) const;
template void CounterCoder::Code(const EncodedBlock<double>&) const;

}  // namespace ortboost::trees
