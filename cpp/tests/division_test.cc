#include "trees/predict/division.h"

#include <doctest/doctest.h>

#include <latch>

#include "tests/thread_for_each_task.h"

namespace ortboost::trees {
namespace {

// A block costs a fixed amount, as a sweep's masks do, and some more for each row.
class PricedBlocks final : public BlockPredictor {
 public:
  PricedBlocks(double per_block, double per_row) : per_block_(per_block), per_row_(per_row) {}

  void Predict(const Matrix&, const Outputs&, const Request&, const Executor&) const override {}
  size_t max_rows() const override { return 512; }
  double Cost(size_t rows) const override { return per_block_ + per_row_ * double(rows); }

  bool Divides(size_t rows, size_t threads, size_t block_rows, bool shares_trees) const {
    const Division division = Divide(*this, rows, max_rows(), threads);
    return division.block_rows == block_rows && division.shares_trees == shares_trees;
  }

 private:
  double per_block_, per_row_;
};

TEST_CASE("threads take rows where the cost follows the rows, and otherwise share trees") {
  const PricedBlocks walk(0, 5000), sweep(500'000, 100), stumps(0, 10);
  CHECK(walk.Divides(300, 2, 160, false));
  CHECK(walk.Divides(300, 4, 80, false));
  CHECK(walk.Divides(1500, 2, 384, false));
  CHECK(walk.Divides(100'000, 2, 512, false));
  CHECK(sweep.Divides(300, 2, 512, true));
  CHECK(sweep.Divides(1500, 2, 512, false));
  // Smaller blocks would only add work, with one thread or with so little to do.
  CHECK(walk.Divides(300, 1, 512, true));
  CHECK(walk.Divides(1500, 1, 512, false));
  CHECK(stumps.Divides(300, 2, 512, true));
}

TEST_CASE("threads are counted while they work together") {
  std::atomic<size_t> threads = 1;
  const auto meet = [&](size_t count) {
    std::latch all_have_come{ptrdiff_t(count)};
    CountingExecutor(ThreadForEachTask(), threads).ParallelFor(count, [&](size_t) {
      all_have_come.arrive_and_wait();
    });
    return threads.load();
  };
  CHECK(meet(3) == 3);
  CHECK(meet(2) == 3);
  CountingExecutor(SerialExecutor(), threads).ParallelFor(4, [](size_t) {});
  CHECK(threads == 1);
}

}  // namespace
}  // namespace ortboost::trees
