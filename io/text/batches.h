#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "io/read_ahead.h"
#include "io/text/table.h"

namespace plait::io {

struct TextBatching {
  int64_t batch_size;
  /// Whether an epoch starts after the rows that filled up the last one.
  bool round_batch;
  int64_t num_parts;
  int64_t part_index;
  /// How many batches to make ahead.
  int depth;
};

/// Batches from the same rows of several tables, numbered on through the epochs. One that passes
/// the last row is filled up from the first.
class TextBatches {
 public:
  using Tables = std::vector<std::shared_ptr<Table>>;

  /// From now on nothing else may read the tables.
  TextBatches(Tables tables, const TextBatching& batching);

  /// The number of rows in this part.
  int64_t size() const { return size_; }
  /// The row of this part that a batch starts with.
  int64_t StartOf(int64_t number) const;
  /// The arrays of each table in turn, without waiting for their values.
  std::vector<NDArray> Take(int64_t number) { return ahead_.Take(number); }

 private:
  class Job;

  const Tables tables_;
  const TextBatching batching_;
  /// The row of the tables that this part starts with.
  const int64_t first_;
  const int64_t size_;
  ReadAhead ahead_;
};

}  // namespace plait::io
