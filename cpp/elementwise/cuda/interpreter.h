// The kernel that runs any expression on any tensors. A thread first starts the loads of all its
// inputs, and then follows the program of program.h. It applies each instruction to kLanes
// elements, which share the cost of decoding it.
#pragma once

#include "elementwise/cuda/steps.h"
#include "elementwise/cuda/tile.h"

namespace ortboost::elementwise {

struct InterpreterArguments {
  uint32_t count;  // Of positions.
  uint32_t input_count, row_count;
  uint32_t output_size;  // Bytes per element.
  Addressing tensors[kMaxInputs + kMaxOutputs];
  Jump jumps[LaunchLimits{}.jumps];
  float constants[kMaxSteps];
  CudaInstruction instructions[kMaxCudaInstructions];
};
static_assert(sizeof(InterpreterArguments) <= 4096, "The limit on a kernel's parameters");

template <unsigned kLanes>
struct Interpreter : InterpreterArguments {
  static_assert(kLanes <= 32, "A kept condition has a bit for each lane");
  static constexpr bool kNeedsManyRegisters = kLanes > 8;

  ORTBOOST_DEVICE void operator()(const cuda::Block& block) const {
    block.EachThread([&](unsigned thread) {
      const unsigned warp = thread / cuda::kWarpSize, warps = block.threads / cuda::kWarpSize;
      const uint32_t start = (static_cast<uint32_t>(block.index) * warps + warp) * Tile::kTileSize;
      if (start >= count) return;
      const Tile tile(jumps, count, start, block.shared + warp * row_count * kRowBytes,
                      thread % cuda::kWarpSize);
      StageInputs(tile);
      Run(tile);
    });
  }

 private:
  using Tile = TileThread<kLanes>;
  using Lanes = float[kLanes];

  ORTBOOST_DEVICE void StageInputs(const Tile& tile) const {
    constexpr unsigned kShortGroup = GroupSize(4, kLanes), kLongGroup = GroupSize(2, kLanes);
    ORTBOOST_DEVICE_ROLLED
    for (unsigned i = 0; i < input_count; ++i) {
      const Addressing& input = tensors[i];
      if (input.is_twin && !tile.IsPartial()) continue;
      if (kShortGroup == kLongGroup || output_size == 4) {
        StageInput<kShortGroup>(tile, input);
      } else {
        StageInput<kLongGroup>(tile, input);
      }
    }
    cuda::FinishFetching();
  }

  template <unsigned kGroup>
  static ORTBOOST_DEVICE void StageInput(const Tile& tile, const Addressing& input) {
    if (input.element_size == 2) return tile.template Stage<uint16_t, kGroup>(input);
    if (input.element_size == 4) return tile.template Stage<uint32_t, kGroup>(input);
    tile.template Stage<uint8_t, kGroup>(input);
  }

  template <class Lane>
  static ORTBOOST_DEVICE void Set(Lanes& to, Lane lane) {
    ORTBOOST_DEVICE_UNROLL
    for (unsigned i = 0; i < kLanes; ++i) to[i] = lane(i);
  }

  template <Opcode kOpcode>
  static ORTBOOST_DEVICE void Apply(Lanes& x, const Lanes& y, float z = 0) {
    Set(x, [&](unsigned i) { return EvaluateOnGpu<kOpcode>(x[i], y[i], z); });
  }

  template <Opcode kOpcode>
  static ORTBOOST_DEVICE void Apply(Lanes& x) {
    Set(x, [&](unsigned i) { return EvaluateOnGpu<kOpcode>(x[i], 0, 0); });
  }

  template <class Combine>
  ORTBOOST_DEVICE void ReadConstant(unsigned number, Lanes& lanes, Combine combine) const {
    Set(lanes, [&](unsigned i) { return combine(lanes[i], constants[number]); });
  }

  static ORTBOOST_DEVICE void Cube(Lanes& x) {
    Set(x, [&](unsigned i) { return x[i] * x[i] * x[i]; });
  }

  static ORTBOOST_DEVICE void Copy(const Lanes& from, Lanes& to) {
    Set(to, [&](unsigned i) { return from[i]; });
  }

  static ORTBOOST_DEVICE uint32_t BitsOf(const Lanes& booleans) {
    uint32_t bits = 0;
    ORTBOOST_DEVICE_UNROLL
    for (unsigned i = 0; i < kLanes; ++i) {
      if (booleans[i] != 0) bits |= 1U << i;
    }
    return bits;
  }

  // Replaces x by y in the lanes whose bit is set.
  static ORTBOOST_DEVICE void Choose(uint32_t bits, Lanes& x, const Lanes& y) {
    Set(x, [&](unsigned i) { return (bits >> i & 1) != 0 ? y[i] : x[i]; });
  }

  // Runs a store, and returns whether it ends the program. Only a store can, and looking ahead here
  // is cheaper than another turn through the switch.
  template <class T>
  ORTBOOST_DEVICE bool StoreEnds(const Tile& tile, const Lanes& x,
                                 const CudaInstruction* store) const {
    tile.template Store<T>(x, tensors[store->argument]);
    return store[1].action == CudaAction::kStop;
  }

  // Steps and other actions share one switch, of which nvcc makes one table of jumps.
  template <class OpcodeOrAction>
  static constexpr unsigned Code(OpcodeOrAction value) {
    return static_cast<unsigned>(value);
  }

