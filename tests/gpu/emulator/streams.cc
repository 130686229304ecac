// Streams, events, capture and graphs.

#include <algorithm>
#include <cstdio>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "base/env.h"
#include "base/error.h"
#include "tests/gpu/emulator/machine.h"
#include "tests/gpu/emulator/worker.h"

using plait::emulator::Device;

struct CUgraph_st {
  struct Node {
    std::function<void()> work;
    std::set<size_t> after;
  };

  Device* device = nullptr;
  /// Each comes later than those that it is after.
  std::vector<Node> nodes;
};

struct CUgraphExec_st {
  std::shared_ptr<const CUgraph_st> graph;
  /// The end of its latest launch, which the next one waits for.
  plait::emulator::Mark end;
};

namespace plait::emulator {

struct Capture {
  cudaStream_t origin = nullptr;
  cudaStreamCaptureMode mode{};
  std::thread::id thread = std::this_thread::get_id();
  CUgraph_st graph;
  bool is_void = false;
  bool has_ended = false;
};

/// Where a stream or an event stands in a capture: after these nodes.
struct Place {
  std::shared_ptr<Capture> capture;
  std::set<size_t> after;
};

}  // namespace plait::emulator

struct CUstream_st {
  Device* device;
  plait::emulator::Worker* worker = new plait::emulator::Worker;
  plait::emulator::Place place{};
};

struct CUevent_st {
  Device* device;
  bool is_timed;
  plait::emulator::Mark mark{};
  plait::emulator::Place place{};
};

namespace plait::emulator {
namespace {

auto& streams = *new std::set<cudaStream_t>;
auto& events = *new std::set<cudaEvent_t>;
thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

cudaError_t Void(Capture& capture, cudaError_t status, std::string reason) {
  capture.is_void = true;
  return Refuse(status, std::move(reason));
}

cudaError_t CheckStream(cudaStream_t stream) {
  PLAIT_TRY(CheckContext());
  if (streams.count(stream) == 0) {
    return Refuse(cudaErrorInvalidResourceHandle, "the stream is the default one, or is destroyed");
  }
  if (stream->device != CurrentDevice()) {
    return Refuse(cudaErrorInvalidResourceHandle, "the stream is not the current GPU's");
  }
  if (stream->place.capture && stream->place.capture->is_void) {
    return Refuse(cudaErrorStreamCaptureInvalidated, "an earlier error voided the capture");
  }
  return cudaSuccess;
}

cudaError_t CheckEvent(cudaEvent_t event) {
  PLAIT_TRY(CheckContext());
  if (events.count(event) != 0) return cudaSuccess;
  return Refuse(cudaErrorInvalidResourceHandle, "the event is null or destroyed");
}

/// Success if the event has passed.
cudaError_t Query(cudaEvent_t event) {
  PLAIT_TRY(CheckEvent(event));
  if (event->place.capture) {
    return Void(*event->place.capture, cudaErrorCapturedEvent,
                "the event was last recorded in a capture");
  }
  const Mark& mark = event->mark;
  if (mark.valid() && mark.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    return Refuse(cudaErrorNotReady, "the event has not passed");
  }
  const cudaError_t fault = event->device->fault;
  return fault == cudaSuccess ? fault : Refuse(fault, "a kernel faulted");
}

void Pause() {
  static const int64_t longest = GetEnvInt("PLAIT_EMULATOR_DELAY_US", 0).value_or(0);
  // Most work goes at once, so that streams also get far ahead of each other.
  if (longest == 0 || Random()() % 4 != 0) return;
  std::this_thread::sleep_for(std::chrono::microseconds(Random()() % longest));
}

void Execute(Device& device, const std::function<void()>& work) {
  Pause();
  if (device.fault != cudaSuccess) return;
  try {
    work();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "emulated GPU %d faults: %s\n", device.id, error.what());
    device.fault = cudaErrorLaunchFailure;
  }
}

/// Runs the nodes in a random one of the orders that the graph allows.
void Execute(const CUgraph_st& graph) {
  std::vector<std::vector<size_t>> followers(graph.nodes.size());
  std::vector<size_t> awaited;
  std::vector<size_t> ready;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const size_t earlier : graph.nodes[i].after) followers[earlier].push_back(i);
    awaited.push_back(graph.nodes[i].after.size());
    if (awaited[i] == 0) ready.push_back(i);
  }
  while (!ready.empty()) {
    std::swap(ready[Random()() % ready.size()], ready.back());
    const size_t node = ready.back();
    ready.pop_back();
    Execute(*graph.device, graph.nodes[node].work);
    for (const size_t follower : followers[node]) {
      if (--awaited[follower] == 0) ready.push_back(follower);
    }
  }
}

