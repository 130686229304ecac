#include "base/shares.h"

#include <cstddef>

namespace plait {

Shares::Shares(int64_t count, int threads) : shares_(threads) {
  const auto cut = [&](int share) { return static_cast<int32_t>(count * share / threads); };
  for (int i = 0; i < threads; ++i) shares_[i].left = {cut(i), cut(i + 1)};
}

void Shares::Work(int own, FunctionRef<void(int64_t)> body) {
  std::atomic<Range>& left = shares_.at(own).left;
  do {
    for (Range range = left; range.first < range.last; range = left) {
      if (left.compare_exchange_weak(range, {range.first + 1, range.last})) body(range.first);
    }
  } while (Refill(own));
}

// It takes the later half of another share, so both threads go on forwards through memory.
bool Shares::Refill(int own) {
  for (size_t i = 1; i < shares_.size(); ++i) {
    std::atomic<Range>& other = shares_[(own + i) % shares_.size()].left;
    for (Range range = other; range.first < range.last;) {
      const int32_t middle = range.first + (range.last - range.first) / 2;
      if (!other.compare_exchange_weak(range, {range.first, middle})) continue;
      shares_[own].left = {middle, range.last};
      return true;
    }
  }
  return false;
}

}  // namespace plait
