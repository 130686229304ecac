#include "symbolic/group/runner.h"

#include <algorithm>
#include <utility>

#include "operator/random/scramble.h"
#include "operator/sequence/offsets.h"

namespace plait::group {

std::vector<int64_t> Entries::RowsOf(const std::vector<int64_t>& entries) const {
  std::vector<int64_t> rows;
  for (const int64_t entry : entries) {
    for (int64_t row = FirstRow(entry); row < FirstRow(entry + 1); ++row) rows.push_back(row);
  }
  return rows;
}

Runner::Runner(Workspace& workspace, const Plan& plan, int64_t slots, bool is_train,
               RandomKey random)
    : workspace_(workspace),
      plan_(plan),
      slots_(slots),
      is_train_(is_train),
      random_(random),
      moment_{Moment::kAll, 0, slots},
      values_(plan.values.size()) {
  for (const Link& link : plan.parameters) values_[link.data] = workspace.call().in[link.port];
}

Shape Runner::ShapeOf(ValueId id, int64_t rows) const {
  Shape shape = plan_.graph.values[id].shape;
  if (!shape.has_rank()) return {rows};
  for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = std::max<int64_t>(shape[axis], 0);
  return WithRows(shape, rows);
}

Held Runner::Get(ValueId id) const {
  if (!IsWhole(id)) return values_[id];
  return values_[id].Rows(moment_.first_slot, moment_.first_slot + moment_.live);
}

Held Runner::Room(ValueId id) {
  if (!values_[id]) values_[id] = workspace_.New(ShapeOf(id, slots_), plan_.graph.values[id].dtype);
  return Get(id);
}

void Runner::Set(ValueId id, Held value) {
  if (IsWhole(id) && moment_.time != Moment::kAll) return workspace_.Store(value, Room(id));
  values_[id] = std::move(value);
}

RandomKey Runner::KeyFor(int64_t place) const {
  const uint64_t seed = op::Scramble(op::Scramble(random_.seed) ^ ~random_.call);
  return {op::Scramble(seed + place), static_cast<uint64_t>(moment_.time)};
}

void Runner::RunOne(int place) {
  const Graph::Step& step = plan_.graph.steps[place];
  const auto outline = [&](ValueId id) {
    return Held({nullptr, ShapeOf(id, moment_.live), plan_.graph.values[id].dtype});
  };
  SmallVector<Held, 6> in;
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const ValueId id = step.inputs[i];
    in.push_back(step.Reads(i) || !plan_.values[id].has_rows ? Get(id) : outline(id));
  }
  SmallVector<Held, 4> out;
  SmallVector<Req, 8> requests;
  for (const ValueId id : step.outputs) {
    const Plan::Value& value = plan_.values[id];
    requests.push_back(!value.is_made             ? Req::kNull
                       : value.home == Plan::kSum ? Req::kAdd
                                                  : Req::kWrite);
    if (value.home == Plan::kSum) {
      out.push_back(values_[id]);
    } else if (IsWhole(id) && value.is_made && (values_[id] || moment_.time != Moment::kAll)) {
      out.push_back(Room(id));
    } else {
      out.push_back(step.inputs.empty() && value.has_rows ? outline(id) : Held());
    }
  }
  workspace_.Apply(step.operation, in, out, requests, is_train_, KeyFor(place));
  for (size_t i = 0; i < out.size(); ++i) {
    const ValueId id = step.outputs[i];
    if (plan_.values[id].home == Plan::kMoment || !values_[id]) values_[id] = std::move(out[i]);
  }
}

void Runner::Run(const std::vector<int>& places) try {
  for (const int place : places) RunOne(place);
} catch (const Error& error) {
  if (moment_.time == Moment::kAll) throw;
  Fail("at step ", moment_.time, ": ", error.what());
}

Entries Runner::ReadSequences(const Held& data, const Tensor& offsets, const std::string& what) {
  op::CountSequences(offsets.shape, what.c_str());
  const op::Offsets checked(workspace_.ReadIntegers(offsets, what), data.rows(), what.c_str());
  return {data, checked.values(), workspace_.Send(checked.values(), DType::kInt32)};
}

Entries Runner::Fetch(const Link& link, int64_t count) {
  if (link.kind == Link::kConstant) {
    const Graph::Value& value = plan_.graph.values[link.data];
    PLAIT_CHECK(plan_.values[link.data].has_rows, "the shape of '", link.name, "' is not known");
    return {
        workspace_.Full(WithRows(value.shape, count), value.dtype, Scalar::Integer(link.constant))};
  }
  const Span<const Tensor> in = workspace_.call().in;
  const Held data = in[link.port];
  if (link.has_offsets()) return ReadSequences(data, in[link.port + 1], link.name + "_offsets");
  if (link.kind == Link::kRows) return {data};
  return {workspace_.Take(data.Reshaped(ShapeOf(link.data, 1)), std::vector<int64_t>(count))};
}

Entries Runner::Select(const Entries& from, const std::vector<int64_t>& entries) {
  Entries selected{workspace_.Take(from.data, from.RowsOf(entries))};
  if (from.bounds.empty()) return selected;
  selected.bounds = {0};
  for (const int64_t entry : entries) {
    selected.bounds.push_back(selected.bounds.back() + from.bounds[entry + 1] - from.bounds[entry]);
  }
  selected.offsets = workspace_.Send(selected.bounds, DType::kInt32);
  return selected;
}

void Runner::Feed(const Link& link, const Entries& entries) {
  Set(link.data, entries.data.Rows(0, entries.FirstRow(moment_.live)));
  if (link.has_offsets()) Set(link.offsets, entries.offsets.Rows(0, moment_.live + 1));
}

Entries Runner::Result(const Link& link) {
  const Held data = Get(link.data);
  PLAIT_CHECK(data.shape.rank() > 0, "the step's '", link.name, "' must have an axis");
  if (!link.has_offsets()) return {data};
  return ReadSequences(data, Get(link.offsets), "the offsets of the step's '" + link.name + "'");
}

Entries Runner::ResultForEach(const Link& link) {
  Entries result = Result(link);
  PLAIT_CHECK(result.count() == moment_.live, "at step ", moment_.time, ": '", link.name,
              "' must have an entry for each of the ", moment_.live, " live sequences, got ",
              result.count());
  return result;
}

}  // namespace plait::group
