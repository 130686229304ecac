#include "symbolic/streaming.h"

namespace plait {

bool TakesPackedData(const Symbol& symbol) {
  for (const auto& node : symbol.Nodes()) {
    if (node->is_variable()) continue;
    for (const std::string& input : node->operation->InputNames()) {
      if (input.find("offsets") != std::string::npos) return true;
    }
  }
  return false;
}

}  // namespace plait
