#include "operator/sequence/offsets.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "operator/host_values.h"

namespace plait::op {

int64_t CountSequences(const Shape& offsets, const char* what) {
  if (!offsets.has_rank()) return Shape::kUnknown;
  PLAIT_CHECK(offsets.rank() == 1 && offsets[0] != 0, what,
              " must be a vector with one more item than there are sequences, got shape ", offsets);
  return offsets[0] == Shape::kUnknown ? Shape::kUnknown : offsets[0] - 1;
}

Offsets::Offsets(std::vector<int64_t> values, int64_t rows, const char* what)
    : values_(std::move(values)) {
  PLAIT_CHECK(!values_.empty(), what, " must have at least one item");
  PLAIT_CHECK(values_[0] == 0, what, " must start at 0, but sequence 0 starts at ", values_[0]);
  for (int64_t i = 0; i < count(); ++i) {
    PLAIT_CHECK(values_[i] <= values_[i + 1], what, " must not fall, but sequence ", i,
                " runs from ", values_[i], " back to ", values_[i + 1]);
    PLAIT_CHECK(values_[i + 1] <= rows, "by ", what, ", sequence ", i, " ends at ", values_[i + 1],
                ", but there are only ", rows, " rows");
  }
  PLAIT_CHECK(count() > 0 || rows == 0, what, " has no sequence, but there are ", rows, " rows");
  PLAIT_CHECK(values_.back() == rows, what, " must end at the number of rows, ", rows,
              ", but the last one, sequence ", count() - 1, ", ends at ", values_.back());
}

Offsets::Offsets(const KernelCall& k, const Tensor& input, int64_t rows, const char* what)
    : Offsets(ReadIntegers(k, input, what), rows, what) {}

int64_t Offsets::OwnerOf(int64_t row) const {
  return std::upper_bound(values_.begin(), values_.end(), row) - values_.begin() - 1;
}

std::vector<int64_t> Offsets::Owners() const {
  std::vector<int64_t> owners;
  owners.reserve(rows());
  for (int64_t i = 0; i < count(); ++i) owners.insert(owners.end(), length(i), i);
  return owners;
}

StepSchedule::StepSchedule(const Offsets& offsets, bool reverse)
    : sequences(offsets.count()), starts{0} {
  std::iota(sequences.begin(), sequences.end(), 0);
  std::stable_sort(sequences.begin(), sequences.end(),
                   [&](int64_t a, int64_t b) { return offsets.length(a) > offsets.length(b); });
  rows.reserve(offsets.rows());
  for (int64_t step = 0; starts.back() < offsets.rows(); ++step) {
    for (const int64_t sequence : sequences) {
      const int64_t length = offsets.length(sequence);
      if (length <= step) break;
      rows.push_back(offsets.first(sequence) + (reverse ? length - 1 - step : step));
    }
    starts.push_back(static_cast<int64_t>(rows.size()));
  }
}

}  // namespace plait::op
