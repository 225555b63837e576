// The head on a GPU: a thread takes one row through the CPU's own steps.
#pragma once

#include "cuda/launch.h"
#include "trees/kernels/head/steps.h"

namespace ortboost::trees {

struct CudaFinish {
  HeadView head;
  size_t step_count, score_columns;
  HeadBlock all_rows;  // Its values are the totals.
  void* scores;

  ORTBOOST_DEVICE void operator()(size_t row) const {
    HeadBlock block = all_rows;
    block.values += row;
    block.spare += row;
    block.rows = 1;
    if (block.labels) block.labels += row * block.label_columns;
    RunSteps(head, 0, step_count, block);
    if (block.scores_are_float64) {
      WriteScores(block, score_columns, static_cast<double*>(scores) + row * score_columns);
    } else {
      WriteScores(block, score_columns, static_cast<float*>(scores) + row * score_columns);
    }
  }
};

}  // namespace ortboost::trees
