// Trades time for memory. The forward pass is cut into stretches, and only the values that cross a
// cut are kept. The backward pass computes a stretch's other values again when it gets there.

#include <algorithm>
#include <numeric>
#include <utility>

#include "symbolic/pass/memory_plan.h"
#include "symbolic/pass/recomputer.h"

namespace plait::pass {
namespace {

using ValueId = Graph::ValueId;

class Cutter {
 public:
  explicit Cutter(const Graph& graph)
      : recomputer_(graph), crossing_(num_forward() + 1), saved_before_(num_forward() + 1) {
    for (ValueId id = 0; id < static_cast<ValueId>(graph.values.size()); ++id) {
      if (!recomputer_.IsCandidate(id)) continue;
      const Recomputer::Life& life = recomputer_.life(id);
      const int64_t bytes = CountBytes(graph.values[id].shape, graph.values[id].dtype);
      crossing_[life.born + 1] += bytes;
      crossing_[life.last_read + 1] -= bytes;
      if (life.is_saved) saved_before_[life.born + 1] += bytes;
    }
    std::partial_sum(crossing_.begin(), crossing_.end(), crossing_.begin());
    std::partial_sum(saved_before_.begin(), saved_before_.end(), saved_before_.begin());
  }

  int num_forward() const { return recomputer_.num_forward(); }
  /// The bytes that the backward pass reads, and that could be dropped.
  int64_t saved_bytes() const { return saved_before_.back(); }

  /// Where stretches end, if each saves what the cuts before it leave of `room` bytes. So they
  /// shrink as they go. Empty if the cuts alone take all the room.
  std::vector<int> Cuts(int64_t room) const {
    std::vector<int> ends;
    for (int begin = 0; begin < num_forward(); begin = ends.back()) {
      room -= crossing_[begin];
      if (room <= 0) return {};
      ends.push_back(CutAfter(begin, room));
    }
    return ends;
  }

  /// The steps from `tail` on are not repeated: the backward pass needs them first.
  Graph Rewrite(const std::vector<int>& ends, int tail) const {
    return recomputer_.Rewrite([&](ValueId id) {
      const Recomputer::Life& life = recomputer_.life(id);
      return life.last_read <
             std::min(tail, *std::upper_bound(ends.begin(), ends.end(), life.born));
    });
  }

 private:
  /// Where the fewest bytes cross, among the places that have the stretch from `begin` save between
  /// half of `most` and all of it.
  int CutAfter(int begin, int64_t most) const {
    const auto saved_until = [&](int end) { return saved_before_[end] - saved_before_[begin]; };
    int best = begin + 1;
    for (int end = best + 1; end <= num_forward() && saved_until(end) <= most; ++end) {
      if (saved_until(best) < most / 2 || crossing_[end] <= crossing_[best]) best = end;
    }
    return best;
  }

  const Recomputer recomputer_;
  // For the place before each forward step, and after the last.
  std::vector<int64_t> crossing_;
  std::vector<int64_t> saved_before_;
};

}  // namespace

MemoryPlan PlanWithinBudget(Graph& graph, Device device, int64_t budget) {
  struct Choice {
    Graph graph;
    MemoryPlan plan;
    std::vector<int> ends;
    int tail = 0;
  };
  Choice best{graph, PlanMemory(graph, device), {}};
  const Cutter cutter(graph);
  const auto attempt = [&](const std::vector<int>& ends, int tail) {
    Graph rewritten = cutter.Rewrite(ends, tail);
    MemoryPlan plan = PlanMemory(rewritten, device);
    return Choice{std::move(rewritten), std::move(plan), ends, tail};
  };

  // Less room makes smaller stretches, until too many values cross their cuts. It also repeats more
  // of the forward pass, so it must earn its place.
  for (int64_t room = cutter.saved_bytes() * 4 / 5; best.plan.arena_bytes > budget;
       room = room * 4 / 5) {
    const std::vector<int> ends = cutter.Cuts(room);
    if (ends.empty()) break;
    Choice choice = attempt(ends, ends.size() > 1 ? ends[ends.size() - 2] : 0);
    const int64_t worthwhile = best.plan.arena_bytes - best.plan.arena_bytes / 32;
    if (choice.plan.arena_bytes <= std::max(worthwhile, budget)) best = std::move(choice);
  }

  // What is left of the budget goes to the tail.
  for (int step = best.tail / 2;
       best.plan.arena_bytes <= budget && step > cutter.num_forward() / 64; step /= 2) {
    Choice choice = attempt(best.ends, best.tail - step);
    if (choice.plan.arena_bytes <= budget) best = std::move(choice);
  }
  graph = std::move(best.graph);
  return std::move(best.plan);
}

}  // namespace plait::pass
