// What every reader shares: turning nodes in a file's own order into a Forest's.
#pragma once

#include <functional>
#include <string>

#include "trees/model/forest.h"

namespace ortboost::trees {

// What a file calls the split with this index, such as "node 4 of tree 2".
using SplitNamer = std::function<std::string(size_t)>;

// Takes a forest whose splits are in any order, and whose sets of members are unsorted. It puts
// children before their parents, drops what no root reaches, and gives equal leaves one index.
// Unless the forest has covers or leaf numbers, it also folds chains of equality tests into sets.
//
// Throws for a cycle, and for a reference that leads nowhere. Returns the most splits on any path,
// as the file listed them.
size_t Arrange(Forest& forest, const SplitNamer& name);

}  // namespace ortboost::trees
