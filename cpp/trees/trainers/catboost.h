// CatBoost's two formats hold the same things, so both are first read into a CatboostModel.
#pragma once

#include <compare>
#include <string_view>

#include "trees/model/model.h"
#include "trees/trainers/options.h"

namespace ortboost::trees {

// Nothing in it has been checked. CatBoost numbers its features within each kind.
struct CatboostModel {
  struct Feature {
    uint32_t index, column;
    std::string name;
    // These two are only for numbers.
    std::vector<float> borders = {};
    bool missing_passes = false;
  };

  struct OneHot {
    uint32_t feature;
    std::vector<int32_t> hashes;
  };

  // What a row's key is made of. See Counter, which has columns in place of these features.
  struct Combination {
    std::vector<uint32_t> categories;
    std::vector<std::pair<uint32_t, float>> number_tests;
    std::vector<std::pair<uint32_t, int32_t>> hash_tests;

    auto operator<=>(const Combination&) const = default;
  };

  // In the order of CatBoost's own numbers for them.
  enum class Statistic : uint8_t {
    kBorders,
    kBuckets,
    kBinarizedTargetMeanValue,
    kFloatTargetMeanValue,
    kCounter,
    kFeatureFreq,
  };

  // What training counted for each key: a count for each class, a sum and a count, or one count.
  struct Table {
    static constexpr uint64_t kNoKey = UINT64_MAX;  // Marks a free slot of CatBoost's hash table.

    Combination combination;
    Statistic statistic;
    double counter_denominator;
    size_t width = 0;
    std::vector<uint64_t> keys = {};
    std::vector<double> counts = {};  // A row of `width` for each key.
  };

  // A target statistic, as a feature.
  struct Ctr {
    size_t table;
    uint32_t target_border;
    float prior_numerator, prior_denominator, shift, scale;
    std::vector<float> borders;
  };

  // A split of a tree that is not symmetric. A child is a leaf, or a later node.
  struct Node {
    uint32_t test;
    NodeRef left, right;
  };

  std::vector<Feature> numbers, categories;
  std::vector<OneHot> one_hots;
  std::vector<Table> tables;
  std::vector<Ctr> ctrs;

  // The tests are numbered: each border of each number, then each hash of each one-hot feature, and
  // then each border of each CTR. A row that passes a test goes right. A symmetric tree is a list
  // of tests, of which the first gives the lowest bit of the leaf's number.
  Lists<uint32_t> symmetric_trees;
  // Other trees lie one after another, as do their leaves.
  std::vector<NodeRef> roots;
  std::vector<Node> nodes;

  uint32_t outputs = 0;
  std::vector<double> leaf_values;   // A row of `outputs` for each leaf of each tree.
  std::vector<double> leaf_weights;  // One for each leaf, or none.
  double scale = 1;
  std::vector<double> biases;

  std::string loss, version;
  bool has_parameters = false;  // A sum of models has a loss, but none of these.
  double probability_threshold = 0.5;
  size_t class_count = 0;                // If the user gave it.
  std::optional<Classes> classes;        // Absent if it was not trained on classes.
  std::vector<double> class_of_outputs;  // There is no output for a class that training never saw.

  size_t file_bytes = 0;
};

CatboostModel ReadCatboostBinary(std::string_view bytes);
CatboostModel ReadCatboostJson(std::string_view text);

// Takes an entry of the metadata, which both formats have. Those that matter are mostly JSON.
void ReadCatboostInfo(std::string_view key, std::string_view text, CatboostModel& model);

ModelParts ConvertCatboost(const CatboostModel& model, const ReadOptions& options);

}  // namespace ortboost::trees
