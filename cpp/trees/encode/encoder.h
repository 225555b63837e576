// The stage before the kernels: it turns a block of a table's rows into a small matrix of features.
// It converts numbers, looks categories up, and computes CatBoost's counters.
#pragma once

#include <memory>

#include "trees/encode/column_coder.h"
#include "trees/encode/counter_coder.h"
#include "trees/model/matrix.h"
#include "trees/model/model.h"

namespace ortboost::trees {

// The type that a table's numbers have together: float32 if that holds each of its columns of
// numbers exactly, and otherwise float64.
DType CommonType(const Columns& columns, const Table& table);

// The distance between the columns of a block of features. The padding keeps the cells of a row
// from falling into one set of the cache.
constexpr size_t PaddedRows(size_t rows) { return rows < 64 ? rows : rows + 16; }

// A matrix's columns, for a Table.
std::vector<ColumnView> ColumnsOf(const Matrix& matrix);

// A column that some tree or counter reads, or that has a rule to check.
struct UsedColumn {
  UsedColumn(uint32_t column, InputColumn own_rules)
      : index(column), rules(std::move(own_rules)), coder(rules) {}
  UsedColumn(const UsedColumn&) = delete;  // The coder refers to the rules.

  std::string Describe() const { return DescribeColumn(rules, index); }

  uint32_t index;
  InputColumn rules;
  ColumnCoder coder;
};

// It is immutable, so runs may overlap. It keeps nothing of the model's other columns, of which a
// model of sparse data may have millions.
class Encoder {
 public:
  // `feature_type` is float32 or float64.
  Encoder(const Model& model, DType feature_type);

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
    // The entries of a column's dictionary, each coded once, and then one for a missing cell.
    struct CodedDictionary {
      std::vector<double> features;
      std::vector<int32_t> hashes;
    };

    // One column of a block, which starts at the table's row `first`.
    template <class Real>
    struct Piece {
      size_t first, rows;
      Real* features;
      int32_t* hashes;  // Null unless the column is hashed.
    };

    template <class Real>
    Matrix Encode(size_t first, size_t rows) const;
    template <class Real>
    void LookUpDictionary(const UsedColumn& column, const CodedDictionary& coded,
                          const Piece<Real>& piece) const;
    template <class Real>
    void RequireAccepted(const UsedColumn& column, const Piece<Real>& piece) const;
    [[noreturn]] void FailOnCell(const UsedColumn& column, size_t row, bool is_missing) const;
    void RequireSuitableType(const UsedColumn& column) const;
    bool HoldsCodes(const UsedColumn& column) const;

    const Encoder& encoder_;
    const Table& table_;
    std::vector<CodedDictionary> dictionaries_;  // For each used column, if any has a dictionary.
  };

  size_t bytes_per_row() const { return feature_count_ * SizeOf(feature_type_); }

 private:
  DType feature_type_;
  size_t column_count_, feature_count_;
  std::vector<std::unique_ptr<const UsedColumn>> used_;
  CounterCoder counters_;
  bool has_hashes_ = false;
};

}  // namespace ortboost::trees
