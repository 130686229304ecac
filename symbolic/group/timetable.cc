#include "symbolic/group/timetable.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>

#include "operator/lasting.h"

namespace plait::group {
namespace {

std::vector<int64_t> Inverse(const std::vector<int64_t>& permutation) {
  std::vector<int64_t> inverse(permutation.size());
  for (size_t i = 0; i < inverse.size(); ++i) inverse[permutation[i]] = static_cast<int64_t>(i);
  return inverse;
}

op::Offsets EachRowAlone(int64_t rows) {
  std::vector<int64_t> values(rows + 1);
  std::iota(values.begin(), values.end(), 0);
  return {std::move(values), rows};
}

/// The sub-sequences of each sequence.
std::vector<int64_t> OuterOffsets(Workspace& workspace, const Held& offsets,
                                  const Held& sub_offsets) {
  static const OperationPtr& find = LastingOperation("sequence_outer_offsets");
  Held outer;
  workspace.Apply(find, {offsets, sub_offsets}, {&outer, 1}, {Req::kWrite});
  return workspace.ReadIntegers(outer, "the outer offsets");
}

}  // namespace

std::vector<Timetable::Levels> Timetable::ReadLevels(Workspace& workspace, const Step& step) {
  const Span<const Tensor> in = workspace.call().in;
  std::vector<Levels> levels;
  for (const Link& input : step.inputs) {
    const int64_t rows = in[input.port].shape[0];
    const auto read = [&](int port) {
      const std::string& name = step.ports[port].name;
      return op::Offsets(workspace.ReadIntegers(in[port], name), rows, name.c_str());
    };
    op::Offsets outer = read(input.port + 1);
    const op::Offsets inner = step.is_nested() ? read(input.port + 2) : EachRowAlone(rows);
    if (step.is_nested()) {
      outer = {OuterOffsets(workspace, in[input.port + 1], in[input.port + 2]), inner.count()};
    }
    levels.push_back({outer, inner});
    const op::Offsets& first = levels[0].outer;
    for (int64_t i = 0; i < first.count(); ++i) {
      PLAIT_CHECK(outer.length(i) == first.length(i), "sequence ", i, " has ", first.length(i),
                  step.is_nested() ? " sub-sequences" : " rows", " in 'input0', but ",
                  outer.length(i), " in '", input.name, "'");
    }
  }
  return levels;
}

Timetable::Timetable(Workspace& workspace, const Step& step, bool reverse)
    : Timetable(ReadLevels(workspace, step), reverse) {}

Timetable::Timetable(const std::vector<Levels>& levels, bool reverse)
    : outer_(levels[0].outer), schedule_(outer_, reverse), packed_slots_(Inverse(schedule_.rows)) {
  for (const Levels& input : levels) {
    Bounds& bounds = inputs_.emplace_back(1, 0);
    for (const int64_t part : schedule_.rows)
      bounds.push_back(bounds.back() + input.inner.length(part));
  }
}

std::vector<int64_t> Timetable::OffsetsBySteps(const Bounds& bounds) const {
  std::vector<int64_t> offsets;
  for (int64_t time = 0; time < steps(); ++time) {
    const int64_t first = schedule_.starts[time];
    for (int64_t slot = first; slot <= schedule_.starts[time + 1]; ++slot) {
      offsets.push_back(bounds[slot] - bounds[first]);
    }
  }
  return offsets;
}

std::vector<int64_t> Timetable::ToPacked(const Bounds& bounds) const {
  return Entries{{}, bounds}.RowsOf(packed_slots_);
}

std::vector<int64_t> Timetable::ToSteps(const Bounds& bounds) const {
  return Inverse(ToPacked(bounds));
}

std::pair<std::vector<int64_t>, std::vector<int64_t>> Timetable::PackedOffsets(
    const Bounds& bounds) const {
  std::vector<int64_t> inner{0};
  for (const int64_t slot : packed_slots_)
    inner.push_back(inner.back() + bounds[slot + 1] - bounds[slot]);
  std::vector<int64_t> outer = outer_.values();
  for (int64_t& first : outer) first = inner[first];
  return {outer, inner};
}

}  // namespace plait::group
