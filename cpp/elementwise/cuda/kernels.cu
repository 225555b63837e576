#include "elementwise/cuda/kernels.h"

#include <bit>
#include <utility>

#include "cuda/runtime.h"
#include "elementwise/cuda/direct.h"
#include "elementwise/cuda/interpreter.h"
#include "elementwise/cuda/softmax.h"

namespace ortboost::elementwise {
namespace {

// The interpreter comes in two widths. The wide one needs the fewest instructions. The narrow one
// spreads a small tensor over more threads, and has room in shared memory for any program.
constexpr unsigned kWide = 32, kNarrow = 4;

using DirectLauncher = void (*)(const DirectArguments&, const cuda::Grid&, void* stream);

template <size_t kIndex, bool kIsInverted, class T>
void LaunchDirect(const DirectArguments& arguments, const cuda::Grid& grid, void* stream) {
  cuda::Launch(grid, stream, Direct<kIndex, kIsInverted, T>{arguments});
}

template <class T, size_t... kIndices>
DirectLauncher FindDirect(const NamedChoice& choice, std::index_sequence<kIndices...>) {
  constexpr DirectLauncher kLaunchers[][2] = {
      {LaunchDirect<kIndices, false, T>,
       LaunchDirect<kIndices, kNamedFormulas[kIndices].CanBeInverted(), T>}...};
  return kLaunchers[choice.index][choice.is_inverted ? 1 : 0];
}

// What one pass of a node runs.
class CompiledPass {
 public:
  CompiledPass(const Formula& formula, size_t first_output, size_t end_outputs)
      : wide_(CompileForCuda(formula.expression, first_output, end_outputs, kWide)),
        narrow_(CompileForCuda(formula.expression, first_output, end_outputs, kNarrow)),
        first_output_(first_output),
        end_outputs_(end_outputs),
        output_type_(formula.expression.output_type) {
    if (!formula.named || end_outputs - first_output != formula.expression.outputs.size()) return;
    attribute_ = formula.named->attribute;
    cuda::WithFloatType(output_type_, [&]<class T>(T) {
      direct_ =
          FindDirect<T>(*formula.named, std::make_index_sequence<std::size(kNamedFormulas)>());
    });
  }

  void Launch(const Pass& pass, void* stream) const {
    Loop loop{pass.loop, {}};
    for (const uint32_t input : wide_.inputs) loop.AddInput(pass.inputs[input]);
    for (size_t i = first_output_; i < end_outputs_; ++i) {
      loop.AddOutput(pass.outputs[i], output_type_, pass.transposes_middle);
    }
    const bool is_wide = SuitsWideInterpreter(pass.loop.ElementCount());
    // Groups that suit the wide interpreter or a direct kernel also suit the narrow interpreter.
    const unsigned group = GroupSize(SizeOf(output_type_), kWide);
    ForEachLaunch(loop, group, [&](const AddressedLoop& part) {
      if (SuitsDirectKernel(part, group)) return RunDirectly(part, group, stream);
      is_wide ? Interpret<kWide>(wide_, part, stream) : Interpret<kNarrow>(narrow_, part, stream);
    });
  }

 private:
  static constexpr unsigned kMostWarps = 4;  // In a block of the interpreter.

  bool SuitsWideInterpreter(size_t count) const {
    const size_t per_block = kMostWarps * TileThread<kWide>::kTileSize;
    return wide_.row_count * kRowBytes <= cuda::kMaxSharedBytes &&
           count >= per_block * cuda::MultiprocessorCount();
  }

  bool SuitsDirectKernel(const AddressedLoop& loop, unsigned group) const {
    // Outputs are never repeated in a loop of a whole group or more.
    const auto is_simple = [](const Addressing& tensor) {
      return tensor.access == Access::kAdjacent || tensor.access == Access::kRepeated;
    };
    return direct_ != nullptr && loop.count % group == 0 &&
           loop.jumps.size() <= DirectArguments::kMaxJumps &&
           std::ranges::all_of(loop.tensors, is_simple);
  }

  void RunDirectly(const AddressedLoop& loop, unsigned group, void* stream) const {
    const bool has_repeated =
        std::ranges::count(loop.tensors, Access::kRepeated, &Addressing::access) != 0;
    DirectArguments arguments{loop.count, attribute_, has_repeated, {}, {}};
    std::ranges::copy(loop.tensors, arguments.tensors);
    std::ranges::copy(loop.jumps, arguments.jumps);
    const unsigned threads = DirectArguments::kThreads;
    const unsigned per_thread = group * DirectArguments::GroupsPerThread(wide_.inputs.size());
    direct_(arguments, {cuda::DivideUp(loop.count, threads * per_thread), threads}, stream);
  }

  template <unsigned kLanes>
  void Interpret(const CudaProgram& program, const AddressedLoop& loop, void* stream) const {
    // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): each action starts as kStop.
    Interpreter<kLanes> body{};
    body.count = loop.count;
    body.input_count = program.inputs.size();
    body.row_count = program.row_count;
    body.output_size = SizeOf(output_type_);
    std::ranges::copy(loop.tensors, body.tensors);
    for (size_t i = 0; i < body.input_count; ++i) body.tensors[i].first_row = program.input_rows[i];
    std::ranges::copy(loop.jumps, body.jumps);
    std::ranges::copy(program.constants, body.constants);
    std::ranges::copy(program.instructions, body.instructions);
    const size_t warp_bytes = program.row_count * kRowBytes;
    unsigned warps = kMostWarps;
    while (warps > 1 && warps * warp_bytes > cuda::kMaxSharedBytes / 2) warps /= 2;
    cuda::Launch({cuda::DivideUp(loop.count, warps * TileThread<kLanes>::kTileSize),
                  warps * cuda::kWarpSize, warps * warp_bytes},
                 stream, body);
  }

