#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "ndarray/autograd/tracked.h"

namespace plait::autograd {

/// The gradient of one value, while its terms arrive. It works under the thread's `Mode`, so the
/// additions are recorded if the pass is.
class Sum {
 public:
  Sum() = default;
  /// Zero, for a value like `slot`, which must outlive it.
  explicit Sum(const Slot& slot) : slot_(&slot) {}

  /// Makes the terms go to `buffer`.
  void SendTo(const NDArray& buffer, Req request);

  /// Makes it one that `HoldsBack` the calls that add up rows, for `ByRows`.
  void GoByRows() { goes_by_rows_ = true; }
  bool HoldsBack(const Operation& term) const { return goes_by_rows_ && SumsRows(term); }
  void HoldBack(GradientTerm term) { held_back_.push_back(std::move(term)); }
  /// The total of all the terms, for a table that is `like` this.
  RowGradient ByRows(const NDArray& like);

  /// Adds a term, which it converts if need be. It may change the term if nobody else holds it.
  void Add(Tracked term, bool is_shared = true);

  struct Room {
    NDArray array;
    Req request;
  };
  /// Lets a kernel that has these `other_outputs` write a term in place, if that is possible.
  std::optional<Room> Offer(const Shape& shape, DType dtype, Device device,
                            Span<const NDArray> other_outputs);

  /// The total so far, to read.
  const Tracked& Total();
  /// The same, in memory that nothing else uses.
  Tracked& Own();
  bool is_owned() const { return state_ == kOwned; }

  void Clear() { *this = {}; }

 private:
  enum State : uint8_t { kNothing, kUnwritten, kBorrowed, kOwned };

  const Slot* slot_ = nullptr;
  Tracked total_;
  State state_ = kNothing;
  bool goes_by_rows_ = false;
  std::vector<GradientTerm> held_back_;
};

/// Adds `term` to `total` in place.
void AddTo(Tracked& total, const Tracked& term);

}  // namespace plait::autograd
