// x * softmax(x) on a GPU.
//
// A team of threads takes each row, and each thread holds 32 of its elements in registers. So a row
// of up to 16,384 elements is read once, and needs one exponential for each. A wider row is taken
// in chunks of that size, and all chunks but the last are read a second time.
//
// Threads move aligned groups of 16 bytes. A row of an odd width starts and ends within a group,
// and those edges are moved element by element. With groups of 4, and a width of 11:
//
//   groups   [0 1 2 3] [4 5 6 7] [8 9 10 | 0] [1 2 3 4] [5 6 7 8] [9 10 | ...
//   edges                         ------   -                       ----
#pragma once

#include <limits>

#include "cuda/elements.h"
#include "cuda/intrinsics.h"

namespace ortboost::elementwise {

struct MulSoftmaxArguments {
  static constexpr unsigned kHeld = 32;  // By each thread.

  const void* x;
  void* out;
  size_t rows, width;
  unsigned team, team_log2;
  bool has_edges;  // Then a team has at least as many threads as a group has elements.

  // The number of a row's elements that come before its first aligned group.
  template <class T, unsigned kGroup>
  ORTBOOST_DEVICE unsigned Lead(size_t row) const {
    return -(reinterpret_cast<uintptr_t>(x) / sizeof(T) + row * width) % kGroup;
  }
};

// One thread's element of each edge of a row. One that does not exist reads as -infinity.
template <class T, unsigned kGroup>
class ShareOfEdges {
 public:
  // Returns the larger of the two elements.
  ORTBOOST_DEVICE float Read(const MulSoftmaxArguments& launch, size_t row, unsigned member) {
    values_[0] = values_[1] = -INFINITY;
    ForEach(launch, row, member, [&](float& value, size_t at) {
      value = cuda::Widen(static_cast<const T*>(launch.x)[at]);
    });
    return std::fmax(values_[0], values_[1]);
  }

  // Replaces each x by x * exp(x - largest), and returns the sum of the exponentials.
  ORTBOOST_DEVICE float MultiplyByExp(float largest) {
    const float first = cuda::FastExp(values_[0] - largest);
    const float second = cuda::FastExp(values_[1] - largest);
    values_[0] *= first;
    values_[1] *= second;
    return first + second;
  }

  ORTBOOST_DEVICE void Write(const MulSoftmaxArguments& launch, size_t row, unsigned member,
                             float scale) {
    ForEach(launch, row, member, [&](float value, size_t at) {
      static_cast<T*>(launch.out)[at] = cuda::Narrow<T>(value * scale);
    });
  }

 private:
  // Calls `work(value, offset)` for each of the two that exists.
  template <class Work>
  ORTBOOST_DEVICE void ForEach(const MulSoftmaxArguments& launch, size_t row, unsigned member,
                               Work work) {
    if (row >= launch.rows) return;
    const unsigned lead = launch.Lead<T, kGroup>(row);
    if (member < lead) work(values_[0], row * launch.width + member);
    if (member < (launch.width - lead) % kGroup)
      work(values_[1], (row + 1) * launch.width - 1 - member);
  }

  float values_[2];
};

// The elements of a row that one thread holds. The threads of a team take the row's groups in turn.
template <class T, unsigned kGroup>
class ShareOfRow {
 public:
  ORTBOOST_DEVICE void Place(const MulSoftmaxArguments& launch, size_t row, unsigned member) {
    const unsigned column = launch.Lead<T, kGroup>(row) + member * kGroup;
    first_ = row * launch.width + column;
    // A thread beyond the last row has nothing to move, but takes part in the shuffles.
    skipped_ = row < launch.rows ? column : kHeld * cuda::kMaxThreads;
  }

