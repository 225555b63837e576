#include "trees/storage/codec.h"

#include <utility>

#include "core/error.h"
#include "trees/model/onnx_head.h"
#include "trees/storage/parts.h"

namespace ortboost::trees {
namespace {

// Every format starts with the marker, its number and a checksum.
constexpr std::string_view kMarker = "ORTBTREE";
constexpr size_t kFormatOffset = 8, kChecksumOffset = 12, kBodyOffset = 16;

// A section of format 2 starts with its tag, the length of its content and the checksum of that.
constexpr size_t kTagBytes = 4, kContentChecksumOffset = 12, kSectionHeaderBytes = 16;

void RequireChecksum(uint32_t stored, uint32_t computed) {
  Require(stored == computed, "the stored forest is damaged: its checksum does not match");
}

void PutChecksum(uint8_t* place, uint32_t checksum) {
  std::memcpy(place, &checksum, sizeof checksum);
}

void WriteFormat1(const Forest& forest, const OnnxHead& head, ByteWriter& out) {
  out.wide_reals = forest.NeedsFloat64Input();
  out.Field<uint8_t>(out.wide_reals ? 8 : 4);
  out.Field(AggregateCode(forest, head));
  out.Field(head.transform);
  out.Field(head.form);
  out.Field(forest.outputs);
  out.Reals(head.base_values);
  out.Integers(head.labels);
  WriteTrees(forest, out);
}

Model ReadFormat1(std::span<const uint8_t> body, uint32_t checksum) {
  RequireChecksum(checksum, Crc32(body));
  ByteReader in(body);
  Forest forest;
  OnnxHead head;
  const size_t real_width = in.Field<uint8_t>();
  Require(real_width == 4 || real_width == 8, "the stored numbers have width ", real_width);
  if (real_width == 8) forest.precisions.thresholds = Precision::kFloat64;
  SetAggregate(in.Field<uint8_t>(), forest, head);
  head.transform = in.Field<Transform>();
  head.form = in.Field<ScoreForm>();
  forest.outputs = in.Field<uint32_t>();
  head.base_values = in.Reals("base values").ToReals();
  head.labels = in.Integers("labels").ToIntegers<int64_t>();
  ReadTrees(in, forest);
  in.RequireEnd();
  return BuildModel(std::move(forest), head);
}

struct Section {
  std::span<const uint8_t> header, content;

