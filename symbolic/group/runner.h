#pragma once

// Running a step, and bringing it the entries of the sequences that are live.

#include <vector>

#include "symbolic/group/plan.h"
#include "symbolic/group/workspace.h"

namespace plait::group {

/// What a link carries for some sequences: a row for each, or a whole sequence for each.
struct Entries {
  int64_t count() const {
    return bounds.empty() ? data.rows() : static_cast<int64_t>(bounds.size()) - 1;
  }
  int64_t FirstRow(int64_t entry) const { return bounds.empty() ? entry : bounds[entry]; }
  /// The rows that some entries take.
  std::vector<int64_t> RowsOf(const std::vector<int64_t>& entries) const;

  Held data;
  /// The offsets, on the host and on the device; empty for rows.
  std::vector<int64_t> bounds{};
  Held offsets{};
};

class Runner {
 public:
  /// A step, or all steps at once. A slot is one sequence at one step.
  struct Moment {
    static constexpr int64_t kAll = -1;

    int64_t time;
    int64_t first_slot;
    int64_t live;
  };

  /// It starts at all steps. The parameters are the inputs of the workspace's call.
  Runner(Workspace& workspace, const Plan& plan, int64_t slots, bool is_train, RandomKey random);

  void GoTo(Moment moment) { moment_ = moment; }
  void GoToAll() { moment_ = {Moment::kAll, 0, slots_}; }
  void Run(const std::vector<int>& places);

  bool IsWhole(ValueId id) const { return plan_.values[id].home == Plan::kWhole; }
  /// The shape of a value with so many rows. Extents that only running would tell are 0.
  Shape ShapeOf(ValueId id, int64_t rows) const;
  Held Get(ValueId id) const;
  void Set(ValueId id, Held value);

  /// A static input or a boot value, for all `count` sequences.
  Entries Fetch(const Link& link, int64_t count);
  /// A copy of some entries, in the given order.
  Entries Select(const Entries& from, const std::vector<int64_t>& entries);
  /// Gives the step the first of the entries, one for each live sequence.
  void Feed(const Link& link, const Entries& entries);
  /// What the step has given, with any offsets checked.
  Entries Result(const Link& link);
  /// The same for a link that must have an entry for each live sequence.
  Entries ResultForEach(const Link& link);

  /// A key that depends on the moment and on `place` alone.
  RandomKey KeyFor(int64_t place) const;

 private:
  void RunOne(int place);
  Held Room(ValueId id);
  Entries ReadSequences(const Held& data, const Tensor& offsets, const std::string& what);

  Workspace& workspace_;
  const Plan& plan_;
  const int64_t slots_;
  const bool is_train_;
  const RandomKey random_;
  Moment moment_;
  std::vector<Held> values_;
};

}  // namespace plait::group
