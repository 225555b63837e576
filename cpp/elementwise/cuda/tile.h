// Moving the elements of one interpreter thread between tensors, shared memory and registers.
//
// A warp takes a tile of 32 * kLanes adjacent positions, and its threads take the tile's groups in
// turn, so that they touch memory side by side. With groups of 4 positions:
//
//   positions   0-3  4-7  ...  124-127   128-131  132-135  ...
//   thread       0    1          31         0        1
//   its lanes   0-3  0-3        0-3        4-7      4-7
//
// A thread reads only the shared memory that it wrote itself, so there is no barrier. Lanes beyond
// the end of the loop compute on whatever that memory held, and are never stored.
#pragma once

#include "cuda/elements.h"
#include "elementwise/cuda/addressing.h"
#include "elementwise/cuda/program.h"

namespace ortboost::elementwise {

inline constexpr unsigned kRowBytes = cuda::kWarpSize * cuda::kWidestAccess;

// The number of positions that fill 16 bytes of an output, if a thread has that many.
constexpr unsigned GroupSize(size_t output_size, unsigned lanes) {
  return std::min<unsigned>(cuda::kWidestAccess / output_size, lanes);
}

template <unsigned kLanes>
class TileThread {
 public:
  using Lanes = float[kLanes];
  static constexpr unsigned kTileSize = cuda::kWarpSize * kLanes;

  // `rows` is the warp's shared memory, and `thread` counts within the warp.
  ORTBOOST_DEVICE TileThread(const Jump* jumps, uint32_t count, uint32_t tile_start,
                             std::byte* rows, unsigned thread)
      : jumps_(jumps),
        count_(count),
        tile_start_(tile_start),
        thread_(thread),
        rows_(rows + thread * cuda::kWidestAccess) {}

  // Whether the tile reaches beyond the end of the loop.
  ORTBOOST_DEVICE bool IsPartial() const { return tile_start_ + kTileSize > count_; }

  // Starts to copy the thread's elements of an input to its rows, already broadcast.
  // Unless the tile is partial, this also stages the twins that follow the input.
  template <class Bits, unsigned kGroup>
  ORTBOOST_DEVICE void Stage(const Addressing& input) const {
    const unsigned row = input.first_row;
    if (input.is_dense && !IsPartial()) {
      const Bits* first = Elements<Bits>(input) + Position<kGroup>(0);
      ORTBOOST_DEVICE_UNROLL
      for (unsigned k = 0; k < kLanes / kGroup; ++k) {
        FetchGroup<Bits, kGroup>(first + k * cuda::kWarpSize * kGroup, row, k);
      }
      return;
    }
    if (input.access == Access::kTwoValues) {
      if (!IsPartial()) StageTwoValues<Bits, kGroup>(&input);
    } else if (input.access == Access::kRepeated) {
      StageRepeated<Bits, kGroup>(input, row);
    } else if (input.access == Access::kAdjacent) {
      ForEachWholeGroup<kGroup>(input, [&](unsigned k, uint32_t offset) {
        FetchGroup<Bits, kGroup>(Elements<Bits>(input) + offset, row, k);
      });
    }
    if (!HasOddGroups(input)) return;
    ORTBOOST_DEVICE_ROLLED
    for (unsigned k = 0; k < kLanes / kGroup; ++k) {
      if (!IsOddGroup<kGroup>(input, k)) continue;
      uint32_t offsets[kGroup];
      input.Offsets<1>(jumps_, Position<kGroup>(k), offsets);
      Bits group[kGroup] = {};
      ORTBOOST_DEVICE_UNROLL
      for (unsigned i = 0; i < kGroup; ++i) {
        if (Position<kGroup>(k) + i < count_) group[i] = Elements<Bits>(input)[offsets[i]];
      }
      PutGroup(group, row, k);
    }
  }

  // Sets each lane to `combine(lane, value)`, with the values from `row` on.
  template <class T, class Combine>
  ORTBOOST_DEVICE void Read(unsigned row, Lanes& lanes, Combine combine) const {
    constexpr unsigned kCount = kLanesPerRow<T>;
    ORTBOOST_DEVICE_UNROLL
    for (unsigned lane = 0; lane < kLanes; lane += kCount) {
      const cuda::Pack<T, kCount> pack = *InShared<T, kCount>(row, lane);
      ORTBOOST_DEVICE_UNROLL
      for (unsigned i = 0; i < kCount; ++i)
        lanes[lane + i] = combine(lanes[lane + i], cuda::Widen(pack[i]));
    }
  }

