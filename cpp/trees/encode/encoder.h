// The stage before the kernels: it turns a block of a table's rows into a small matrix of features.
// It converts numbers, looks categories up, and computes CatBoost's counters.
#pragma once

#include "trees/encode/column_coder.h"
#include "trees/model/matrix.h"
#include "trees/model/model.h"

namespace ortboost::trees {

// The type that a table's numbers have together: float32 if that holds each of its columns of
// numbers exactly, and otherwise float64.
DType CommonType(const Columns& columns, const Table& table);

// A matrix's columns, for a Table.
std::vector<ColumnView> ColumnsOf(const Matrix& matrix);

// It is immutable, so runs may overlap.
class Encoder {
 public:
  // `feature_type` is float32 or float64.
  Encoder(const Model& model, DType feature_type);
  Encoder(const Encoder&) = delete;  // The coders refer to the columns.

  // One table on its way through the encoder.
  class Run {
   public:
    // Throws if the table's columns do not suit the model. Keeps references to both arguments.
    Run(const Encoder& encoder, const Table& table);

    // The features of `rows` rows from `first` on. They stay valid until the calling thread asks
    // for others, and those that no tree reads are undefined. Throws for a cell that the model
    // refuses.
    Matrix Features(size_t first, size_t rows) const;

   private:
    // The entries of a column's dictionary, each coded once.
    struct CodedDictionary {
      std::vector<double> features;
      std::vector<int32_t> hashes;
    };

    template <class Real>
    Matrix Encode(size_t first, size_t rows) const;
    template <class Real>
    void EncodeColumn(size_t place, size_t first, size_t rows, Real* features,
                      int32_t* hashes) const;
    template <class Real>
    void LookUpDictionary(size_t place, size_t first, size_t rows, Real* features,
                          int32_t* hashes) const;
    [[noreturn]] void FailOnCell(size_t column, size_t row, bool is_missing) const;
    void RequireSuitableType(size_t column) const;
    bool HoldsCodes(size_t column) const;

    const Encoder& encoder_;
    const Table& table_;
    std::vector<CodedDictionary> dictionaries_;  // By place, if any column has one.
  };

  size_t bytes_per_row() const { return feature_count_ * SizeOf(feature_type_); }

 private:
  // A column that some tree or counter reads, or that has a rule to check. Its position among these
  // is called its place.
  struct UsedColumn {
    uint32_t column;
    const InputColumn& rules;
    ColumnCoder coder;
  };

  const InputColumn& RulesOf(size_t column) const;

  const Columns columns_;  // A copy, so that the model's trees need not stay in memory.
  DType feature_type_;
  size_t column_count_, feature_count_;
  std::vector<UsedColumn> used_;
  std::vector<HashIndex> counter_keys_;
  bool has_hashes_ = false;
};

}  // namespace ortboost::trees
