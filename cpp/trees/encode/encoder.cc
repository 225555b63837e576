#include "trees/encode/encoder.h"

#include <algorithm>
#include <array>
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

// Column c of a block starts at c * stride, among both the features and the hashes.
template <class Real>
struct Block {
  Real* features;
  int32_t* hashes;
  size_t stride;
};

// Writes the features of one counter for `rows` rows of a block, from `first` on.
template <class Real>
void Count(const Counter& counter, const HashIndex& index, const Block<Real>& block, size_t first,
           size_t rows, Real* out) {
  std::array<uint64_t, kChunkRows> keys{};
  const auto mix = [&](const auto* cells, uint32_t column, auto to_element) {
    cells += column * block.stride + first;
    for (size_t i = 0; i < rows; ++i) keys[i] = MixIntoKey(keys[i], to_element(cells[i]));
  };
  for (const uint32_t column : counter.categories) mix(block.hashes, column, std::identity());
  for (const Counter::NumberTest& test : counter.number_tests) {
    mix(block.features, test.column, [&](Real number) {
      return std::isnan(number) ? test.missing_passes : float(number) > test.border;
    });
  }
  for (const Counter::HashTest& test : counter.hash_tests) {
    mix(block.hashes, test.column, [&](int32_t hash) { return hash == test.hash; });
  }
  for (size_t i = 0; i < rows; ++i) {
    const uint16_t* ranks = &counter.ranks[size_t{index.Find(keys[i])} * counter.features];
    for (size_t k = 0; k < counter.features; ++k) out[k * block.stride + first + i] = ranks[k];
  }
}

