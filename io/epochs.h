#pragma once

#include <cstdint>

namespace plait::io {

/// Which records make each batch of one part of a data set. It holds no list, at any size.
///
/// The parts are consecutive ranges whose sizes differ by at most one. Each epoch goes once through
/// the part, and fills its last batch by starting again.
class Epochs {
 public:
  struct Options {
    int64_t batch_size;
    int64_t num_parts;
    int64_t part_index;
    /// Whether every part has as many batches as the largest.
    bool round_batch;
    bool shuffle;
    int64_t seed;
  };

  Epochs(int64_t records, const Options& options);

  int64_t batch_size() const { return options_.batch_size; }
  int64_t batches() const { return batches_; }

  // Batches are numbered on through the epochs.

  int64_t EpochOf(int64_t batch) const { return batch / batches_; }
  /// The number, in the whole data set, of the record in a row of a batch.
  int64_t Record(int64_t batch, int64_t row) const;
  /// How many rows at the end of a batch are filler.
  int64_t Pad(int64_t batch) const;

 private:
  int64_t Shuffled(int64_t place, int64_t epoch) const;

  Options options_;
  int64_t first_;
  int64_t count_;
  int64_t batches_;
};

}  // namespace plait::io
