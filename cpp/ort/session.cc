#include "ort/session.h"

#include <filesystem>

#include "core/platform.h"
#include "ort/values.h"

namespace ortboost::ort {
namespace {

// The library is never closed: its static objects and threads outlive any one session.
const OrtApi& OpenRuntime(const std::string& path) {
  const auto base =
      reinterpret_cast<decltype(&OrtGetApiBase)>(FindInLibrary(path, "OrtGetApiBase"));
  Require(base != nullptr, path, " is not ONNX Runtime");
  const OrtApi* api = base()->GetApi(kApiVersion);
  Require(api != nullptr, path, " is older than ONNX Runtime 1.18");
  return *api;
}

// Calls an entry whose last parameter receives a new object.
template <class T, class Entry, class... Arguments>
Owned<T> Create(const OrtApi& api, void (*release)(T*), Entry entry, Arguments... arguments) {
  T* object = nullptr;
  Check(api, entry(arguments..., &object));
  return {object, release};
}

Owned<OrtSession> OpenModel(const OrtApi& api, const OrtEnv* environment, std::string_view model,
                            const std::vector<std::string>& operator_libraries) {
  const auto options = Create(api, api.ReleaseSessionOptions, api.CreateSessionOptions);
  for (const std::string& path : operator_libraries) {
    const std::filesystem::path native(std::u8string(path.begin(), path.end()));
    Check(api, api.RegisterCustomOpsLibrary_V2(options.get(), native.c_str()));
  }
  return Create(api, api.ReleaseSession, api.CreateSessionFromArray, environment, model.data(),
                model.size(), options.get());
}

// The names of a session's inputs or outputs, as the array of pointers that Run takes.
class Names {
 public:
  template <class Count, class Name>
  Names(const OrtApi& api, const OrtSession* session, Count get_count, Name get_name) {
    OrtAllocator* allocator = nullptr;
    Check(api, api.GetAllocatorWithDefaultOptions(&allocator));
    size_t count = 0;
    Check(api, get_count(session, &count));
    names_.reserve(count);
    for (size_t i = 0; i < count; ++i) {
      char* name = nullptr;
      Check(api, get_name(session, i, allocator, &name));
      pointers_.push_back(names_.emplace_back(name).c_str());
      allocator->Free(allocator, name);
    }
  }

  size_t size() const { return pointers_.size(); }
  const char* const* data() const { return pointers_.data(); }

 private:
  std::vector<std::string> names_;
  std::vector<const char*> pointers_;
};

}  // namespace

struct Session::State {
  State(const OrtApi& runtime, std::string_view model, const std::vector<std::string>& libraries)
      : api(runtime),
        environment(
            Create(api, api.ReleaseEnv, api.CreateEnv, ORT_LOGGING_LEVEL_WARNING, "ortboost")),
        memory(Create(api, api.ReleaseMemoryInfo, api.CreateCpuMemoryInfo, OrtDeviceAllocator,
                      OrtMemTypeDefault)),
        session(OpenModel(api, environment.get(), model, libraries)),
        inputs(api, session.get(), api.SessionGetInputCount, api.SessionGetInputName),
        outputs(api, session.get(), api.SessionGetOutputCount, api.SessionGetOutputName) {}

  const OrtApi& api;
  Owned<OrtEnv> environment;
  Owned<OrtMemoryInfo> memory;
  Owned<OrtSession> session;
  Names inputs;
  Names outputs;
};

Session::Session(const std::string& runtime_library, std::string_view model,
                 const std::vector<std::string>& operator_libraries)
    : state_(std::make_shared<State>(OpenRuntime(runtime_library), model, operator_libraries)) {}

std::vector<Session::Output> Session::Run(std::span<const Input> inputs) const {
  const State& state = *state_;
  const OrtApi& api = state.api;
  Require(inputs.size() == state.inputs.size(), "the model takes ", state.inputs.size(),
          " inputs, got ", inputs.size());

  std::vector<Owned<OrtValue>> owned_feeds;
  std::vector<const OrtValue*> feeds;
  for (const auto& [tensor, byte_count] : inputs) {
    owned_feeds.push_back(Create(api, api.ReleaseValue, api.CreateTensorWithDataAsOrtValue,
                                 state.memory.get(), const_cast<void*>(tensor.data), byte_count,
                                 tensor.shape.data(), tensor.shape.size(),
                                 static_cast<ONNXTensorElementDataType>(tensor.type)));
    feeds.push_back(owned_feeds.back().get());
  }

  std::vector<OrtValue*> values(state.outputs.size());
  Check(api, api.Run(state.session.get(), nullptr, state.inputs.data(), feeds.data(), feeds.size(),
                     state.outputs.data(), values.size(), values.data()));

  // Every value gets its owner before any of them can be refused.
  std::vector<Output> outputs;
  outputs.reserve(values.size());
  const auto release = [alive = state_](OrtValue* value) { alive->api.ReleaseValue(value); };
  for (OrtValue* value : values) outputs.push_back({{}, std::shared_ptr<void>(value, release)});
  for (size_t i = 0; i < values.size(); ++i) {
    int is_tensor = 0;
    Check(api, api.IsTensor(values[i], &is_tensor));
    Require(is_tensor, "output '", state.outputs.data()[i], "' must be a tensor");
    outputs[i].tensor = View(api, values[i]);
  }
  return outputs;
}

}  // namespace ortboost::ort
