// A libcudart with two emulated GPUs. ONNX Runtime's real CUDAExecutionProvider loads on it, and
// then drives our emulated kernels. It has the calls that matter for that, and the few of the
// driver's management library that we use. tests/gpu/emulation.py fills in all others, as failures.
//
// EMULATED_CUDA_DRIVER and EMULATED_CUDA_CAPABILITY, as in 12080 and 70, change what it reports.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <utility>

#include "tests/emulation/streams.h"

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier): the names are CUDA's.
using ortboost::cuda::emulation::Graph;
using ortboost::cuda::emulation::kDeviceCount;
using ortboost::cuda::emulation::kHost;
using Clock = std::chrono::steady_clock;

struct CUstream_st : ortboost::cuda::emulation::Stream {
  using Stream::Stream;
};
struct CUevent_st {
  CUstream_st* stream = nullptr;
  size_t position = 0;
  std::shared_ptr<Clock::time_point> time;
};
struct CUgraph_st : Graph {};
struct CUgraphExec_st : Graph {};

// Gets each kernel's mangled type, blocks, threads and body, just before it runs.
using LaunchWatcher = void (*)(const char*, size_t, unsigned, const void*, size_t);

namespace {

struct State {
  std::recursive_mutex mutex;
  ortboost::cuda::emulation::Memory memory;
  std::deque<CUstream_st> streams;  // The first are the GPUs' default streams. None is ever freed.
  LaunchWatcher watcher = nullptr;

  State() {
    for (int device = 0; device < kDeviceCount; ++device) streams.emplace_back(device);
  }
};

// Never destroyed, since sessions may outlive static destructors.
State& state = *new State;  // NOLINT(bugprone-throwing-static-initialization)
thread_local int current_device = 0;
thread_local cudaError_t last_error = cudaSuccess;

cudaError_t Failure(cudaError_t error) { return last_error = error; }

template <class T, class Value>
cudaError_t Answer(T* out, Value value) {
  *out = static_cast<T>(value);
  return cudaSuccess;
}

int Setting(const char* name, int usual) {
  const char* text = std::getenv(name);
  return text ? std::stoi(text) : usual;
}

int DriverVersion() { return Setting("EMULATED_CUDA_DRIVER", CUDART_VERSION); }
int Capability() { return Setting("EMULATED_CUDA_CAPABILITY", 90); }

CUstream_st& Resolve(cudaStream_t stream) {
  const bool is_default = !stream || stream == cudaStreamLegacy || stream == cudaStreamPerThread;
  return is_default ? state.streams[current_device] : *stream;
}

cudaError_t Queue(cudaStream_t stream, std::function<void()> work) {
  const std::lock_guard lock(state.mutex);
  Resolve(stream).Add(std::move(work));
  return cudaSuccess;
}

// A card refuses to allocate, free or wait for everything while a graph is being captured.
bool IsCapturing() {
  return std::ranges::any_of(state.streams,
                             [](auto& stream) { return stream.captured.has_value(); });
}

cudaError_t Allocate(void** out, size_t bytes, int device) {
  const std::lock_guard lock(state.mutex);
  if (IsCapturing()) return Failure(cudaErrorStreamCaptureUnsupported);
  *out = bytes == 0 ? nullptr : state.memory.Allocate(bytes, device);
  return *out || bytes == 0 ? cudaSuccess : Failure(cudaErrorMemoryAllocation);
}

}  // namespace

void ortboost::cuda::Emulate(const EmulatedKernel& kernel, void* stream) {
  const std::lock_guard lock(state.mutex);
  CUstream_st& queue = Resolve(static_cast<cudaStream_t>(stream));
  Require(queue.device == current_device, "cannot launch a CUDA kernel on another GPU's stream");
  const std::vector body(kernel.body.begin(), kernel.body.end());
  queue.Add([kernel, body, device = current_device] {
    state.memory.Open(device, [&] {
      const Grid& grid = kernel.grid;
      if (state.watcher)
        state.watcher(kernel.type.name(), grid.blocks, grid.threads, body.data(), body.size());
      RunGrid({grid, body, kernel.run, kernel.type});
    });
  });
}

extern "C" {

void emulationWatchLaunches(LaunchWatcher watcher) { state.watcher = watcher; }

// The generated stand-ins for all other calls come here, ONNX Runtime's own launches among them.
cudaError_t emulationRefuse(const char* name) {
  std::fprintf(stderr, "The emulated GPU has no %s\n", name);
  return Failure(cudaErrorNotSupported);
}

// Errors and devices.

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error; }
const char* cudaGetErrorName(cudaError_t error) { return cudaGetErrorString(error); }
const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaErrorStreamCaptureUnsupported) return "not permitted while capturing";
  return error == cudaErrorMemoryAllocation ? "out of memory" : "the emulated GPU refuses this";
}

cudaError_t cudaDriverGetVersion(int* out) { return Answer(out, DriverVersion()); }
cudaError_t cudaRuntimeGetVersion(int* out) { return Answer(out, CUDART_VERSION); }
cudaError_t cudaGetDeviceCount(int* out) { return Answer(out, kDeviceCount); }
cudaError_t cudaGetDevice(int* out) { return Answer(out, current_device); }
cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= kDeviceCount) return Failure(cudaErrorInvalidDevice);
  return Answer(&current_device, device);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* out, int) {
  *out = {};
  std::ranges::copy(std::string_view("emulated on the CPU"), out->name);
  out->major = Capability() / 10;
  out->minor = Capability() % 10;
  out->multiProcessorCount = 1;
  out->warpSize = ortboost::cuda::kWarpSize;
  out->maxThreadsPerBlock = 1024;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* out, cudaDeviceAttr attribute, int) {
  if (attribute == cudaDevAttrComputeCapabilityMajor) return Answer(out, Capability() / 10);
  if (attribute == cudaDevAttrComputeCapabilityMinor) return Answer(out, Capability() % 10);
  return Answer(out, attribute == cudaDevAttrMultiProcessorCount ? 1 : 0);
}

