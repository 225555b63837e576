#pragma once

#include <memory>

#include "trees/model/forest.h"
#include "trees/model/matrix.h"

namespace ortboost::trees {

// A forest packed for GPUs and one type of input. Its scores before the transform have the CPU's
// bits. Runs may overlap.
class CudaPredictor {
 public:
  // Copies the forest to the calling thread's GPU. Any other GPU gets its copy in its first run.
  static std::unique_ptr<CudaPredictor> Create(const Forest& forest, DType input_type);
  virtual ~CudaPredictor() = default;

  // Queues the work. All pointers are into the calling thread's GPU, and `scratch` has
  // scratch_per_row() bytes for each row. Throws if columns are missing.
  virtual void Run(const Matrix& input, const Outputs& outputs, void* scratch,
                   void* stream) const = 0;

  virtual size_t scratch_per_row() const = 0;
};

}  // namespace ortboost::trees
