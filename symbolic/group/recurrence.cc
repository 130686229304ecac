#include "symbolic/group/recurrence.h"

#include <algorithm>
#include <utility>

#include "operator/primitives.h"
#include "symbolic/group/runner.h"
#include "symbolic/group/timetable.h"

namespace plait::group {
namespace {

using Bounds = Timetable::Bounds;

/// The loop from the first step to the last, which both passes run.
class Recurrence {
 protected:
  Recurrence(const Group& group, Workspace& workspace, const Goal& goal, RandomKey random)
      : group_(group),
        step_(group.step),
        workspace_(workspace),
        call_(workspace.call()),
        plan_(step_.PlanFor(call_.in, goal)),
        timetable_(workspace, step_, group.reverse),
        runner_(workspace, *plan_, timetable_.slots(), call_.is_train, random) {
    for (const Link& output : step_.outputs) {
      output_bounds_.push_back(output.has_offsets() ? Bounds{0}
                                                    : timetable_.BoundsOfInput(group.target_input));
    }
  }

  /// A static input or a boot value.
  Entries Fetch(const Link& link) {
    return runner_.Fetch(link, static_cast<int64_t>(timetable_.sequences().size()));
  }

  /// Calls `finish_step()` at the end of each step.
  void RunSteps(FunctionRef<void()> finish_step) {
    std::vector<Entries> inputs = SortInputs();
    const std::vector<Entries> statics = Sort(step_.statics);
    std::vector<Entries> memories = Sort(step_.memories);
    if (timetable_.steps() == 0) return;
    runner_.Run(plan_->forward.before);
    for (time_ = 0; time_ < timetable_.steps(); ++time_) {
      runner_.GoTo(timetable_.At(time_));
      for (size_t i = 0; step_.is_nested() && i < inputs.size(); ++i) {
        runner_.Set(step_.inputs[i].data, SliceOfInput(inputs[i].data, i));
        runner_.Set(step_.inputs[i].offsets, timetable_.SliceOffsets(inputs[i].offsets, time_));
      }
      for (size_t i = 0; i < statics.size(); ++i) runner_.Feed(step_.statics[i], statics[i]);
      for (size_t i = 0; i < memories.size(); ++i) runner_.Feed(step_.memories[i], memories[i]);
      RunStep();
      for (size_t i = 0; i < memories.size(); ++i)
        memories[i] = runner_.ResultForEach(step_.nexts[i]);
      finish_step();
    }
    runner_.GoToAll();
    runner_.Run(plan_->forward.after);
  }

  Held SliceOfInput(const Held& rows, size_t input) const {
    return timetable_.Slice(rows, timetable_.BoundsOfInput(input), time_);
  }

  void ExtendBounds(size_t output, const std::vector<int64_t>& offsets) {
    Bounds& bounds = output_bounds_[output];
    const int64_t first = bounds.back();
    for (size_t i = 1; i < offsets.size(); ++i) bounds.push_back(first + offsets[i]);
  }

  const Group& group_;
  const PlannedStep& step_;
  Workspace& workspace_;
  const KernelCall& call_;
  const std::shared_ptr<const Plan> plan_;
  const Timetable timetable_;
  Runner runner_;
  std::vector<Bounds> output_bounds_;
  int64_t time_ = 0;

 private:
  /// An operator names a row of the step, so its error also says whose rows those are.
  void RunStep() try { runner_.Run(plan_->forward.loop); } catch (const Error& error) {
    constexpr int64_t kMostListed = 256;
    const int64_t live = timetable_.At(time_).live;
    const auto first = timetable_.sequences().begin();
    const std::vector<int64_t> listed(first, first + std::min(live, kMostListed));
    Fail(error.what(), ". In order, the step has sequence", live > 1 ? "s " : " ", StrJoin(listed),
         live > kMostListed ? ", ..." : "");
  }

  std::vector<Entries> SortInputs() {
    std::vector<Entries> inputs;
    for (const Link& link : step_.inputs) {
      const Bounds& bounds = timetable_.BoundsOfInput(inputs.size());
      Entries& input = inputs.emplace_back();
      input.data = workspace_.Take(call_.in[link.port], timetable_.ToSteps(bounds));
      if (step_.is_nested()) {
        input.offsets = workspace_.Send(timetable_.OffsetsBySteps(bounds), DType::kInt32);
      } else {
        runner_.Set(link.data, input.data);
      }
    }
    return inputs;
  }

