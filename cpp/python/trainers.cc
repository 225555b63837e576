#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/gil.h"
#include "python/trees.h"
#include "trees/trainers/read.h"

namespace ortboost::python {
namespace {
namespace nb = nanobind;

std::string_view ViewOf(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

// The labels are all of one of Python's types bool, int, float and str.
trees::Classes ToClasses(const nb::list& labels) {
  using enum trees::LabelType;
  trees::Classes classes;
  for (const nb::handle label : labels) {
    if (nb::isinstance<nb::bool_>(label)) {
      classes.type = kBoolean;
      classes.labels.push_back(nb::cast<bool>(label));
    } else if (int64_t integer = 0; nb::isinstance<nb::int_>(label)) {
      Require(nb::try_cast(label, integer), "a label does not fit 64 bits");
      classes.labels.push_back(integer);
    } else {
      classes.type = nb::isinstance<nb::str>(label) ? kText : kReal;
      classes.labels.push_back(int64_t(classes.names.size()));
      classes.names.push_back(nb::cast<std::string>(nb::str(label)));
    }
  }
  return classes;
}

trees::Model Read(const nb::bytes& content, trees::Wrapper wrapper, std::optional<double> missing,
                  std::optional<std::vector<std::string>> categories,
                  const std::optional<nb::list>& labels) {
  trees::ReadOptions options{wrapper, missing, std::move(categories)};
  if (labels) options.classes = ToClasses(*labels);
  const std::string_view bytes = ViewOf(content);
  const ReleasedGil unlocked;
  return trees::ReadTrainerFile(bytes, options);
}

}  // namespace

void BindTrainers(nb::module_& module) {
  using namespace nb::literals;
  nb::enum_<trees::Wrapper>(module, "Wrapper")
      .value("AS_FILE_SAYS", trees::Wrapper::kAsFileSays)
      .value("BOOSTER", trees::Wrapper::kBooster)
      .value("CLASSIFIER", trees::Wrapper::kClassifier)
      .value("REGRESSOR", trees::Wrapper::kRegressor);
  module.def("is_trainer_file",
             [](const nb::bytes& start) { return trees::IsTrainerFile(ViewOf(start)); });
  module.def("read_trainer_file", Read, "content"_a, "wrapper"_a, "missing"_a.none(),
             "categories"_a.none(), "classes"_a.none());
}

}  // namespace ortboost::python