int nvmlInit_v2() { return 0; }
int nvmlShutdown() { return 0; }
int nvmlSystemGetCudaDriverVersion_v2(int* out) { return Answer(out, DriverVersion()); }
int nvmlDeviceGetCount_v2(unsigned* out) { return Answer(out, kDeviceCount); }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** out) {
  return Answer(out, &state.streams[index]);
}
int nvmlDeviceGetCudaComputeCapability(void*, int* major, int* minor) {
  *major = Capability() / 10;
  return Answer(minor, Capability() % 10);
}

// Streams and events. No stream waits for the default stream, as if all were non-blocking.

cudaError_t cudaStreamCreate(cudaStream_t* out) {
  const std::lock_guard lock(state.mutex);
  return Answer(out, &state.streams.emplace_back(current_device));
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* out, unsigned) { return cudaStreamCreate(out); }
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return cudaStreamSynchronize(stream); }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const std::lock_guard lock(state.mutex);
  if (Resolve(stream).captured) return Failure(cudaErrorStreamCaptureUnsupported);
  Resolve(stream).Finish();
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  const std::lock_guard lock(state.mutex);
  if (IsCapturing()) return Failure(cudaErrorStreamCaptureUnsupported);
  for (CUstream_st& stream : state.streams) stream.Finish();
  return cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return Queue(stream, [=] { function(data); });
}

cudaError_t cudaEventCreate(cudaEvent_t* out) { return Answer(out, new CUevent_st); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* out, unsigned) { return cudaEventCreate(out); }
cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const std::lock_guard lock(state.mutex);
  const auto time = std::make_shared<Clock::time_point>();
  Resolve(stream).Add([time] { *time = Clock::now(); });
  *event = {&Resolve(stream), Resolve(stream).end(), time};
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const std::lock_guard lock(state.mutex);
  if (event->stream) event->stream->RunUntil(event->position);
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) { return cudaEventSynchronize(event); }

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  return Queue(stream, [recorded = *event]() mutable { cudaEventSynchronize(&recorded); });
}

cudaError_t cudaEventElapsedTime(float* out, cudaEvent_t start, cudaEvent_t end) {
  return Answer(out, std::chrono::duration<float, std::milli>(*end->time - *start->time).count());
}

// Memory.

cudaError_t cudaMalloc(void** out, size_t bytes) { return Allocate(out, bytes, current_device); }
cudaError_t cudaMallocHost(void** out, size_t bytes) { return Allocate(out, bytes, kHost); }
cudaError_t cudaFreeHost(void* memory) { return cudaFree(memory); }

cudaError_t cudaFree(void* memory) {
  const std::lock_guard lock(state.mutex);
  if (const cudaError_t error = cudaDeviceSynchronize()) return error;
  return !memory || state.memory.Free(memory) ? cudaSuccess : Failure(cudaErrorInvalidValue);
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return Answer(free, *total = size_t{8} << 30);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* out, const void* pointer) {
  const std::lock_guard lock(state.mutex);
  *out = {};
  if (const auto device = state.memory.DeviceOf(pointer)) {
    out->type = *device == kHost ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
    out->device = std::max(*device, 0);
  }
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return Queue(stream, [=] { state.memory.Open({}, [&] { std::memset(to, value, bytes); }); });
}

// As on a card, ordinary host memory is done with when the call returns, and pinned memory is not.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                            cudaStream_t stream) {
  const std::lock_guard lock(state.mutex);
  if (bytes == 0) return cudaSuccess;
  std::vector<std::byte> staged;
  if (const auto* first = static_cast<const std::byte*>(from); !state.memory.DeviceOf(from)) {
    staged.assign(first, first + bytes);
  }
  Queue(stream, [=, staged = std::move(staged)] {
    state.memory.Open({}, [&] { std::memcpy(to, staged.empty() ? from : staged.data(), bytes); });
  });
  return state.memory.DeviceOf(to) ? cudaSuccess : cudaStreamSynchronize(stream);
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  const cudaError_t error = cudaMemcpyAsync(to, from, bytes, kind, nullptr);
  return error ? error : cudaStreamSynchronize(nullptr);
}

// Graphs.

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  const std::lock_guard lock(state.mutex);
  Resolve(stream).captured.emplace();
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* out) {
  const std::lock_guard lock(state.mutex);
  return Answer(
      out, Resolve(stream).captured ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* out) {
  const std::lock_guard lock(state.mutex);
  const std::optional<Graph> graph = std::exchange(Resolve(stream).captured, std::nullopt);
  return graph ? Answer(out, new CUgraph_st{*graph}) : Failure(cudaErrorIllegalState);
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* out, cudaGraph_t graph, unsigned long long) {
  return Answer(out, new CUgraphExec_st{*graph});
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  for (const std::function<void()>& work : *graph) Queue(stream, work);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) {
  delete graph;
  return cudaSuccess;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