  std::vector<Entries> Sort(const std::vector<Link>& links) {
    std::vector<Entries> sorted;
    sorted.reserve(links.size());
    for (const Link& link : links)
      sorted.push_back(runner_.Select(Fetch(link), timetable_.sequences()));
    return sorted;
  }
};

class ForwardPass : Recurrence {
 public:
  ForwardPass(const Group& group, Workspace& workspace)
      : Recurrence(group, workspace, GoalOf(group, workspace.call()), workspace.call().random),
        pieces_(step_.outputs.size()) {}

  void Run() {
    PrepareHiddenOutputs();
    RunSteps([&] {
      for (size_t i = 0; i < pieces_.size(); ++i) {
        if (!GoesWhole(step_.outputs[i])) pieces_[i].push_back(Piece(i));
      }
    });
    for (size_t i = 0; i < pieces_.size(); ++i) Deliver(i);
  }

 private:
  static Goal GoalOf(const Group& group, const KernelCall& call) {
    const bool saves = std::any_of(call.req.begin() + group.num_visible(), call.req.end(),
                                   [](Req request) { return request != Req::kNull; });
    return {saves ? Goal::kSave : Goal::kForward};
  }

  bool GoesWhole(const Link& output) const {
    return !step_.is_nested() && !output.has_offsets() && runner_.IsWhole(output.data);
  }

  void Write(int port, const Held& value) {
    if (call_.req[port] == Req::kNull) return;
    workspace_.Store(value, workspace_.Output(port, value.shape), call_.req[port]);
  }

  void PrepareHiddenOutputs() {
    int port = group_.num_visible();
    for (const ValueId id : step_.costly) {
      if (call_.req[port] != Req::kNull) {
        const bool has_rows = plan_->values[id].has_rows;
        const Held room =
            workspace_.Output(port, has_rows ? runner_.ShapeOf(id, timetable_.slots()) : Shape{0});
        if (has_rows) runner_.Set(id, room);
      }
      ++port;
    }
    if (!group_.saves_key()) return;
    const auto [seed, number] = call_.random;
    Write(port, workspace_.Send({static_cast<int64_t>(seed), static_cast<int64_t>(number)},
                                DType::kInt64));
  }

  /// The present step's rows of an output.
  Held Piece(size_t output) {
    const Link& link = step_.outputs[output];
    const auto [time, first_slot, live] = timetable_.At(time_);
    Entries result = runner_.Result(link);
    if (!link.has_offsets()) {
      const int64_t rows =
          output_bounds_[output][first_slot + live] - output_bounds_[output][first_slot];
      PLAIT_CHECK(result.count() == rows, "at step ", time, ": '", link.name,
                  "' must have a row for each of the ", rows, " rows of 'input",
                  group_.target_input, "', got shape ", result.data.shape);
      return result.data;
    }
    // A search gives several results for each source, the best first.
    if (!Contains(kFloats, result.data.dtype) && result.count() > live &&
        result.count() % live == 0) {
      std::vector<int64_t> best(live);
      for (int64_t i = 0; i < live; ++i) best[i] = i * (result.count() / live);
      result = runner_.Select(result, best);
    }
    PLAIT_CHECK(result.count() == live, "at step ", time, ": '", link.name,
                "' must have a sequence for each of the ", live, " live ones, got ",
                result.count());
    ExtendBounds(output, result.bounds);
    return result.data;
  }

  void Deliver(size_t output) {
    const Link& link = step_.outputs[output];
    const Bounds& bounds = output_bounds_[output];
    if (link.has_offsets()) {
      const auto [offsets, sub_offsets] = timetable_.PackedOffsets(bounds);
      Write(link.port + 1, workspace_.Send(offsets, DType::kInt32));
      Write(link.port + 2, workspace_.Send(sub_offsets, DType::kInt32));
    }
    if (call_.req[link.port] == Req::kNull) return;
    if (timetable_.steps() == 0)
      return void(workspace_.Output(link.port, runner_.ShapeOf(link.data, 0)));
    const Held rows = GoesWhole(link) ? runner_.Get(link.data) : workspace_.Join(pieces_[output]);
    workspace_.Take(rows, timetable_.ToPacked(bounds), workspace_.Output(link.port, rows.shape),
                    call_.req[link.port]);
  }

