#include "trees/explain/planner.h"

#include <unordered_map>

#include "trees/explain/kernels.h"

namespace ortboost::trees {
namespace {

// Reaches and values shrink along a deep path, and CPUs are slow on denormal numbers. So both start
// near 2^50, which keeps their product far below float32's largest.
constexpr int kHeadroomBits = 50;

// With these, a bundle's slots stay in the first-level cache, and lose less than float32's last
// three bits.
constexpr size_t kSlotsPerBundle = 96, kAdditionsPerSlot = 256;

// A table for 10 tests takes about a millisecond to fill.
constexpr size_t kMostTableTests = 10;

template <class T>
size_t BytesOf(const std::vector<T>& items) {
  return items.size() * sizeof(T);
}

size_t KeyIndexOf(const Split& split) {
  return 2 * split.feature + (PrefersHighNan(split) ? 1 : 0);
}

// What every leaf's two votes sum to, as the shares of a classifier's two classes do. One output's
// SHAP values are then the negatives of the other's.
std::optional<double> FindCommonSum(const Forest& forest) {
  if (forest.outputs != 2 || !std::ranges::all_of(forest.covers.splits, SharesAreWhole)) return {};
  std::optional<double> common;
  for (size_t leaf = 0; leaf < forest.leaves.size(); ++leaf) {
    double sum = 0;
    for (const Vote& vote : forest.leaves[leaf]) sum += vote.weight;
    if (!common) common = sum;
    if (std::abs(sum - *common) > 1e-14 * std::abs(sum)) return {};
  }
  return common;
}

// A soft tree whose slots are still its players.
struct Draft {
  SoftTree tree;
  Lists<int64_t> cut_lists;

  bool AreSame(const RowTest& a, const RowTest& b) const {
    if (a.column != b.column || a.has_list != b.has_list) return false;
    return a.has_list ? std::ranges::equal(cut_lists[a.cut], cut_lists[b.cut]) : a.cut == b.cut;
  }
};

// The position of an item in a short list, to which it is added if it is new.
template <class T, class Same = std::equal_to<>>
uint32_t FindOrAdd(std::vector<T>& items, const T& item, Same same = {}) {
  const auto found = std::ranges::find_if(items, [&](const T& other) { return same(item, other); });
  if (found != items.end()) return uint32_t(found - items.begin());
  items.push_back(item);
  return uint32_t(items.size() - 1);
}

void OrderByLevel(SoftTree& tree) {
  std::vector<uint32_t>& order = tree.by_level;
  order.reserve(tree.nodes.size() - 1);
  order.push_back(SoftTree::kRoot);
  for (size_t i = 0; i < order.size(); ++i) {
    for (const uint32_t child : {tree.nodes[order[i]].first, tree.nodes[order[i]].second}) {
      if (child != SoftNode::kLeaf) order.push_back(child);
    }
  }
  const auto has_child = [&](uint32_t node) { return !tree.nodes[node].IsTwig(); };
  tree.first_twig = std::stable_partition(order.begin(), order.end(), has_child) - order.begin();
}

// Gives nothing for a tree that would gain little from a table, or whose table would dwarf it.
std::optional<TableTree> Tabulate(const Draft& draft) {
  const size_t nodes = draft.tree.nodes.size();
  std::vector<RowTest> tests;
  std::vector<uint32_t> bit_of_node(nodes);
  for (size_t i = SoftTree::kRoot; i < nodes; ++i) {
    bit_of_node[i] = FindOrAdd(tests, draft.tree.tests[i], [&](const RowTest& a, const RowTest& b) {
      return draft.AreSame(a, b);
    });
    if (tests.size() > kMostTableTests) return {};
  }
  const size_t patterns = size_t{1} << tests.size();
  if (nodes < 2 * tests.size() || patterns > 16 * nodes) return {};

  TableTree table{{RowTest{}}, {}, {}};
  for (RowTest test : tests) {
    test.guard = 0;
    table.tests.push_back(test);
  }
  SoftTree tree = draft.tree;
  for (SoftNode& node : std::span(tree.nodes).subspan(SoftTree::kRoot)) {
    node.slot = FindOrAdd(table.slots, node.slot);
  }
  table.values.reserve(patterns * table.slots.size());

  // Each pattern goes through the kernel as a row.
  std::vector<RowMask> masks(2 * nodes, kAllRows);
  for (size_t first = 0; first < patterns; first += kBlockRows) {
    std::array<RowMask, kMostTableTests> go_right{};
    for (size_t row = 0; row < kBlockRows; ++row) {
      for (size_t bit = 0; bit < tests.size(); ++bit)
        go_right[bit] |= ((first + row) >> bit & 1) << row;
    }
    for (size_t i = SoftTree::kRoot; i < nodes; ++i) {
      SetMasks(i, tree.tests[i], go_right[bit_of_node[i]], masks.data());
    }
    // A folded test may stand for several players, so they are not bounded by the tests.
    struct alignas(64) Slot {
      std::array<float, kBlockRows> rows;
    };
    std::vector<Slot> slots(table.slots.size());
    CreditBlock(tree, masks.data(), slots[0].rows.data());
    for (size_t row = 0; row < std::min(kBlockRows, patterns); ++row) {
      for (const Slot& slot : slots) table.values.push_back(slot.rows[row]);
    }
  }
  return table;
}

}  // namespace

// Adds the trees of one output of one forest to a plan.
class Planner::Packer {
 public:
  Packer(Planner& planner, const ExplainedSum::Term& term, OutputPlan& plan)
      : planner_(planner),
        forest_(planner.model_.forests()[term.forest]),
        is_wide_(forest_.ComparesInFloat64(planner.input_is_float64_)),
        narrow_cuts_(forest_),
        wide_cuts_(forest_),
        plan_(plan) {
    std::frexp(planner.pruners_[term.forest].LargestVote(term.output), &exponent_);
    weight_ = std::ldexp(term.weight, exponent_ - 2 * kHeadroomBits);
  }

