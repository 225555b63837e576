// What every reader of a trainer's file is given, and how it says no.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/error.h"
#include "trees/model/head.h"

namespace ortboost::trees {

inline constexpr size_t kMaxFileBytes = size_t{1} << 31;
// A file can declare columns without listing them, and each takes about 120 bytes.
inline constexpr size_t kMaxFileColumns = size_t{1} << 22;

// The Python class that holds a model. It decides what `predict` returns.
enum class Wrapper : uint8_t {
  kAsFileSays,
  kBooster,  // XGBoost's and LightGBM's Booster, and the plain CatBoost.
  kClassifier,
  kRegressor,
};

// The labels of a classifier's classes, in the terms of Head.
struct Classes {
  LabelType type = LabelType::kInteger;
  std::vector<int64_t> labels;
  std::vector<std::string> names = {};
};

// What decides a model's answers, and is not in its file.
struct ReadOptions {
  Wrapper wrapper = Wrapper::kAsFileSays;
  std::optional<double> missing = {};  // XGBoost reads this value as it does NaN.
  // The columns that LightGBM's lists of categories belong to.
  std::optional<std::vector<std::string>> categories = {};
  std::optional<Classes> classes = {};  // Those of an LGBMClassifier.
};

// The file may be sound, but we cannot give its trainer's answers. A reader's other errors mean
// that the file is damaged.
class Refusal : public Error {
 public:
  using Error::Error;
};

template <class... Parts>
[[noreturn]] void Refuse(const Parts&... parts) {
  throw Refusal(Concatenate(parts...));
}

}  // namespace ortboost::trees