  /// For each output that is not whole, its rows of each step.
  std::vector<std::vector<Held>> pieces_;
};

class BackwardPass : Recurrence {
 public:
  BackwardPass(const Group& group, const std::vector<bool>& reached, Workspace& workspace)
      : Recurrence(group, workspace, GoalOf(workspace.call(), reached), SavedKey(group, workspace)),
        reached_(reached),
        input_pieces_(step_.inputs.size()),
        memory_gradients_(step_.memories.size()) {}

  void Run() {
    for (size_t i = 0; i < call_.out.size(); ++i) {
      if (call_.req[i] != Req::kWrite) continue;
      workspace_.Do([&](const KernelCall& k) { op::Fill(k, call_.out[i], 0); });
    }
    if (timetable_.steps() == 0) return;
    Replay();
    SortHeads();
    PrepareSums();
    runner_.Run(plan_->backward.before);
    for (time_ = timetable_.steps(); time_-- > 0;) StepBack();
    runner_.GoToAll();
    runner_.Run(plan_->backward.after);
    Deliver();
  }

 private:
  static Goal GoalOf(const KernelCall& call, const std::vector<bool>& reached) {
    Goal goal{Goal::kBackward, {}, reached};
    for (const Req request : call.req) goal.wanted.push_back(request != Req::kNull);
    return goal;
  }

  static RandomKey SavedKey(const Group& group, Workspace& workspace) {
    if (!group.saves_key()) return {};
    const Tensor& key = workspace.call().in[group.step.ports.size() + group.step.costly.size()];
    const std::vector<int64_t> words = workspace.ReadIntegers(key, "the key");
    return {static_cast<uint64_t>(words[0]), static_cast<uint64_t>(words[1])};
  }

  ValueId GradientOf(const Link& link) const { return plan_->values[link.data].gradient; }

  void Replay() {
    size_t port = step_.ports.size();
    for (const ValueId id : step_.costly) {
      if (plan_->values[id].has_rows) runner_.Set(id, call_.in[port]);
      ++port;
    }
    // The forward pass has updated the states already.
    for (const Link& parameter : plan_->parameters) {
      if (!step_.ports[parameter.port].is_state()) continue;
      const Held state = call_.in[parameter.port];
      runner_.Set(parameter.data, workspace_.New(state.shape, state.dtype));
      workspace_.Store(state, runner_.Get(parameter.data));
    }
    RunSteps([&] {
      for (const ValueId id : plan_->taped) tape_.push_back(runner_.Get(id));
      for (size_t i = 0; i < step_.outputs.size(); ++i) {
        const Link& output = step_.outputs[i];
        if (!output.has_offsets() || plan_->output_heads[i] == Graph::kNone) continue;
        ExtendBounds(i, workspace_.ReadIntegers(runner_.Get(output.offsets), output.name));
      }
    });
  }

  void SortHeads() {
    size_t port = step_.ports.size() + group_.num_hidden();
    heads_.resize(step_.outputs.size());
    for (size_t i = 0; i < heads_.size(); ++i) {
      if (!reached_[i]) continue;
      const Held gradient = call_.in[port++];
      const ValueId head = plan_->output_heads[i];
      if (head == Graph::kNone) continue;
      const Bounds& bounds = output_bounds_[i];
      PLAIT_CHECK(static_cast<int64_t>(bounds.size()) == timetable_.slots() + 1 &&
                      std::is_sorted(bounds.begin(), bounds.end()) && gradient.shape.rank() > 0 &&
                      gradient.rows() == bounds.back(),
                  "the gradient of '", step_.outputs[i].name, "', of shape ", gradient.shape,
                  ", does not fit what the step gives when it is run again");
      heads_[i] = workspace_.Take(gradient, timetable_.ToSteps(bounds));
      const bool goes_whole =
          !step_.is_nested() && !step_.outputs[i].has_offsets() && runner_.IsWhole(head);
      if (goes_whole) runner_.Set(head, std::exchange(heads_[i], {}));
    }
  }

  void PrepareSums() {
    for (const Link& parameter : plan_->parameters) {
      if (GradientOf(parameter) != Graph::kNone)
        runner_.Set(GradientOf(parameter), call_.out[parameter.port]);
    }
    for (const Link& link : step_.statics) {
      const Tensor& data = call_.in[link.port];
      static_sums_.push_back(
          GradientOf(link) == Graph::kNone ? Held() : workspace_.Full(data.shape, data.dtype, 0));
    }
  }