std::string DescribeCell(const ColumnView& cells, size_t row) {
  if (cells.dictionary) {
    int64_t entry = 0;
    ReadNumbers(cells, row, 1, &entry);
    return DescribeCell(*cells.dictionary, entry);
  }
  if (IsText(cells.type)) return Concatenate("'", Printable(TextAt(cells, row).value_or("")), "'");
  double number = 0;
  ReadNumbers(cells, row, 1, &number);
  return Concatenate("the number ", number);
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
    : columns_(model.columns()),
      feature_type_(feature_type),
      column_count_(model.column_count()),
      feature_count_(std::max(model.column_count(), model.columns().CountFeatures())) {
  for (const uint32_t column : FindColumnsToRead(model)) {
    const InputColumn& rules = RulesOf(column);
    used_.push_back({column, rules, ColumnCoder(rules)});
    has_hashes_ |= rules.kind == ColumnKind::kHashedCategory;
  }
  for (const Counter& counter : model.columns().counters) {
    counter_keys_.emplace_back(counter.keys.size(), [&](size_t i) { return counter.keys[i]; });
  }
}

const InputColumn& Encoder::RulesOf(size_t column) const {
  static const InputColumn kPlainNumber;
  return columns_.inputs.empty() ? kPlainNumber : columns_.inputs[column];
}

Encoder::Run::Run(const Encoder& encoder, const Table& table) : encoder_(encoder), table_(table) {
  for (size_t place = 0; place < encoder.used_.size(); ++place) {
    const auto& [column, rules, coder] = encoder.used_[place];
    const ColumnView& cells = table.columns[column];
    RequireSuitableType(column);
    // A small request may come with the whole dictionary of a large table.
    if (!cells.dictionary || cells.dictionary_rows > table.rows) continue;
    dictionaries_.resize(encoder.used_.size());
    CodedDictionary& coded = dictionaries_[place];
    coded.features.resize(cells.dictionary_rows);
    coded.hashes.resize(cells.dictionary_rows);
    coder.Code(*cells.dictionary, 0, cells.dictionary_rows, coded.features.data(),
               coded.hashes.data());
  }
}

void Encoder::Run::RequireSuitableType(size_t column) const {
  const ColumnView values = ValuesOf(table_.columns[column]);
  const auto fail = [&](const auto&... fault) {
    Fail(DescribeColumn(encoder_.columns_, column), " holds ", fault...);
  };
  if (values.type == CellType::kUnreadable) {
    fail(static_cast<const char*>(values.data), ", which the model cannot take");
  }
  const ColumnKind kind = encoder_.RulesOf(column).kind;
  if (!IsText(values.type) || kind == ColumnKind::kHashedCategory) return;
  if (kind != ColumnKind::kTextCategory || HoldsCodes(column)) {
    fail("text, but the model takes numbers there");
  }
  if (values.has_spelt_integers) fail("both text and numbers, but the model's categories are text");
}

bool Encoder::Run::HoldsCodes(size_t column) const {
  return table_.is_bare_matrix && encoder_.RulesOf(column).matrix_holds_codes;
}

Matrix Encoder::Run::Features(size_t first, size_t rows) const {
  return encoder_.feature_type_ == DType::kFloat64 ? Encode<double>(first, rows)
                                                   : Encode<float>(first, rows);
}

template <class Real>
Matrix Encoder::Run::Encode(size_t first, size_t rows) const {
  thread_local simd::Scratch features, hashes;
  // The padding keeps the cells of a row from falling into one set of the cache.
  const size_t stride = rows < 64 ? rows : rows + 16;
  const size_t columns = encoder_.column_count_;
  const Block<Real> block{
      features.Reserve<Real>(stride * encoder_.feature_count_),
      encoder_.has_hashes_ ? hashes.Reserve<int32_t>(stride * columns) : nullptr, stride};
  for (size_t place = 0; place < encoder_.used_.size(); ++place) {
    const auto& [column, rules, coder] = encoder_.used_[place];
    const bool is_hashed = rules.kind == ColumnKind::kHashedCategory;
    EncodeColumn(place, first, rows, block.features + column * stride,
                 is_hashed ? block.hashes + column * stride : nullptr);
  }

  Real* out = block.features + columns * stride;
  const std::vector<Counter>& counters = encoder_.columns_.counters;
  for (size_t i = 0; i < counters.size(); ++i) {
    for (size_t done = 0; done < rows; done += kChunkRows) {
      Count(counters[i], encoder_.counter_keys_[i], block, done, std::min(kChunkRows, rows - done),
            out);
    }
    out += counters[i].features * stride;
  }
  return {block.features,   encoder_.feature_type_, rows, encoder_.feature_count_, 1,
          ptrdiff_t(stride)};
}

template <class Real>
void Encoder::Run::EncodeColumn(size_t place, size_t first, size_t rows, Real* features,
                                int32_t* hashes) const {
  const auto& [column, rules, coder] = encoder_.used_[place];
  const ColumnView& cells = table_.columns[column];
  const bool holds_codes = HoldsCodes(column);
  if (cells.dictionary) {
    LookUpDictionary(place, first, rows, features, hashes);
  } else if (holds_codes) {
    ReadNumbers(cells, first, rows, features);
  } else {
    coder.Code(cells, first, rows, features, hashes);
  }

  const bool may_refuse = rules.kind != ColumnKind::kNumber && !holds_codes;
  const bool refuses_missing = rules.refuses_missing;
  if (!may_refuse && !refuses_missing) return;
  const auto is_fault = [=](Real feature) {
    return (refuses_missing & std::isnan(feature)) |
           (may_refuse & (feature == ColumnCoder::kRefused));
  };
  // Counting has no early exit, so it vectorises.
  if (std::count_if(features, features + rows, is_fault) == 0) return;
  const Real* fault = std::find_if(features, features + rows, is_fault);
  FailOnCell(column, first + (fault - features), std::isnan(*fault));
}

template <class Real>
void Encoder::Run::LookUpDictionary(size_t place, size_t first, size_t rows, Real* features,
                                    int32_t* hashes) const {
  const auto& [column, rules, coder] = encoder_.used_[place];
  const ColumnView& cells = table_.columns[column];
  const CodedDictionary* coded =
      cells.dictionary_rows <= table_.rows ? &dictionaries_[place] : nullptr;
  std::array<int64_t, kChunkRows> entries;
  for (size_t row = 0; row < rows; ++row) {
    if (row % kChunkRows == 0) {
      ReadNumbers<int64_t>(cells, first + row, std::min(kChunkRows, rows - row), entries.data(),
                           -1);
    }
    const int64_t entry = entries[row % kChunkRows];
    if (entry < 0) {
      features[row] = std::numeric_limits<Real>::quiet_NaN();
    } else if (size_t(entry) >= cells.dictionary_rows) {
      Fail(DescribeColumn(encoder_.columns_, column), " refers to entry ", entry,
           " of a dictionary of ", cells.dictionary_rows);
    } else if (coded) {
      features[row] = static_cast<Real>(coded->features[entry]);
      if (hashes) hashes[row] = coded->hashes[entry];
    } else {
      coder.Code(*cells.dictionary, entry, 1, features + row, hashes ? hashes + row : nullptr);
    }
  }
}

void Encoder::Run::FailOnCell(size_t column, size_t row, bool is_missing) const {
  const std::string place = Concatenate("row ", WithSeparators(table_.first_row + row + 1), " of ",
                                        DescribeColumn(encoder_.columns_, column));
  if (is_missing) Fail(place, " is missing, and the model takes no missing values there");
  const ColumnView& cells = table_.columns[column];
  const ColumnKind kind = encoder_.RulesOf(column).kind;
  const char* fault = ", which is none of the model's categories";
  if (!IsText(ValuesOf(cells).type)) {
    if (kind == ColumnKind::kTextCategory) fault = ", but the model's categories are text";
    if (kind == ColumnKind::kHashedCategory) fault = ", but a category is text or a whole number";
  }
  Fail(place, " holds ", DescribeCell(cells, row), fault);
}

}  // namespace ortboost::trees
