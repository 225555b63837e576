// A model is columns, then forests, then a head:
//
//   input --columns.h--> features --forest.h--> totals --head.h--> margins, scores and labels
//
// Most have one forest. An ensemble of models has one for each member, and all read the same
// features. Every source fills in ModelParts and calls Build, so a Model is always valid.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "trees/model/columns.h"
#include "trees/model/forest.h"
#include "trees/model/head.h"

namespace ortboost::trees {

inline constexpr size_t kMaxForests = size_t{1} << 16;

struct ModelParts;

// It is immutable, and its copies share their memory.
class Model {
 public:
  // Throws unless the parts are valid, and fit each other. Where a forest rounds its input to
  // float32, its thresholds are narrowed to float32 too, in the direction that changes no answer.
  static Model Build(ModelParts parts);

  const ModelParts& parts() const { return *parts_; }
  const Columns& columns() const;
  const std::vector<Forest>& forests() const;
  const Head& head() const;
  const std::vector<Model>& stages() const;
  const HeadWidths& widths() const { return widths_; }
  // The columns that it declares. If it declares none, the fewest that an input can have.
  size_t column_count() const { return column_count_; }
  // Those of the columns, the counters and the stages.
  size_t feature_count() const { return feature_count_; }
  // The forests of the stages, and then its own.
  std::vector<const Forest*> AllForests() const;

  bool NeedsFloat64Input() const;
  // Whether a float64 input is treated otherwise than the same input rounded to float32.
  bool KeepsFloat64Input() const;
  // The GPU kernels take a bare matrix through one forest whose leaves are constant.
  bool HasGpuKernel() const;

 private:
  Model() = default;

  std::shared_ptr<const ModelParts> parts_;
  HeadWidths widths_{};
  size_t column_count_ = 0, feature_count_ = 0;
};

struct ModelParts {
  Columns columns = {};
  std::vector<Forest> forests = {};  // Arranged: see arrange.h.
  Head head = {};
  // Facts that change no answer, such as the name and the version of the trainer.
  std::map<std::string, std::string> notes = {};
  // Models whose scores are further features, as the members of a stack are for its final trees.
  // They have no columns, labels or stages of their own. Each reads the features so far, and adds
  // its scores in float64. So whatever follows the first stage has a float64 input.
  std::vector<Model> stages = {};
};

inline const Columns& Model::columns() const { return parts_->columns; }
inline const std::vector<Forest>& Model::forests() const { return parts_->forests; }
inline const Head& Model::head() const { return parts_->head; }
inline const std::vector<Model>& Model::stages() const { return parts_->stages; }

}  // namespace ortboost::trees
