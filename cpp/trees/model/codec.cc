#include "trees/model/codec.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>
#include <utility>

#include "core/error.h"

namespace ortboost::trees {
namespace {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

constexpr std::array<uint8_t, 8> kMagic = {'O', 'R', 'T', 'B', 'T', 'R', 'E', 'E'};
constexpr size_t kChecksumOffset = 12, kBodyOffset = 16;
constexpr uint8_t kMissingIsTrue = 8;

template <class T>
T Load(const uint8_t* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

// zlib's CRC-32, eight bytes a step.
uint32_t Crc32(std::span<const uint8_t> bytes) {
  static constexpr auto kTables = [] {
    std::array<std::array<uint32_t, 256>, 8> tables{};
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t crc = byte;
      for (auto& table : tables) {
        for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1 ? 0xEDB88320 : 0);
        table[byte] = crc;
      }
    }
    return tables;
  }();
  uint32_t crc = UINT32_MAX;
  for (; bytes.size() >= 8; bytes = bytes.subspan(8)) {
    const uint64_t word = Load<uint64_t>(bytes.data()) ^ crc;
    crc = 0;
    for (size_t i = 0; i < 8; ++i) crc ^= kTables[7 - i][(word >> (8 * i)) & 0xFF];
  }
  for (const uint8_t byte : bytes) crc = (crc >> 8) ^ kTables[0][(crc ^ byte) & 0xFF];
  return ~crc;
}

// A child is odd for a leaf and even for a split.
uint64_t StoredRef(NodeRef node) { return IsLeaf(node) ? 2 * LeafIndex(node) + 1 : 2 * node; }

NodeRef LoadedRef(uint64_t stored) {
  Require(stored / 2 < kMaxNodes, "the stored forest refers to node ", stored / 2);
  return stored % 2 ? LeafRef(stored / 2) : NodeRef(stored / 2);
}

class Writer {
 public:
  explicit Writer(bool is_double) : is_double_(is_double) {}

  void Put(uint64_t value, size_t width) {
    const auto raw = std::bit_cast<std::array<uint8_t, 8>>(value);
    bytes.insert(bytes.end(), raw.begin(), raw.begin() + std::ptrdiff_t(width));
  }

  // An array is its length, the width of an element, and the elements.
  template <class Range, class Project = std::identity>
  void Array(const Range& range, Project project = {}, size_t width = 1) {
    uint64_t all_bits = 0;
    for (const auto& item : range) all_bits |= static_cast<uint64_t>(std::invoke(project, item));
    while (width < 8 && all_bits >> (8 * width)) width *= 2;
    Put(std::size(range), 4);
    Put(width, 1);
    for (const auto& item : range) Put(static_cast<uint64_t>(std::invoke(project, item)), width);
  }

  template <class T>
  void Lengths(const Lists<T>& lists) {
    std::vector<size_t> lengths(lists.size());
    for (size_t i = 0; i < lists.size(); ++i) lengths[i] = lists[i].size();
    Array(lengths);
  }

  template <class Range, class Project = std::identity>
  void RealArray(const Range& range, Project project = {}) {
    const auto bits = [&](const auto& item) -> uint64_t {
      const double value = std::invoke(project, item);
      return is_double_ ? std::bit_cast<uint64_t>(value) : std::bit_cast<uint32_t>(float(value));
    };
    Array(range, bits, is_double_ ? 8 : 4);
  }

  std::vector<uint8_t> bytes;

 private:
  bool is_double_;
};

struct StoredArray {
  const uint8_t* data;
  size_t size, width;

  uint64_t operator[](size_t i) const {
    if (width == 1) return data[i];
    if (width == 2) return Load<uint16_t>(data + 2 * i);
    return width == 4 ? Load<uint32_t>(data + 4 * i) : Load<uint64_t>(data + 8 * i);
  }
  // Saturates, so that Validate sees an index that is too large.
  uint32_t Index(size_t i) const { return std::min<uint64_t>((*this)[i], UINT32_MAX); }
  double Real(size_t i) const {
    return width == 8 ? Load<double>(data + 8 * i) : Load<float>(data + 4 * i);
  }
  std::vector<double> Reals() const {
    std::vector<double> reals(size);
    for (size_t i = 0; i < size; ++i) reals[i] = Real(i);
    return reals;
  }
};

class Reader {
 public:
  explicit Reader(std::span<const uint8_t> bytes) : rest_(bytes) {}

  template <class T>
  T Get() {
    return Load<T>(Take(sizeof(T)));
  }

  StoredArray Array(const char* name, size_t limit) {
    const size_t size = Get<uint32_t>(), width = Get<uint8_t>();
    Require(size <= limit, "the stored forest has ", size, " ", name, ", and at most ", limit,
            " can be");
    Require(std::has_single_bit(width) && width <= 8, "the stored ", name, " have width ", width);
    return {Take(size * width), size, width};
  }

  StoredArray Exactly(const char* name, size_t size) {
    const StoredArray array = Array(name, size);
    Require(array.size == size, "the stored forest has ", array.size, " ", name, ", not ", size);
    return array;
  }

  std::vector<uint32_t> Bounds(const char* name, size_t item_limit) {
    const StoredArray lengths = Array(name, kMaxNodes);
    std::vector<uint32_t> bounds(lengths.size + 1);
    for (size_t i = 0; i < lengths.size; ++i) {
      Require(lengths[i] <= item_limit - bounds[i], "the stored ", name, " are too long");
      bounds[i + 1] = bounds[i] + lengths[i];
    }
    return bounds;
  }

  bool AtEnd() const { return rest_.empty(); }