  /// The gradient of a memory's next value, which is zero for the sequences that end here.
  Held NextHead(size_t memory) {
    const Held next = runner_.Get(step_.nexts[memory].data);
    const Held& later = memory_gradients_[memory];
    if (later && later.shape == next.shape) return later;
    Held padded = workspace_.Full(next.shape, next.dtype, 0);
    if (later) workspace_.Store(later, padded.Rows(0, later.rows()));
    return padded;
  }

  void StepBack() {
    runner_.GoTo(timetable_.At(time_));
    for (auto id = plan_->taped.rbegin(); id != plan_->taped.rend(); ++id) {
      runner_.Set(*id, std::move(tape_.back()));
      tape_.pop_back();
    }
    for (size_t i = 0; i < heads_.size(); ++i) {
      if (heads_[i])
        runner_.Set(plan_->output_heads[i], timetable_.Slice(heads_[i], output_bounds_[i], time_));
    }
    for (size_t i = 0; i < step_.memories.size(); ++i) {
      if (plan_->next_heads[i] != Graph::kNone) runner_.Set(plan_->next_heads[i], NextHead(i));
    }
    runner_.Run(plan_->backward.loop);

    for (size_t i = 0; i < step_.memories.size(); ++i) {
      const ValueId gradient = GradientOf(step_.memories[i]);
      if (gradient != Graph::kNone) memory_gradients_[i] = runner_.Get(gradient);
    }
    for (size_t i = 0; i < static_sums_.size(); ++i) {
      if (!static_sums_[i]) continue;
      const Held term = runner_.Get(GradientOf(step_.statics[i]));
      workspace_.Store(term, static_sums_[i].Rows(0, term.rows()), Req::kAdd);
    }
    for (size_t i = 0; step_.is_nested() && i < step_.inputs.size(); ++i) {
      const ValueId gradient = GradientOf(step_.inputs[i]);
      if (gradient != Graph::kNone) input_pieces_[i].push_back(runner_.Get(gradient));
    }
  }

  /// For a static input or a boot value, whose gradient has the first of the step's entries.
  void Unsort(const Link& link, const Held& gradient) {
    if (!gradient || link.port < 0 || call_.req[link.port] == Req::kNull) return;
    const Held sum = call_.out[link.port];
    if (link.kind == Link::kVector) {
      return workspace_.AddToRows(gradient, std::vector<int64_t>(gradient.rows()),
                                  sum.Reshaped(WithRows(gradient.shape, 1)));
    }
    std::vector<int64_t> rows = Fetch(link).RowsOf(timetable_.sequences());
    rows.resize(gradient.rows());
    workspace_.AddToRows(gradient, rows, sum);
  }

  void Deliver() {
    for (size_t i = 0; i < step_.inputs.size(); ++i) {
      const Link& link = step_.inputs[i];
      if (GradientOf(link) == Graph::kNone) continue;
      std::reverse(input_pieces_[i].begin(), input_pieces_[i].end());
      const Held rows =
          step_.is_nested() ? workspace_.Join(input_pieces_[i]) : runner_.Get(GradientOf(link));
      workspace_.AddToRows(rows, timetable_.ToSteps(timetable_.BoundsOfInput(i)),
                           call_.out[link.port]);
    }
    for (size_t i = 0; i < step_.statics.size(); ++i) Unsort(step_.statics[i], static_sums_[i]);
    for (size_t i = 0; i < step_.memories.size(); ++i)
      Unsort(step_.memories[i], memory_gradients_[i]);
  }

  const std::vector<bool>& reached_;
  /// The plan's taped values, step after step.
  std::vector<Held> tape_;
  /// The gradient, in step order, of each output that the loop hands out step by step.
  std::vector<Held> heads_;
  std::vector<Held> static_sums_;
  /// For each nested input, the gradient of each step's rows, from the last step.
  std::vector<std::vector<Held>> input_pieces_;
  /// From the step after the present one.
  std::vector<Held> memory_gradients_;
};

}  // namespace

void RunForward(const Group& group, Workspace& workspace) { ForwardPass(group, workspace).Run(); }

void RunBackward(const Group& group, const std::vector<bool>& reached, Workspace& workspace) {
  BackwardPass(group, reached, workspace).Run();
}

}  // namespace plait::group
