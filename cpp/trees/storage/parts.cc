#include "trees/storage/parts.h"

#include "core/error.h"
#include "core/platform.h"

namespace ortboost::trees {
namespace {

constexpr uint8_t kMissingIsTrue = 8;  // Added to a split's mode.

// A reference is stored odd for a leaf, and even for a split.
uint64_t StoredRef(NodeRef node) { return IsLeaf(node) ? 2 * LeafIndex(node) + 1 : 2 * node; }

NodeRef LoadedRef(uint64_t stored) {
  Require(stored / 2 < kMaxNodes, "the stored forest refers to node ", stored / 2);
  return NodeRef(stored / 2) ^ -NodeRef(stored % 2);  // LeafRef, with no branch to mispredict.
}

uint32_t HashBits(int32_t hash) { return uint32_t(hash); }

bool ReadFlag(ByteReader& in) { return in.Field<uint8_t>() != 0; }

void ReadSplits(ByteReader& in, Forest& forest) {
  const StoredArray features = in.Integers("splits");
  const size_t count = features.size;
  const StoredArray tests = in.Integers("tests", count), thresholds = in.Reals("thresholds", count);
  const StoredArray if_true = in.Integers("true children", count);
  const StoredArray if_false = in.Integers("false children", count);
  ReserveLarge(forest.splits, count);
  uint32_t sets = 0;
  for (size_t i = 0; i < count; ++i) {
    const uint64_t test = tests[i];
    Require(test < 2 * kMissingIsTrue, "split ", i, " has the unknown test ", test);
    Split split{{thresholds.Real(i)},   features.Index(i),           LoadedRef(if_true[i]),
                LoadedRef(if_false[i]), Mode(test % kMissingIsTrue), test >= kMissingIsTrue};
    if (UsesSet(split.mode)) split.set = SetIndex(sets++);
    forest.splits.push_back(split);
  }
}

}  // namespace

void WriteTrees(const Forest& forest, ByteWriter& out) {
  out.Integers(forest.roots, StoredRef);
  out.Integers(forest.splits, &Split::feature);
  out.Integers(forest.splits, [](const Split& split) {
    return uint8_t(split.mode) + (split.missing_is_true ? kMissingIsTrue : 0);
  });
  out.Reals(forest.splits,
            [](const Split& split) { return UsesSet(split.mode) ? 0 : split.threshold; });
  out.Integers(forest.splits, [](const Split& split) { return StoredRef(split.if_true); });
  out.Integers(forest.splits, [](const Split& split) { return StoredRef(split.if_false); });

  Lists<double> sets;  // In the order of their splits, so that no index need be stored.
  for (const Split& split : forest.splits) {
    if (UsesSet(split.mode)) sets.Append(forest.SetOf(split));
  }
  out.Lengths(sets);
  out.Reals(sets.items);
  out.Lengths(forest.leaves);
  out.Integers(forest.leaves.items, &Vote::output);
  out.Reals(forest.leaves.items, &Vote::weight);
}

void ReadTrees(ByteReader& in, Forest& forest) {
  const StoredArray roots = in.Integers("trees");
  for (size_t i = 0; i < roots.size; ++i) forest.roots.push_back(LoadedRef(roots[i]));
  ReadSplits(in, forest);
  forest.sets.bounds = in.Bounds("sets");
  forest.sets.items = in.Reals("members", forest.sets.bounds.back()).ToReals();
  forest.leaves.bounds = in.Bounds("leaves");
  const StoredArray outputs = in.Integers("votes", forest.leaves.bounds.back());
  const StoredArray weights = in.Reals("weights", outputs.size);
  ReserveLarge(forest.leaves.items, outputs.size);
  for (size_t i = 0; i < outputs.size; ++i) {
    forest.leaves.items.push_back({outputs.Index(i), weights.Real(i)});
  }
}

void Write(const Forest& forest, ByteWriter& out) {
  out.Field(forest.precisions.input);
  out.Field(forest.precisions.thresholds);
  out.Field(forest.precisions.sums);
  out.Field(forest.aggregate);
  out.Field(forest.outputs);
  out.Reals(forest.start_values);
  WriteTrees(forest, out);
}

void Read(ByteReader& in, Forest& forest) {
  forest.precisions.input = in.Field<Precision>();
  forest.precisions.thresholds = in.Field<Precision>();
  forest.precisions.sums = in.Field<Precision>();
  forest.aggregate = in.Field<Aggregate>();
  forest.outputs = in.Field<uint32_t>();
  forest.start_values = in.Reals("start values").ToReals();
  ReadTrees(in, forest);
}

void Write(const LinearLeaves& linear, ByteWriter& out) {
  out.Reals(linear.fallbacks);
  out.Lengths(linear.terms);
  out.Integers(linear.terms.items, &LinearLeaves::Term::feature);
  out.Reals(linear.terms.items, &LinearLeaves::Term::coefficient);
}

void Read(ByteReader& in, LinearLeaves& linear) {
  linear.fallbacks = in.Reals("fallbacks").ToReals();
  linear.terms.bounds = in.Bounds("linear leaves", linear.fallbacks.size());
  const StoredArray features = in.Integers("terms", linear.terms.bounds.back());
  const StoredArray coefficients = in.Reals("coefficients", features.size);
  linear.terms.items.resize(features.size);
  for (size_t i = 0; i < features.size; ++i) {
    linear.terms.items[i] = {features.Index(i), coefficients.Real(i)};
  }
}

void Write(const Covers& covers, ByteWriter& out) {
  out.Integers(covers.splits, &Covers::OfSplit::player);
  out.Reals(covers.splits, &Covers::OfSplit::true_share);
  out.Reals(covers.splits, &Covers::OfSplit::false_share);
  out.Lengths(covers.player_columns);
  out.Integers(covers.player_columns.items);
}

void Read(ByteReader& in, Covers& covers) {
  const StoredArray players = in.Integers("players of splits");
  const StoredArray if_true = in.Reals("true covers", players.size);
  const StoredArray if_false = in.Reals("false covers", players.size);
  covers.splits.resize(players.size);
  for (size_t i = 0; i < players.size; ++i) {
    covers.splits[i] = {float(if_true.Real(i)), float(if_false.Real(i)), players.Index(i)};
  }
  Lists<uint32_t>& columns = covers.player_columns;
  columns.bounds = in.Bounds("players");
  columns.items = in.Integers("columns of players", columns.bounds.back()).ToIntegers<uint32_t>();
}

void Write(const LeafNumbers& numbers, ByteWriter& out) {
  out.Integers(numbers.roots);
  out.Integers(numbers.splits, &LeafNumbers::OfSplit::if_true);
  out.Integers(numbers.splits, &LeafNumbers::OfSplit::if_false);
}

void Read(ByteReader& in, LeafNumbers& numbers) {
  numbers.roots = in.Integers("numbers of roots").ToIntegers<uint32_t>();
  const StoredArray if_true = in.Integers("numbers of true leaves");
  const StoredArray if_false = in.Integers("numbers of false leaves", if_true.size);
  numbers.splits.resize(if_true.size);
  for (size_t i = 0; i < if_true.size; ++i) {
    numbers.splits[i] = {if_true.Index(i), if_false.Index(i)};
  }
}

void Write(const std::vector<InputColumn>& columns, ByteWriter& out) {
  std::vector<std::string> names;
  names.reserve(columns.size());
  for (const InputColumn& column : columns) names.push_back(column.name);
  out.Texts(names);
  out.Integers(columns, &InputColumn::kind);
  out.Integers(columns, &InputColumn::refuses_missing);
  out.Integers(columns, &InputColumn::on_unknown);
  out.Integers(columns, &InputColumn::matrix_holds_codes);
  for (const InputColumn& column : columns) {
    if (column.kind == ColumnKind::kTextCategory) out.Texts(column.texts);
    if (column.kind == ColumnKind::kNumberCategory) out.Reals(column.numbers);
    if (column.kind == ColumnKind::kHashedCategory) out.Integers(column.hashes, HashBits);
  }
}

void Read(ByteReader& in, std::vector<InputColumn>& columns) {
  std::vector<std::string> names = in.Texts("names of columns");
  const size_t count = names.size();
  const StoredArray kinds = in.Integers("kinds of columns", count);
  const StoredArray refuses_missing = in.Integers("rules for missing values", count);
  const StoredArray on_unknown = in.Integers("rules for unknown categories", count);
  const StoredArray holds_codes = in.Integers("rules for matrices", count);
  columns.resize(count);
  for (size_t i = 0; i < count; ++i) {
    InputColumn& column = columns[i];
    column = {std::move(names[i]), ColumnKind(kinds.Code(i)), refuses_missing[i] != 0,
              OnUnknown(on_unknown.Code(i)), holds_codes[i] != 0};
    if (column.kind == ColumnKind::kTextCategory) {
      column.texts = in.Texts("categories");
    } else if (column.kind == ColumnKind::kNumberCategory) {
      column.numbers = in.Reals("categories").ToReals();
    } else if (column.kind == ColumnKind::kHashedCategory) {
      column.hashes = in.Integers("categories").ToIntegers<int32_t>();
    }
  }
}

void Write(const Counter& counter, ByteWriter& out) {
  out.Integers(counter.categories);
  out.Integers(counter.number_tests, &Counter::NumberTest::column);
  out.Reals(counter.number_tests, &Counter::NumberTest::border);
  out.Integers(counter.number_tests, &Counter::NumberTest::missing_passes);
  out.Integers(counter.hash_tests, &Counter::HashTest::column);
  out.Integers(counter.hash_tests, [](const auto& test) { return HashBits(test.hash); });
  out.Integers(counter.keys);
  out.Field(counter.features);
  out.Integers(counter.ranks);
}

void Read(ByteReader& in, Counter& counter) {
  counter.categories = in.Integers("categories of a counter").ToIntegers<uint32_t>();
  const StoredArray numbers = in.Integers("tests of numbers");
  const StoredArray borders = in.Reals("borders", numbers.size);
  const StoredArray missing_passes = in.Integers("rules for missing values", numbers.size);
  for (size_t i = 0; i < numbers.size; ++i) {
    counter.number_tests.push_back(
        {numbers.Index(i), float(borders.Real(i)), missing_passes[i] != 0});
  }
  const StoredArray hashed = in.Integers("tests of hashes");
  const StoredArray hashes = in.Integers("hashes", hashed.size);
  for (size_t i = 0; i < hashed.size; ++i) {
    counter.hash_tests.push_back({hashed.Index(i), int32_t(hashes[i])});
  }
  counter.keys = in.Integers("keys").ToIntegers<uint64_t>();
  counter.features = in.Field<uint32_t>();
  counter.ranks = in.Integers("ranks").ToIntegers<uint16_t>();
}

void Write(const Head& head, ByteWriter& out) {
  out.Field(head.margin_steps);
  out.Field(head.explained_steps);
  out.Field(head.offsets_replace_start_values);
  out.Field(head.scores_are_vector);
  out.Field(head.label_type);
  out.Texts(head.class_names);
  for (const Step& step : head.steps) {
    out.Field(step.operation);
    out.Field(step.precision);
    out.Field(step.first);
    out.Field(step.count);
    out.Reals(step.numbers);
    out.Integers(step.integers);
  }
}

void Read(ByteReader& in, Head& head) {
  head.margin_steps = in.Field<uint32_t>();
  head.explained_steps = in.Field<uint32_t>();
  head.offsets_replace_start_values = ReadFlag(in);
  head.scores_are_vector = ReadFlag(in);
  head.label_type = in.Field<LabelType>();
  head.class_names = in.Texts("class names");
  while (!in.AtEnd()) {
    Step& step = head.steps.emplace_back();
    step.operation = in.Field<Operation>();
    step.precision = in.Field<Precision>();
    step.first = in.Field<uint32_t>();
    step.count = in.Field<uint32_t>();
    step.numbers = in.Reals("numbers of a step").ToReals();
    step.integers = in.Integers("integers of a step").ToIntegers<int64_t>();
  }
}

void Write(const std::map<std::string, std::string>& notes, ByteWriter& out) {
  std::vector<std::string> keys, values;
  for (const auto& [key, value] : notes) {
    keys.push_back(key);
    values.push_back(value);
  }
  out.Texts(keys);
  out.Texts(values);
}

void Read(ByteReader& in, std::map<std::string, std::string>& notes) {
  const std::vector<std::string> keys = in.Texts("keys of notes");
  const std::vector<std::string> values = in.Texts("notes", keys.size());
  for (size_t i = 0; i < keys.size(); ++i) notes[keys[i]] = values[i];
}

}  // namespace ortboost::trees