cudaError_t Submit(cudaStream_t stream, std::function<void()> work) {
  const Lock lock = LockRuntime();
  PLAIT_TRY(CheckStream(stream));
  if (auto& [capture, after] = stream->place; capture) {
    capture->graph.nodes.push_back({std::move(work), after});
    after = {capture->graph.nodes.size() - 1};
  } else {
    stream->worker->Post(
        [device = stream->device, work = std::move(work)] { Execute(*device, work); });
  }
  return cudaSuccess;
}

/// Whether every node of the capture precedes `place`.
bool IsAfterAll(const Place& place) {
  const auto& nodes = place.capture->graph.nodes;
  std::set<size_t> before = place.after;
  for (size_t i = nodes.size(); i-- > 0;) {
    if (before.count(i) == 0) return false;
    before.insert(nodes[i].after.begin(), nodes[i].after.end());
  }
  return true;
}

}  // namespace

bool IsCapturing(cudaStream_t stream) { return streams.count(stream) && stream->place.capture; }

cudaError_t Enqueue(cudaStream_t stream, std::function<void()> work) {
  return Submit(stream, [device = CurrentDevice(), work = std::move(work)] {
    PLAIT_CHECK(device->kernels_before_fault-- > 0, "a test asked for it");
    GrantMemoryOf(device);
    work();
  });
}

cudaError_t EnqueueCopy(cudaStream_t stream, std::function<void()> work) {
  return Submit(stream, [work = std::move(work)] {
    GrantMemoryOf(nullptr);
    work();
  });
}

cudaError_t CheckOutsideCapture(const char* call) {
  const Lock lock = LockRuntime();
  PLAIT_TRY(CheckContext());
  if (thread_mode == cudaStreamCaptureModeRelaxed) return cudaSuccess;
  for (cudaStream_t stream : streams) {
    Capture* capture = stream->place.capture.get();
    if (capture == nullptr || capture->mode == cudaStreamCaptureModeRelaxed) continue;
    if (capture->thread == std::this_thread::get_id() ||
        (capture->mode == cudaStreamCaptureModeGlobal && thread_mode == capture->mode)) {
      return Void(*capture, cudaErrorStreamCaptureUnsupported,
                  StrCat(call, " is not allowed during a capture"));
    }
  }
  return cudaSuccess;
}

extern "C" {

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  const Lock lock = LockRuntime();
  PLAIT_TRY(CheckContext());
  if (flags != cudaStreamNonBlocking) {
    return Refuse(cudaErrorInvalidValue, "only non-blocking streams are emulated");
  }
  streams.insert(*stream = new CUstream_st{CurrentDevice()});
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const Lock lock = LockRuntime();
  PLAIT_TRY(CheckStream(stream));
  if (stream->place.capture) {
    return Void(*stream->place.capture, cudaErrorIllegalState, "the stream is in a capture");
  }
  stream->worker->Retire();
  streams.erase(stream);
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  Lock lock = LockRuntime();
  PLAIT_TRY(CheckStream(stream));
  if (stream->place.capture) {
    return Void(*stream->place.capture, cudaErrorStreamCaptureUnsupported,
                "a stream in a capture cannot be waited for");
  }
  PLAIT_TRY(CheckOutsideCapture("cudaStreamSynchronize"));
  const Mark end = stream->worker->PostMark();
  lock.unlock();
  end.wait();
  return CheckContext();
}