  void Add(const PrunedTree& pruned) {
    if (!bundle_ || bundle_->slots >= kSlotsPerBundle) {
      bundle_ = &plan_.bundles.emplace_back();
      bundle_->has_wide_keys = is_wide_;
      open_slots_.clear();
    }
    Draft draft = Soften(pruned);
    if (std::optional<TableTree> table = Tabulate(draft)) {
      for (uint32_t& slot : table->slots) slot = SlotFor(slot);
      Adopt(table->tests, draft);
      plan_.bytes += BytesOf(table->values);
      bundle_->table_trees.push_back(*std::move(table));
    } else {
      SoftTree& tree = draft.tree;
      for (SoftNode& node : std::span(tree.nodes).subspan(SoftTree::kRoot)) {
        node.slot = SlotFor(node.slot);
      }
      Adopt(tree.tests, draft);
      OrderByLevel(tree);
      plan_.bytes += BytesOf(tree.nodes) + BytesOf(tree.by_level);
      plan_.most_depth = std::max(plan_.most_depth, tree.depth);
      plan_.most_points = std::max(plan_.most_points, tree.quadrature->count);
      bundle_->soft_trees.push_back(std::move(tree));
    }
    plan_.most_slots = std::max(plan_.most_slots, bundle_->slots);
  }

 private:
  Draft Soften(const PrunedTree& pruned) {
    const size_t count = pruned.branches.size(), points = CountPoints(pruned.players);
    std::shared_ptr<const Quadrature>& quadrature = planner_.quadratures_[points];
    if (!quadrature)
      quadrature = std::make_shared<Quadrature>(points, std::ldexp(1, kHeadroomBits));
    Draft draft{};
    draft.tree.nodes.resize(count);
    draft.tree.tests.resize(count);
    draft.tree.depth = pruned.depth;
    draft.tree.quadrature = quadrature;

    first_is_left_.resize(count);
    for (size_t i = PrunedTree::kRoot; i < count; ++i) {
      const PrunedTree::Branch& branch = pruned.branches[i];
      RowTest& test = draft.tree.tests[i];
      const bool left_is_true = is_wide_ ? WriteTest(branch, wide_cuts_, test, draft.cut_lists)
                                         : WriteTest(branch, narrow_cuts_, test, draft.cut_lists);
      first_is_left_[i] = left_is_true == branch.first_is_true;
      SoftNode& node = draft.tree.nodes[i] = MakeNode(branch, first_is_left_[i], pruned.mean);
      if (branch.earlier == PrunedTree::kNone) continue;
      const auto& [first, second] = pruned.branches[branch.earlier].children;
      const bool is_under_first = second.branch == PrunedTree::kNone || i < second.branch;
      test.guard = 2 * branch.earlier + (is_under_first == first_is_left_[branch.earlier] ? 0 : 1);
      node.earlier_share = float(draft.tree.nodes[branch.earlier].earlier_share *
                                 (is_under_first ? first : second).share);
    }
    return draft;
  }

