// Computing the features of CatBoost's counters.
//
// A counter's key is a hash of some categories and tests, and a model has dozens of counters. Most
// have few possible inputs, so their features are tabulated for all of those, and a row needs no
// key at all. For a counter of one column with the categories a and b, and of one test:
//
//   category   a  b  other   a  b  other
//   test       0  0  0       1  1  1
//   cell       0  1  2       3  4  5          cell = category + 3 * test
#pragma once

#include "trees/encode/hash_index.h"
#include "trees/model/columns.h"

namespace ortboost::trees {

// A block of rows on its way through the encoder. Column c starts at c * stride in both arrays.
template <class Real>
struct EncodedBlock {
  Real* features;
  int32_t* hashes;
  size_t rows, stride;
};

class CounterCoder {
 public:
  explicit CounterCoder(const Columns& columns);

  // Writes the counters' features after those of the block's columns.
  template <class Real>
  void Code(const EncodedBlock<Real>& block) const;

 private:
  // The hashes of a column that its counters are known to tell apart. Their positions number them.
  struct KnownHashes {
    uint32_t column;
    std::vector<int32_t> hashes;
    HashIndex index;
  };

  struct Plan {
    Counter counter;  // Without its keys and ranks, if it is tabulated.
    HashIndex keys = {};
    std::vector<size_t> categories = {};  // Positions in `known_`.
    std::vector<float> table = {};        // All cells for one feature, and then for the next.
  };

  bool Tabulate(Plan& plan, size_t most_values) const;

  template <class Real>
  void CodeByTable(const Plan& plan, const EncodedBlock<Real>& block, const int32_t* numbers,
                   Real* out) const;

  size_t column_count_;
  std::vector<KnownHashes> known_;
  std::vector<Plan> plans_;
};

}  // namespace ortboost::trees
