#include "operator/random/alias_table.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace plait::op {
namespace {

std::vector<double> Normalize(std::vector<double> weights, const char* what) {
  PLAIT_CHECK(weights.size() <= std::numeric_limits<int32_t>::max(), what, " has ", weights.size(),
              " classes, more than int32 can number");
  double largest = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    PLAIT_CHECK(weights[i] >= 0 && std::isfinite(weights[i]), what,
                " must be finite and not negative, but class ", i, " has ", weights[i]);
    largest = std::max(largest, weights[i]);
  }
  PLAIT_CHECK(largest > 0, what, " must be positive for at least one class");
  for (double& weight : weights) weight /= largest;  // Then the sum cannot overflow.
  const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= sum;
  return weights;
}

}  // namespace

// Each cell that its own class leaves short is filled from a class with too much, which may then be
// short in turn. What rounding leaves of a last short cell goes to the likeliest class, so that one
// of weight 0 is never drawn.
AliasTable::AliasTable(std::vector<double> weights, const char* what)
    : chances(Normalize(std::move(weights), what)), thresholds(chances.size()) {
  const auto likeliest = std::max_element(chances.begin(), chances.end()) - chances.begin();
  alternatives.assign(chances.size(), static_cast<int32_t>(likeliest));
  std::vector<int32_t> wanting;
  std::vector<int32_t> ample;
  for (int32_t id = 0; id < size(); ++id) {
    thresholds[id] = chances[id] * static_cast<double>(size());
    (thresholds[id] < 1 ? wanting : ample).push_back(id);
  }
  for (const int32_t giver : ample) {
    while (thresholds[giver] >= 1 && !wanting.empty()) {
      alternatives[wanting.back()] = giver;
      thresholds[giver] = (thresholds[giver] + thresholds[wanting.back()]) - 1;
      wanting.pop_back();
    }
    if (thresholds[giver] < 1) wanting.push_back(giver);
    thresholds[giver] = std::min(thresholds[giver], 1.0);
  }
}

}  // namespace plait::op
