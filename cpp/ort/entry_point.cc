#include <algorithm>
#include <deque>
#include <map>

#include "core/platform.h"
#include "cuda/runtime.h"
#include "ort/adapter.h"
#include "ort/operator_table.h"
#include "simd/targets.h"

namespace ortboost::ort {
namespace {

// ONNX Runtime fails on a domain that is added twice, so the options carry this mark. Its value is
// the device that they were registered for.
constexpr const char* kRegisteredMark = "ortboost.registered";
// Python's `get_session_options()` returns a copy that has the mark but not the domains, whereas
// the C API's `CloneSessionOptions` keeps both. `ortboost.register` sets this entry to say which
// kind of copy to expect.
constexpr const char* kCopiesLoseDomains = "ortboost.copies_lose_domains";
// "cuda" lends a GPU to nodes of the CPU provider. API 18 shows a kernel no session options, so it
// is read here.
constexpr const char* kDeviceEntry = "ortboost.device";

bool OffersCudaProvider(const OrtApi& api) {
  char** names = nullptr;
  int count = 0;
  Check(api, api.GetAvailableProviders(&names, &count));
  const bool is_offered = std::any_of(
      names, names + count, [](std::string_view name) { return name == "CUDAExecutionProvider"; });
  Check(api, api.ReleaseAvailableProviders(names, count));
  return is_offered;
}

// ONNX Runtime gives a node to a CUDA kernel as soon as one is registered, and has no way back if
// that kernel then fails. Without one, the node runs on the CPU. Nothing says at this point which
// GPU a session will use, so all must be able to run the kernels.
bool CanUseCudaProvider(const OrtApi& api) {
  if (!OffersCudaProvider(api)) return false;
  try {
    cuda::RequireEveryGpuSupported();
    return true;
  } catch (const Error&) {
    return false;  // `ortboost info` shows the reason.
  }
}

class Registry {
 public:
  Registry(const OrtApi& api, bool offloads) {
    const bool with_cuda = CanUseCudaProvider(api);
    for (const Operator& definition : AllOperators()) {
      const bool offloaded = offloads && definition.create_offloaded;
      Add(api, definition, offloaded ? Placement::kOffloaded : Placement::kCpu);
      if (with_cuda && definition.create_cuda) Add(api, definition, Placement::kCuda);
    }
  }

  void AddTo(const OrtApi& api, OrtSessionOptions* options) const {
    for (const auto& [name, domain] : domains_) Check(api, api.AddCustomOpDomain(options, domain));
  }

 private:
  void Add(const OrtApi& api, const Operator& definition, Placement placement) {
    const CustomOp& op = operators_.emplace_back(api, definition, placement);
    for (const std::string& name : definition.domains) {
      OrtCustomOpDomain*& domain = domains_[name];
      if (!domain) Check(api, api.CreateCustomOpDomain(name.c_str(), &domain));
      Check(api, api.CustomOpDomain_Add(domain, &op));
    }
  }

  std::deque<CustomOp> operators_;
  std::map<std::string, OrtCustomOpDomain*> domains_;
};

// Never freed: sessions hold raw pointers into it, and may outlive static destructors.
template <bool kOffloads>
const Registry& SharedRegistry(const OrtApi& api) {
  static const Registry& registry = *new Registry(api, kOffloads);
  return registry;
}

std::optional<std::string> ReadEntry(const OrtApi& api, const OrtSessionOptions* options,
                                     const char* key) {
  int present = 0;
  Check(api, api.HasSessionConfigEntry(options, key, &present));
  if (!present) return std::nullopt;
  size_t size = 0;
  Check(api, api.GetSessionConfigEntry(options, key, nullptr, &size));
  std::string value(size, '\0');
  Check(api, api.GetSessionConfigEntry(options, key, value.data(), &size));
  value.pop_back();  // The size counts the terminator.
  return value;
}

// Notes the address of the options in them, and returns whether the last note had another address,
// which makes them a copy. Each note gets a new entry, since ONNX Runtime warns of an overwrite.
bool NoteAddress(const OrtApi& api, OrtSessionOptions* options) {
  const std::string here = std::to_string(reinterpret_cast<uintptr_t>(options));
  std::optional<std::string> last;
  for (size_t count = 0;; ++count) {
    const std::string key = "ortboost.address." + std::to_string(count);
    if (auto noted = ReadEntry(api, options, key.c_str())) {
      last = std::move(noted);
      continue;
    }
    if (last != here) Check(api, api.AddSessionConfigEntry(options, key.c_str(), here.c_str()));
    return last && last != here;
  }
}

void Register(const OrtApi& api, OrtSessionOptions* options) {
  StayLoaded();  // ONNX Runtime keeps pointers into the library after it has closed its handle.
  simd::ActiveTarget();  // A misspelt ORTBOOST_SIMD fails here, not in the first run.
  const std::string device = ReadEntry(api, options, kDeviceEntry).value_or("cpu");
  Require(device == "cpu" || device == "cuda", kDeviceEntry, " must be 'cpu' or 'cuda', not '",
          Printable(device), "'");
  const auto registered = ReadEntry(api, options, kRegisteredMark);
  if (registered) {
    Require(*registered == device, "these session options already have ortboost's operators for '",
            Printable(*registered), "': use new ones for '", device, "'");
  }
  const bool may_have_lost_domains = ReadEntry(api, options, kCopiesLoseDomains).has_value();
  if (registered && !may_have_lost_domains) return;
  const bool is_copy = NoteAddress(api, options);
  if (registered && !is_copy) return;
  if (device == "cuda") cuda::CurrentDevice();  // Throws if there is no GPU.
  (device == "cuda" ? SharedRegistry<true>(api) : SharedRegistry<false>(api)).AddTo(api, options);
  if (!registered) Check(api, api.AddSessionConfigEntry(options, kRegisteredMark, device.c_str()));
}

}  // namespace
}  // namespace ortboost::ort

ORTBOOST_EXPORT OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  const OrtApi* api = base->GetApi(ortboost::ort::kApiVersion);
  if (!api) {
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "ortboost needs ONNX Runtime 1.18 or later");
  }
  try {
    ortboost::ort::Register(*api, options);
    return nullptr;
  } catch (const std::exception& error) {
    return api->CreateStatus(ORT_FAIL, error.what());
  }
}
