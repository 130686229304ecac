// The primitive that scans an axis. Each thread takes a chunk of one line, and starts from a scan
// of the chunks' totals. The shape alone decides the order, so every run gives the same bits.

#include "operator/cuda/walk.cuh"
#include "operator/scalar_math.h"
#include "operator/scan_steps.h"

namespace plait::cuda {
namespace {

using op::ScanPlan;

constexpr int64_t kChunk = 32;

// They are numbered as an array of shape (outer, chunks in a line, inner), in the scan's order.
struct Chunks {
  explicit Chunks(const ScanPlan& plan)
      : length(plan.split.length),
        stride(plan.reverse ? -plan.split.inner : plan.split.inner),
        inner(plan.split.inner),
        per_line(CeilDiv(length, kChunk)),
        count(plan.split.outer * per_line.value() * inner.value()) {}

  // Calls `body(offset)` for each element of one chunk.
  template <typename Body>
  __device__ void Visit(int64_t chunk, Body body) const {
    const Divisor::Result column = inner.Divide(chunk);
    const Divisor::Result part = per_line.Divide(column.quotient);
    const int64_t done = part.remainder * kChunk;
    const int64_t row = part.quotient * length + (stride < 0 ? length - 1 - done : done);
    int64_t at = row * inner.value() + column.remainder;
    for (int64_t left = op::Min(kChunk, length - done); left > 0; --left, at += stride) body(at);
  }

  int64_t length;
  int64_t stride;
  Divisor inner;
  Divisor per_line;
  int64_t count;
};

template <typename Rule, typename Arrays>
void ScanInChunks(const KernelCall& k, const ScanPlan& plan, const Arrays arrays) {
  using State = typename Rule::State;
  const Chunks chunks(plan);
  State* before = nullptr;
  if (chunks.per_line.value() > 1) {
    before = k.Scratch<State>(chunks.count);
    ForEach(*k.stream, chunks.count, [=] __device__(int64_t chunk) {
      State total = Rule::Identity();
      chunks.Visit(chunk, [&](int64_t at) { total = Rule::Combine(total, arrays.Read(at)); });
      before[chunk] = total;
    });
    const op::AxisSplit split{plan.split.outer, chunks.per_line.value(), plan.split.inner};
    ScanInChunks<Rule>(k, {plan.kind, split, /*reverse=*/false, /*exclusive=*/true},
                       op::ScannedArrays<State, State>{before, before});
  }
  const bool exclusive = plan.exclusive;
  ForEach(*k.stream, chunks.count, [=] __device__(int64_t chunk) {
    State total = before != nullptr ? before[chunk] : Rule::Identity();
    chunks.Visit(chunk, [&](int64_t at) {
      const State next = Rule::Combine(total, arrays.Read(at));
      arrays.Write(at, exclusive ? total : next);
      total = next;
    });
  });
}

void ScanGpu(const KernelCall& k, const ScanPlan& plan, const Tensor& x, const Tensor& terms,
             const Tensor& y) {
  op::DispatchScan(plan.kind, x, terms, y,
                   [&](auto rule, auto arrays) { ScanInChunks<decltype(rule)>(k, plan, arrays); });
}
PLAIT_GPU_PRIMITIVE(scan, ScanGpu);

}  // namespace
}  // namespace plait::cuda
