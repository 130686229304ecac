#pragma once

// The order in which the greedy operators take their candidates.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

namespace plait::op::vision {

template <typename T>
struct Candidate {
  /// NaN comes last, since sorting needs every two scores to compare.
  Candidate(T value, int64_t place)
      : score(std::isnan(value) ? -std::numeric_limits<T>::infinity() : value), index(place) {}

  /// Whether this comes first: it has the higher score, or else the lower index.
  bool operator<(const Candidate& b) const {
    return score != b.score ? score > b.score : index < b.index;
  }

  T score;
  int64_t index;
};

template <typename T>
using Candidates = std::vector<Candidate<T>>;

/// Keeps the best `limit`, or all if that is not positive, and puts them in order.
template <typename T>
void Rank(Candidates<T>& candidates, int64_t limit) {
  if (limit > 0 && limit < static_cast<int64_t>(candidates.size())) {
    std::nth_element(candidates.begin(), candidates.begin() + limit, candidates.end());
    candidates.erase(candidates.begin() + limit, candidates.end());
  }
  std::sort(candidates.begin(), candidates.end());
}

}  // namespace plait::op::vision
