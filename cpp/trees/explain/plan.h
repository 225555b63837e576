// Trees as the SHAP kernels take them. docs/internals/explaining.md derives the method.
//
// Suppose that each player is known with the probability t. A split whose player is known sends the
// row its own way, and any other split sends it as it did the training rows. That makes the tree
// soft: the row takes a split's first child with
//
//   chance = share + pull * t,   where pull = (1 if the row goes there, and otherwise 0) - share.
//
// A player's SHAP value is the integral, over t from 0 to 1, of how fast the soft tree's value
// grows with that player's own t. Each of its splits adds reach * pull * (first - second) to that
// rate, where `reach` is the chance of getting to the split, and the last two are the soft values
// of its children. So one pass down and one pass up give all SHAP values, with no branch on data.
#pragma once

#include <memory>

#include "trees/explain/quadrature.h"
#include "trees/kernels/common/keys.h"

namespace ortboost::trees {

// One bit for each row of a block.
using RowMask = uint64_t;
inline constexpr size_t kBlockRows = 64;
inline constexpr RowMask kAllRows = ~RowMask{0};

// Test i of a tree sets masks[2i] to the rows that go left, and masks[2i + 1] to those that go
// right. Both leave out the rows that masks[guard] does. Test 0 is a placeholder, whose masks hold
// all rows.
struct RowTest {
  uint32_t column : 31;  // Among the keys of the bundle's type.
  uint32_t has_list : 1;
  // If a split above has the same player, this is the mask of the side that leads here. A row that
  // left the path there can only get here if the player is unknown, so it has no pull.
  uint32_t guard;
  int64_t cut;  // Or, with `has_list`, the index of several in the bundle. See CutTest.
};

inline void SetMasks(size_t index, const RowTest& test, RowMask go_right, RowMask* masks) {
  const RowMask on_path = masks[test.guard];
  masks[2 * index] = on_path & ~go_right;
  masks[2 * index + 1] = on_path & go_right;
}

// A split of a soft tree. With the soft value of a leaf child taken as 0, the node's own is
//
//   difference = (first - second) + gap
//   value = (second + base) + chance * difference
//
// so `gap` and `base` bring the leaves in. Half of all nodes have two leaves, and for those, called
// twigs, the planner does most of the work: it moves the difference into the pulls and the share
// into the base, which leaves a gap of 1 and a share of 0.
struct SoftNode {
  static constexpr uint32_t kLeaf = 0;

  // The first child is the one with the smaller share, so that float32 keeps that share's digits.
  uint32_t first, second;
  float share, left_pull, right_pull, gap, base;
  // The product of the shares of the splits above that have the same player. If there are none it
  // is 1. Otherwise, having got here makes it more likely that the player is known: see Knowledge.
  float earlier_share;
  uint32_t slot;

  bool IsTwig() const { return first == kLeaf && second == kLeaf; }
};

struct SoftTree {
  static constexpr uint32_t kRoot = 1;

  // After a placeholder, each node is followed by all under its first child, and then by all under
  // its second. Node i has test i.
  std::vector<SoftNode> nodes;
  std::vector<RowTest> tests;
  size_t depth;
  // The nodes again: those that are no twigs, level by level, and then the twigs.
  std::vector<uint32_t> by_level;
  size_t first_twig;
  std::shared_ptr<const Quadrature> quadrature;
};

// A tree with few different tests, as CatBoost's are, has its SHAP values worked out beforehand for
// every pattern of their results. Test i + 1 gives bit i of the pattern, which is set for the
// right.
struct TableTree {
  std::vector<RowTest> tests;
  std::vector<uint32_t> slots;  // One for each of its players.
  std::vector<float> values;    // By pattern, and then by player.
};

// A run of one forest's trees. They add to slots in float32, and each slot gets so few additions
// that no accuracy is lost. The slots are then added to the totals in float64.
struct Bundle {
  struct Payout {
    uint32_t slot, total;
    double weight;
  };

  bool has_wide_keys = false;  // They are those of float64, and not of float32.
  Lists<int64_t> cut_lists;
  std::vector<SoftTree> soft_trees;
  std::vector<TableTree> table_trees;
  size_t slots = 0;
  std::vector<Payout> payouts;
};

// All that one explained output needs. There is a total for each column that can get credit.
struct OutputPlan {
  std::vector<Bundle> bundles = {};
  // Its values are those of the output before it, negated. It then has no bundles.
  bool mirrors_previous = false;
  double expected_value = 0;
  size_t bytes = 0;
  // Of any one tree or bundle. These size the kernels' working memory.
  size_t most_tests = 0, most_slots = 0, most_depth = 0, most_points = 0;
};

// What the plans of all outputs share.
struct PlanColumns {
  std::vector<Column<float>> narrow_keys;
  std::vector<Column<double>> wide_keys;
  std::vector<uint32_t> credited;  // The input column of each total, in increasing order.
};

}  // namespace ortboost::trees
