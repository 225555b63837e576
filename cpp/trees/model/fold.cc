#include "trees/model/fold.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "core/error.h"

namespace ortboost::trees {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <class T>
void SortAndDropTwins(std::vector<T>& items) {
  std::ranges::sort(items);
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

// Any split, in one form. Its answer flips each time that a rising value passes one of the cuts.
struct Test {
  std::vector<double> cuts;
  bool starts_true, missing_is_true;

  size_t CountCutsBelow(double value) const {
    return std::ranges::lower_bound(cuts, value) - cuts.begin();
  }
  bool Holds(double value) const {
    return std::isnan(value) ? missing_is_true : starts_true != (CountCutsBelow(value) % 2 == 1);
  }
  // Two flips at one place cancel.
  void FlipAbove(double cut) {
    if (!cuts.empty() && cuts.back() == cut) return cuts.pop_back();
    if (cut < kInfinity) cuts.push_back(cut);
  }
  void FlipFrom(double number) {
    if (number > -kInfinity) return FlipAbove(std::nextafter(number, -kInfinity));
    starts_true = !starts_true;
  }
};

Test TestOf(const Forest& forest, const Split& split) {
  using enum Mode;
  const Mode mode = split.mode;
  Test test{.cuts = {},
            .starts_true = mode == kLeq || mode == kLt || mode == kNeq,
            .missing_is_true = split.missing_is_true || mode == kNeq};
  for (const double operand : forest.OperandsOf(split)) {
    if (std::isnan(operand)) return {{}, mode == kNeq, test.missing_is_true};
    const bool isolates = mode == kEq || mode == kNeq || mode == kMember;
    const bool is_strict = mode == kLt || mode == kGte;
    if (isolates || is_strict) test.FlipFrom(operand);
    if (!is_strict) test.FlipAbove(operand);
  }
  return test;
}

// Puts tests of a function's value to its argument.
class Preimages {
 public:
  explicit Preimages(const StepFunction& function) : function_(function) {
    const std::vector<double>& bounds = function.bounds;
    const auto out_of_order = [](double a, double b) { return !(a < b); };
    Require(function.values.size() == bounds.size() + 1 &&
                std::ranges::adjacent_find(bounds, out_of_order) == bounds.end(),
            "a folded function needs increasing bounds, and one value more than it has bounds");
    FindTurns();
  }

  // If `rounds` is set, the argument is known to be a float32.
  Test Of(const Test& test, bool rounds) const {
    Test result{{}, test.Holds(function_.values[0]), test.Holds(function_.if_missing)};
    const auto flip_after = [&](size_t piece) {
      const double bound = function_.bounds[piece];
      result.FlipAbove(rounds ? RoundDown<float>(bound) : bound);
    };
    for (size_t i = 1; i < turns_.size(); ++i)
      FindFlips(test, turns_[i - 1], turns_[i], flip_after);
    return result;
  }

 private:
  // From one turn to the next, the values only rise or only fall, or else the two are neighbours.
  void FindTurns() {
    const std::vector<double>& values = function_.values;
    for (size_t first = 0; first + 1 < values.size(); first = turns_.back()) {
      const auto end_of_run = [&](auto keeps_direction) {
        size_t last = first;
        while (last + 1 < values.size() && keeps_direction(values[last], values[last + 1])) ++last;
        return last;
      };
      turns_.push_back(
          std::max({first + 1, end_of_run(std::less_equal()), end_of_run(std::greater_equal())}));
    }
  }

  // Reports, in order, each piece from `first` up to `last` whose answer is not that of the next.
  // No turn lies between the two, so the search can skip any stretch whose ends share their cuts.
  template <class Report>
  void FindFlips(const Test& test, size_t first, size_t last, Report report) const {
    const double first_value = function_.values[first], last_value = function_.values[last];
    if (last == first + 1) {
      if (test.Holds(first_value) != test.Holds(last_value)) report(first);
    } else if (test.CountCutsBelow(first_value) != test.CountCutsBelow(last_value)) {
      const size_t middle = (first + last) / 2;
      FindFlips(test, first, middle, report);
      FindFlips(test, middle, last, report);
    }
  }

  const StepFunction& function_;
  std::vector<size_t> turns_ = {0};
};

// The codes for which the test gives `answer`, unless there are more of them than it has cuts.
std::optional<std::vector<double>> FewCodes(const Test& test, bool answer, uint32_t codes) {
  std::vector<double> members;
  for (size_t range = test.starts_true == answer ? 0 : 1; range <= test.cuts.size(); range += 2) {
    const auto first = range == 0 ? 0 : int64_t(test.cuts[range - 1]) + 1;
    const auto last = range == test.cuts.size() ? int64_t{codes} - 1 : int64_t(test.cuts[range]);
    for (int64_t code = first; code <= last; ++code) {
      if (members.size() == test.cuts.size()) return std::nullopt;
      members.push_back(double(code));
    }
  }
  return members;
}

// The numbers for which the test's answer is not its first, if each of those stands alone.
std::optional<std::vector<double>> LoneNumbers(const Test& test, bool rounds) {
  if (test.cuts.size() % 2 == 1) return std::nullopt;
  std::vector<double> members;
  for (size_t i = 0; i < test.cuts.size(); i += 2) {
    const double below = test.cuts[i], number = test.cuts[i + 1];
    const double next =
        rounds ? std::nextafter(float(below), float(kInfinity)) : std::nextafter(below, kInfinity);
    if (next != number) return std::nullopt;
    members.push_back(number);
  }
  return members;
}

// A test in the simplest mode that can hold it.
struct Spelling {
  Mode mode;
  std::vector<double> operands;
  bool is_negated = false;  // The mode holds where the test does not.
};

Spelling Spell(const Test& test, uint32_t codes, bool rounds) {
  if (test.cuts.size() <= 1) {
    // A split that no number takes one way may still part the missing values, and SHAP needs it.
    return {test.starts_true ? Mode::kLeq : Mode::kGt,
            {test.cuts.empty() ? kInfinity : test.cuts[0]}};
  }
  bool answer = !test.starts_true;
  auto members = codes ? FewCodes(test, answer, codes) : LoneNumbers(test, rounds);
  if (codes && !members) {
    answer = !answer;
    members = FewCodes(test, answer, codes);
  }
  if (!members) return {Mode::kRanges, test.cuts, test.starts_true};
  return {members->size() == 1 ? Mode::kEq : Mode::kMember, *std::move(members), !answer};
}

void SwapChildren(Forest& forest, size_t index) {
  Split& split = forest.splits[index];
  std::swap(split.if_true, split.if_false);
  split.missing_is_true = !split.missing_is_true;
  if (!forest.covers.empty()) {
    std::swap(forest.covers.splits[index].true_share, forest.covers.splits[index].false_share);
  }
  if (!forest.leaf_numbers.empty()) {
    LeafNumbers::OfSplit& numbers = forest.leaf_numbers.splits[index];
    std::swap(numbers.if_true, numbers.if_false);
  }
}

void MovePlayers(Covers& covers, std::span<const Source> sources) {
  for (uint32_t& column : covers.player_columns.items) {
    Require(column < sources.size(), "a player names column ", column, " of ", sources.size());
    const std::optional<uint32_t> input = sources[column].column;
    if (!input) {
      covers = {};
      return;
    }
    column = *input;
  }
}

}  // namespace

std::map<uint32_t, std::vector<double>> CutsOf(const Forest& forest) {
  std::map<uint32_t, std::vector<double>> by_feature;
  for (const Split& split : forest.splits) {
    const Test test = TestOf(forest, split);
    std::vector<double>& cuts = by_feature[split.feature];
    cuts.insert(cuts.end(), test.cuts.begin(), test.cuts.end());
  }
  for (auto& [feature, cuts] : by_feature) SortAndDropTwins(cuts);
  return by_feature;
}

std::vector<uint32_t> TermFeaturesOf(const Forest& forest) {
  std::vector<uint32_t> features(forest.linear.terms.items.size());
  std::ranges::transform(forest.linear.terms.items, features.begin(), &LinearLeaves::Term::feature);
  SortAndDropTwins(features);
  return features;
}

Forest Fold(const Forest& forest, std::span<const Source> sources, Precision input) {
  Require(CountFeatures(forest) <= sources.size(), "the trees read ", CountFeatures(forest),
          " features, but the preprocessing gives ", sources.size());
  std::vector<std::optional<Preimages>> preimages(sources.size());
  for (size_t feature = 0; feature < sources.size(); ++feature) {
    if (const auto& function = sources[feature].function) preimages[feature].emplace(*function);
  }

  Forest folded = forest;
  folded.sets = {};
  folded.precisions.input = input;
  folded.precisions.thresholds = Precision::kFloat64;
  const bool rounds = input == Precision::kFloat32;
  for (size_t i = 0; i < forest.splits.size(); ++i) {
    const Split& original = forest.splits[i];
    const Source& source = sources[original.feature];
    Split& split = folded.splits[i];
    split.feature = source.split_feature;
    const std::optional<Preimages>& preimage = preimages[original.feature];
    if (!preimage) {
      if (UsesSet(split.mode)) split.set = folded.AddSet(forest.SetOf(original));
      continue;
    }
    const Test test = preimage->Of(TestOf(forest, original), rounds);
    const Spelling spelling = Spell(test, source.codes, rounds);
    split.mode = spelling.mode;
    split.missing_is_true = test.missing_is_true;
    if (UsesSet(split.mode)) {
      split.set = folded.AddSet(spelling.operands);
    } else {
      split.threshold = spelling.operands[0];
    }
    if (spelling.is_negated) SwapChildren(folded, i);
    Require(folded.sets.items.size() <= kMaxNodes, "the folded splits list over ", kMaxNodes,
            " numbers");
  }
  for (LinearLeaves::Term& term : folded.linear.terms.items) {
    term.feature = sources[term.feature].term_feature;
  }
  MovePlayers(folded.covers, sources);

  // With ONNX's sums, float64 thresholds would call for a float64 input.
  const auto is_narrow = [&](const Split& split) {
    return std::ranges::all_of(folded.OperandsOf(split), IsFloat32);
  };
  if (!forest.NeedsFloat64Input() && std::ranges::all_of(folded.splits, is_narrow)) {
    folded.precisions.thresholds = Precision::kFloat32;
  }
  return folded;
}

Counter MoveCounter(Counter counter, const std::vector<uint32_t>& columns) {
  const auto move = [&](uint32_t& column) {
    Require(column < columns.size(), "a counter reads column ", column, " of ", columns.size());
    column = columns[column];
  };
  std::ranges::for_each(counter.categories, move);
  std::ranges::for_each(counter.number_tests, move, &Counter::NumberTest::column);
  std::ranges::for_each(counter.hash_tests, move, &Counter::HashTest::column);
  return counter;
}

}  // namespace ortboost::trees
