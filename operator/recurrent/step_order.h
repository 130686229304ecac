#pragma once

// The order in which the layers of a stack hold rows and states: step after step, and in each step
// the longest sequence first.

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "operator/host_values.h"
#include "operator/primitives.h"
#include "operator/recurrent/stack.h"
#include "operator/sequence/offsets.h"

namespace plait::op::rnn {

inline Offsets OffsetsOfLengths(const KernelCall& k, const Tensor& lengths, int64_t steps) {
  std::vector<int64_t> offsets{0};
  for (const int64_t length : ReadIntegers(k, lengths, "sequence_length")) {
    PLAIT_CHECK(length >= 0 && length <= steps, "sequence ", offsets.size() - 1, " has length ",
                length, ", but the data has ", steps, " steps");
    offsets.push_back(offsets.back() + length);
  }
  const int64_t rows = offsets.back();
  return {std::move(offsets), rows};
}

/// Takes rows and states between the caller's order and that of the layers.
template <typename T>
class StepOrder {
 public:
  StepOrder(const StackPorts& ports, const KernelCall& k) : k_(k) {
    const Shape& data = k.in[0].shape;
    places_ = data.Product(0, data.rank() - 1);
    if (ports.offsets != StackPorts::kAbsent) {
      Adopt(StepSchedule(Offsets(k, k.in[ports.offsets], data[0]), /*reverse=*/false));
    } else if (ports.sequence_length != StackPorts::kAbsent) {
      StepSchedule schedule(OffsetsOfLengths(k, k.in[ports.sequence_length], data[0]),
                            /*reverse=*/false);
      for (int64_t t = 0; t < schedule.steps(); ++t) {
        for (int64_t i = 0; i < schedule.live(t); ++i) {
          schedule.rows[schedule.starts[t] + i] = t * data[1] + schedule.sequences[i];
        }
      }
      Adopt(std::move(schedule));
    } else {
      sequences_ = data[1];
      while (starts_.back() < places_) starts_.push_back(starts_.back() + sequences_);
    }
  }

  Span<const int64_t> starts() const { return starts_; }
  int64_t sequences() const { return sequences_; }
  int64_t rows() const { return starts_.back(); }
  /// Whether the caller's rows are in the layers' order as they lie.
  bool is_callers() const { return row_places_ == nullptr && rows() == places_; }

  const T* Gathered(const T* given, int64_t width) const {
    if (is_callers()) return given;
    T* const ordered = k_.Scratch<T>(rows() * width);
    RunPass<T>({k_}, {rows(), width},
               MoveRows<T>{{given, width}, row_places_, {ordered, width}, nullptr});
    return ordered;
  }

  /// Padding gets zeros.
  void Scatter(const T* ordered, int64_t width, T* to) const {
    if (to == nullptr || to == ordered) return;
    if (rows() < places_) Fill(k_, Matrix(to, places_, width), 0);
    RunPass<T>({k_}, {rows(), width},
               MoveRows<T>{{ordered, width}, nullptr, {to, width}, row_places_});
  }

  /// A copy of `count` states of each sequence. Null stands for zeros.
  T* GatherStates(const T* given, int64_t count, int64_t width) const {
    T* const ordered = k_.Scratch<T>(count * sequences_ * width);
    for (int64_t at = 0; at < count * sequences_ * width; at += sequences_ * width) {
      RunPass<T>({k_}, {sequences_, width},
                 MoveRows<T>{{given != nullptr ? given + at : nullptr, width},
                             sequence_places_,
                             {ordered + at, width},
                             nullptr});
    }
    return ordered;
  }

  void ScatterStates(const T* ordered, int64_t count, int64_t width, T* to) const {
    for (int64_t at = 0; to != nullptr && at < count * sequences_ * width;
         at += sequences_ * width) {
      RunPass<T>({k_}, {sequences_, width},
                 MoveRows<T>{{ordered + at, width}, nullptr, {to + at, width}, sequence_places_});
    }
  }

 private:
  void Adopt(StepSchedule schedule) {
    sequences_ = static_cast<int64_t>(schedule.sequences.size());
    starts_ = std::move(schedule.starts);
    const auto unless_in_order = [&](const std::vector<int64_t>& places) -> const int64_t* {
      const bool is_in_order = places.empty() || (std::is_sorted(places.begin(), places.end()) &&
                                                  places.back() + 1 == int64_t(places.size()));
      return is_in_order ? nullptr : OnDevice(k_, places);
    };
    row_places_ = unless_in_order(schedule.rows);
    sequence_places_ = unless_in_order(schedule.sequences);
  }

  const KernelCall& k_;
  std::vector<int64_t> starts_{0};
  int64_t sequences_ = 0;
  /// The caller's rows, padding included.
  int64_t places_;
  /// On the device: the caller's number for each row, and for each sequence. Null if it is ours.
  const int64_t* row_places_ = nullptr;
  const int64_t* sequence_places_ = nullptr;
};

}  // namespace plait::op::rnn
