#include "symbolic/planned_kernel.h"

#include <unordered_map>

#include "engine/var_hash.h"

namespace plait {

TaskUses JoinUses(Span<const TaskUses> kernels) {
  enum Listed { kAsRead = 1, kAsWritten = 2, kAsState = 4 };
  std::unordered_map<Var, int, VarHash> listed;
  const auto add = [&](const auto& vars, auto& list, Listed as, int unless) {
    for (const Var var : vars) {
      if ((listed[var] & (as | unless)) != 0) continue;
      listed[var] |= as;
      list.push_back(var);
    }
  };
  TaskUses all;
  for (const TaskUses& kernel : kernels) {
    add(kernel.reads, all.reads, kAsRead, kAsWritten | kAsState);
    add(kernel.states, all.states, kAsState, kAsWritten);
    add(kernel.writes, all.writes, kAsWritten, 0);
  }
  return all;
}

}  // namespace plait
