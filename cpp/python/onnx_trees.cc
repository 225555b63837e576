#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "python/arrays.h"
#include "python/trees.h"
#include "trees/onnx/standard_forest.h"
#include "trees/onnx/verdict.h"
#include "trees/onnx/write.h"

namespace ortboost::python {
namespace {

// A dict of int, float, bytes, lists of bytes and contiguous arrays. An entry of another type reads
// as absent.
class DictAttributes final : public trees::TreeAttributes {
 public:
  explicit DictAttributes(nb::dict entries) : entries_(std::move(entries)) {}

  std::optional<int64_t> Int(const char* name) const override { return Get<int64_t>(name); }
  std::optional<float> Float(const char* name) const override { return Get<float>(name); }
  std::optional<std::string> String(const char* name) const override {
    const auto text = Get<nb::bytes>(name);
    if (!text) return std::nullopt;
    return std::string(text->c_str(), text->size());
  }
  std::vector<std::string_view> Strings(const char* name) const override {
    std::vector<std::string_view> strings;
    if (const auto list = Get<nb::list>(name)) {
      strings.reserve(list->size());
      for (const nb::handle item : *list) {
        const auto text = nb::cast<nb::bytes>(item);
        strings.emplace_back(text.c_str(), text.size());
      }
    }
    return strings;
  }
  std::span<const int64_t> Ints(const char* name) const override { return List<int64_t>(name); }
  std::span<const float> Floats(const char* name) const override { return List<float>(name); }
  std::optional<TensorView> Tensor(const char* name) const override {
    const auto array = Get<nb::ndarray<nb::ro, nb::c_contig>>(name);
    if (!array) return std::nullopt;
    return TensorView{TypeOf(array->dtype()), {int64_t(array->size())}, array->data()};
  }

 private:
  template <class T>
  std::optional<T> Get(const char* name) const {
    T value;
    if (!entries_.contains(name) || !nb::try_cast(entries_[name], value, /*convert=*/false)) {
      return std::nullopt;
    }
    return value;
  }

  template <class T>
  std::span<const T> List(const char* name) const {
    const auto array = Get<nb::ndarray<const T, nb::c_contig>>(name);
    if (!array) return {};
    return {array->data(), array->size()};
  }

  nb::dict entries_;
};

trees::Verdict JudgeNode(std::string_view op_type, const nb::dict& attributes,
                         bool allows_corrections, int input_type, bool expects_float64_scores) {
  return trees::JudgeNode(op_type, DictAttributes(attributes),
                          {allows_corrections, DType(input_type), expects_float64_scores});
}

// A model that one of ONNX's tree operators can hold.
struct OnnxForm {
  explicit OnnxForm(trees::Model source) : model(std::move(source)) {
    std::optional<trees::OnnxHead> found = trees::AsOnnxHead(model);
    if (!found) Fail("no tree operator of ONNX can hold this model");
    head = *std::move(found);
  }

  const trees::Forest& forest() const { return model.forests()[0]; }

  trees::Model model;
  trees::OnnxHead head;
};

void BindStandardForests(nb::module_& module) {
  using trees::StandardForest;
  nb::class_<StandardForest>(module, "StandardForest")
      .def_ro("rounds_input", &StandardForest::rounds_input)
      .def_ro("reads_float64", &StandardForest::reads_float64)
      .def_ro("sums_in_float64", &StandardForest::sums_in_float64)
      .def_ro("ranks", &StandardForest::ranks)
      .def_ro("totals", &StandardForest::totals)
      .def_ro("terms", &StandardForest::terms);
  module.def("standard_forest", trees::ToStandard);
  module.def("code_of_category", [](const std::vector<double>& categories, double unknown_code) {
    return trees::CodeOfCategory(categories, unknown_code);
  });
}

}  // namespace

void BindOnnxTrees(nb::module_& module) {
  using namespace nb::literals;
  BindStandardForests(module);
  nb::enum_<trees::Outcome>(module, "Outcome")
      .value("REPLACED", trees::Outcome::kReplaced)
      .value("CORRECTED", trees::Outcome::kCorrected)
      .value("LEFT", trees::Outcome::kLeft);
  nb::class_<trees::Verdict>(module, "Verdict")
      .def_ro("model", &trees::Verdict::model)
      .def_ro("outcome", &trees::Verdict::outcome)
      .def_ro("why_left", &trees::Verdict::why_left)
      .def_ro("stock_cannot_run", &trees::Verdict::stock_cannot_run)
      .def_ro("has_float64_scores", &trees::Verdict::has_float64_scores);
  module.def("judge_node", JudgeNode, "op_type"_a, "attributes"_a, "allows_corrections"_a,
             "input_type"_a, "expects_float64_scores"_a);

  nb::enum_<trees::ScoreForm>(module, "ScoreForm")
      .value("REGRESSION", trees::ScoreForm::kRegression)
      .value("PER_CLASS", trees::ScoreForm::kPerClass)
      .value("PROBABILITY", trees::ScoreForm::kProbability)
      .value("MARGIN", trees::ScoreForm::kMargin);
  nb::class_<OnnxForm>(module, "OnnxForm")
      .def(nb::init<trees::Model>())
      .def_static("can_hold",
                  [](const trees::Model& model) { return trees::AsOnnxHead(model).has_value(); })
      .def_prop_ro("score_form", [](const OnnxForm& form) { return form.head.form; })
      .def_prop_ro("is_misread_by_ort",
                   [](const OnnxForm& form) { return IsMisreadByOrt(form.forest(), form.head); })
      .def("regressor_attributes",
           [](const OnnxForm& form) { return WriteRegressor(form.forest(), form.head); })
      .def("ensemble_attributes",
           [](const OnnxForm& form) { return WriteEnsemble(form.forest(), form.head); });
}

}  // namespace ortboost::python
