#include "io/epochs.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "io/augment/draws.h"

namespace plait::io {

Epochs::Epochs(int64_t records, const Options& options) : options_(options) {
  const int64_t parts = options.num_parts;
  const int64_t part = options.part_index;
  PLAIT_CHECK(options.batch_size > 0, "batch_size must be positive, got ", options.batch_size);
  PLAIT_CHECK(0 <= part && part < parts, "part_index must be from 0 to num_parts - 1, got ", part,
              " with num_parts = ", parts);
  PLAIT_CHECK(records >= parts, "there are ", records, " records, which is too few for ", parts,
              " parts");
  first_ = records * part / parts;
  count_ = records * (part + 1) / parts - first_;
  batches_ = CeilDiv(options.round_batch ? CeilDiv(records, parts) : count_, options.batch_size);
}

int64_t Epochs::Record(int64_t batch, int64_t row) const {
  const int64_t place = (batch % batches_ * batch_size() + row) % count_;
  return first_ + (options_.shuffle ? Shuffled(place, EpochOf(batch)) : place);
}

int64_t Epochs::Pad(int64_t batch) const {
  return std::max<int64_t>((batch % batches_ + 1) * batch_size() - count_, 0);
}

// A Feistel network permutes the numbers of an even count of bits. Following it until it comes back
// into the part permutes the part.
int64_t Epochs::Shuffled(int64_t place, int64_t epoch) const {
  constexpr int kRounds = 8;
  int half = 4;  // Narrower halves mix badly.
  while (int64_t{1} << (2 * half) < count_) ++half;
  const int64_t mask = (int64_t{1} << half) - 1;
  do {
    int64_t high = place >> half;
    int64_t low = place & mask;
    for (int round = 0; round < kRounds; ++round) {
      high ^= Draws({options_.seed, first_, epoch, round, low}).Integer(0, mask);
      std::swap(high, low);
    }
    place = high << half | low;
  } while (place >= count_);
  return place;
}

}  // namespace plait::io