  // Reads the chunk that starts this far after the lead. Elements that do not exist read as
  // -infinity, which adds nothing to the sum.
  ORTBOOST_DEVICE void Read(const MulSoftmaxArguments& launch, size_t start) {
    const unsigned size = std::min<size_t>(launch.width - start, kHeld * launch.team + kGroup - 1);
    used_ = (size / kGroup * kGroup + launch.team - 1) >> launch.team_log2;
    groups_ = static_cast<int>(size + (launch.team - 1) * kGroup - skipped_) / int{kGroup} >>
              launch.team_log2;
    const auto* from =
        reinterpret_cast<const Group*>(static_cast<const T*>(launch.x) + first_ + start);
    Group groups[kHeld / kGroup];
    // Here nothing is skipped, since a branch could make one load wait for another.
    ORTBOOST_DEVICE_UNROLL
    for (int k = 0; k < int{kHeld / kGroup}; ++k) {
      groups[k] = cuda::Repeat<kGroup>(cuda::Narrow<T>(-INFINITY));
      if (k < groups_) groups[k] = cuda::Load(from + launch.team * k);
    }
    ForEachUsedGroup([&](int k) { cuda::WidenPack(groups[k], values_ + k * kGroup); });
  }

  // A NaN is missed here, but it reaches the sum.
  ORTBOOST_DEVICE float Largest(float so_far) const {
    ForEachUsedGroup([&](int k) {
      ORTBOOST_DEVICE_UNROLL
      for (unsigned i = 0; i < kGroup; ++i) so_far = std::fmax(so_far, values_[k * kGroup + i]);
    });
    return so_far;
  }

  // Replaces each x by x * exp(x - largest), and returns the sum of the exponentials.
  ORTBOOST_DEVICE float MultiplyByExp(float largest) {
    float sums[2] = {};
    ForEachUsedGroup([&](int k) {
      ORTBOOST_DEVICE_UNROLL
      for (unsigned i = k * kGroup; i < (k + 1) * kGroup; ++i) {
        const float weight = cuda::FastExp(values_[i] - largest);
        sums[i % 2] += weight;
        values_[i] *= weight;
      }
    });
    return sums[0] + sums[1];
  }

  // Writes the chunk that was read last, which had this start.
  ORTBOOST_DEVICE void Write(const MulSoftmaxArguments& launch, size_t start, float scale) {
    auto* to = reinterpret_cast<Group*>(static_cast<T*>(launch.out) + first_ + start);
    ForEachUsedGroup([&](int k) {
      ORTBOOST_DEVICE_UNROLL
      for (unsigned i = 0; i < kGroup; ++i) values_[k * kGroup + i] *= scale;
      const Group group = cuda::NarrowPack<T, kGroup>(values_ + k * kGroup);
      if (k < groups_) cuda::Store(group, to + launch.team * k);
    });
  }

 private:
  using Group = cuda::Pack<T, kGroup>;
  static constexpr unsigned kHeld = MulSoftmaxArguments::kHeld;

  // A team's size is a power of two, so a row may need little more than half of what it can hold.
  // The last quarter is then skipped.
  template <class Work>
  ORTBOOST_DEVICE void ForEachUsedGroup(Work work) const {
    constexpr int kThreeQuarters = kHeld / 4 * 3;
    ORTBOOST_DEVICE_UNROLL
    for (int k = 0; k < kThreeQuarters / int{kGroup}; ++k) work(k);
    if (used_ <= kThreeQuarters) return;
    ORTBOOST_DEVICE_UNROLL
    for (int k = kThreeQuarters / kGroup; k < int{kHeld / kGroup}; ++k) work(k);
  }

  float values_[kHeld];
  size_t first_;      // The thread's first element, counted from the start of the tensor.
  unsigned skipped_;  // The elements of a chunk that come before the thread's first.
  unsigned used_;     // The chunk's elements per thread, rounded up. The same for the whole grid.
  int groups_;        // How many of the thread's groups exist.
};

// kGroup elements are moved at once. The groups of the input and of the output lie alike.
template <class T, unsigned kGroup, bool kHasChunks>
struct MulSoftmax : MulSoftmaxArguments {
  static constexpr bool kNeedsManyRegisters = kHasChunks || kGroup == 1;

