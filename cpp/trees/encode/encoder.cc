#include "trees/encode/encoder.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/error.h"
#include "simd/scratch.h"
#include "trees/encode/cells.h"
#include "trees/encode/used_columns.h"

namespace ortboost::trees {
namespace {

// Rows that are worked on at once where each needs a temporary number on the stack.
constexpr size_t kChunkRows = 128;

std::vector<uint32_t> FindColumnsToRead(const Model& model) {
  std::vector<uint32_t> columns = FindUsedColumns(model);
  const std::vector<InputColumn>& inputs = model.columns().inputs;
  for (uint32_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].refuses_missing) columns.push_back(i);
  }
  std::ranges::sort(columns);
  columns.erase(std::unique(columns.begin(), columns.end()), columns.end());
  return columns;
}

// With all of its digits, since a category that is off in the last one is another category.
template <class Number>
std::string DescribeNumber(const ColumnView& cells, size_t row) {
  Number number = 0;
  ReadNumbers(cells, row, 1, &number);
  std::array<char, 32> digits{};
  char* end = std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr;
  return "the number " + std::string(digits.data(), end);
}

std::string DescribeCell(const ColumnView& cells, size_t row) {
  if (cells.dictionary) {
    int64_t entry = 0;
    ReadNumbers(cells, row, 1, &entry);
    return DescribeCell(*cells.dictionary, entry);
  }
  if (IsText(cells.type)) return Concatenate("'", Printable(TextAt(cells, row).value_or("")), "'");
  if (cells.type == CellType::kUint64) return DescribeNumber<uint64_t>(cells, row);
  const bool is_real = cells.type == CellType::kFloat32 || cells.type == CellType::kFloat64;
  return is_real ? DescribeNumber<double>(cells, row) : DescribeNumber<int64_t>(cells, row);
}

}  // namespace

DType CommonType(const Columns& columns, const Table& table) {
  for (size_t i = 0; i < table.columns.size(); ++i) {
    if (i < columns.inputs.size() && columns.inputs[i].kind != ColumnKind::kNumber) continue;
    if (NeedsFloat64(ValuesOf(table.columns[i]).type)) return DType::kFloat64;
  }
  return DType::kFloat32;
}

std::vector<ColumnView> ColumnsOf(const Matrix& matrix) {
  std::vector<ColumnView> columns(matrix.columns);
  matrix.Visit([&]<class Value>(const Value* values) {
    constexpr bool kIsWide = sizeof(Value) == 8;
    constexpr CellType kType = std::is_integral_v<Value>
                                   ? (kIsWide ? CellType::kInt64 : CellType::kInt32)
                                   : (kIsWide ? CellType::kFloat64 : CellType::kFloat32);
    for (size_t i = 0; i < columns.size(); ++i) {
      columns[i] = {kType, values + ptrdiff_t(i) * matrix.column_stride, matrix.row_stride};
    }
  });
  return columns;
}

Encoder::Encoder(const Model& model, DType feature_type)
    : feature_type_(feature_type),
      column_count_(model.column_count()),
      feature_count_(std::max(model.column_count(), model.columns().CountFeatures())),
      counters_(model.columns()) {
  const std::vector<InputColumn>& inputs = model.columns().inputs;
  for (const uint32_t index : FindColumnsToRead(model)) {
    used_.push_back(
        std::make_unique<UsedColumn>(index, inputs.empty() ? InputColumn() : inputs[index]));
    has_hashes_ |= used_.back()->rules.kind == ColumnKind::kHashedCategory;
  }
}

Encoder::Run::Run(const Encoder& encoder, const Table& table) : encoder_(encoder), table_(table) {
  for (size_t place = 0; place < encoder.used_.size(); ++place) {
    const UsedColumn& column = *encoder.used_[place];
    RequireSuitableType(column);
    const ColumnView& cells = table.columns[column.index];
    if (!cells.dictionary) continue;
    dictionaries_.resize(encoder.used_.size());
    // A small request may come with the whole dictionary of a large table.
    if (cells.dictionary_rows > table.rows) continue;
    CodedDictionary& coded = dictionaries_[place];
    coded.features.resize(cells.dictionary_rows + 1, std::numeric_limits<double>::quiet_NaN());
    coded.hashes.resize(cells.dictionary_rows + 1);
    column.coder.Code(*cells.dictionary, 0, cells.dictionary_rows, coded.features.data(),
                      coded.hashes.data());
  }
}

void Encoder::Run::RequireSuitableType(const UsedColumn& column) const {
  const ColumnView values = ValuesOf(table_.columns[column.index]);
  const auto fail = [&](const auto&... fault) { Fail(column.Describe(), " holds ", fault...); };
  if (values.type == CellType::kUnreadable) {
    fail(static_cast<const char*>(values.data), ", which the model cannot take");
  }
  const ColumnKind kind = column.rules.kind;
  if (!IsText(values.type) || kind == ColumnKind::kHashedCategory) return;
  if (kind != ColumnKind::kTextCategory || HoldsCodes(column)) {
    fail("text, but the model takes numbers there");
  }
  if (values.has_spelt_integers) fail("both text and numbers, but the model's categories are text");
}

