// The fields and arrays that every stored format is made of.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>
#include <string>
#include <string_view>

#include "trees/model/lists.h"
#include "trees/model/precision.h"

namespace ortboost::trees {

static_assert(std::endian::native == std::endian::little, "the formats are little-endian");

template <class T>
T LoadUnaligned(const uint8_t* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

// zlib's CRC-32. `before` is the checksum of any bytes that come first.
uint32_t Crc32(std::span<const uint8_t> bytes, uint32_t before = 0);

// An array is its length, the width of an element, and the elements.
class ByteWriter {
 public:
  template <class T>
  void Field(T value) {
    for (const uint8_t byte : std::bit_cast<std::array<uint8_t, sizeof value>>(value)) {
      bytes.push_back(byte);
    }
  }

  // The elements get the fewest bytes that hold all of them, and at least `width`.
  template <class Range, class Project = std::identity>
  void Integers(const Range& range, Project project = {}, uint8_t width = 1) {
    const auto bits = [&](const auto& item) { return uint64_t(std::invoke(project, item)); };
    uint64_t all_bits = 0;
    for (const auto& item : range) all_bits |= bits(item);
    while (width < 8 && all_bits >> (8 * width)) width *= 2;
    uint8_t* out = StartArray(std::size(range), width);
    for (const auto& item : range) {
      const uint64_t value = bits(item);
      for (size_t byte = 0; byte < width; ++byte) *out++ = uint8_t(value >> (8 * byte));
    }
  }

  // The elements are float32 if all of them can be, unless `wide_reals` is set.
  template <class Range, class Project = std::identity>
  void Reals(const Range& range, Project project = {}) {
    const bool wide = wide_reals || !std::ranges::all_of(range, IsFloat32, project);
    const auto bits = [&](const auto& item) -> uint64_t {
      const double value = std::invoke(project, item);
      return wide ? std::bit_cast<uint64_t>(value) : std::bit_cast<uint32_t>(float(value));
    };
    Integers(range, bits, wide ? 8 : 4);
  }

  template <class T>
  void Lengths(const Lists<T>& lists) {
    std::vector<size_t> lengths(lists.size());
    for (size_t i = 0; i < lists.size(); ++i) lengths[i] = lists[i].size();
    Integers(lengths);
  }

  // Two arrays: the texts' lengths, and all of their bytes.
  void Texts(std::span<const std::string> texts);

  std::vector<uint8_t> bytes;
  bool wide_reals = false;

 private:
  // Returns where the elements go.
  uint8_t* StartArray(size_t size, uint8_t width);
};

struct StoredArray {
  const uint8_t* data;
  size_t size, width;

  uint64_t operator[](size_t i) const {
    if (width == 1) return data[i];
    if (width == 2) return LoadUnaligned<uint16_t>(data + 2 * i);
    return width == 4 ? LoadUnaligned<uint32_t>(data + 4 * i)
                      : LoadUnaligned<uint64_t>(data + 8 * i);
  }
  // These two saturate, so that validation sees a number that is too large.
  uint32_t Index(size_t i) const { return std::min<uint64_t>((*this)[i], UINT32_MAX); }
  uint8_t Code(size_t i) const { return std::min<uint64_t>((*this)[i], UINT8_MAX); }
  double Real(size_t i) const {
    return width == 8 ? LoadUnaligned<double>(data + 8 * i) : LoadUnaligned<float>(data + 4 * i);
  }

  // Each element is cut to the width of T.
  template <class T>
  std::vector<T> ToIntegers() const {
    std::vector<T> integers(size);
    for (size_t i = 0; i < size; ++i) integers[i] = static_cast<T>((*this)[i]);
    return integers;
  }
  std::vector<double> ToReals() const;
};

// Throws for bytes that are cut short or out of range. `name` is what its errors call an array.
class ByteReader {
 public:
  static constexpr size_t kAnySize = SIZE_MAX;

  explicit ByteReader(std::span<const uint8_t> bytes) : rest_(bytes) {}

  template <class T>
  T Field() {
    return LoadUnaligned<T>(Take(sizeof(T)).data());
  }
  StoredArray Integers(const char* name, size_t size = kAnySize);
  StoredArray Reals(const char* name, size_t size = kAnySize);
  // Reads what ByteWriter::Lengths wrote, as the bounds of a Lists.
  std::vector<uint32_t> Bounds(const char* name, size_t size = kAnySize);
  std::vector<std::string> Texts(const char* name, size_t size = kAnySize);

  std::span<const uint8_t> Take(size_t size);
  bool AtEnd() const { return rest_.empty(); }
  void RequireEnd() const;

 private:
  std::span<const uint8_t> rest_;
};

}  // namespace ortboost::trees
