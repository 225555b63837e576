#include "trees/encode/arrow.h"

#include <list>
#include <optional>
#include <string_view>

#include "core/error.h"
#include "simd/convert.h"
#include "trees/encode/decimals.h"

namespace ortboost::trees {
namespace {

// Releases an ArrowSchema or an ArrowArray.
template <class Struct>
struct Owned : Struct {
  Owned() : Struct{} {}
  Owned(const Owned&) = delete;
  ~Owned() {
    if (this->release) this->release(this);
  }
};

// All that the imported columns point to. A list never moves its elements.
struct Memory {
  std::list<Owned<ArrowArray>> batches;
  std::list<ColumnView> dictionaries;
  std::list<std::vector<float>> floats;
  std::list<std::vector<double>> doubles;
};

std::optional<CellType> TypeReadInPlace(std::string_view format) {
  using enum CellType;
  static constexpr std::pair<std::string_view, CellType> kFormats[] = {
      {"f", kFloat32},        {"g", kFloat64},       {"c", kInt8},   {"s", kInt16},
      {"i", kInt32},          {"l", kInt64},         {"C", kUint8},  {"S", kUint16},
      {"I", kUint32},         {"L", kUint64},        {"b", kBit},    {"n", kMissing},
      {"u", kText32},         {"z", kText32},        {"U", kText64}, {"Z", kText64},
      {"vu", kTextArrowView}, {"vz", kTextArrowView}};
  for (const auto& [known, type] : kFormats) {
    if (format == known) return type;
  }
  return std::nullopt;
}

const char* DescribeFormat(std::string_view format) {
  if (format.starts_with('t')) return "dates or times";
  if (format.starts_with('+')) return "lists or other nested values";
  return "values that are neither plain numbers nor text";
}

// `rows` cells of an array, from its cell `first` on.
ColumnView ViewOf(const ArrowSchema& schema, const ArrowArray& array, size_t first, size_t rows,
                  Memory& memory) {
  const std::string_view format = schema.format;
  const std::optional<CellType> in_place = TypeReadInPlace(format);
  const std::optional<int> scale = ScaleOfDecimal128(format);
  if (in_place == CellType::kMissing) return {};
  if (!in_place && !scale && format != "e") return {CellType::kUnreadable, DescribeFormat(format)};

  ColumnView view{.data = array.buffers[1], .offset = size_t(array.offset) + first};
  if (array.null_count != 0) view.validity = static_cast<const uint8_t*>(array.buffers[0]);
  if (in_place) {
    view.type = *in_place;
    view.buffers = reinterpret_cast<const char* const*>(array.buffers + 2);
  } else {
    // The copy starts at the byte of the bitmap that holds the first cell.
    const size_t skipped = view.offset / 8 * 8;
    view.offset -= skipped;
    if (view.validity) view.validity += skipped / 8;
    const size_t count = view.offset + rows;
    if (scale) {
      std::vector<double>& numbers = memory.doubles.emplace_back(count);
      ReadDecimals(view.data, skipped, *scale, numbers);
      view.type = CellType::kFloat64;
      view.data = numbers.data();
    } else {
      std::vector<float>& numbers = memory.floats.emplace_back(count);
      simd::Widen(DType::kFloat16, static_cast<const uint16_t*>(view.data) + skipped, count,
                  numbers.data());
      view.type = CellType::kFloat32;
      view.data = numbers.data();
    }
  }
  if (schema.dictionary) {
    view.dictionary_rows = size_t(array.dictionary->length);
    view.dictionary = &memory.dictionaries.emplace_back(
        ViewOf(*schema.dictionary, *array.dictionary, 0, view.dictionary_rows, memory));
  }
  return view;
}

class Importer {
 public:
  Importer(const ArrowSchema& schema, bool may_be_table)
      : schema_(schema), is_table_(may_be_table && std::string_view(schema.format) == "+s") {
    result_.columns.resize(is_table_ ? schema.child_count : 1, {{}, memory_});
    for (int64_t i = 0; is_table_ && i < schema.child_count; ++i) {
      const char* name = schema.children[i]->name;
      result_.names.emplace_back(name ? name : "");
    }
  }

  // Where the producer is to write the next batch.
  ArrowArray& NextBatch() { return memory_->batches.emplace_back(); }

  void Add(const ArrowArray& batch) {
    const auto rows = size_t(batch.length);
    if (!is_table_) {
      result_.columns[0].chunks.push_back({ViewOf(schema_, batch, 0, rows, *memory_), rows});
      return;
    }
    Require(batch.null_count == 0 || !batch.buffers[0], "the table has rows that are null");
    for (size_t i = 0; i < result_.columns.size(); ++i) {
      const ColumnView cells =
          ViewOf(*schema_.children[i], *batch.children[i], batch.offset, rows, *memory_);
      result_.columns[i].chunks.push_back({cells, rows});
    }
  }

  ArrowColumns Finish() && {
    // A stream without rows may have no batch. An empty chunk then tells each column's type.
    static const void* no_buffers[3] = {};
    ArrowArray empty{};
    empty.buffers = no_buffers;
    empty.dictionary = &empty;
    for (size_t i = 0; i < result_.columns.size(); ++i) {
      std::vector<ChunkedColumn::Chunk>& chunks = result_.columns[i].chunks;
      const ArrowSchema& schema = is_table_ ? *schema_.children[i] : schema_;
      if (chunks.empty()) chunks.push_back({ViewOf(schema, empty, 0, 0, *memory_), 0});
    }
    return std::move(result_);
  }

 private:
  const ArrowSchema& schema_;
  bool is_table_;
  std::shared_ptr<Memory> memory_ = std::make_shared<Memory>();
  ArrowColumns result_;
};

}  // namespace

ArrowColumns ImportArray(const ArrowSchema& schema, ArrowArray& array, bool may_be_table) {
  Require(schema.release && array.release, "the Arrow array has been read already");
  Importer importer(schema, may_be_table);
  ArrowArray& batch = importer.NextBatch();
  batch = array;
  array.release = nullptr;
  importer.Add(batch);
  return std::move(importer).Finish();
}

ArrowColumns ImportStream(ArrowStream& stream, bool may_be_table) {
  Require(stream.release, "the Arrow stream has been read already");
  const auto check = [&](int status) {
    if (status == 0) return;
    const char* cause = stream.get_last_error(&stream);
    const std::string_view lines = cause ? cause : "its producer gives no reason";
    Fail("the Arrow stream failed: ", lines.substr(0, lines.find('\n')));
  };
  Owned<ArrowSchema> schema;
  check(stream.get_schema(&stream, &schema));
  Importer importer(schema, may_be_table);
  while (true) {
    ArrowArray& batch = importer.NextBatch();
    check(stream.get_next(&stream, &batch));
    if (!batch.release) return std::move(importer).Finish();
    importer.Add(batch);
  }
}

}  // namespace ortboost::trees