  ORTBOOST_DEVICE void Save(const Lanes& from, unsigned row) const {
    constexpr unsigned kCount = kLanesPerRow<float>;
    ORTBOOST_DEVICE_UNROLL
    for (unsigned lane = 0; lane < kLanes; lane += kCount) {
      *InShared<float, kCount>(row, lane) = cuda::NarrowPack<float, kCount>(from + lane);
    }
  }

  template <class T>
  ORTBOOST_DEVICE void Store(const Lanes& from, const Addressing& output) const {
    constexpr unsigned kGroup = GroupSize(sizeof(T), kLanes), kGroups = kLanes / kGroup;
    using Group = cuda::Pack<T, kGroup>;
    Group groups[kGroups];
    ORTBOOST_DEVICE_UNROLL
    for (unsigned k = 0; k < kGroups; ++k)
      groups[k] = cuda::NarrowPack<T, kGroup>(from + k * kGroup);
    if (output.is_dense && !IsPartial()) {
      auto* first = reinterpret_cast<Group*>(Elements<T>(output) + Position<kGroup>(0));
      ORTBOOST_DEVICE_UNROLL
      for (unsigned k = 0; k < kGroups; ++k) cuda::Store(groups[k], first + k * cuda::kWarpSize);
      return;
    }
    if (output.access == Access::kAdjacent) {
      ForEachWholeGroup<kGroup>(output, [&](unsigned k, uint32_t offset) {
        cuda::Store(groups[k], reinterpret_cast<Group*>(Elements<T>(output) + offset));
      });
    }
    if (!HasOddGroups(output)) return;
    ORTBOOST_DEVICE_ROLLED
    for (unsigned k = 0; k < kGroups; ++k) {
      if (IsOddGroup<kGroup>(output, k)) {
        uint32_t offsets[kGroup];
        output.Offsets<1>(jumps_, Position<kGroup>(k), offsets);
        ORTBOOST_DEVICE_UNROLL
        for (unsigned i = 0; i < kGroup; ++i) {
          if (Position<kGroup>(k) + i < count_) Elements<T>(output)[offsets[i]] = groups[0][i];
        }
      }
      // Registers cannot be indexed by k, so the next group moves to the front.
      ORTBOOST_DEVICE_UNROLL
      for (unsigned next = 1; next < kGroups; ++next) groups[next - 1] = groups[next];
    }
  }

 private:
  template <class T>
  static constexpr unsigned kLanesPerRow = std::min(cuda::kFullPack<T>, kLanes);

  template <class T>
  static ORTBOOST_DEVICE T* Elements(const Addressing& tensor) {
    return reinterpret_cast<T*>(tensor.data);
  }

  // The kCount lanes from `lane` on, of the value that starts at `row`.
  template <class T, unsigned kCount>
  ORTBOOST_DEVICE cuda::Pack<T, kCount>* InShared(unsigned row, unsigned lane) const {
    std::byte* piece = rows_ + row * kRowBytes + lane / kLanesPerRow<T> * kRowBytes;
    return reinterpret_cast<cuda::Pack<T, kCount>*>(piece + lane % kLanesPerRow<T> * sizeof(T));
  }

  template <class Bits, unsigned kGroup>
  ORTBOOST_DEVICE void PutGroup(const Bits (&group)[kGroup], unsigned row, unsigned k) const {
    constexpr unsigned kCount = std::min(kGroup, kLanesPerRow<Bits>);
    ORTBOOST_DEVICE_UNROLL
    for (unsigned i = 0; i < kGroup; i += kCount) {
      *InShared<Bits, kCount>(row, k * kGroup + i) =
          cuda::Pack<Bits, kCount>::Of([&](unsigned j) { return group[i + j]; });
    }
  }

  // Where the thread's group number k starts.
  template <unsigned kGroup>
  ORTBOOST_DEVICE uint32_t Position(unsigned k) const {
    return tile_start_ + (k * cuda::kWarpSize + thread_) * kGroup;
  }

  template <unsigned kGroup>
  ORTBOOST_DEVICE bool IsWhole(unsigned k) const {
    return static_cast<int>((k * cuda::kWarpSize + 1) * kGroup) <=
           static_cast<int>(count_ - Position<kGroup>(0));
  }

  // An odd group is one that must be moved element by element.
  ORTBOOST_DEVICE bool HasOddGroups(const Addressing& tensor) const {
    return tensor.access == Access::kOneByOne || IsPartial();
  }

