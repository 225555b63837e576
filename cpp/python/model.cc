#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "python/arrays.h"
#include "python/trees.h"
#include "trees/encode/used_columns.h"
#include "trees/model/merge.h"
#include "trees/storage/codec.h"

namespace ortboost::python {
namespace {

using trees::Model;

// The sum over the model's forests of the size of one of their members.
template <auto kMember>
size_t Count(const Model& model) {
  size_t count = 0;
  for (const trees::Forest* forest : model.AllForests()) count += (forest->*kMember).size();
  return count;
}

// Those that the first column of labels is chosen from.
std::vector<int64_t> Labels(const Model& model) {
  for (const trees::Step& step : model.head().steps) {
    if (GivesLabel(step.operation)) return step.integers;
  }
  return {};
}

// The classes that each column of labels is chosen from: for each, its label as the predictor
// writes it, and the value that users see.
std::vector<nb::dict> ClassesOf(const Model& model) {
  const trees::Head& head = model.head();
  const auto value_of = [&](int64_t label) -> nb::object {
    if (head.label_type == trees::LabelType::kInteger) return nb::int_(label);
    if (head.label_type == trees::LabelType::kBoolean) return nb::bool_(label != 0);
    const nb::object name = nb::cast(head.class_names[label]);
    return head.label_type == trees::LabelType::kText ? name : nb::float_(name);
  };
  std::vector<nb::dict> columns;
  for (const trees::Step& step : head.steps) {
    if (!GivesLabel(step.operation)) continue;
    nb::dict& classes = columns.emplace_back();
    for (const int64_t label : step.integers) classes[nb::int_(label)] = value_of(label);
  }
  return columns;
}

// Empty unless the columns have names.
std::vector<std::string> ColumnNames(const Model& model) {
  const std::vector<trees::InputColumn>& columns = model.columns().inputs;
  if (std::ranges::all_of(columns, &std::string::empty, &trees::InputColumn::name)) return {};
  std::vector<std::string> names;
  names.reserve(columns.size());
  for (const trees::InputColumn& column : columns) names.push_back(column.name);
  return names;
}

// "text", "number" or "hashed" for each column of categories, by its position.
std::map<size_t, const char*> CategoryKinds(const Model& model) {
  static constexpr const char* kNames[] = {nullptr, "text", "number", "hashed"};
  const std::vector<trees::InputColumn>& columns = model.columns().inputs;
  std::map<size_t, const char*> kinds;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (const char* name = kNames[size_t(columns[i].kind)]) kinds[i] = name;
  }
  return kinds;
}

// In the order of their codes. A hashed column does not know its categories, and gives none.
nb::object Categories(const Model& model, size_t index) {
  const trees::InputColumn& column = model.columns().inputs.at(index);
  return column.texts.empty() ? nb::cast(column.numbers) : nb::cast(column.texts);
}

// Each number that a feature is compared with, and that feature.
nb::tuple Thresholds(const Model& model) {
  std::vector<int64_t> features;
  std::vector<double> values;
  for (const trees::Forest* forest : model.AllForests()) {
    for (const trees::Split& split : forest->splits) {
      const std::span<const double> operands = forest->OperandsOf(split);
      features.insert(features.end(), operands.size(), split.feature);
      values.insert(values.end(), operands.begin(), operands.end());
    }
  }
  return nb::make_tuple(CopyToArray(features), CopyToArray(values));
}

// The model whose scores are this one's margins.
Model UntilMargins(const Model& model) {
  trees::ModelParts parts = model.parts();
  parts.head.steps.resize(parts.head.margin_steps);
  parts.head.scores_are_vector = model.widths().margins == 1;
  parts.head.label_type = trees::LabelType::kInteger;
  parts.head.class_names.clear();
  parts.notes.erase("predict_part");
  parts.notes["probabilities"] = "0";
  return Model::Build(std::move(parts));
}

// Whether a bare matrix holds the codes of the categories, and not their values.
bool MatrixHoldsCodes(const Model& model) {
  return std::ranges::any_of(model.columns().inputs, &trees::InputColumn::matrix_holds_codes);
}

nb::bytes Encode(const Model& model) {
  const std::vector<uint8_t> bytes = trees::Encode(model);
  return nb::bytes(bytes.data(), bytes.size());
}

Model Decode(const nb::ndarray<const uint8_t, nb::c_contig>& bytes) {
  return trees::Decode({bytes.data(), bytes.size()});
}

using MemberTuple = std::tuple<const Model*, nb::ndarray<const float, nb::ndim<2>, nb::c_contig>,
                               std::vector<int64_t>>;

Model Merge(const std::vector<MemberTuple>& tuples, trees::Join join) {
  std::vector<trees::Member> members;
  members.reserve(tuples.size());
  for (const auto& [model, values, columns] : tuples) {
    members.push_back({*model, {values.data(), values.size()}, values.shape(1), columns});
  }
  return trees::Merge(members, join);
}

}  // namespace

void BindModel(nb::module_& module) {
  nb::enum_<trees::Join>(module, "Join")
      .value("SUM", trees::Join::kSum)
      .value("AVERAGE", trees::Join::kAverage)
      .value("CONCATENATE", trees::Join::kConcatenate);

  nb::class_<Model>(module, "Model")
      .def_prop_ro("trees", Count<&trees::Forest::roots>)
      .def_prop_ro("splits", Count<&trees::Forest::splits>)
      .def_prop_ro("distinct_leaves", Count<&trees::Forest::leaves>)
      .def_prop_ro("column_count", &Model::column_count)
      .def_prop_ro("column_names", ColumnNames)
      .def_prop_ro("category_kinds", CategoryKinds)
      .def_prop_ro("matrix_holds_codes", MatrixHoldsCodes)
      .def("categories", Categories)
      .def_prop_ro("classes", ClassesOf)
      .def_prop_ro("keeps_float64_input", &Model::KeepsFloat64Input)
      .def("sums_in_float64",
           [](const Model& model, bool input_is_float64) {
             return std::ranges::any_of(model.AllForests(), [&](const trees::Forest* forest) {
               return forest->SumsInFloat64(input_is_float64);
             });
           })
      .def_prop_ro("margin_columns", [](const Model& model) { return model.widths().margins; })
      .def_prop_ro("score_columns", [](const Model& model) { return model.widths().scores; })
      .def_prop_ro("label_columns", [](const Model& model) { return model.widths().labels; })
      .def_prop_ro("scores_are_vector",
                   [](const Model& model) { return model.head().scores_are_vector; })
      .def_prop_ro("labels", Labels)
      .def_prop_ro("needs_float64_input", &Model::NeedsFloat64Input)
      .def_prop_ro("has_gpu_kernel", &Model::HasGpuKernel)
      .def_prop_ro("notes", [](const Model& model) { return model.parts().notes; })
      .def("used_columns", trees::FindUsedColumns)
      .def("thresholds", Thresholds)
      .def("leaf_by_leaf", trees::LeafByLeaf)
      .def("sole_labels", trees::SoleLabels)
      .def("until_margins", UntilMargins)
      .def("encode", Encode)
      .def_static("decode", Decode)
      .def_static("merge", Merge)
      // A pickle holds the stored form, which every later release reads.
      .def("__getstate__", Encode)
      .def("__setstate__", [](Model& model, const nb::bytes& stored) {
        new (&model)
            Model(trees::Decode({static_cast<const uint8_t*>(stored.data()), stored.size()}));
      });
}

}  // namespace ortboost::python