  std::string_view tag() const { return {reinterpret_cast<const char*>(header.data()), kTagBytes}; }
  // As in PNG, a tag in lower case marks a section without which the answers stay the same.
  bool MayBeSkipped() const { return header[0] >= 'a' && header[0] <= 'z'; }
};

std::vector<Section> SplitIntoSections(std::span<const uint8_t> body) {
  std::vector<Section> sections;
  for (ByteReader in(body); !in.AtEnd();) {
    const std::span<const uint8_t> header = in.Take(kSectionHeaderBytes);
    sections.push_back({header, in.Take(LoadUnaligned<uint64_t>(&header[kTagBytes]))});
  }
  return sections;
}

// Format 2's own checksum covers only the headers, so that a section which is skipped is not read.
uint32_t ChecksumOfHeaders(std::span<const Section> sections) {
  uint32_t checksum = 0;
  for (const Section& section : sections) checksum = Crc32(section.header, checksum);
  return checksum;
}

// Leaves the checksum to Seal.
template <class Part>
void WriteSection(std::string_view tag, const Part& part, ByteWriter& out) {
  const size_t start = out.bytes.size();
  out.bytes.resize(start + kSectionHeaderBytes);
  std::ranges::copy(tag, &out.bytes[start]);
  Write(part, out);
  const uint64_t length = out.bytes.size() - start - kSectionHeaderBytes;
  std::memcpy(&out.bytes[start + kTagBytes], &length, sizeof length);
}

void WriteForests(std::span<const Forest> forests, ByteWriter& out) {
  for (const Forest& forest : forests) {
    WriteSection("TREE", forest, out);
    if (!forest.linear.empty()) WriteSection("LINE", forest.linear, out);
    if (!forest.covers.empty()) WriteSection("covr", forest.covers, out);
    if (!forest.leaf_numbers.empty()) WriteSection("leaf", forest.leaf_numbers, out);
  }
}

void WriteFormat2(const ModelParts& parts, ByteWriter& out) {
  if (!parts.columns.inputs.empty()) WriteSection("COLS", parts.columns.inputs, out);
  for (const Counter& counter : parts.columns.counters) WriteSection("CNTR", counter, out);
  for (const Model& stage : parts.stages) {
    WriteForests(stage.forests(), out);
    WriteSection("STAG", stage.head(), out);
  }
  WriteForests(parts.forests, out);
  WriteSection("HEAD", parts.head, out);
  if (!parts.notes.empty()) WriteSection("note", parts.notes, out);
}

template <class Part>
void ReadSection(const Section& section, Part& part) {
  RequireChecksum(LoadUnaligned<uint32_t>(&section.header[kContentChecksumOffset]),
                  Crc32(section.content));
  ByteReader in(section.content);
  part = {};
  Read(in, part);
  in.RequireEnd();
}

void AddSection(const Section& section, ModelParts& parts) {
  const std::string_view tag = section.tag();
  const auto last_forest = [&]() -> Forest& {
    Require(!parts.forests.empty(), "the stored section ", tag, " comes before any trees");
    return parts.forests.back();
  };
  if (tag == "COLS") return ReadSection(section, parts.columns.inputs);
  if (tag == "CNTR") return ReadSection(section, parts.columns.counters.emplace_back());
  if (tag == "TREE") return ReadSection(section, parts.forests.emplace_back());
  if (tag == "LINE") return ReadSection(section, last_forest().linear);
  if (tag == "covr") return ReadSection(section, last_forest().covers);
  if (tag == "leaf") return ReadSection(section, last_forest().leaf_numbers);
  if (tag == "STAG") {
    ModelParts stage{.forests = std::exchange(parts.forests, {})};
    ReadSection(section, stage.head);
    return parts.stages.push_back(Model::Build(std::move(stage)));
  }
  if (tag == "HEAD") return ReadSection(section, parts.head);
  if (tag == "note") return ReadSection(section, parts.notes);
  Require(section.MayBeSkipped(), "the stored forest has the section '", Printable(tag),
          "', which this release does not know: upgrade ortboost");
}

Model ReadFormat2(std::span<const uint8_t> body, uint32_t checksum, Sections wanted) {
  const std::vector<Section> sections = SplitIntoSections(body);
  RequireChecksum(checksum, ChecksumOfHeaders(sections));
  ModelParts parts;
  for (const Section& section : sections) {
    if (wanted == Sections::kAll || !section.MayBeSkipped()) AddSection(section, parts);
  }
  Require(std::ranges::count(sections, "HEAD", &Section::tag) == 1,
          "the stored forest must have one head");
  return Model::Build(std::move(parts));
}

}  // namespace

std::vector<uint8_t> Encode(const Model& model) {
  const std::optional<OnnxHead> onnx_head = AsOnnxHead(model);
  ByteWriter out;
  out.bytes.resize(kBodyOffset);
  std::ranges::copy(kMarker, out.bytes.begin());
  out.bytes[kFormatOffset] = onnx_head ? 1 : 2;
  if (onnx_head) {
    WriteFormat1(model.forests()[0], *onnx_head, out);
  } else {
    WriteFormat2(model.parts(), out);
  }
  Seal(out.bytes);
  return std::move(out.bytes);
}

Model Decode(std::span<const uint8_t> bytes, Sections sections) {
  Require(bytes.size() >= kBodyOffset && std::ranges::equal(bytes.first(kMarker.size()), kMarker),
          "the stored forest does not start with ortboost's marker");
  const auto format = LoadUnaligned<uint32_t>(&bytes[kFormatOffset]);
  const auto checksum = LoadUnaligned<uint32_t>(&bytes[kChecksumOffset]);
  Require(format <= kNewestFormat, "the forest is stored in format ", format,
          ", and this release reads up to format ", kNewestFormat, ": upgrade ortboost");
  Require(format > 0, "the stored forest is damaged: there is no format 0");
  const std::span<const uint8_t> body = bytes.subspan(kBodyOffset);
  return format == 1 ? ReadFormat1(body, checksum) : ReadFormat2(body, checksum, sections);
}

void Seal(std::span<uint8_t> bytes) {
  if (bytes.size() < kBodyOffset) return;
  const std::span<const uint8_t> body = bytes.subspan(kBodyOffset);
  if (LoadUnaligned<uint32_t>(&bytes[kFormatOffset]) == 1) {
    return PutChecksum(&bytes[kChecksumOffset], Crc32(body));
  }
  const std::vector<Section> sections = SplitIntoSections(body);
  for (const Section& section : sections) {
    const size_t start = section.header.data() - bytes.data();
    PutChecksum(&bytes[start + kContentChecksumOffset], Crc32(section.content));
  }
  PutChecksum(&bytes[kChecksumOffset], ChecksumOfHeaders(sections));
}

}  // namespace ortboost::trees
