#pragma once

#include <memory>

#include "trees/model/matrix.h"
#include "trees/model/model.h"
#include "trees/predict/outputs.h"

namespace ortboost::trees {

// A model packed for GPUs and one type of input. Its answers have the CPU's bits. Runs may overlap.
class CudaPredictor {
 public:
  // Copies the model to the calling thread's GPU. Any other GPU gets its copy in its first run.
  // Throws unless model.HasGpuKernel().
  static std::unique_ptr<CudaPredictor> Create(const Model& model, DType input_type);
  virtual ~CudaPredictor() = default;

  // Queues the work. All pointers are into the calling thread's GPU, and `scratch` has
  // scratch_per_row() bytes for each row. Throws if columns are missing. Margins take the place of
  // the scores, and come without labels.
  virtual void Run(const Matrix& input, const Outputs& outputs, bool wants_margins, void* scratch,
                   void* stream) const = 0;

  virtual size_t scratch_per_row() const = 0;
};

}  // namespace ortboost::trees
