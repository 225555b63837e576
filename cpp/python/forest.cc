#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "python/arrays.h"
#include "python/trees.h"
#include "trees/model/codec.h"
#include "trees/model/merge.h"
#include "trees/onnx/read.h"
#include "trees/onnx/write.h"

namespace ortboost::python {
namespace {

using trees::Forest;

// A dict of int, float, bytes and contiguous arrays. An entry of another type reads as absent.
class DictAttributes final : public Attributes {
 public:
  explicit DictAttributes(nb::dict entries) : entries_(std::move(entries)) {}

  std::optional<int64_t> Int(const char* name) const override { return Get<int64_t>(name); }
  std::optional<float> Float(const char* name) const override { return Get<float>(name); }
  std::optional<std::string> String(const char* name) const override {
    const auto text = Get<nb::bytes>(name);
    if (!text) return std::nullopt;
    return std::string(text->c_str(), text->size());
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

template <trees::Reading (*kRead)(const Attributes&)>
trees::Reading Read(const nb::dict& attributes) {
  return kRead(DictAttributes(attributes));
}

// Each number that a feature is compared with, and that feature.
nb::tuple Thresholds(const Forest& forest) {
  std::vector<int64_t> features;
  std::vector<double> values;
  for (const trees::Split& split : forest.splits) {
    const auto operands =
        split.mode == trees::Mode::kMember ? forest.Members(split) : std::span(&split.operand, 1);
    features.insert(features.end(), operands.size(), split.feature);
    values.insert(values.end(), operands.begin(), operands.end());
  }
  return nb::make_tuple(CopyToArray(features), CopyToArray(values));
}

using MemberTuple = std::tuple<const Forest*, nb::ndarray<const float, nb::ndim<2>, nb::c_contig>,
                               std::vector<int64_t>>;

Forest Merge(const std::vector<MemberTuple>& tuples, trees::Join join) {
  std::vector<trees::Member> members;
  members.reserve(tuples.size());
  for (const auto& [forest, values, columns] : tuples) {
    members.push_back({forest, {values.data(), values.size()}, values.shape(1), columns});
  }
  return trees::Merge(members, join);
}

}  // namespace

void BindForest(nb::module_& module) {
  nb::enum_<trees::Head>(module, "Head")
      .value("REGRESSION", trees::Head::kRegression)
      .value("ARGMAX", trees::Head::kArgmax)
      .value("PROBABILITY", trees::Head::kProbability)
      .value("MARGIN", trees::Head::kMargin);
  nb::enum_<trees::Join>(module, "Join")
      .value("SUM", trees::Join::kSum)
      .value("AVERAGE", trees::Join::kAverage)
      .value("CONCATENATE", trees::Join::kConcatenate);

  nb::class_<Forest>(module, "Forest")
      .def_prop_ro("trees", [](const Forest& forest) { return forest.roots.size(); })
      .def_prop_ro("splits", [](const Forest& forest) { return forest.splits.size(); })
      .def_prop_ro("distinct_leaves", [](const Forest& forest) { return forest.leaves.size(); })
      .def_prop_ro("features", trees::CountFeatures)
      .def_prop_ro("score_columns", &Forest::ScoreColumns)
      .def_prop_ro("is_misread_by_ort", trees::IsMisreadByOrt)
      .def_prop_ro("has_empty_set",
                   [](const Forest& forest) {
                     return std::ranges::adjacent_find(forest.sets.bounds) !=
                            forest.sets.bounds.end();
                   })
      .def_ro("labels", &Forest::labels)
      .def_ro("head", &Forest::head)
      .def_ro("is_double", &Forest::is_double)
      .def("thresholds", Thresholds)
      .def("leaf_by_leaf", trees::LeafByLeaf)
      .def("regressor_attributes", trees::WriteRegressor)
      .def("ensemble_attributes", trees::WriteEnsemble)
      .def("encode",
           [](const Forest& forest) {
             const std::vector<uint8_t> bytes = trees::Encode(forest);
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def_static("decode",
                  [](const nb::ndarray<const uint8_t, nb::c_contig>& bytes) {
                    return trees::Decode({bytes.data(), bytes.size()});
                  })
      .def_static("merge", Merge);

  nb::class_<trees::Reading>(module, "Reading")
      .def_ro("forest", &trees::Reading::forest)
      .def_ro("dispute", &trees::Reading::dispute)
      .def_ro("depth", &trees::Reading::depth);
  module.def("read_regressor", Read<trees::ReadRegressor>);
  module.def("read_classifier", Read<trees::ReadClassifier>);
  module.def("read_ensemble", Read<trees::ReadEnsemble>);
}

}  // namespace ortboost::python