cudaError_t cudaDeviceSynchronize() {
  Lock lock = LockRuntime();
  PLAIT_TRY(CheckContext());
  std::vector<Mark> ends;
  for (cudaStream_t stream : streams) {
    if (stream->device != CurrentDevice()) continue;
    if (stream->place.capture) {
      return Void(*stream->place.capture, cudaErrorStreamCaptureUnsupported,
                  "a GPU cannot be waited for during a capture, on any thread");
    }
    ends.push_back(stream->worker->PostMark());
  }
  lock.unlock();
  for (const Mark& end : ends) end.wait();
  return CheckContext();
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  const Lock lock = LockRuntime();
  PLAIT_TRY(CheckContext());
  events.insert(*event = new CUevent_st{CurrentDevice(), (flags & cudaEventDisableTiming) == 0});
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const Lock lock = LockRuntime();
  PLAIT_TRY(CheckEvent(event));
  events.erase(event);
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const Lock lock = LockRuntime();
  if (stream == cudaStreamLegacy) {  // Only other libraries queue work there, so it is idle.
    PLAIT_TRY(CheckContext());
    PLAIT_TRY(CheckEvent(event));
    *event = {event->device, event->is_timed};
    return cudaSuccess;
  }
  PLAIT_TRY(CheckStream(stream));
  PLAIT_TRY(CheckEvent(event));
  if (event->device != stream->device) {
    return Refuse(cudaErrorInvalidResourceHandle, "the event and the stream are of different GPUs");
  }
  event->place = stream->place;
  event->mark = stream->place.capture ? Mark() : stream->worker->PostMark();
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  const Lock lock = LockRuntime();
  PLAIT_TRY(CheckStream(stream));
  PLAIT_TRY(CheckEvent(event));
  auto& [capture, after] = stream->place;
  const std::shared_ptr<Capture>& source = event->place.capture;
  if (!source) {
    if (!event->mark.valid()) return cudaSuccess;
    if (capture) {
      return Void(*capture, cudaErrorStreamCaptureIsolation,
                  "a stream in a capture awaits an event from outside it");
    }
    stream->worker->Post([mark = event->mark] { mark.wait(); });
    return cudaSuccess;
  }
  if (source->has_ended) {
    return Refuse(cudaErrorInvalidValue, "the event was last recorded in a capture that has ended");
  }
  if (capture && capture != source) {
    return Void(*capture, cudaErrorStreamCaptureMerge, "a wait would merge two captures");
  }
  if (stream->device != source->graph.device) {
    return Void(*source, cudaErrorStreamCaptureUnsupported, "a capture spreads to another GPU");
  }
  capture = source;
  after.insert(event->place.after.begin(), event->place.after.end());
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  const Lock lock = LockRuntime();
  PLAIT_TRY(CheckOutsideCapture("cudaEventQuery"));
  return Query(event);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  Lock lock = LockRuntime();
  PLAIT_TRY(CheckOutsideCapture("cudaEventSynchronize"));
  PLAIT_TRY(CheckEvent(event));
  const Mark mark = event->mark;
  lock.unlock();
  if (mark.valid()) mark.wait();
  return cudaEventQuery(event);
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  const Lock lock = LockRuntime();
  for (cudaEvent_t event : {start, end}) {
    PLAIT_TRY(Query(event));
    if (!event->is_timed || !event->mark.valid() || event->device != start->device) {
      return Refuse(cudaErrorInvalidResourceHandle,
                    "the events must be timed, recorded, and of one GPU");
    }
  }
  *ms = std::chrono::duration<float, std::milli>(end->mark.get() - start->mark.get()).count();
  return cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, thread_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  const Lock lock = LockRuntime();
  *status = !IsCapturing(stream)             ? cudaStreamCaptureStatusNone
            : stream->place.capture->is_void ? cudaStreamCaptureStatusInvalidated
                                             : cudaStreamCaptureStatusActive;
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  const Lock lock = LockRuntime();
  PLAIT_TRY(CheckStream(stream));
  if (stream->place.capture) return Refuse(cudaErrorIllegalState, "the stream is in a capture");
  Capture& capture = *(stream->place.capture = std::make_shared<Capture>());
  capture.origin = stream;
  capture.mode = mode;
  capture.graph.device = stream->device;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const Lock lock = LockRuntime();
  *graph = nullptr;
  if (!IsCapturing(stream)) return Refuse(cudaErrorIllegalState, "the stream is in no capture");
  const Place end = stream->place;
  Capture& capture = *end.capture;
  if (stream != capture.origin) {
    return Void(capture, cudaErrorStreamCaptureUnmatched, "the capture began on another stream");
  }
  if (capture.mode != cudaStreamCaptureModeRelaxed &&
      capture.thread != std::this_thread::get_id()) {
    return Void(capture, cudaErrorStreamCaptureWrongThread, "the capture began on another thread");
  }

  const cudaError_t status = CheckStream(stream);
  capture.has_ended = true;
  for (cudaStream_t member : streams) {
    if (member->place.capture == end.capture) member->place = {};
  }
  PLAIT_TRY(status);
  if (!IsAfterAll(end)) {
    return Refuse(cudaErrorStreamCaptureUnjoined, "a branch of the capture was not joined");
  }
  *graph = new CUgraph_st(std::move(capture.graph));
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* instance, cudaGraph_t graph, unsigned long long) {
  PLAIT_TRY(CheckContext());
  *instance = new CUgraphExec_st{std::make_shared<CUgraph_st>(*graph), {}};
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t instance) {
  const Lock lock = LockRuntime();
  delete instance;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t stream) {
  const Lock lock = LockRuntime();
  PLAIT_TRY(CheckStream(stream));
  if (stream->place.capture) {
    return Void(*stream->place.capture, cudaErrorStreamCaptureUnsupported,
                "a graph cannot be launched in a capture");
  }
  if (instance->graph->device != stream->device) {
    return Refuse(cudaErrorInvalidValue, "the graph and the stream are of different GPUs");
  }
  stream->worker->Post([launch = *instance] {
    if (launch.end.valid()) launch.end.wait();
    Execute(*launch.graph);
  });
  instance->end = stream->worker->PostMark();
  return cudaSuccess;
}

}  // extern "C"
}  // namespace plait::emulator