bool Encoder::Run::HoldsCodes(const UsedColumn& column) const {
  return table_.is_bare_matrix && column.rules.matrix_holds_codes;
}

Matrix Encoder::Run::Features(size_t first, size_t rows) const {
  return encoder_.feature_type_ == DType::kFloat64 ? Encode<double>(first, rows)
                                                   : Encode<float>(first, rows);
}

template <class Real>
Matrix Encoder::Run::Encode(size_t first, size_t rows) const {
  thread_local simd::Scratch features, hashes;
  const size_t stride = PaddedRows(rows);
  const EncodedBlock<Real> block{
      features.Reserve<Real>(stride * encoder_.feature_count_),
      encoder_.has_hashes_ ? hashes.Reserve<int32_t>(stride * encoder_.column_count_) : nullptr,
      rows, stride};
  for (size_t place = 0; place < encoder_.used_.size(); ++place) {
    const UsedColumn& column = *encoder_.used_[place];
    const ColumnView& cells = table_.columns[column.index];
    const bool is_hashed = column.rules.kind == ColumnKind::kHashedCategory;
    const Piece<Real> piece{first, rows, block.features + column.index * stride,
                            is_hashed ? block.hashes + column.index * stride : nullptr};
    if (cells.dictionary) {
      LookUpDictionary(column, dictionaries_[place], piece);
    } else if (HoldsCodes(column)) {
      ReadNumbers(cells, first, rows, piece.features);
    } else {
      column.coder.Code(cells, first, rows, piece.features, piece.hashes);
    }
    RequireAccepted(column, piece);
  }
  encoder_.counters_.Code(block);
  return {block.features,   encoder_.feature_type_, rows, encoder_.feature_count_, 1,
          ptrdiff_t(stride)};
}

template <class Real>
void Encoder::Run::LookUpDictionary(const UsedColumn& column, const CodedDictionary& coded,
                                    const Piece<Real>& piece) const {
  const ColumnView& cells = table_.columns[column.index];
  const size_t missing = cells.dictionary_rows;
  std::array<int64_t, kChunkRows> entries;
  for (size_t done = 0; done < piece.rows; done += kChunkRows) {
    const size_t rows = std::min(kChunkRows, piece.rows - done);
    ReadNumbers<int64_t>(cells, piece.first + done, rows, entries.data(), -1);
    Real* features = piece.features + done;
    int32_t* hashes = piece.hashes ? piece.hashes + done : nullptr;
    for (size_t row = 0; row < rows; ++row) {
      if (entries[row] >= int64_t(missing)) [[unlikely]] {
        Fail(column.Describe(), " refers to entry ", entries[row], " of a dictionary of ", missing);
      }
      const size_t entry = std::min(size_t(entries[row]), missing);  // A negative one is missing.
      if (!coded.features.empty()) {
        features[row] = static_cast<Real>(coded.features[entry]);
        if (hashes) hashes[row] = coded.hashes[entry];
      } else if (entry == missing) {
        features[row] = std::numeric_limits<Real>::quiet_NaN();
      } else {
        column.coder.Code(*cells.dictionary, entry, 1, features + row,
                          hashes ? hashes + row : nullptr);
      }
    }
  }
}

template <class Real>
void Encoder::Run::RequireAccepted(const UsedColumn& column, const Piece<Real>& piece) const {
  const bool may_refuse = column.rules.kind != ColumnKind::kNumber && !HoldsCodes(column);
  const bool refuses_missing = column.rules.refuses_missing;
  if (!may_refuse && !refuses_missing) return;
  const auto is_fault = [=](Real feature) {
    return (refuses_missing & std::isnan(feature)) |
           (may_refuse & (feature == ColumnCoder::kRefused));
  };
  const std::span features(piece.features, piece.rows);
  int faults = 0;
  for (const Real feature : features) faults |= is_fault(feature);  // With no exit, it vectorises.
  if (!faults) return;
  const auto fault = std::ranges::find_if(features, is_fault);
  FailOnCell(column, piece.first + (fault - features.begin()), std::isnan(*fault));
}

void Encoder::Run::FailOnCell(const UsedColumn& column, size_t row, bool is_missing) const {
  const std::string place =
      Concatenate("row ", WithSeparators(table_.first_row + row + 1), " of ", column.Describe());
  if (is_missing) Fail(place, " is missing, and the model takes no missing values there");
  const ColumnView& cells = table_.columns[column.index];
  const ColumnKind kind = column.rules.kind;
  const char* fault = ", which is none of the model's categories";
  if (!IsText(ValuesOf(cells).type)) {
    if (kind == ColumnKind::kTextCategory) fault = ", but the model's categories are text";
    if (kind == ColumnKind::kHashedCategory) fault = ", but a category is text or a whole number";
  }
  Fail(place, " holds ", DescribeCell(cells, row), fault);
}

}  // namespace ortboost::trees