  // Returns whether the rows that go left are those for which the test is true.
  template <class Real>
  bool WriteTest(const PrunedTree::Branch& branch, CutMaker<Real>& maker, RowTest& test,
                 Lists<int64_t>& cut_lists) const {
    if (branch.is_gate) {
      test.cut = kHighestKey<Real>;
      return true;
    }
    Split split = forest_.splits[branch.split];
    split.if_true = 1;  // The true child may be the same leaf as the false one.
    split.if_false = 0;
    const CutTest<Real> cuts = maker.ToCuts(split, EndKey<Real>(PrefersHighNan(split)));
    test.column = planner_.key_columns_[is_wide_][KeyIndexOf(split)];
    test.has_list = cuts.cuts.size() > 1;
    test.cut = test.has_list ? int64_t(cut_lists.size()) : cuts.cuts[0];
    if (test.has_list) {
      cut_lists.items.insert(cut_lists.items.end(), cuts.cuts.begin(), cuts.cuts.end());
      cut_lists.Close();
    }
    return cuts.left == split.if_true;
  }

  SoftNode MakeNode(const PrunedTree::Branch& branch, bool first_is_left, double mean) const {
    // Only differences between leaves matter, and those keep the most digits around the mean.
    const auto value_of = [&](const PrunedTree::Child& child) {
      const bool is_leaf = child.branch == PrunedTree::kNone;
      return is_leaf ? std::ldexp(child.value - mean, kHeadroomBits - exponent_) : 0;
    };
    const auto& [first, second] = branch.children;
    double share = first.share, gap = value_of(first) - value_of(second), base = value_of(second);
    double first_pull = 1 - share, second_pull = -share;
    if (first.branch == PrunedTree::kNone && second.branch == PrunedTree::kNone) {
      first_pull *= gap;
      second_pull *= gap;
      base += share * gap;
      share = 0;
      gap = 1;
    }
    return {.first = first.branch,
            .second = second.branch,
            .share = float(share),
            .left_pull = float(first_is_left ? first_pull : second_pull),
            .right_pull = float(first_is_left ? second_pull : first_pull),
            .gap = float(gap),
            .base = float(base),
            .earlier_share = 1,
            .slot = forest_.covers.splits[branch.split].player};
  }

  // The slot that takes the player's next addition.
  uint32_t SlotFor(uint32_t player) {
    OpenSlot& open = open_slots_[player];
    if (open.room == 0) {
      open = {uint32_t(bundle_->slots++), kAdditionsPerSlot};
      const std::span<const uint32_t> columns = forest_.covers.player_columns[player];
      for (const uint32_t column : columns) {
        const size_t total = PositionOf<uint32_t>(planner_.columns_.credited, column);
        bundle_->payouts.push_back({open.slot, uint32_t(total), weight_ / double(columns.size())});
      }
      plan_.bytes += columns.size() * sizeof(Bundle::Payout);
    }
    --open.room;
    return open.slot;
  }

  // Moves the tests' lists of cuts to the bundle.
  void Adopt(std::vector<RowTest>& tests, const Draft& draft) {
    for (RowTest& test : tests) {
      if (!test.has_list) continue;
      bundle_->cut_lists.Append(draft.cut_lists[test.cut]);
      plan_.bytes += draft.cut_lists[test.cut].size_bytes();
      test.cut = int64_t(bundle_->cut_lists.size() - 1);
    }
    plan_.bytes += BytesOf(tests);
    plan_.most_tests = std::max(plan_.most_tests, tests.size());
  }

  struct OpenSlot {
    uint32_t slot, room;
  };