  ORTBOOST_DEVICE void operator()(const cuda::Block& block) const {
    cuda::PerThread<Share> shares(block);
    cuda::PerThread<ShareOfEdges<T, kGroup>> edges(block);
    cuda::PerThread<float> largest(block), total(block);
    const auto row = [&](unsigned t) {
      return block.index * (block.threads >> team_log2) + (t >> team_log2);
    };
    const auto member = [&](unsigned t) { return t & (team - 1); };
    const bool takes_edges = kGroup > 1 && has_edges;
    block.EachThread([&](unsigned t) {
      shares[t].Place(*this, row(t), member(t));
      // Not -infinity, which would give NaN if the first chunk held nothing else.
      largest[t] = std::numeric_limits<float>::lowest();
    });

    const unsigned chunk_size = kHeld * team;
    size_t start = 0;
    cuda::PerThread<double> earlier(block);  // The sum over the chunks before this one.
    ORTBOOST_DEVICE_ROLLED
    for (;; start += chunk_size) {
      cuda::PerThread<float> largest_before = largest;
      block.EachThread([&](unsigned t) {
        shares[t].Read(*this, start);
        // After the groups, whose loads would otherwise have to wait for these.
        if (takes_edges && start == 0) {
          largest[t] = std::fmax(largest[t], edges[t].Read(*this, row(t), member(t)));
        }
        largest[t] = shares[t].Largest(largest[t]);
      });
      Reduce(block, largest, [](float a, float b) { return std::fmax(a, b); });
      block.EachThread([&](unsigned t) {
        total[t] = shares[t].MultiplyByExp(largest[t]);
        if (!kHasChunks) return;
        earlier[t] = earlier[t] * std::exp(largest_before[t] - largest[t]) + total[t];
        total[t] = static_cast<float>(earlier[t]);
      });
      if (!kHasChunks || start + chunk_size >= width) break;
    }
    if (takes_edges) {
      block.EachThread([&](unsigned t) { total[t] += edges[t].MultiplyByExp(largest[t]); });
    }
    Reduce(block, total, [](float a, float b) { return a + b; });

    // Backwards, since the last chunk is still in the registers, and its neighbours in the cache.
    block.EachThread([&](unsigned t) {
      const float scale = cuda::FastReciprocal(total[t]);
      if (takes_edges) edges[t].Write(*this, row(t), member(t), scale);
      ORTBOOST_DEVICE_ROLLED
      for (size_t at = start;; at -= chunk_size) {
        shares[t].Write(*this, at, scale);
        if (!kHasChunks || at == 0) break;
        shares[t].Read(*this, at - chunk_size);
        shares[t].MultiplyByExp(largest[t]);
      }
    });
  }

 private:
  using Share = ShareOfRow<T, kGroup>;

  // Gives every thread the combination of its team's values: by shuffles within a warp, and through
  // shared memory between the warps of a larger team.
  template <class Combine>
  ORTBOOST_DEVICE void Reduce(const cuda::Block& block, cuda::PerThread<float>& values,
                              Combine combine) const {
    const auto reduce_in_warp = [&](unsigned members) {
      ORTBOOST_DEVICE_ROLLED
      for (unsigned distance = members / 2; distance != 0; distance /= 2) {
        cuda::PerThread<float> others = values.Exchanged(distance);
        block.EachThread([&](unsigned t) { values[t] = combine(values[t], others[t]); });
      }
    };
    const unsigned warps = team / cuda::kWarpSize;
    reduce_in_warp(std::min(team, +cuda::kWarpSize));
    if (warps <= 1) return;
    auto* of_warps = reinterpret_cast<float*>(block.shared);
    block.Phase([&](unsigned t) {
      if (t % cuda::kWarpSize == 0) of_warps[t / cuda::kWarpSize] = values[t];
    });
    block.Phase(
        [&](unsigned t) { values[t] = of_warps[(t >> team_log2) * warps + (t & (warps - 1))]; });
    reduce_in_warp(warps);
  }
};

}  // namespace ortboost::elementwise