  CudaProgram wide_, narrow_;
  size_t first_output_, end_outputs_;
  DType output_type_;
  DirectLauncher direct_ = nullptr;  // Only for a named formula with all its outputs.
  float attribute_ = 0;
};

class FormulaKernel final : public CudaKernel {
 public:
  explicit FormulaKernel(const Formula& formula)
      : passes_(formula,
                [&](size_t first, size_t last) { return CompiledPass(formula, first, last); }) {}

  void Run(const RunContext& context, const CudaQueue& queue) const override {
    passes_.Run(context, [&](const CompiledPass& compiled, const Pass& pass) {
      compiled.Launch(pass, queue.stream());
    });
  }

 private:
  Passes<CompiledPass> passes_;
};

// 1 - x on int32. It is computed without a sign, so that it wraps around.
template <unsigned kGroup>
struct OneMinus {
  using Group = cuda::Pack<uint32_t, kGroup>;

  const Group* x;
  Group* out;

  ORTBOOST_DEVICE void operator()(size_t i) const {
    Group group = cuda::Load(x + i);
    for (uint32_t& value : group.words) value = 1 - value;
    cuda::Store(group, out + i);
  }
};

class OneMinusKernel final : public CudaKernel {
 public:
  void Run(const RunContext& context, const CudaQueue& queue) const override {
    const TensorView x = context.Input(0);
    const auto* from = static_cast<const uint32_t*>(x.data);
    auto* to = static_cast<uint32_t*>(context.AllocateOutput(0, x.shape));
    const size_t count = x.shape.ElementCount();
    const size_t packed = cuda::AllowFullPacks(from, to) ? count / kGroup * kGroup : 0;
    Launch<kGroup>(from, to, packed, queue.stream());
    Launch<1>(from + packed, to + packed, count - packed, queue.stream());
  }

 private:
  static constexpr unsigned kGroup = cuda::kFullPack<uint32_t>;

  template <unsigned kCount>
  static void Launch(const uint32_t* from, uint32_t* to, size_t count, void* stream) {
    using Group = OneMinus<kCount>::Group;
    cuda::LaunchEach(
        count / kCount, stream,
        OneMinus<kCount>{reinterpret_cast<const Group*>(from), reinterpret_cast<Group*>(to)});
  }
};

template <class T, unsigned kGroup>
void LaunchMulSoftmax(const TensorView& x, void* out, void* stream) {
  const size_t width = x.shape.back(), rows = x.shape.ElementCount() / width;
  // Threads that share a row touch memory side by side, and two of them fill a sector of 32 bytes.
  const size_t fewest = std::min<size_t>(width / kGroup, 2);
  const size_t needed = std::max(cuda::DivideUp(width, MulSoftmaxArguments::kHeld), fewest);
  const auto team =
      static_cast<unsigned>(std::min<size_t>(std::bit_ceil(needed), cuda::kMaxThreads));
  const unsigned threads = std::max(team, 128U);
  const auto team_log2 = static_cast<unsigned>(std::countr_zero(team));
  const bool has_edges = !cuda::AllowFullPacks(x.data, out, width * sizeof(T));
  const MulSoftmaxArguments arguments{x.data, out, rows, width, team, team_log2, has_edges};
  const cuda::Grid grid{cuda::DivideUp(rows, threads / team), threads,
                        threads / cuda::kWarpSize * sizeof(float)};
  if (needed > team) return cuda::Launch(grid, stream, MulSoftmax<T, kGroup, true>{arguments});
  cuda::Launch(grid, stream, MulSoftmax<T, kGroup, false>{arguments});
}

template <class T>
bool SuitsFullPacks(const TensorView& x, const void* out) {
  const size_t width = x.shape.back();
  if (cuda::AllowFullPacks(x.data, out, width * sizeof(T))) return true;
  // A row has edges, so its team needs a thread for each element of a group.
  const size_t distance = reinterpret_cast<uintptr_t>(out) - reinterpret_cast<uintptr_t>(x.data);
  return distance % cuda::kWidestAccess == 0 &&
         width > MulSoftmaxArguments::kHeld * cuda::kFullPack<T> / 2;
}

class MulSoftmaxKernel final : public CudaKernel {
 public:
  void Run(const RunContext& context, const CudaQueue& queue) const override {
    const TensorView x = context.Input(0);
    Require(!x.shape.empty(), "the input must have an axis for the softmax, but it is a scalar");
    void* out = context.AllocateOutput(0, x.shape);
    if (x.shape.ElementCount() == 0) return;
    cuda::WithFloatType(x.type, [&]<class T>(T) {
      const auto launch = SuitsFullPacks<T>(x, out) ? LaunchMulSoftmax<T, cuda::kFullPack<T>>
                                                    : LaunchMulSoftmax<T, 1>;
      launch(x, out, queue.stream());
    });
  }
};

}  // namespace

std::unique_ptr<CudaKernel> MakeCudaKernel(const Formula& formula) {
  return std::make_unique<FormulaKernel>(formula);
}

std::unique_ptr<CudaKernel> MakeOneMinusInt32CudaKernel() {
  return std::make_unique<OneMinusKernel>();
}

std::unique_ptr<CudaKernel> MakeMulSoftmaxCudaKernel() {
  return std::make_unique<MulSoftmaxKernel>();
}

}  // namespace ortboost::elementwise
