#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace ortboost::trees {

// Finds an entry's position in a list from its hash. It is one flat array, where the standard
// library's maps take a division and two dependent loads for each look-up.
class HashIndex {
 public:
  HashIndex() : HashIndex(0, [](size_t) { return uint64_t{0}; }) {}

  template <class HashOf>
  HashIndex(size_t count, HashOf hash_of)
      : absent_(uint32_t(count)),
        // Few collisions mean few mispredicted branches, so a small table is mostly empty.
        slots_(std::bit_ceil((count < 1024 ? 8 : 2) * count + 2), Slot{0, absent_}),
        shift_(64 - std::countr_zero(slots_.size())) {
    for (uint32_t position = 0; position < count; ++position) {
      const uint64_t hash = hash_of(position);
      size_t slot = FirstSlot(hash);
      while (slots_[slot].position != absent_) slot = NextSlot(slot);
      slots_[slot] = {hash, position};
    }
  }

  // The position of the entry that has this hash and passes the test. If there is none, the number
  // of entries.
  template <class IsWanted>
  uint32_t Find(uint64_t hash, IsWanted is_wanted) const {
    for (size_t slot = FirstSlot(hash);; slot = NextSlot(slot)) {
      const Slot& found = slots_[slot];
      if (found.position == absent_ || (found.hash == hash && is_wanted(found.position))) {
        return found.position;
      }
    }
  }

  // For entries that are their own hash.
  uint32_t Find(uint64_t hash) const {
    return Find(hash, [](uint32_t) { return true; });
  }

 private:
  struct Slot {
    uint64_t hash;
    uint32_t position;
  };

  size_t FirstSlot(uint64_t hash) const {
    return (hash ^ hash >> 32) * 0x9E3779B97F4A7C15 >> shift_;
  }
  size_t NextSlot(size_t slot) const { return (slot + 1) & (slots_.size() - 1); }

  uint32_t absent_;
  std::vector<Slot> slots_;
  int shift_;
};

}  // namespace ortboost::trees
