#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "operator/sequence/offsets.h"
#include "symbolic/group/runner.h"

namespace plait::group {

/// Which rows of a group's inputs each step takes. A slot is one sequence at one step: a row, or a
/// sub-sequence. Slots are numbered step after step, and rows are said to be in that order if they
/// lie slot after slot. Their `bounds` then say where each slot starts, and the last one ends.
class Timetable {
 public:
  using Bounds = std::vector<int64_t>;

  /// Reads the inputs' offsets. Fails, naming the sequence, if they are wrong or disagree.
  Timetable(Workspace& workspace, const Step& step, bool reverse);

  int64_t steps() const { return schedule_.steps(); }
  int64_t slots() const { return outer_.rows(); }
  Runner::Moment At(int64_t time) const {
    return {time, schedule_.starts[time], schedule_.live(time)};
  }
  /// The sequences in the order in which a step has them.
  const std::vector<int64_t>& sequences() const { return schedule_.sequences; }

  const Bounds& BoundsOfInput(size_t input) const { return inputs_[input]; }
  /// Those of `rows`, which are in step order, that belong to one step.
  Held Slice(const Held& rows, const Bounds& bounds, int64_t time) const {
    return rows.Rows(bounds[schedule_.starts[time]], bounds[schedule_.starts[time + 1]]);
  }
  /// The offsets of each step's sequences among its rows, one step after another.
  std::vector<int64_t> OffsetsBySteps(const Bounds& bounds) const;
  /// One step's part of those.
  Held SliceOffsets(const Held& offsets, int64_t time) const {
    return offsets.Rows(schedule_.starts[time] + time, schedule_.starts[time + 1] + time + 1);
  }

  /// For each row in packed order, its place in step order; and the other way round.
  std::vector<int64_t> ToPacked(const Bounds& bounds) const;
  std::vector<int64_t> ToSteps(const Bounds& bounds) const;
  /// The offsets and sub-offsets of the packed rows, taking each slot for a sub-sequence.
  std::pair<std::vector<int64_t>, std::vector<int64_t>> PackedOffsets(const Bounds& bounds) const;

 private:
  /// The levels of an input: slots by sequence, and rows by slot.
  struct Levels {
    op::Offsets outer;
    op::Offsets inner;
  };

  static std::vector<Levels> ReadLevels(Workspace& workspace, const Step& step);
  Timetable(const std::vector<Levels>& levels, bool reverse);

  const op::Offsets outer_;
  const op::StepSchedule schedule_;
  /// The slots in packed order.
  const std::vector<int64_t> packed_slots_;
  std::vector<Bounds> inputs_;
};

}  // namespace plait::group