  ORTBOOST_DEVICE void Run(const Tile& tile) const {
    using enum Opcode;
    using enum CudaAction;
    using cuda::BFloat, cuda::Half;
    const auto replace = [](const float&, float value) { return value; };
    const auto add = [](float lane, float value) { return lane + value; };
    const auto multiply = [](float lane, float value) { return lane * value; };
    Lanes x, y;  // The program fills each before it reads it.
    uint32_t condition = 0;
    ORTBOOST_DEVICE_ROLLED
    for (const CudaInstruction* next = instructions;; ++next) {
      const unsigned argument = next->argument;
      // clang-format off
      switch (Code(next->action)) {
        case Code(kInput):
        case Code(kConstant):
        case Code(kBoolToFloat):        break;
        case Code(kAdd):                Apply<kAdd>(x, y); break;
        case Code(kSub):                Apply<kSub>(x, y); break;
        case Code(kMul):                Apply<kMul>(x, y); break;
        case Code(kDiv):                Apply<kDiv>(x, y); break;
        case Code(kPow):                Apply<kPow>(x, y); break;
        case Code(kMin):                Apply<kMin>(x, y); break;
        case Code(kMax):                Apply<kMax>(x, y); break;
        case Code(kNeg):                Apply<kNeg>(x); break;
        case Code(kAbs):                Apply<kAbs>(x); break;
        case Code(kSqrt):               Apply<kSqrt>(x); break;
        case Code(kReciprocal):         Apply<kReciprocal>(x); break;
        case Code(kExp):                Apply<kExp>(x); break;
        case Code(kLog):                Apply<kLog>(x); break;
        case Code(kSin):                Apply<kSin>(x); break;
        case Code(kCos):                Apply<kCos>(x); break;
        case Code(kTanh):               Apply<kTanh>(x); break;
        case Code(kSigmoid):            Apply<kSigmoid>(x); break;
        case Code(kErf):                Apply<kErf>(x); break;
        case Code(kRelu):               Apply<kRelu>(x); break;
        case Code(kLeakyRelu):          Apply<kLeakyRelu>(x, y); break;
        case Code(kEqual):              Apply<kEqual>(x, y); break;
        case Code(kLess):               Apply<kLess>(x, y); break;
        case Code(kLessOrEqual):        Apply<kLessOrEqual>(x, y); break;
        case Code(kGreater):            Apply<kGreater>(x, y); break;
        case Code(kGreaterOrEqual):     Apply<kGreaterOrEqual>(x, y); break;
        case Code(kNot):                Apply<kNot>(x); break;
        case Code(kAnd):                Apply<kAnd>(x, y); break;
        case Code(kOr):                 Apply<kOr>(x, y); break;
        case Code(kRoundToFloat16):     Apply<kRoundToFloat16>(x); break;
        case Code(kRoundToBFloat16):    Apply<kRoundToBFloat16>(x); break;
        case Code(kClip):               Apply<kClip>(x, y, constants[argument]); break;
        case Code(kWhere):              Choose(condition, x, y); break;
        case Code(kSquare):             Apply<kMul>(x, x); break;
        case Code(kCube):               Cube(x); break;
        case Code(kKeepCondition):      condition = BitsOf(x); break;
        case Code(kCopyXToY):           Copy(x, y); break;
        case Code(kXFromConstant):      ReadConstant(argument, x, replace); break;
        case Code(kYFromConstant):      ReadConstant(argument, y, replace); break;
        case Code(kAddConstant):        ReadConstant(argument, x, add); break;
        case Code(kMultiplyByConstant): ReadConstant(argument, x, multiply); break;
        case Code(kXFromFloat32):       tile.template Read<float>(argument, x, replace); break;
        case Code(kYFromFloat32):       tile.template Read<float>(argument, y, replace); break;
        case Code(kAddFloat32):         tile.template Read<float>(argument, x, add); break;
        case Code(kMultiplyByFloat32):  tile.template Read<float>(argument, x, multiply); break;
        case Code(kXFromFloat16):       tile.template Read<Half>(argument, x, replace); break;
        case Code(kYFromFloat16):       tile.template Read<Half>(argument, y, replace); break;
        case Code(kAddFloat16):         tile.template Read<Half>(argument, x, add); break;
        case Code(kMultiplyByFloat16):  tile.template Read<Half>(argument, x, multiply); break;
        case Code(kXFromBFloat16):      tile.template Read<BFloat>(argument, x, replace); break;
        case Code(kYFromBFloat16):      tile.template Read<BFloat>(argument, y, replace); break;
        case Code(kAddBFloat16):        tile.template Read<BFloat>(argument, x, add); break;
        case Code(kMultiplyByBFloat16): tile.template Read<BFloat>(argument, x, multiply); break;
        case Code(kXFromBool):          tile.template Read<uint8_t>(argument, x, replace); break;
        case Code(kYFromBool):          tile.template Read<uint8_t>(argument, y, replace); break;
        case Code(kSaveX):              tile.Save(x, argument); break;
        case Code(kStoreFloat32):       if (StoreEnds<float>(tile, x, next)) return; break;
        case Code(kStoreFloat16):       if (StoreEnds<Half>(tile, x, next)) return; break;
        case Code(kStoreBFloat16):      if (StoreEnds<BFloat>(tile, x, next)) return; break;
        default:                        __builtin_unreachable();
      }
      // clang-format on
    }
  }
};

}  // namespace ortboost::elementwise
