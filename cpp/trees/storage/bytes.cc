#include "trees/storage/bytes.h"

#include <utility>

#include "core/error.h"
#include "trees/model/forest.h"

namespace ortboost::trees {

// It takes 16 bytes a step: table k gives the checksum of a byte that k zero bytes follow.
uint32_t Crc32(std::span<const uint8_t> bytes, uint32_t before) {
  static constexpr auto kTables = [] {
    std::array<std::array<uint32_t, 256>, 16> tables{};
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t crc = byte;
      for (auto& table : tables) {
        for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1 ? 0xEDB88320 : 0);
        table[byte] = crc;
      }
    }
    return tables;
  }();
  uint32_t crc = ~before;
  for (; bytes.size() >= 16; bytes = bytes.subspan(16)) {
    const uint32_t word = LoadUnaligned<uint32_t>(bytes.data()) ^ crc;
    crc = 0;
    for (size_t i = 4; i < 16; ++i) crc ^= kTables[15 - i][bytes[i]];
    for (size_t i = 0; i < 4; ++i) crc ^= kTables[15 - i][(word >> (8 * i)) & 0xFF];
  }
  for (const uint8_t byte : bytes) crc = (crc >> 8) ^ kTables[0][(crc ^ byte) & 0xFF];
  return ~crc;
}

void ByteWriter::Texts(std::span<const std::string> texts) {
  Integers(texts, [](const std::string& text) { return text.size(); });
  std::string joined;
  for (const std::string& text : texts) joined += text;
  Integers(joined, [](char byte) { return uint8_t(byte); });
}

uint8_t* ByteWriter::StartArray(size_t size, uint8_t width) {
  Require(size <= kMaxVotes, "an array of ", size, " elements is too long to store");
  Field(uint32_t(size));
  Field(width);
  const size_t start = bytes.size();
  bytes.resize(start + size * width);
  return bytes.data() + start;
}

std::vector<double> StoredArray::ToReals() const {
  std::vector<double> reals(size);
  for (size_t i = 0; i < size; ++i) reals[i] = Real(i);
  return reals;
}

StoredArray ByteReader::Integers(const char* name, size_t size) {
  const size_t found = Field<uint32_t>(), width = Field<uint8_t>();
  Require(found <= kMaxVotes, "the stored forest has ", found, " ", name, ", which is too many");
  Require(size == kAnySize || found == size, "the stored forest has ", found, " ", name, ", not ",
          size);
  Require(std::has_single_bit(width) && width <= 8, "the stored ", name, " have width ", width);
  return {Take(found * width).data(), found, width};
}

StoredArray ByteReader::Reals(const char* name, size_t size) {
  const StoredArray array = Integers(name, size);
  Require(array.width >= 4, "the stored ", name, " have width ", array.width);
  return array;
}

std::vector<uint32_t> ByteReader::Bounds(const char* name, size_t size) {
  const StoredArray lengths = Integers(name, size);
  std::vector<uint32_t> bounds(lengths.size + 1);
  for (size_t i = 0; i < lengths.size; ++i) {
    Require(lengths[i] <= kMaxVotes - bounds[i], "the stored ", name, " are too long");
    bounds[i + 1] = bounds[i] + lengths[i];
  }
  return bounds;
}

std::vector<std::string> ByteReader::Texts(const char* name, size_t size) {
  const std::vector<uint32_t> bounds = Bounds(name, size);
  const StoredArray joined = Integers(name, bounds.back());
  Require(joined.width == 1, "the stored ", name, " are not bytes");
  std::vector<std::string> texts;
  texts.reserve(bounds.size() - 1);
  for (size_t i = 0; i + 1 < bounds.size(); ++i) {
    texts.emplace_back(joined.data + bounds[i], joined.data + bounds[i + 1]);
  }
  return texts;
}

std::span<const uint8_t> ByteReader::Take(size_t size) {
  Require(size <= rest_.size(), "the stored forest is cut short");
  return std::exchange(rest_, rest_.subspan(size)).first(size);
}

void ByteReader::RequireEnd() const {
  Require(AtEnd(), "the stored forest has bytes after its end");
}

}  // namespace ortboost::trees
