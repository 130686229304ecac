#include "ndarray/autograd/tape.h"

#include <algorithm>
#include <atomic>
#include <utility>

namespace plait::autograd {
namespace {

std::atomic<uint64_t> nodes_made{0};

}  // namespace

Slot::Slot(const NDArray& array, Edge origin)
    : dtype(array.dtype()), device(array.device()), origin(std::move(origin)), var(array.var()) {
  const bool is_deferred = array.is_deferred();
  known_shape = is_deferred ? Shape::Unknown() : array.shape();
  address = is_deferred ? nullptr : array.tensor().address;
  if (is_deferred) kept = SavedArray(array);
}

Node::Node(Record::Kind kind) : order(nodes_made.fetch_add(1, std::memory_order_relaxed)) {
  record.kind = kind;
}

// Left to themselves, the destructors of a long chain would nest and overflow the stack.
Node::~Node() {
  static thread_local std::vector<Record>* doomed = nullptr;
  if (record.num_inputs == 0) return;
  if (doomed != nullptr) {
    doomed->push_back(std::move(record));
    return;
  }
  std::vector<Record> records;
  doomed = &records;
  std::exchange(record, {});
  while (!records.empty()) {
    const Record last = std::move(records.back());
    records.pop_back();
  }
  doomed = nullptr;
}

void Node::AddInput(const NDArray& array, Edge origin) {
  Slot& slot = record.slots.emplace_back(array, std::move(origin));
  slot.receives = slot.origin && slot.origin.node->varies && Contains(kFloats, slot.dtype);
  varies |= slot.receives;
  ++record.num_inputs;
}

void Node::AddOutput(const NDArray& array) {
  record.slots.emplace_back(array);
  ++record.num_outputs;
}

Ancestry::Ancestry(Span<const Edge> ends) {
  const auto visit = [&](const Edge& edge) {
    if (edge && places_.try_emplace(edge.node.get()).second) nodes_.push_back(edge.node);
  };
  std::for_each(ends.begin(), ends.end(), visit);
  for (size_t next = 0; next < nodes_.size(); ++next) {
    for (const Slot& input : nodes_[next]->record.inputs()) visit(input.origin);
  }
  std::sort(nodes_.begin(), nodes_.end(), [](auto& a, auto& b) { return a->order < b->order; });
  for (size_t i = 0; i < nodes_.size(); ++i) places_[nodes_[i].get()] = i;
}

}  // namespace plait::autograd