  Planner& planner_;
  const Forest& forest_;
  const bool is_wide_;
  CutMaker<float> narrow_cuts_;
  CutMaker<double> wide_cuts_;
  int exponent_ = 0;  // Of the largest vote.
  double weight_;     // Turns a slot into the output's units.
  OutputPlan& plan_;
  Bundle* bundle_ = nullptr;
  std::unordered_map<uint32_t, OpenSlot> open_slots_;  // By player.
  std::vector<bool> first_is_left_;
};

Planner::Planner(const Model& model, bool input_is_float64)
    : model_(model),
      input_is_float64_(input_is_float64),
      sums_(FindExplainedSums(model)),
      pruners_(model.forests().begin(), model.forests().end()) {
  FindColumns();
}

void Planner::FindColumns() {
  for (std::vector<uint32_t>& indices : key_columns_) indices.resize(2 * model_.feature_count());
  std::vector<bool> is_credited(model_.column_count());
  for (const Forest& forest : model_.forests()) {
    std::vector<uint32_t>& indices = key_columns_[forest.ComparesInFloat64(input_is_float64_)];
    std::vector<bool> plays(forest.covers.player_columns.size());
    for (size_t i = 0; i < forest.splits.size(); ++i) {
      indices[KeyIndexOf(forest.splits[i])] = 1;
      plays[forest.covers.splits[i].player] = true;
    }
    for (size_t player = 0; player < plays.size(); ++player) {
      if (!plays[player]) continue;
      for (const uint32_t column : forest.covers.player_columns[player]) is_credited[column] = true;
    }
  }
  for (uint32_t column = 0; column < is_credited.size(); ++column) {
    if (is_credited[column]) columns_.credited.push_back(column);
  }
  // Adjacent features stay adjacent, which FillTile converts fastest.
  const auto number = []<class Real>(std::span<uint32_t> indices, std::vector<Column<Real>>& keys) {
    for (const bool high_nan : {false, true}) {
      for (uint32_t feature = 0; feature < indices.size() / 2; ++feature) {
        uint32_t& index = indices[2 * feature + (high_nan ? 1 : 0)];
        if (index == 0) continue;
        index = uint32_t(keys.size());
        keys.push_back({feature, EndKey<Real>(high_nan)});
      }
    }
  };
  number(key_columns_[0], columns_.narrow_keys);
  number(key_columns_[1], columns_.wide_keys);
}

std::vector<OutputPlan> Planner::PlanPart(size_t first, size_t bytes) {
  std::vector<OutputPlan> plans;
  for (size_t output = first, used = 0; output < outputs() && (plans.empty() || used < bytes);) {
    const ExplainedSum& sum = sums_[output++];
    OutputPlan& plan = plans.emplace_back();
    double mean = 0;
    for (const ExplainedSum::Term& term : sum.terms) mean += term.weight * AddTerm(term, plan);
    plan.expected_value = sum.constant + mean;
    used += plan.bytes;
    if (const std::optional<double> both = FindMirroredSum(output)) {
      const double expected_value = sums_[output++].constant + (*both - mean);
      plans.push_back({.mirrors_previous = true, .expected_value = expected_value});
    }
  }
  return plans;
}

std::optional<double> Planner::FindMirroredSum(size_t output) const {
  if (output == outputs() || sums_[output].terms.size() != 1 ||
      sums_[output - 1].terms.size() != 1) {
    return {};
  }
  const ExplainedSum::Term &term = sums_[output].terms[0], &before = sums_[output - 1].terms[0];
  if (term.forest != before.forest || term.output == before.output ||
      term.weight != before.weight) {
    return {};
  }
  const Forest& forest = model_.forests()[term.forest];
  const std::optional<double> common = FindCommonSum(forest);
  if (!common) return {};
  return term.weight * *common * double(forest.roots.size());
}

double Planner::AddTerm(const ExplainedSum::Term& term, OutputPlan& plan) {
  Packer packer(*this, term, plan);
  double means = 0;
  pruners_[term.forest].ForEachTree(term.output, [&](const PrunedTree& tree) {
    means += tree.mean;
    if (tree.depth > 0) packer.Add(tree);
  });
  return means;
}

}  // namespace ortboost::trees