  template <unsigned kGroup>
  ORTBOOST_DEVICE bool IsOddGroup(const Addressing& tensor, unsigned k) const {
    const bool is_simple = tensor.access == Access::kAdjacent || tensor.access == Access::kRepeated;
    return Position<kGroup>(k) < count_ && !(is_simple && IsWhole<kGroup>(k));
  }

  // Calls `move(k, offset)` for each group that lies wholly within the loop.
  template <unsigned kGroup, class Move>
  ORTBOOST_DEVICE void ForEachWholeGroup(const Addressing& tensor, Move move) const {
    uint32_t offsets[kLanes / kGroup];
    tensor.Offsets<cuda::kWarpSize * kGroup>(jumps_, Position<kGroup>(0), offsets);
    ORTBOOST_DEVICE_UNROLL
    for (unsigned k = 0; k < kLanes / kGroup; ++k) {
      if (IsWhole<kGroup>(k)) move(k, offsets[k]);
    }
  }

  template <class Bits, unsigned kGroup>
  ORTBOOST_DEVICE void FetchGroup(const Bits* from, unsigned row, unsigned k) const {
    constexpr unsigned kCount = std::min(kGroup, kLanesPerRow<Bits>);
    ORTBOOST_DEVICE_UNROLL
    for (unsigned i = 0; i < kGroup; i += kCount) {
      cuda::Fetch(InShared<Bits, kCount>(row, k * kGroup + i),
                  reinterpret_cast<const cuda::Pack<Bits, kCount>*>(from + i));
    }
  }

  template <class Bits, unsigned kGroup>
  ORTBOOST_DEVICE void StageRepeated(const Addressing& input, unsigned row) const {
    constexpr unsigned kCount = std::min(kGroup, kLanesPerRow<Bits>);
    Bits values[kLanes / kGroup] = {};
    ForEachWholeGroup<kGroup>(
        input, [&](unsigned k, uint32_t offset) { values[k] = Elements<Bits>(input)[offset]; });
    ORTBOOST_DEVICE_UNROLL
    for (unsigned lane = 0; lane < kLanes; lane += kCount) {
      *InShared<Bits, kCount>(row, lane) = cuda::Repeat<kCount>(values[lane / kGroup]);
    }
  }

  // A group's leading positions lie on the element of its first, and the others on that of its
  // last.
  template <class Bits, unsigned kGroup>
  ORTBOOST_DEVICE void StageTwoValues(const Addressing* input) const {
    constexpr unsigned kGroups = kLanes / kGroup, kStep = cuda::kWarpSize * kGroup;
    constexpr unsigned kCount = std::min(kGroup, kLanesPerRow<Bits>);
    uint32_t first_offsets[kGroups], last_offsets[kGroups];
    int leading[kGroups];
    // This is Addressing::Offsets for both ends of each group, with the first jump done by hand.
    const Jump to_next_row = jumps_[input->first_jump];
    ORTBOOST_DEVICE_UNROLL
    for (unsigned k = 0; k < kGroups; ++k) {
      const uint32_t rows_before = to_next_row.period.Quotient(Position<kGroup>(k));
      const uint32_t left_in_row = (rows_before + 1) * input->row_width - Position<kGroup>(k);
      leading[k] = static_cast<int>(std::min(left_in_row, +kGroup));
      first_offsets[k] = rows_before * to_next_row.distance;
      last_offsets[k] = first_offsets[k] + (left_in_row < kGroup ? to_next_row.distance : 0);
    }
    ORTBOOST_DEVICE_ROLLED
    for (unsigned next = input->first_jump + 1; next < input->end_jumps; ++next) {
      AddJump<kStep>(jumps_[next], Position<kGroup>(0), first_offsets);
      AddJump<kStep>(jumps_[next], Position<kGroup>(0) + kGroup - 1, last_offsets);
    }
    ORTBOOST_DEVICE_ROLLED
    do {
      const Bits* data = Elements<Bits>(*input);
      ORTBOOST_DEVICE_UNROLL
      for (unsigned lane = 0; lane < kLanes; lane += kCount) {
        const unsigned k = lane / kGroup;
        *InShared<Bits, kCount>(input->first_row, lane) = cuda::RepeatTwo<kCount>(
            cuda::Load(data + first_offsets[k]), cuda::Load(data + last_offsets[k]),
            leading[k] - static_cast<int>(lane % kGroup));
      }
    } while ((++input)->is_twin);
  }

  const Jump* jumps_;
  uint32_t count_, tile_start_;
  unsigned thread_;
  std::byte* rows_;  // The thread's 16 bytes of row 0.
};

}  // namespace ortboost::elementwise
