#include "kvstore/across_gpus.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <utility>

#include "base/warning.h"
#include "engine/stream_task.h"
#include "engine/wait_hooks.h"
#include "kvstore/gpu_ring.h"

namespace plait::kvstore {
namespace {

// Links between GPUs are fast, so a launch pays off only for this much.
constexpr int64_t kBucketBytes = int64_t{8} << 20;

using Gpus = std::vector<int>;

std::atomic<GpuRingMaker> ring_maker{nullptr};

/// The GPUs of the terms, ascending; none if NCCL has no use here.
Gpus GpusOf(const Terms& terms) {
  if (terms.size() < 2 || terms[0].nbytes() == 0 || terms[0].dtype() == DType::kBool) return {};
  Gpus gpus;
  for (const NDArray& term : terms) {
    if (term.device().is_host()) return {};
    gpus.push_back(term.device().id);
  }
  std::sort(gpus.begin(), gpus.end());
  return std::adjacent_find(gpus.begin(), gpus.end()) == gpus.end() ? gpus : Gpus();
}

/// Null if there can be none. Rings are never destroyed.
GpuRing* FindRing(const Gpus& gpus) {
  static auto& mutex = *new std::mutex;
  static auto& rings = *new std::map<Gpus, std::unique_ptr<GpuRing>>;
  if (gpus.empty() || ring_maker == nullptr) return nullptr;
  try {
    const HostWait may_take_seconds;
    const std::lock_guard lock(mutex);
    const auto [ring, is_new] = rings.try_emplace(gpus);
    if (is_new) ring->second = ring_maker.load()(gpus);
    return ring->second.get();
  } catch (const Error& error) {
    Warn(StrCat(error.what(), "; the kvstore copies between the GPUs instead"));
    return nullptr;
  }
}

// One task, and so one thread, launches on all the GPUs. With a task for each, one GPU could be
// left spinning for another whose task is skipped, or is behind a call that waits for the first.
void PushBucket(GpuRing& ring, const Gpus& gpus, const Bucket& bucket,
                const std::vector<Terms>& sums, const std::vector<Terms>& totals) {
  // NCCL may deadlock if two of its calls run at once.
  static const Var turn = Engine::Default().NewVar();
  std::vector<Var> reads;
  std::vector<Var> writes{turn};
  std::vector<NDArray> held;
  std::vector<GpuRing::Sum> calls;
  for (const size_t place : bucket) {
    const Tensor like = sums[place][0].tensor();
    GpuRing::Sum& call = calls.emplace_back(GpuRing::Sum{{}, {}, like.size(), like.dtype});
    for (const int gpu : gpus) {
      const auto is_there = [&](const NDArray& x) { return x.device().id == gpu; };
      const NDArray& term = *std::find_if(sums[place].begin(), sums[place].end(), is_there);
      const NDArray& total = *std::find_if(totals[place].begin(), totals[place].end(), is_there);
      call.terms.push_back(term.tensor().address);
      call.totals.push_back(total.tensor().address);
      reads.push_back(term.var());
      writes.push_back(total.var());
      held.insert(held.end(), {term, total});
    }
  }
  auto issue = [&ring, held = std::move(held), calls = std::move(calls)](Timeline& timeline) {
    for (const NDArray& array : held) array.UseOn(timeline);
    ring.AddUp(calls, timeline.stream());
  };
  TaskOptions options;
  options.device = {Device::kGpu, gpus[0]};
  options.name = "all-reduce";
  // As a copy, it leaves the kernels' streams to the backward pass.
  PushToStream(Engine::Default(), StreamWork::kCopyIn, std::move(issue), reads, writes, options);
}

}  // namespace

void SetGpuRingMaker(GpuRingMaker make) { ring_maker = make; }

std::vector<Terms> SumAcrossGpus(const std::vector<Terms>& sums) {
  std::for_each(sums.begin(), sums.end(), CheckTerms);
  std::vector<Terms> totals(sums.size());
  for (const Bucket& bucket : FillBuckets(sums, kBucketBytes)) {
    std::map<Gpus, Bucket> by_gpus;
    for (const size_t place : bucket) by_gpus[GpusOf(sums[place])].push_back(place);
    for (const auto& [gpus, places] : by_gpus) {
      GpuRing* ring = FindRing(gpus);
      if (ring == nullptr) continue;
      for (const size_t place : places) {
        for (const NDArray& term : sums[place]) {
          totals[place].push_back(
              NDArray::Empty(term.shape(), term.dtype(), term.device(), Reuse::kPreferablyQuiet));
        }
      }
      PushBucket(*ring, gpus, places, sums, totals);
    }
  }
  return totals;
}

}  // namespace plait::kvstore
