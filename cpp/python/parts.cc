#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "python/arrays.h"
#include "python/trees.h"
#include "trees/model/fold.h"
#include "trees/model/lines.h"
#include "trees/model/model.h"
#include "trees/trainers/node_arrays.h"

namespace ortboost::python {
namespace {

using namespace nb::literals;
using namespace trees;

template <class T>
using Array = nb::ndarray<const T, nb::c_contig, nb::device::cpu>;

template <class T>
std::span<const T> SpanOf(const Array<T>& array) {
  return {array.data(), array.size()};
}

std::vector<double> CopyOf(const Array<double>& array) {
  return {array.data(), array.data() + array.size()};
}

void BindColumns(nb::module_& module) {
  nb::enum_<ColumnKind>(module, "ColumnKind")
      .value("NUMBER", ColumnKind::kNumber)
      .value("TEXT_CATEGORY", ColumnKind::kTextCategory)
      .value("NUMBER_CATEGORY", ColumnKind::kNumberCategory)
      .value("HASHED_CATEGORY", ColumnKind::kHashedCategory);
  nb::enum_<OnUnknown>(module, "OnUnknown")
      .value("FAIL", OnUnknown::kFail)
      .value("MISSING", OnUnknown::kMissing)
      .value("NEXT_CODE", OnUnknown::kNextCode);
  nb::class_<InputColumn>(module, "InputColumn")
      .def(nb::init<>())
      .def_rw("name", &InputColumn::name)
      .def_rw("kind", &InputColumn::kind)
      .def_rw("refuses_missing", &InputColumn::refuses_missing)
      .def_rw("on_unknown", &InputColumn::on_unknown)
      .def_rw("matrix_holds_codes", &InputColumn::matrix_holds_codes)
      .def_rw("texts", &InputColumn::texts)
      .def_rw("numbers", &InputColumn::numbers)
      .def_rw("hashes", &InputColumn::hashes);
  nb::class_<Counter>(module, "Counter")
      .def_ro("features", &Counter::features)
      .def("tested_numbers",
           [](const Counter& counter) {
             std::vector<uint32_t> columns(counter.number_tests.size());
             std::ranges::transform(counter.number_tests, columns.begin(),
                                    &Counter::NumberTest::column);
             return columns;
           })
      .def("moved", MoveCounter);
}

void BindHead(nb::module_& module) {
  using enum Operation;
  nb::enum_<Operation>(module, "Operation")
      .value("ADD", kAdd)
      .value("MULTIPLY", kMultiply)
      .value("DIVIDE", kDivide)
      .value("CLIP", kClip)
      .value("EXP", kExp)
      .value("LOG", kLog)
      .value("SIGMOID", kSigmoid)
      .value("SOFTPLUS", kSoftplus)
      .value("SIGNED_SQUARE", kSignedSquare)
      .value("IS_POSITIVE", kIsPositive)
      .value("PROBIT", kProbit)
      .value("INTERPOLATE", kInterpolate)
      .value("SOFTMAX", kSoftmax)
      .value("SOFTMAX_ZERO", kSoftmaxZero)
      .value("NORMALIZE", kNormalize)
      .value("SORT", kSort)
      .value("RUNNING_SUM", kRunningSum)
      .value("MARK_LARGEST", kMarkLargest)
      .value("WEIGHTED_MEDIAN", kWeightedMedian)
      .value("COMBINE", kCombine)
      .value("LABEL_LARGEST", kLabelLargest)
      .value("LABEL_ABOVE", kLabelAbove);
  nb::enum_<LabelType>(module, "LabelType")
      .value("INTEGER", LabelType::kInteger)
      .value("BOOLEAN", LabelType::kBoolean)
      .value("TEXT", LabelType::kText)
      .value("REAL", LabelType::kReal);
  nb::class_<Step>(module, "Step")
      .def(nb::init<Operation, Precision, uint32_t, uint32_t, std::vector<double>,
                    std::vector<int64_t>>())
      .def_ro("operation", &Step::operation)
      .def_ro("precision", &Step::precision)
      .def_ro("first", &Step::first)
      .def_ro("count", &Step::count)
      .def_ro("numbers", &Step::numbers)
      .def_ro("integers", &Step::integers);
  nb::class_<Head>(module, "Head")
      .def(nb::init<>())
      .def_rw("steps", &Head::steps, nb::rv_policy::copy)
      .def_rw("margin_steps", &Head::margin_steps)
      .def_rw("explained_steps", &Head::explained_steps)
      .def_rw("offsets_replace_start_values", &Head::offsets_replace_start_values)
      .def_rw("scores_are_vector", &Head::scores_are_vector)
      .def_rw("label_type", &Head::label_type)
      .def_rw("class_names", &Head::class_names);
}

void AddTree(TreeCollector& collector, const Array<int64_t>& left, const Array<int64_t>& right,
             const Array<int64_t>& features, const Array<double>& thresholds,
             const Array<bool>& missing_goes_left, const Array<double>& covers,
             const Array<int64_t>& outputs, const Array<double>& weights,
             const Array<int64_t>& set_indices, const Array<uint32_t>& sets) {
  collector.Add({SpanOf(left), SpanOf(right), SpanOf(features), SpanOf(thresholds),
                 SpanOf(missing_goes_left), SpanOf(covers), SpanOf(outputs), SpanOf(weights),
                 SpanOf(set_indices), SpanOf(sets)});
}

void BindForest(nb::module_& module) {
  nb::class_<Source>(module, "Source")
      .def(nb::init<std::optional<uint32_t>, uint32_t>(), "column"_a.none(), "split_feature"_a)
      .def_rw("split_feature", &Source::split_feature)
      .def_rw("term_feature", &Source::term_feature)
      .def("set_function", [](Source& source, const Array<double>& bounds,
                              const Array<double>& values, double if_missing, uint32_t codes) {
        source.function = {CopyOf(bounds), CopyOf(values), if_missing};
        source.codes = codes;
      });
  nb::class_<PiecewiseLine>(module, "PiecewiseLine")
      .def("__init__",
           [](PiecewiseLine* line, uint32_t feature, uint32_t output, const Array<double>& bounds,
              const Array<double>& constants, const Array<double>& slopes, double if_missing) {
             new (line) PiecewiseLine{feature,           output,         CopyOf(bounds),
                                      CopyOf(constants), CopyOf(slopes), if_missing};
           });
  nb::class_<Forest>(module, "Forest")
      .def_ro("outputs", &Forest::outputs)
      .def_prop_ro("input_precision", [](const Forest& forest) { return forest.precisions.input; })
      .def("with_precisions",
           [](Forest forest, Precision input, Precision sums) {
             forest.precisions.input = input;
             forest.precisions.sums = sums;
             return forest;
           })
      .def("cuts",
           [](const Forest& forest) {
             nb::dict by_feature;
             for (const auto& [feature, cuts] : CutsOf(forest)) {
               by_feature[nb::int_(feature)] = CopyToArray(cuts);
             }
             return by_feature;
           })
      .def("term_features", TermFeaturesOf)
      .def("fold", [](const Forest& forest, const std::vector<Source>& sources,
                      Precision input) { return Fold(forest, sources, input); })
      .def_static("sum_of_lines",
                  [](const std::vector<PiecewiseLine>& lines, std::vector<double> starts,
                     Precision input) { return SumOfLines(lines, std::move(starts), input); });
  nb::class_<TreeCollector>(module, "TreeCollector")
      .def(nb::init<uint32_t, std::vector<double>, Precision>())
      .def("add", AddTree, "left"_a, "right"_a, "features"_a, "thresholds"_a, "missing_goes_left"_a,
           "covers"_a, "outputs"_a, "weights"_a, "set_indices"_a, "sets"_a)
      .def("finish", &TreeCollector::Finish);
}

}  // namespace

void BindParts(nb::module_& module) {
  nb::enum_<Precision>(module, "Precision")
      .value("FLOAT32", Precision::kFloat32)
      .value("FLOAT64", Precision::kFloat64)
      .value("OF_INPUT", Precision::kOfInput)
      .value("OF_OUTPUT", Precision::kOfOutput);
  BindColumns(module);
  BindHead(module);
  BindForest(module);
  // Reading a list gives copies, since a reference into it would dangle once it is replaced.
  constexpr auto kCopy = nb::rv_policy::copy;
  nb::class_<Columns>(module, "Columns")
      .def(nb::init<>())
      .def_rw("inputs", &Columns::inputs, kCopy)
      .def_rw("counters", &Columns::counters, kCopy);
  nb::class_<ModelParts>(module, "ModelParts")
      .def(nb::init<>())
      .def("__init__",
           [](ModelParts* parts, const Model& model) { new (parts) ModelParts(model.parts()); })
      .def_rw("columns", &ModelParts::columns)
      .def_rw("stages", &ModelParts::stages, kCopy)
      .def_rw("forests", &ModelParts::forests, kCopy)
      .def_rw("head", &ModelParts::head)
      .def_rw("notes", &ModelParts::notes)
      .def("build", [](const ModelParts& parts) { return Model::Build(parts); });
}

}  // namespace ortboost::python
