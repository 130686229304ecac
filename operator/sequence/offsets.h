#pragma once

// Packed sequences: the rows of a batch lie one after another with no padding, and a vector of
// offsets says where each sequence starts.

#include <cstdint>
#include <vector>

#include "operator/kernel.h"

namespace plait::op {

/// The number of sequences that offsets of this shape stand for, which may be unknown. Fails,
/// calling them `what`, unless they can be a vector of at least one item.
int64_t CountSequences(const Shape& offsets, const char* what = "offsets");

/// Offsets that are known to be right, on the host.
class Offsets {
 public:
  /// Fails, naming the sequence, unless they start at 0, never fall and end at `rows`.
  Offsets(std::vector<int64_t> values, int64_t rows, const char* what = "offsets");
  /// The same for an input, of any dtype, of an operator that `ReadsOnHost`.
  Offsets(const KernelCall& k, const Tensor& input, int64_t rows, const char* what = "offsets");

  int64_t count() const { return static_cast<int64_t>(values_.size()) - 1; }
  int64_t rows() const { return values_.back(); }
  int64_t first(int64_t sequence) const { return values_[sequence]; }
  int64_t length(int64_t sequence) const { return values_[sequence + 1] - values_[sequence]; }
  const std::vector<int64_t>& values() const { return values_; }

  /// The sequence that holds a row.
  int64_t OwnerOf(int64_t row) const;
  /// The same for every row.
  std::vector<int64_t> Owners() const;

 private:
  std::vector<int64_t> values_;
};

/// The order in which a recurrence visits packed rows. Step t takes one row of each sequence that
/// is longer than t. The sequences go by falling length, so those that are live are always the
/// first.
struct StepSchedule {
  /// With `reverse`, each sequence is walked from its last row.
  StepSchedule(const Offsets& offsets, bool reverse);

  int64_t steps() const { return static_cast<int64_t>(starts.size()) - 1; }
  int64_t live(int64_t step) const { return starts[step + 1] - starts[step]; }

  /// The sequences by falling length, and ties by number.
  std::vector<int64_t> sequences;
  /// The packed rows, step after step.
  std::vector<int64_t> rows;
  /// Where in `rows` each step starts, and then the end.
  std::vector<int64_t> starts;
};

}  // namespace plait::op
