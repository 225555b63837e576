#include "trees/trainers/read.h"

#include <algorithm>
#include <cmath>

#include "trees/trainers/catboost.h"
#include "trees/trainers/lightgbm.h"
#include "trees/trainers/text.h"
#include "trees/trainers/xgboost.h"

namespace ortboost::trees {
namespace {
using namespace std::literals;

constexpr size_t kTellingBytes = 1024;

enum class Format : uint8_t {
  kForeign,
  kXgboostJson,
  kXgboostUbjson,
  kLightgbm,
  kCatboostBinary,
  kCatboostJson,
  // These cannot be read.
  kPickle,
  kCompressed,
  kUtf16,
  kXgboostOldBinary,
  kDump,
};

bool StartsWithAny(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts, [&](auto start) { return text.starts_with(start); });
}

std::string_view WithoutByteOrderMark(std::string_view text) {
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

// JSON is known by its first key.
Format IdentifyText(std::string_view text) {
  text = Trim(WithoutByteOrderMark(text));
  if (Trim(text.substr(0, text.find_first_of("\r\n"))) == "tree") return Format::kLightgbm;
  if (text.starts_with("booster[0]")) return Format::kDump;
  if (text.starts_with('[')) text = Trim(text.substr(1));
  if (!text.starts_with('{')) return Format::kForeign;
  text = Trim(text.substr(1));
  if (StartsWithAny(text, {R"("learner")", R"("version")"}) &&
      text.find(R"("learner")") != std::string_view::npos) {
    return Format::kXgboostJson;
  }
  if (StartsWithAny(text, {R"("ctr_data")", R"("features_info")", R"("model_info")",
                           R"("oblivious_trees")", R"("scale_and_bias")"})) {
    return Format::kCatboostJson;
  }
  const bool is_dump =
      StartsWithAny(text, {R"("nodeid")", R"("name": "tree")", R"("name":"tree")"});
  return is_dump ? Format::kDump : Format::kForeign;
}

// 136 bytes of parameters, and then the names of the objective and the booster.
bool IsXgboostOldBinary(std::string_view start) {
  const std::string_view names = start.substr(std::min<size_t>(start.size(), 136), 64);
  const auto has = [&](std::string_view name) { return names.find(name) != names.npos; };
  return start.starts_with("binf") || has("\0\0\0gbtree"sv) || has("\0\0\0dart"sv) ||
         has("\0\0\0gblinear"sv);
}

Format Identify(std::string_view content) {
  const std::string_view start = content.substr(0, kTellingBytes);
  if (start.starts_with("CBM1")) return Format::kCatboostBinary;
  if (StartsWithAny(start, {"{L\0\0\0\0\0\0\0\7learner"sv, "{i\7learner", "{U\7learner"})) {
    return Format::kXgboostUbjson;
  }
  if (StartsWithAny(start, {"\x80\2", "\x80\3", "\x80\4", "\x80\5", "ccopy_reg\n", "ccopyreg\n"})) {
    return Format::kPickle;
  }
  // zlib at each level, gzip, bzip2, xz, lzma, lz4, zstd and zip.
  if (StartsWithAny(start, {"x\x01", "x\x5E", "x\x9C", "x\xDA", "\x1F\x8B", "BZh", "\3757zXZ",
                            "]\0\0"sv, "\x04\"M\x18", "(\xB5/\xFD", "PK\3\4"})) {
    return Format::kCompressed;
  }
  if (StartsWithAny(start, {"\xFF\xFE", "\xFE\xFF"})) return Format::kUtf16;
  return IsXgboostOldBinary(start) ? Format::kXgboostOldBinary : IdentifyText(start);
}

// Returns the trainer's name.
std::string_view RequireReadable(Format format) {
  switch (format) {
    case Format::kXgboostJson:
    case Format::kXgboostUbjson:
      return "XGBoost";
    case Format::kLightgbm:
      return "LightGBM";
    case Format::kCatboostBinary:
    case Format::kCatboostJson:
      return "CatBoost";
    case Format::kPickle:
      Refuse(
          "it is a pickle or a joblib file, and opening one can run any code. If you trust it, "
          "load it in Python and pass the object");
    case Format::kCompressed:
      Refuse(
          "it is compressed. If joblib wrote it and you trust it, load it in Python and pass "
          "the object. Otherwise unpack it");
    case Format::kUtf16:
      Refuse("it is UTF-16 text, which no trainer writes. Save it as UTF-8");
    case Format::kXgboostOldBinary:
      Refuse(
          "it is in XGBoost's old binary format. Load it in XGBoost 1.6 to 3.0, and save it "
          "under a name that ends in .ubj or .json");
    case Format::kDump:
      Refuse("it comes from dump_model, which leaves out part of a model. Use save_model");
    case Format::kForeign:
      break;
  }
  Refuse("it is not a model that XGBoost, LightGBM or CatBoost has saved");
}

void RequireOptionsApply(const ReadOptions& options, std::string_view trainer) {
  if (options.missing && !std::isnan(*options.missing) && trainer != "XGBoost") {
    Refuse("it is a ", trainer, " model, and 'missing' is only for XGBoost");
  }
  if (options.categories && !options.categories->empty() && trainer != "LightGBM") {
    Refuse("it is a model of ", trainer, ", and 'categories' is only for LightGBM");
  }
}

ModelParts ReadParts(Format format, std::string_view content, const ReadOptions& options) {
  const std::string_view text = WithoutByteOrderMark(content);
  switch (format) {
    case Format::kXgboostJson:
      return ReadXgboost(Document::FromJson(text, Precision::kFloat32), options);
    case Format::kXgboostUbjson:
      return ReadXgboost(Document::FromUbjson(content), options);
    case Format::kCatboostBinary:
      return ConvertCatboost(ReadCatboostBinary(content), options);
    case Format::kCatboostJson:
      return ConvertCatboost(ReadCatboostJson(text), options);
    default:
      return ReadLightgbm(text, options);
  }
}

// Data without names gets them from its positions: "Column_0" in LightGBM, and "0" elsewhere.
void DropMadeUpNames(std::vector<InputColumn>& columns) {
  const std::string_view prefix = columns[0].name == "Column_0" ? "Column_" : "";
  for (size_t i = 0; i < columns.size(); ++i) {
    if (!columns[i].name.empty() && columns[i].name != Concatenate(prefix, i)) return;
  }
  for (InputColumn& column : columns) column.name.clear();
}

void RequireUtf8(const ModelParts& parts) {
  const auto require = [](const std::string& name) {
    if (!IsUtf8(name)) Refuse("the name '", Printable(name), "' in it is not UTF-8");
  };
  for (const InputColumn& column : parts.columns.inputs) {
    require(column.name);
    std::ranges::for_each(column.texts, require);
  }
  std::ranges::for_each(parts.head.class_names, require);
}

}  // namespace

bool IsTrainerFile(std::string_view start) { return Identify(start) != Format::kForeign; }

Model ReadTrainerFile(std::string_view content, const ReadOptions& options) {
  const Format format = Identify(content);
  const std::string_view trainer = RequireReadable(format);
  RequireOptionsApply(options, trainer);
  if (content.size() > kMaxFileBytes) {
    Refuse("it has ", WithSeparators(content.size()), " bytes, but the limit is 2 GiB");
  }
  try {
    ModelParts parts = ReadParts(format, content, options);
    DropMadeUpNames(parts.columns.inputs);
    RequireUtf8(parts);
    return Model::Build(std::move(parts));
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    Fail("this ", trainer, " model is cut or damaged: ", error.what());
  }
}

}  // namespace ortboost::trees
