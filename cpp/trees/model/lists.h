#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace ortboost::trees {

// Many short lists in one array. The lists [a, b], [] and [c] are the items [a, b, c] with the
// bounds [0, 2, 2, 3].
template <class T>
struct Lists {
  std::vector<T> items;
  std::vector<uint32_t> bounds = {0};

  size_t size() const { return bounds.size() - 1; }
  std::span<const T> operator[](size_t i) const {
    return std::span(items).subspan(bounds[i], bounds[i + 1] - bounds[i]);
  }
  // Ends the list that has been growing at the back of `items`.
  void Close() { bounds.push_back(static_cast<uint32_t>(items.size())); }
  void Append(std::span<const T> list) {
    items.insert(items.end(), list.begin(), list.end());
    Close();
  }
};

}  // namespace ortboost::trees
