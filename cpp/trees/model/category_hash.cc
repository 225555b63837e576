// The formulas and constants are the definition of the hash, and have no meaning of their own.
#include "trees/model/category_hash.h"

#include <bit>
#include <cstring>
#include <utility>

namespace ortboost::trees {
namespace {

using std::rotr;
using Pair = std::pair<uint64_t, uint64_t>;

constexpr uint64_t k0 = 0xc3a5c85c97cb3127, k1 = 0xb492b66fbe98f273, k2 = 0x9ae16a3b2f90404f,
                   k3 = 0xc949d7c7509e6557;

uint64_t Scramble(uint64_t v) { return v ^ (v >> 47); }

uint64_t Mix(uint64_t u, uint64_t v) {
  constexpr uint64_t kMultiplier = 0x9ddfea08eb382d69;
  return Scramble((v ^ Scramble((u ^ v) * kMultiplier)) * kMultiplier) * kMultiplier;
}

// There is a formula for each range of lengths.
class Hasher {
 public:
  explicit Hasher(std::string_view text) : bytes_(text.data()), n_(text.size()) {}

  uint64_t Hash() const {
    if (n_ == 0) return k2;
    if (n_ < 4) return UpTo3();
    if (n_ <= 8) return Mix(n_ + 8 * Load<uint32_t>(0), Load<uint32_t>(n_ - 4));
    if (n_ <= 16) return Mix(Word(0), rotr(Word(n_ - 8) + n_, int(n_))) ^ Word(n_ - 8);
    if (n_ <= 32) return UpTo32();
    return n_ <= 64 ? UpTo64() : Longer();
  }

 private:
  template <class T>
  uint64_t Load(size_t at) const {
    T value;
    std::memcpy(&value, bytes_ + at, sizeof value);
    return value;
  }
  uint64_t Byte(size_t at) const { return Load<uint8_t>(at); }
  uint64_t Word(size_t at) const { return Load<uint64_t>(at); }

  uint64_t UpTo3() const {
    return Scramble(((Byte(0) + 256 * Byte(n_ / 2)) * k2) ^ ((n_ + 4 * Byte(n_ - 1)) * k3)) * k2;
  }

  uint64_t UpTo32() const {
    const uint64_t a = Word(0) * k1, b = Word(8), c = Word(n_ - 8) * k2;
    return Mix(rotr(a - b, 43) + rotr(c, 30) + Word(n_ - 16) * k0, a + rotr(b ^ k3, 20) - c + n_);
  }

  uint64_t UpTo64() const {
    const auto half = [this](uint64_t a, uint64_t z, size_t at) {
      const uint64_t e = a + Word(at) + Word(at + 8);
      return Pair(e + z, rotr(a + z, 52) + rotr(a, 37) + rotr(a + Word(at), 7) + rotr(e, 31));
    };
    const auto [v0, v1] = half(Word(0) + (n_ + Word(n_ - 16)) * k0, Word(24), 8);
    const auto [w0, w1] = half(Word(16) + Word(n_ - 32), Word(n_ - 8), n_ - 24);
    return Scramble(Scramble((v0 + w1) * k2 + (w0 + v1) * k0) * k0 + v1) * k2;
  }

  // Mixes 32 bytes into two seeds.
  Pair Absorb(size_t at, uint64_t a, uint64_t b) const {
    const uint64_t c = a + Word(at), e = c + Word(at + 8) + Word(at + 16);
    return {e + Word(at + 24), rotr(b + c + Word(at + 24), 21) + rotr(e, 44) + c};
  }

  uint64_t Longer() const {
    uint64_t y = Word(n_ - 16) ^ k1;
    Pair v = Absorb(n_ - 64, n_, y), w = Absorb(n_ - 32, n_ * k1, k0);
    uint64_t z = (Word(n_ - 56) ^ k0) + Scramble(v.second) * k1;
    uint64_t x = rotr(z + Word(0), 39) * k1;
    y = rotr(y, 33) * k1;
    for (size_t at = 0; at + 64 < n_; at += 64) {
      x = (rotr(x + y + v.first + Word(at + 16), 37) * k1) ^ w.second;
      y = (rotr(y + v.second + Word(at + 48), 42) * k1) ^ v.first;
      z = rotr(z ^ w.first, 33);
      v = Absorb(at, v.second * k1, x + w.first);
      w = Absorb(at + 32, z + w.second, y);
      std::swap(x, z);
    }
    return Mix(Mix(v.first, w.first) + Scramble(y) * k1 + z, Mix(v.second, w.second) + x);
  }

  const char* bytes_;
  uint64_t n_;
};

}  // namespace

uint64_t CityHash64(std::string_view text) { return Hasher(text).Hash(); }

}  // namespace ortboost::trees
