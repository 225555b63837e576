#include "trees/predict/division.h"

#include "simd/config.h"
#include "trees/predict/costs.h"

// It must follow simd/config.h.
#include <hwy/base.h>

namespace ortboost::trees {
namespace {

// The kernels take rows in groups, so only the last block should have a part of one.
size_t RowsOfEach(size_t blocks, size_t rows) {
  const size_t each = hwy::DivCeil(rows, blocks);
  return each < kGroupRows ? each : TileSize(each, 1);
}

}  // namespace

Division Divide(const BlockPredictor& predictor, size_t rows, size_t max_block_rows,
                size_t threads) {
  // Larger blocks are cheaper, but the pool needs enough of them to keep its threads level.
  size_t block_rows = max_block_rows;
  while (block_rows > kSweepRows && rows < 8 * block_rows) block_rows /= 2;
  const size_t fewest_blocks = hwy::DivCeil(rows, block_rows);

  Division best{block_rows, /*shares_trees=*/fewest_blocks == 1};
  if (threads == 1 || rows == 1 || fewest_blocks >= 4 * threads) return best;

  const double cost = predictor.Cost(std::min(rows, block_rows));
  const size_t turns = hwy::DivCeil(fewest_blocks, threads);
  double least_time = best.shares_trees ? TimeOfTeam(cost, threads) : cost * double(turns);
  // More blocks pay until each thread has as many as any other. So two threads take 1,500 rows as
  // four blocks, where one of them would otherwise wait for the third.
  const size_t level_blocks = turns * threads;
  for (size_t blocks = fewest_blocks; blocks < level_blocks;) {
    blocks = std::min(2 * blocks, level_blocks);
    const size_t each = std::min(RowsOfEach(blocks, rows), block_rows);
    const double time = double(turns) * predictor.Cost(each) + kThreadStart;
    if (time > 0.9 * least_time) continue;  // So small a gain is not worth more threads' time.
    least_time = time;
    best = {each, /*shares_trees=*/false};
  }
  return best;
}

void CountingExecutor::ParallelFor(size_t count, const std::function<void(size_t)>& task) const {
  std::atomic<size_t> at_work = 0, most = 1;
  executor_.ParallelFor(count, [&](size_t i) {
    const size_t together = ++at_work;
    for (size_t known = most; known < together && !most.compare_exchange_weak(known, together);) {
    }
    task(i);
    --at_work;
  });
  const size_t before = threads_;
  if (most > before || (most == 1 && before > 1)) threads_ = most.load();
}

}  // namespace ortboost::trees
