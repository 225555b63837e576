#include <deque>
#include <map>

#include "ort/adapter.h"
#include "ort/operator_table.h"
#include "simd/targets.h"

namespace ortboost::ort {
namespace {

// ONNX Runtime fails on a domain that is added twice, so the options carry this mark.
constexpr const char* kRegisteredMark = "ortboost.registered";

struct Registry {
  std::deque<CustomOp> operators;
  std::map<std::string, OrtCustomOpDomain*> domains;

  explicit Registry(const OrtApi& api) {
    for (Operator& definition : AllOperators()) {
      const CustomOp& op = operators.emplace_back(api, std::move(definition));
      for (const std::string& name : op.definition().domains) {
        OrtCustomOpDomain*& domain = domains[name];
        if (!domain) Check(api, api.CreateCustomOpDomain(name.c_str(), &domain));
        Check(api, api.CustomOpDomain_Add(domain, &op));
      }
    }
  }
};

void Register(const OrtApi& api, OrtSessionOptions* options) {
  simd::ActiveTarget();  // A misspelt ORTBOOST_SIMD fails here, not in the first run.
  int registered = 0;
  Check(api, api.HasSessionConfigEntry(options, kRegisteredMark, &registered));
  if (registered) return;
  // Never freed: sessions hold raw pointers into it, and may outlive static destructors.
  static const Registry& registry = *new Registry(api);
  for (const auto& [name, domain] : registry.domains) {
    Check(api, api.AddCustomOpDomain(options, domain));
  }
  Check(api, api.AddSessionConfigEntry(options, kRegisteredMark, "1"));
}

}  // namespace
}  // namespace ortboost::ort

extern "C" [[gnu::visibility("default")]] OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                                       const OrtApiBase* base) {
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