 private:
  const uint8_t* Take(size_t size) {
    Require(size <= rest_.size(), "the stored forest is cut short");
    return std::exchange(rest_, rest_.subspan(size)).data();
  }

  std::span<const uint8_t> rest_;
};

void CheckHeader(std::span<const uint8_t> bytes) {
  Require(bytes.size() >= kBodyOffset && std::ranges::equal(bytes.first(kMagic.size()), kMagic),
          "the stored forest does not start with ortboost's marker");
  const auto version = Load<uint32_t>(&bytes[kMagic.size()]);
  Require(version <= kFormatVersion, "the forest is stored in format ", version,
          ", and this release reads up to format ", kFormatVersion, ": upgrade ortboost");
  Require(
      version > 0 && Load<uint32_t>(&bytes[kChecksumOffset]) == Crc32(bytes.subspan(kBodyOffset)),
      "the stored forest is damaged: its checksum does not match");
}

}  // namespace

void Seal(std::span<uint8_t> bytes) {
  if (bytes.size() < kBodyOffset) return;
  const uint32_t checksum = Crc32(bytes.subspan(kBodyOffset));
  std::memcpy(&bytes[kChecksumOffset], &checksum, sizeof checksum);
}

std::vector<uint8_t> Encode(const Forest& forest) {
  Writer out(forest.is_double);
  out.bytes.assign(kMagic.begin(), kMagic.end());
  out.Put(kFormatVersion, 4);
  out.Put(0, 4);
  out.Put(forest.is_double ? 8 : 4, 1);
  out.Put(uint8_t(forest.aggregate), 1);
  out.Put(uint8_t(forest.transform), 1);
  out.Put(uint8_t(forest.head), 1);
  out.Put(forest.targets, 4);
  out.RealArray(forest.base_values);
  out.Array(forest.labels);
  out.Array(forest.roots, StoredRef);

  out.Array(forest.splits, &Split::feature);
  out.Array(forest.splits, [](const Split& split) {
    return uint8_t(split.mode) | (split.missing_is_true ? kMissingIsTrue : 0);
  });
  out.RealArray(forest.splits,
                [](const Split& split) { return split.mode == Mode::kMember ? 0 : split.operand; });
  out.Array(forest.splits, [](const Split& split) { return StoredRef(split.if_true); });
  out.Array(forest.splits, [](const Split& split) { return StoredRef(split.if_false); });

  Lists<double> sets;
  for (const Split& split : forest.splits) {
    if (split.mode == Mode::kMember) sets.Append(forest.Members(split));
  }
  out.Lengths(sets);
  out.RealArray(sets.items);
  out.Lengths(forest.leaves);
  out.Array(forest.leaves.items, &Vote::target);
  out.RealArray(forest.leaves.items, &Vote::weight);
  Seal(out.bytes);
  return std::move(out.bytes);
}

Forest Decode(std::span<const uint8_t> bytes) {
  CheckHeader(bytes);
  Reader in(bytes.subspan(kBodyOffset));
  Forest forest;
  const size_t real_width = in.Get<uint8_t>();
  Require(real_width == 4 || real_width == 8, "the stored numbers have width ", real_width);
  const auto reals = [&](const StoredArray& array) {
    Require(array.width == real_width, "the stored numbers differ in width");
    return array;
  };
  forest.is_double = real_width == 8;
  forest.aggregate = in.Get<Aggregate>();
  forest.transform = in.Get<Transform>();
  forest.head = in.Get<Head>();
  forest.targets = in.Get<uint32_t>();
  forest.base_values = reals(in.Array("base values", kMaxTargets)).Reals();
  const StoredArray labels = in.Array("labels", kMaxTargets), roots = in.Array("trees", kMaxNodes);
  for (size_t i = 0; i < labels.size; ++i) forest.labels.push_back(int64_t(labels[i]));
  for (size_t i = 0; i < roots.size; ++i) forest.roots.push_back(LoadedRef(roots[i]));

  const StoredArray features = in.Array("splits", kMaxNodes);
  const StoredArray tests = in.Exactly("tests", features.size);
  const StoredArray thresholds = reals(in.Exactly("thresholds", features.size));
  const StoredArray if_true = in.Exactly("true children", features.size);
  const StoredArray if_false = in.Exactly("false children", features.size);
  forest.splits.reserve(features.size);
  size_t sets = 0;
  for (size_t i = 0; i < features.size; ++i) {
    Require(tests[i] < 2 * kMissingIsTrue, "split ", i, " has the unknown test ", tests[i]);
    const auto mode = static_cast<Mode>(tests[i] % kMissingIsTrue);
    forest.splits.push_back({mode == Mode::kMember ? double(sets++) : thresholds.Real(i),
                             features.Index(i), LoadedRef(if_true[i]), LoadedRef(if_false[i]), mode,
                             tests[i] >= kMissingIsTrue});
  }

  forest.sets.bounds = in.Bounds("sets", kMaxNodes);
  forest.sets.items = reals(in.Exactly("members", forest.sets.bounds.back())).Reals();
  forest.leaves.bounds = in.Bounds("leaves", kMaxVotes);
  const StoredArray targets = in.Exactly("votes", forest.leaves.bounds.back());
  const StoredArray weights = reals(in.Exactly("weights", targets.size));
  forest.leaves.items.reserve(targets.size);
  for (size_t i = 0; i < targets.size; ++i) {
    forest.leaves.items.push_back({targets.Index(i), weights.Real(i)});
  }
  Require(in.AtEnd(), "the stored forest has bytes after its end");
  Validate(forest);
  return forest;
}

}  // namespace ortboost::trees
