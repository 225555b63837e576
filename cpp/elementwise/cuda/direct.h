// The kernel that each named formula gets for itself. Its steps are known at compile time, so a
// thread just loads a few groups of each input into registers, computes, and stores.
//
// It takes only tensors whose groups are adjacent or repeated. The interpreter takes all others,
// which keeps these fifty kernels small.
#pragma once

#include "elementwise/cuda/addressing.h"
#include "elementwise/cuda/steps.h"
#include "elementwise/named_formulas.h"

namespace ortboost::elementwise {

struct DirectArguments {
  static constexpr size_t kMaxTensors = 5, kMaxJumps = 12;
  static constexpr unsigned kThreads = 256;

  // Every thread has 64 bytes or more in flight, which is meant to hide the memory's latency.
  static constexpr unsigned GroupsPerThread(unsigned input_count) {
    return input_count == 1 ? 4 : 2;
  }

  uint32_t count;  // Of positions: a whole number of groups.
  float attribute;
  bool has_repeated_input;
  Addressing tensors[kMaxTensors];  // The inputs, and then the outputs.
  Jump jumps[kMaxJumps];
};

// The groups of one tensor that one thread takes.
template <class T, unsigned kGroups>
struct HeldGroups {
  static constexpr unsigned kGroup = cuda::kFullPack<T>;
  static constexpr unsigned kStep = DirectArguments::kThreads * kGroup;  // From each to the next.
  using Group = cuda::Pack<T, kGroup>;

  T* addresses[kGroups];
  Group groups[kGroups];

  // A group beyond the end gets the tensor's first address, where it is read but not written.
  ORTBOOST_DEVICE void Locate(const DirectArguments& launch, const Addressing& tensor,
                              uint32_t first) {
    uint32_t offsets[kGroups];
    tensor.Offsets<kStep>(launch.jumps, first, offsets);
    ORTBOOST_DEVICE_UNROLL
    for (unsigned k = 0; k < kGroups; ++k) {
      const bool exists = first + k * kStep < launch.count;
      addresses[k] = reinterpret_cast<T*>(tensor.data) + (exists ? offsets[k] : 0);
    }
  }

  ORTBOOST_DEVICE void ReadAdjacent() {
    ORTBOOST_DEVICE_UNROLL
    for (unsigned k = 0; k < kGroups; ++k)
      groups[k] = cuda::Load(reinterpret_cast<Group*>(addresses[k]));
  }

  ORTBOOST_DEVICE void ReadRepeated() {
    ORTBOOST_DEVICE_UNROLL
    for (unsigned k = 0; k < kGroups; ++k) groups[k] = cuda::Repeat<kGroup>(*addresses[k]);
  }

  ORTBOOST_DEVICE void Write(const DirectArguments& launch, uint32_t first) const {
    ORTBOOST_DEVICE_UNROLL
    for (unsigned k = 0; k < kGroups; ++k) {
      if (first + k * kStep < launch.count)
        cuda::Store(groups[k], reinterpret_cast<Group*>(addresses[k]));
    }
  }
};

template <size_t kIndex, bool kIsInverted, class T>
struct Direct : DirectArguments {
  ORTBOOST_DEVICE void operator()(const cuda::Block& block) const {
    block.EachThread([&](unsigned thread) {
      const uint32_t first =
          static_cast<uint32_t>(block.index) * kGroups * Held::kStep + thread * kGroup;
      Held inputs[kInputs] = {}, outputs[kOutputs];
      ORTBOOST_DEVICE_UNROLL
      for (unsigned i = 0; i < kInputs; ++i) inputs[i].Locate(*this, tensors[i], first);
      // All loads from dense tensors are in flight before the thread waits for any.
      ORTBOOST_DEVICE_UNROLL
      for (unsigned i = 0; i < kInputs; ++i) {
        if (kInputs == 1 || tensors[i].access == Access::kAdjacent) inputs[i].ReadAdjacent();
      }
      if (kInputs > 1 && has_repeated_input) {
        ORTBOOST_DEVICE_UNROLL
        for (unsigned i = 0; i < kInputs; ++i) {
          if (tensors[i].access == Access::kRepeated) inputs[i].ReadRepeated();
        }
      }
      ORTBOOST_DEVICE_UNROLL
      for (unsigned i = 0; i < kOutputs; ++i) outputs[i].Locate(*this, tensors[kInputs + i], first);

      ORTBOOST_DEVICE_UNROLL
      for (unsigned k = 0; k < kGroups; ++k) {
        float values[kFormula.step_count][kGroup];
        ORTBOOST_DEVICE_UNROLL
        for (unsigned i = 0; i < kInputs; ++i) cuda::WidenPack(inputs[i].groups[k], values[i]);
        ComputeFrom<kInputs>(values);
        ORTBOOST_DEVICE_UNROLL
        for (unsigned i = 0; i < kOutputs; ++i) {
          outputs[i].groups[k] =
              cuda::NarrowPack<T, kGroup>(values[i == 0 ? kFirstResult : kSecondResult]);
        }
      }
      ORTBOOST_DEVICE_UNROLL
      for (unsigned i = 0; i < kOutputs; ++i) outputs[i].Write(*this, first);
    });
  }

 private:
  static constexpr ShortExpression kFormula = kNamedFormulas[kIndex].Write(kIsInverted);
  static constexpr unsigned kInputs = kFormula.input_count, kOutputs = kFormula.output_count;
  static constexpr unsigned kFirstResult = kFormula.outputs[0], kSecondResult = kFormula.outputs[1];
  static constexpr unsigned kGroup = cuda::kFullPack<T>, kGroups = GroupsPerThread(kInputs);
  static_assert(kInputs + kOutputs <= kMaxTensors);

  using Held = HeldGroups<T, kGroups>;

  // Fills in the values of the steps from kAt on, for one group.
  template <unsigned kAt>
  ORTBOOST_DEVICE void ComputeFrom(float (*values)[kGroup]) const {
    if constexpr (kAt < kFormula.step_count) {
      constexpr Opcode kOpcode = kFormula.steps[kAt].opcode;
      constexpr uint32_t kX = kFormula.steps[kAt].arguments[0],
                         kY = kFormula.steps[kAt].arguments[1],
                         kZ = kFormula.steps[kAt].arguments[2];
      ORTBOOST_DEVICE_UNROLL
      for (unsigned i = 0; i < kGroup; ++i) {
        if constexpr (kAt == kFormula.attribute_step) {
          values[kAt][i] = attribute;
        } else if constexpr (kOpcode == Opcode::kConstant) {
          values[kAt][i] = std::bit_cast<float>(+kX);
        } else {
          values[kAt][i] = EvaluateOnGpu<kOpcode>(values[kX][i], values[kY][i], values[kZ][i]);
        }
      }
      ComputeFrom<kAt + 1>(values);
    }
  }
};

}  // namespace ortboost::elementwise
