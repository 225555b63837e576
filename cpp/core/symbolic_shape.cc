#include "core/symbolic_shape.h"

#include "core/error.h"

namespace ortboost {
namespace {

Dimension Broadcast(const Dimension& a, const Dimension& b) {
  if (a == b || b.size == 1) return a;
  if (a.size == 1) return b;
  Require(!a.HasSize() || !b.HasSize(), "the sizes ", a.size, " and ", b.size, " do not broadcast");
  if (a.HasSize()) return a;
  // Either of two different names may turn out to be 1.
  return b.HasSize() ? b : Dimension{};
}

}  // namespace

SymbolicShape Broadcast(const SymbolicShape& a, const SymbolicShape& b) {
  if (a.size() < b.size()) return Broadcast(b, a);
  SymbolicShape result = a;
  const size_t extra = a.size() - b.size();
  for (size_t i = 0; i < b.size(); ++i) result[extra + i] = Broadcast(a[extra + i], b[i]);
  return result;
}

}  // namespace ortboost
