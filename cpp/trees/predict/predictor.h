#pragma once

#include <memory>

#include "core/executor.h"
#include "trees/model/forest.h"
#include "trees/model/matrix.h"

namespace ortboost::trees {

// Every method gives the same bits. Users get kAutomatic; the rest serve tests and checks.
enum class Method {
  kAutomatic,
  kOracle,
  kScan,   // If the trees are small enough.
  kSweep,  // Wherever they are.
  kWalkByRow,
  kWalkByTree,
  kWalkByRowUnconverted,
  kWalkByTreeUnconverted,
};

// What an input must satisfy, on any device.
void RequireInputType(const Forest& forest, DType input_type);
void RequireColumns(size_t features, size_t columns);

// A forest packed for one type of input. It is immutable, so runs may overlap.
class Predictor {
 public:
  // `forest` must be valid.
  static std::unique_ptr<Predictor> Create(const Forest& forest, DType input_type,
                                           Method method = Method::kAutomatic);
  virtual ~Predictor() = default;

  // `outputs` has room for input.rows rows of score_columns(). Throws if columns are missing.
  void Run(const Matrix& input, const Outputs& outputs, const Executor& executor) const;

  size_t score_columns() const { return score_columns_; }

 protected:
  explicit Predictor(const Forest& forest)
      : features_(CountFeatures(forest)), score_columns_(forest.ScoreColumns()) {}

 private:
  virtual void Predict(const Matrix& input, const Outputs& outputs,
                       const Executor& executor) const = 0;

  size_t features_, score_columns_;
};

}  // namespace ortboost::trees
