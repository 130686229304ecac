#include "operator/cpu/scan.h"

#include <algorithm>

#include "base/parallel.h"
#include "operator/scan_steps.h"

namespace plait::op {
namespace {

// The neighbouring lines that advance together.
constexpr int64_t kStrip = 512;

// The way along a line, in offsets. An exclusive scan writes each result one step further on.
struct Route {
  explicit Route(const ScanPlan& plan)
      : start(plan.reverse ? (plan.split.length - 1) * plan.split.inner : 0),
        stride(plan.reverse ? -plan.split.inner : plan.split.inner),
        lead(plan.exclusive ? stride : 0),
        steps(plan.split.length - (plan.exclusive ? 1 : 0)) {}

  int64_t start;
  int64_t stride;
  int64_t lead;
  int64_t steps;
};

// Four steps are combined among themselves first, so that only one in four waits for the total.
template <typename Rule, typename Arrays>
void ScanLine(const Arrays arrays, const Route route, int64_t at) {
  auto total = Rule::Identity();
  arrays.Write(at, total);
  int64_t left = route.steps;
  for (; left >= 4; left -= 4) {
    const auto before = total;
    auto part = Rule::Identity();
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i, at += route.stride) {
      part = i == 0 ? arrays.Read(at) : Rule::Combine(part, arrays.Read(at));
      total = Rule::Combine(before, part);
      arrays.Write(at + route.lead, total);
    }
  }
  for (; left > 0; --left, at += route.stride) {
    total = Rule::Combine(total, arrays.Read(at));
    arrays.Write(at + route.lead, total);
  }
}

template <typename Rule, typename Arrays>
void ScanStrip(const Arrays arrays, const Route route, int64_t at, int64_t width) {
  typename Rule::State totals[kStrip];
  for (int64_t i = 0; i < width; ++i) arrays.Write(at + i, totals[i] = Rule::Identity());
  for (int64_t step = 0; step < route.steps; ++step, at += route.stride) {
    for (int64_t i = 0; i < width; ++i) {
      totals[i] = Rule::Combine(totals[i], arrays.Read(at + i));
      arrays.Write(at + route.lead + i, totals[i]);
    }
  }
}

}  // namespace

void Scan(const ScanPlan& plan, const Tensor& x, const Tensor& terms, const Tensor& y) {
  const AxisSplit split = plan.split;
  const Route route(plan);
  const int64_t strips = CeilDiv(split.inner, kStrip);
  const int64_t grain = GrainFor(split.length * std::min(split.inner, kStrip));
  DispatchScan(plan.kind, x, terms, y, [&](auto rule, auto arrays) {
    using Rule = decltype(rule);
    ParallelFor(split.outer * strips, grain, [&](int64_t first, int64_t last) {
      for (int64_t job = first; job < last; ++job) {
        if (split.inner == 1) {
          ScanLine<Rule>(arrays, route, job * split.length + route.start);
        } else {
          const int64_t column = job % strips * kStrip;
          const int64_t top = job / strips * split.length * split.inner + column;
          ScanStrip<Rule>(arrays, route, top + route.start, std::min(kStrip, split.inner - column));
        }
      }
    });
  });
}

}  // namespace plait::op
